"""`spawn-workers call`: runs an Actor's folder on the emulator, where it can call spawn-workers."""

import asyncio
import codecs
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ..apify_api import datasets
from ..apify_api.bodies import to_json
from ..apify_api.client import Api
from ..apify_api.runs import LIVE_STATUSES, Json
from ..errors import JobError
from ..job_folder import JobFolder
from ..local_job.arguments import read_object
from ..local_job.disk_errors import explain_disk_errors
from ..local_job.on_ranges.connection import emulator_api, open_emulator
from ..local_job.process import PACKAGE
from ..reports.masking import mask_text
from ..results.job_result import JobResult
from ..results.job_rows import JobRowsFile
from ..results.out_file import OutFile
from ..runner.secrets import environment_secrets
from ..wording.text import Line, escape_controls, short_path
from ..wording.words import count_of
from .run import set_up_process
from .terminal import Terminal, console, print_outcome

POLL_SECS = 0.2
_COLOUR_CODES = re.compile(r'\x1b\[[0-9;]*m|\r(?=\n)')


@dataclass(frozen=True)
class Call:
    """The arguments of `spawn-workers call`."""

    actor: Path
    others: Sequence[Path]
    """The folders of other Actors that the parent or its job may call by name."""
    input_path: Path | None
    out: Path | None
    storage: Path
    memory_mbytes: int | None


async def run_call(call: Call) -> int:
    """Run the Actor to its end, and return the exit status."""
    run_input = read_object(call.input_path, '--input') if call.input_path else {}
    out = OutFile(call.out) if call.out else None
    if out:
        out.check(filter(None, [call.input_path]))
    terminal = set_up_process()
    with explain_disk_errors(terminal):
        terminal.folder = folder = JobFolder.create(call.storage, f'call{os.getpid()}')
        folder.finish()  # A call that was stopped is never resumed.
        async with open_emulator(folder, environment_secrets()) as emulator:
            api = emulator_api(emulator)
            try:
                own_id = emulator.add_program('*/spawn-workers', [sys.executable, '-m', PACKAGE])
                for other in call.others:
                    emulator.add_actor(other)
                actor_id = emulator.add_actor(call.actor)
                options = {'memory': call.memory_mbytes} if call.memory_mbytes else {}
                run_id = (await api.start(f'actors/{actor_id}', to_json(run_input), options, 'spawn-workers')).id
            except JobError:
                shutil.rmtree(folder.path)
                raise
            run = await _print_log_until_end(api, run_id, emulator.log_path(run_id), terminal)
            jobs = (await api.get(f'actors/{own_id}/runs') or {})['items']
            jobs = [await api.get(f'actor-runs/{job["id"]}') or job for job in jobs]
            count = await datasets.count(api, run['defaultDatasetId'])
            rows = await JobRowsFile(folder).complete(api, run['defaultDatasetId'], 0, count)
            emulator.drop_datasets([run['defaultDatasetId']])
        succeeded = run['status'] == 'SUCCEEDED'
        lines = [line for job in jobs for line in _job_lines(job, folder)]
        if count:
            lines.append(('Rows', short_path(out.path if out else rows)))
        if out and (succeeded or count):
            async with out.lock(asyncio.Event()):
                with closing(out.open_index()) as index:
                    written = out.write(folder, JobResult(rows, count), index)
            lines += written.remarks()
            if kept := written.replaced:
                lines.append(('Replaced', f'What {short_path(out.path)} held before is kept in {short_path(kept)}'))
    lines += [('Stored', short_path(path)) for path in emulator.stored_in()]
    lines.append(('Logs', short_path(emulator.log_path(run_id).parent)))
    message = f'{call.actor} left {count_of(count, "row")} in its default dataset. {run.get("statusMessage") or ""}'
    print_outcome(run['status'], 'green' if succeeded else 'red', mask_text(message.strip()), lines, sys.stdout)
    return 0 if succeeded else 1


def _job_lines(job: Json, folder: JobFolder) -> Iterator[Line]:
    """Yield how a run of spawn-workers ended, since the parent's log may not say."""
    yield 'Job', mask_text(f'{job.get("statusMessage") or ""} ({job["status"]})'.strip())
    yield from (('Report', short_path(path)) for path in (folder.path / 'files' / job['id']).glob('REPORT*'))


async def _print_log_until_end(api: Api, run_id: str, log_path: Path, terminal: Terminal) -> Json:
    """Print the run's log until it ends, and return the run."""
    errors, log = console(sys.stderr), _growing_text(log_path)
    unprinted = ''
    while True:
        if terminal.stop_requested.is_set():
            await api.abort(run_id)
        run = await api.get(f'actor-runs/{run_id}') or {}
        has_ended = run['status'] not in LIVE_STATUSES
        text = unprinted + next(log)
        end = len(text) if has_ended else text.rfind('\n') + 1  # A secret is masked only in a whole line.
        errors.print(escape_controls(mask_text(_COLOUR_CODES.sub('', text[:end]))), end='')
        unprinted = text[end:]
        if has_ended:
            return run
        await asyncio.sleep(POLL_SECS)


def _growing_text(path: Path) -> Iterator[str]:
    """Yield, each time it is asked, what has been added to the file."""
    decoder, position = codecs.getincrementaldecoder('utf-8')(errors='replace'), 0
    while not path.exists():
        yield ''
    while True:
        with path.open('rb') as file:
            file.seek(min(position, path.stat().st_size))
            added, position = file.read(), file.tell()
        yield decoder.decode(added)
