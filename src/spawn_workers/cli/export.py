"""`spawn-workers export`: writes a job's rows to a result file."""

import asyncio
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from ..errors import JobError
from ..job_folder import JobFolder, Origin
from ..results.formats import json_rows
from ..results.job_result import JobResult
from ..results.out_file import OutFile
from ..store.queries import StoreReader
from ..store.schema import reporting_damage
from ..wording.text import short_path
from ..wording.words import count_of
from .terminal import print_outcome

KILLED = 'Incomplete: it was killed before its end. These are its rows so far.'


async def export_rows(folder: JobFolder, target: Path) -> int:
    """Write the file and its index as the job would have, and return the exit status."""
    if not (rows := folder.rows_file).is_file():
        raise JobError(
            f"{short_path(folder.path)} has no rows. Give a job's folder, such as storage/spawn-workers/DATE-TIME-ID."
        )
    origin, summary = folder.read_state_file('origin', Origin), folder.summary()
    out = OutFile(target, item_field=origin.item_field if origin else None)
    out.check(folder.path.glob('*.json*'))
    with ExitStack() as stack, reporting_damage():
        stack.enter_context(folder.lock())
        store = stack.enter_context(closing(StoreReader(folder.path))) if folder.has_store else None
        count = store.facts.rows if store and store.has_row_offsets() else sum(1 for _ in json_rows.lines(rows))
        has_result = bool(count or (store and store.facts.count('done')))
        async with out.lock(asyncio.Event()):
            index = stack.enter_context(closing(out.open_index()))
            written = out.write(folder, JobResult(rows, count, store, summary.get('matchField'), has_result), index)
    was_killed = summary.get('status', 'RUNNING') == 'RUNNING'
    lines = [('Job', KILLED if was_killed else summary['message']), *written.remarks()]
    if written.replaced:
        lines.append(('Replaced', f'What the file held before is kept in {short_path(written.replaced)}'))
    print_outcome('Written:', 'green', f'{count_of(count, "row")} in {short_path(out.path)}.', lines, sys.stdout)
    return 0
