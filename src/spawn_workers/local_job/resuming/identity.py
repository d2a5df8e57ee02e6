"""Tells whether a command starts a new job or resumes an unfinished one, and opens that job's folder."""

import hashlib
import itertools
import json
import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...errors import DamagedCheckpointError, JobError
from ...job_folder import JobFolder, Origin, jobs_path
from ...settings import Settings
from ...wording.setting_names import setting, settings_list
from ...wording.text import short_path
from ..arguments import JobArguments
from ..lists import LocalList
from ..workers.local_worker import LocalWorker

logger = logging.getLogger(__name__)

_LIST = {'input_urls', 'input_file', 'input_urls_dataset_id'}
_WORKER = {'worker_actor_id', 'worker_task_id'}
_SETTINGS_THAT_SHAPE_ROWS = {
    *('url_column', 'deduplicate', 'plain_items', 'encoding', 'skip_done'),
    *('items_field', 'worker_input', 'parent_run_id'),
    *('output_dataset_id', 'output_mode', 'match_field', 'unique_by', 'attach_item_as', 'max_workers_per_host'),
    *('dry_run', 'fire_and_forget'),
}


def origin_of(
    settings: Settings, worker: LocalWorker | None, local_list: LocalList | None, arguments: JobArguments
) -> Origin:
    """Return what makes a job the same job. Limits, the worker count, memory and the token do not."""

    def values(names: set[str]) -> dict[str, object]:
        return settings.model_dump(mode='json', include=names, exclude_defaults=True, by_alias=True)

    parts = values(_SETTINGS_THAT_SHAPE_ROWS) | {
        'list': local_list.digests() if local_list else values(_LIST),
        'worker': worker.identity if worker else values(_WORKER),
    }
    parts['outFile'] = str((arguments.cwd / arguments.out_file).resolve()) if arguments.out_file else None
    if arguments.limit:
        parts['limit'] = arguments.limit
    if build := settings.worker_options.build:
        parts['workerOptions.build'] = build
    digests = {name: _digest(value) for name, value in parts.items()}
    return Origin(parts=digests, code=worker.code_digest() if worker else None, item_field=settings.attach_item_as)


@contextmanager
def open_job_folder(storage: Path, origin: Origin) -> Iterator[JobFolder]:
    """Lock the folder of the unfinished job with this origin, or a new one. A refused job leaves no folder."""
    ancestors = [jobs_path(storage), *jobs_path(storage).parents]
    new_ancestors = list(itertools.takewhile(lambda path: not path.exists(), ancestors))
    folder = _find(storage, origin) or JobFolder.create(storage, _digest(origin.parts))
    with folder.lock():
        try:
            folder.path.chmod(0o700)
            folder.remove_temporary_files()
            if folder.has_begun:
                logger.info(
                    f'Found the unfinished job in {short_path(folder.path)}. To start again, use {setting("fresh")}.'
                )
                if (first := folder.read_state_file('origin', Origin)) and first.code != origin.code:
                    logger.warning("The worker's code has changed. The rows so far came from the old code, and stay.")
            folder.write_state_file('origin', origin)
            yield folder
        except DamagedCheckpointError:
            where = short_path(folder.path)
            raise JobError(
                f"The job's saved state is damaged, so it cannot be resumed. To start afresh, delete {where}"
            ) from None
        except (JobError, OSError):
            if not folder.has_begun:
                shutil.rmtree(folder.path)
                with suppress(OSError):  # Another job has begun to use them.
                    for path in new_ancestors:
                        path.rmdir()
            raise


def check_is_same_job(folder: JobFolder, origin: Origin) -> None:
    if differing := {name for name, _ in _parts(folder).items() ^ origin.parts.items()}:
        raise JobError(
            f'The job in {short_path(folder.path)} began with another {settings_list(sorted(differing))}. '
            'Restore that, or start a new job with `spawn-workers run`.'
        )


def drop_unfinished(storage: Path, origin: Origin, is_stale: Callable[[JobFolder], bool]) -> None:
    """Mark the stopped jobs of an origin as finished, if they are stale, so that the command starts a new one."""
    while (folder := _find(storage, origin, warns=False)) and is_stale(folder):
        with folder.lock():
            folder.finish()


def _find(storage: Path, origin: Origin, *, warns: bool = True) -> JobFolder | None:
    similar = None
    for folder in JobFolder.all_in(storage):
        if folder.is_finished:
            continue
        parts = _parts(folder)
        wanted = origin.parts if 'outFile' in parts else _without_out_file(origin.parts)  # Early releases left it out.
        if parts == wanted or folder.digest == _digest(wanted if parts else origin.parts):
            return folder
        differing = {name for name, _ in parts.items() ^ wanted.items()}
        if folder.has_begun and differing.isdisjoint({'list', 'worker', 'dryRun', 'outFile'}):
            similar = f'The unfinished one in {short_path(folder.path)} differs in {settings_list(sorted(differing))}.'
    if similar and warns:
        logger.warning(f'This is a new job, which starts from nothing. {similar}')
    return None


def _without_out_file(parts: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in parts.items() if name != 'outFile'}


def _parts(folder: JobFolder) -> dict[str, str]:
    with suppress(JobError, OSError):  # Another job's damaged folder must not stop this one.
        if origin := folder.read_state_file('origin', Origin):
            return origin.parts
    return {}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
