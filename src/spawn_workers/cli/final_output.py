"""What the command line prints when a job has ended: the outcome, why items failed, the files and the next step."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from ..errors import LAST_ERROR
from ..job_folder import HELD_ROWS, LEFT_OUT_ITEMS, MISSING_ITEMS, JobFolder
from ..local_job.ended_job import EndedJob
from ..local_job.views.job_view import JobView
from ..reports.records import Cause, Failures, command_to_resume
from ..store.files import REJECTED_ROWS
from ..wording.text import Line, short_path
from ..wording.words import count_of, usd
from .terminal import print_outcome

CAUSES_SHOWN = 5
FRAMES_SHOWN = 3

_FRAME = re.compile(r'File "(?P<file>[^"]+)"(?P<location>, line \d+, in .*)(?:\n[ |]+ (?!File ")(?P<code>\S.*))?')
_LIBRARY = re.compile(r'(?:site|dist)-packages|[/\\]lib[/\\]python\d|[/\\]spawn_workers[/\\]runner[/\\]|^<frozen')


def needs_attention(ended: EndedJob) -> bool:
    """Return whether `--quiet` must print how the job ended."""
    summary, written = ended.result.summary, ended.written
    has_remarks = bool(written and (any(written.remarks()) or (written.replaced and not summary.rows)))
    return not ended.has_no_known_loss or has_remarks or bool(summary.warnings) or summary.status == 'PLANNED'


def print_final_output(ended: EndedJob, view: JobView, stream: TextIO) -> None:
    summary, failures = ended.result.summary, ended.result.failures()
    message = view.for_terminal(summary.message)
    if summary.status == 'PLANNED':
        print_outcome(summary.status, 'green', message, [], stream)
        return
    colour = 'red' if not summary.succeeded else 'green' if summary.is_complete else 'yellow'
    if summary.status == 'STARTED':
        lead, rest = str(summary.status), message
    else:
        completeness, _, rest = message.partition(': ')  # The message begins with whether the result is complete.
        lead = f'{completeness}:'
        if failures.causes:
            rest = rest.partition(f' {LAST_ERROR}')[0]
    causes = [(label, view.for_terminal(text)) for label, text in _causes(failures)]
    print_outcome(lead, colour, rest, [*causes, *_files(ended), *_next_step(ended, view)], stream)


def _causes(failures: Failures) -> Iterator[Line]:
    for cause in failures.causes[:CAUSES_SHOWN]:
        yield 'Error' if cause.is_provisional else 'Failed' if cause.is_failure else 'No row', cause.sentence
        if cause.examples:
            yield '', f'  {"such as " if cause.count > 1 else ""}{cause.examples[0]}'
        yield from (('', f'  {line}') for line in _own_traceback(cause))
    if (more := len(failures.causes) + failures.causes_left_out - CAUSES_SHOWN) > 0:
        yield '', f'and {count_of(more, "more cause")}, in the report'


def _own_traceback(cause: Cause) -> Iterator[str]:
    """Yield the last frames in the user's own code, and the exception unless the cause has quoted it whole."""
    frames = [each for each in _FRAME.finditer(cause.traceback or '') if not _LIBRARY.search(each['file'])]
    for frame in frames[-FRAMES_SHOWN:]:
        yield f'File "{short_path(Path(frame["file"]))}"{frame["location"]}'
        if frame['code']:
            yield f'  {frame["code"]}'
    if cause.traceback and '…' in cause.reason:
        yield cause.traceback.strip().rpartition('\n')[2][:300]


def _files(ended: EndedJob) -> Iterator[Line]:
    result, summary, written = ended.result, ended.result.summary, ended.written
    if written:
        yield 'Rows', short_path(written.path) + ('' if written.added is None else f' ({written.added:,} added)')
        yield from written.remarks()
    elif result.rows_file and summary.rows:
        yield 'Rows', short_path(result.rows_file)
    if notice := ended.replacement_notice():
        yield 'Replaced', notice
    if not ended.is_local and summary.cost:
        yield 'Dataset', summary.output_dataset_id or ''
        yield 'Cost', 'unknown' if summary.cost.usd is None else usd(summary.cost.usd)
    yield from (('Stored', short_path(path)) for path in ended.stored_in)
    files = {'Missing': MISSING_ITEMS, 'Left out': LEFT_OUT_ITEMS, 'Held': HELD_ROWS, 'Rejected': REJECTED_ROWS}
    yield from ((label, short_path(path)) for label, name in files.items() if (path := result.folder / name).exists())
    if summary.concurrency:
        yield 'Speed', summary.concurrency.message
    if (memory := summary.memory) and memory['verdict'] == 'leak':
        lines: list[str] = [*memory.get('leakCauses', ()), memory['advice'] or memory['reason']]
        yield 'Warning', f'Memory leak: {lines[0]}'
        yield from (('', line) for line in lines[1:])
    yield 'Report', short_path(JobFolder(result.folder).file('REPORT'))


def _next_step(ended: EndedJob, view: JobView) -> Iterator[Line]:
    result, summary = ended.result, ended.result.summary
    if not view.shows_commands:
        return
    if summary.worker_error:
        yield 'Next', 'Fix the worker, which fails on every item, and run the same command again.'
    elif summary.can_resume:
        yield 'Resume', command_to_resume(ended.next_steps.resume, summary)
    elif (result.folder / MISSING_ITEMS).exists():
        yield 'Redo', ended.next_steps.redo
