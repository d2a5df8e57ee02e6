"""Tells whether a command starts a new job or goes on with an unfinished one, and opens that job's folder."""

import hashlib
import itertools
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import DamagedCheckpointError, JobError
from ..job_folder import JobFolder, Origin, jobs_path
from ..setting_names import settings_list
from ..settings import Settings
from ..text import short_path
from .lists import LocalList
from .worker import LocalWorker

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
    settings: Settings, worker: LocalWorker | None, local_list: LocalList | None, limit: int | None
) -> Origin:
    """Return what makes a job the same job. Limits, the worker count, memory and the token do not."""

    def values(names: set[str]) -> dict[str, object]:
        return settings.model_dump(mode='json', include=names, exclude_defaults=True, by_alias=True)

    parts = values(_SETTINGS_THAT_SHAPE_ROWS) | {
        'list': local_list.digests() if local_list else values(_LIST),
        'worker': worker.identity if worker else values(_WORKER),
    }
    if limit:
        parts['limit'] = limit
    if build := settings.worker_options.build:
        parts['workerOptions.build'] = build
    digests = {name: _digest(value) for name, value in parts.items()}
    return Origin(parts=digests, code=worker.code_digest() if worker else None)


@contextmanager
def open_job_folder(storage: Path, origin: Origin) -> Iterator[JobFolder]:
    """Lock the folder of the unfinished job with this origin, or a new one. A refused job leaves no folder."""
    places = [jobs_path(storage), *jobs_path(storage).parents]
    new_places = list(itertools.takewhile(lambda place: not place.exists(), places))
    folder = _find(storage, origin) or JobFolder.create(storage, _digest(origin.parts))
    with folder.lock():
        try:
            folder.path.chmod(0o700)
            folder.remove_drafts()
            if folder.has_begun:
                logger.info(f'This job is unfinished. To start it afresh instead, delete {short_path(folder.path)}')
                if (first := folder.read_state_file('origin', Origin)) and first.code != origin.code:
                    logger.warning("The worker's code has changed. The rows so far came from the old code, and stay.")
            folder.write_state_file('origin', origin)
            yield folder
        except DamagedCheckpointError:
            where = short_path(folder.path)
            raise JobError(
                f"The job's saved state is damaged, so it cannot go on. To start afresh, delete {where}"
            ) from None
        except (JobError, OSError):
            if not folder.has_begun:
                shutil.rmtree(folder.path)
                with suppress(OSError):  # Another job has begun to use them.
                    for place in new_places:
                        place.rmdir()
            raise


def _find(storage: Path, origin: Origin) -> JobFolder | None:
    similar = None
    for folder in JobFolder.all_in(storage):
        if folder.is_finished:
            continue
        parts = _parts(folder)
        if parts == origin.parts or folder.digest == _digest(origin.parts):
            return folder
        differing = {name for name, _ in parts.items() ^ origin.parts.items()}
        if folder.has_begun and differing.isdisjoint({'list', 'worker', 'dryRun'}):
            similar = f'The unfinished one in {short_path(folder.path)} differs in {settings_list(sorted(differing))}.'
    if similar:
        logger.warning(f'This is a new job, which starts from nothing. {similar}')
    return None


def _parts(folder: JobFolder) -> dict[str, str]:
    with suppress(JobError, OSError):  # Another job's trouble must not stop this one.
        if origin := folder.read_state_file('origin', Origin):
            return origin.parts
    return {}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
