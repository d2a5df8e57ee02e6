"""Saves a job's flags in its folder, and reads them for `resume` and `redo`. Secrets are never saved."""

import json
import os
from dataclasses import replace
from pathlib import Path

from ...apify_api.runs import Json
from ...errors import JobError
from ...job_folder import MISSING_ITEMS, JobFolder, jobs_path, replace_file
from ...wording.setting_names import setting
from ...wording.text import short_path
from ..arguments import JobArguments, read_object

FORMAT_VERSION = 2
"""Version 1 has only the worker, the list and the inputs."""
FILE_NAME = 'flags.json'


def save_flags(arguments: JobArguments, folder: JobFolder) -> None:
    saved = {
        'formatVersion': FORMAT_VERSION,
        'inputs': _without_secrets(arguments.inputs),
        'lists': arguments.lists,
        'command': arguments.command,
        'each': arguments.each,
        'cwd': os.path.relpath(arguments.cwd.resolve(), folder.path.resolve()),  # The project may be moved.
        'input': arguments.input_path,
        'out': arguments.out,
        'storage': arguments.storage,
        'limit': arguments.limit,
        'onApify': arguments.is_on_apify,
        'env': arguments.env_names,
        'include': arguments.includes,
        'needsSecretInput': bool(arguments.inputs.get('secretWorkerInput')),
    }
    replace_file(folder.state / FILE_NAME, json.dumps(saved, indent=2, default=os.fspath).encode())


def with_saved_flags(given: JobArguments, path: Path) -> JobArguments:
    """Complete some arguments with the worker, the list and the inputs in a file of saved flags."""
    return _with_worker_and_list(given, _read(path))


def to_resume(given: JobArguments, folder: JobFolder) -> JobArguments:
    """Return the arguments that resume a stopped job. Those that are `given` replace the job's own."""
    saved = _saved_in(folder)
    if folder.is_finished:
        redo = ' `spawn-workers redo` runs its missing items.' * (folder.path / MISSING_ITEMS).exists()
        raise JobError(f'The job in {short_path(folder.path)} has ended, so there is nothing to resume.{redo}')
    return replace(_restore(given, folder, saved), limit=given.limit or saved['limit'], must_resume=folder.path)


def to_redo(given: JobArguments, folder: JobFolder) -> JobArguments:
    """Return the arguments of a job that adds the missing items of another to its result."""
    saved, missing = _saved_in(folder), folder.path / MISSING_ITEMS
    where = f'The job in {short_path(folder.path)}'
    if not folder.is_finished:  # A redo would know nothing of its links, and a resume would then replace the new rows.
        limit = f', with a higher {setting("maxTotalItems")}' * (folder.summary().get('stoppedBy') == 'totalItems')
        raise JobError(f'{where} has not ended. Finish it with `spawn-workers resume`{limit}, and then redo it.')
    if not missing.exists():
        raise JobError(f'{where} has no missing items.')
    same = _restore(given, folder, saved)
    if same.out_file and same.settings().max_depth is not None:
        # As a list, missing pages would be at depth 0. The index of the result file knows their real depths.
        return replace(same, inputs=same.inputs | {'skipDone': True}, limit=given.limit or saved['limit'])
    return _restore(replace(given, lists=(str(missing),)), folder, saved)


def _saved_in(folder: JobFolder) -> Json:
    if not folder.state.is_dir():
        raise JobError(f"{short_path(folder.path)} is not a job's folder. Jobs' folders are in storage/spawn-workers/.")
    if not (path := folder.state / FILE_NAME).exists() or (saved := _read(path))['formatVersion'] < FORMAT_VERSION:
        raise JobError(
            f'The job in {short_path(folder.path)} has not saved its flags. To resume it, start it again in the same '
            f'way. To redo it, start it with its {MISSING_ITEMS} as the list.'
        )
    return saved


def _read(path: Path) -> Json:
    saved = read_object(path, 'The saved flags in')
    if saved.get('formatVersion') not in range(1, FORMAT_VERSION + 1):
        raise JobError(f'{path} is not a file of saved flags, or is from a newer spawn-workers.')
    return saved


def _restore(given: JobArguments, folder: JobFolder, saved: Json) -> JobArguments:
    cwd = (folder.path.resolve() / saved['cwd']).resolve()
    if jobs_path(cwd / saved['storage']).resolve() != folder.path.resolve().parent:
        raise JobError(f"{short_path(folder.path)} has been moved away from the job's other files. Move it back.")
    if saved['needsSecretInput'] and not given.inputs.get('secretWorkerInput'):
        raise JobError(f'The job had secrets, which are never saved: give {setting("secretWorkerInput")} again.')
    return replace(
        _with_worker_and_list(given, saved),
        cwd=cwd,
        input_path=saved['input'] and cwd / saved['input'],
        out=saved['out'] and Path(saved['out']),
        storage=Path(saved['storage']),
        is_on_apify=saved['onApify'],
        env_names=given.env_names or tuple(saved['env']),
        includes=tuple(map(Path, saved['include'])),
    )


def _with_worker_and_list(given: JobArguments, saved: Json) -> JobArguments:
    base = JobArguments(saved['inputs'], lists=tuple(saved['lists']), command=saved['command'], each=saved.get('each'))
    return given.with_defaults_from(base)


def _without_secrets(inputs: Json) -> Json:
    kept = {name: value for name, value in inputs.items() if name not in ('token', 'secretWorkerInput')}
    if options := kept.get('workerOptions'):
        kept['workerOptions'] = {name: value for name, value in options.items() if name != 'token'}
    return kept
