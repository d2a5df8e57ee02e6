"""What the command line prints when a job has ended: the verdict, where things are, and the next step."""

from collections.abc import Iterator
from typing import TextIO

from ..job_folder import FAILED_ITEMS, HELD_ROWS, ITEMS_WITHOUT_ROWS, LEFT_OUT_ITEMS, MISSING_ITEMS, JobFolder
from ..local_job.ended_job import EndedJob
from ..local_job.job_view import JobView
from ..reports.records import Failures, command_to_go_on
from ..store.files import REJECTED_ROWS
from ..text import Line, short_path
from ..words import count_of, usd
from .terminal import print_verdict

CAUSES_SHOWN = 5
EXAMPLES_SHOWN = 3


def print_final_output(ended: EndedJob, view: JobView, stream: TextIO) -> None:
    summary = ended.result.summary
    message = view.for_terminal(summary.message)
    if summary.status == 'PLANNED':
        print_verdict(summary.status, 'green', message, [], stream)
        return
    colour = 'green' if summary.is_complete else 'yellow'
    if not summary.succeeded:
        colour = 'red'
    if summary.status == 'STARTED':
        lead, rest = str(summary.status), message
    else:
        completeness, _, rest = message.partition(': ')  # The message begins with whether the result is complete.
        lead = f'{completeness}:'
    print_verdict(lead, colour, rest, [('Status', summary.status), *_lines(ended, view)], stream)


def _lines(ended: EndedJob, view: JobView) -> Iterator[Line]:
    result, summary = ended.result, ended.result.summary
    failures = result.failures()
    for label, text in _causes(failures, with_traceback=summary.status == 'FAILED'):
        yield label, view.for_terminal(text)
    for label, name in (
        ('Not done', FAILED_ITEMS),
        ('Rowless', ITEMS_WITHOUT_ROWS),
        ('Left out', LEFT_OUT_ITEMS),
        ('Held', HELD_ROWS),
        ('Rejected', REJECTED_ROWS),
    ):
        is_repeat = name == ITEMS_WITHOUT_ROWS and all(cause.is_failure for cause in failures.causes)
        if (result.folder / name).exists() and not is_repeat:
            yield label, short_path(result.folder / name)
    yield from _rows(ended)
    if not ended.is_local and summary.cost:
        yield 'Dataset', summary.output_dataset_id or ''
        yield 'Cost', 'unknown' if summary.cost.usd is None else usd(summary.cost.usd)
    for place in ended.stored_in:
        yield 'Stored', short_path(place)
    if summary.concurrency:
        yield 'Speed', summary.concurrency.message
    if (memory := summary.memory) and memory['peakMb'] and memory['verdict'] != 'unknown':
        yield 'Memory', f'{memory["verdict"]}, peak {memory["peakMb"]:,.0f} of {memory["limitMbytes"]:,} MB'
        yield from (('', f'  {cause}') for cause in memory.get('leakCauses', ()))
    yield 'Report', short_path(JobFolder(result.folder).file('REPORT'))
    if view.shows_commands:
        yield from _next_step(ended)


def _next_step(ended: EndedJob) -> Iterator[Line]:
    result, summary = ended.result, ended.result.summary
    if summary.worker_error:
        yield 'Next', 'Fix the worker, which fails on every item, and run the same command again.'
    elif summary.can_resume:
        yield 'Go on', command_to_go_on(ended.next_steps.resume, summary)
    elif (result.folder / MISSING_ITEMS).exists():
        yield 'Redo', ended.next_steps.redo


def _causes(failures: Failures, *, with_traceback: bool) -> Iterator[Line]:
    for cause in failures.causes[:CAUSES_SHOWN]:
        yield 'Error' if cause.is_provisional else 'Failed' if cause.is_failure else 'No row', cause.sentence
        yield from (('', f'  {example}') for example in cause.examples[:EXAMPLES_SHOWN])
        if with_traceback and cause.traceback and cause is failures.causes[0]:
            yield from (('', f'  {line}') for line in cause.traceback.splitlines())
    if (more := len(failures.causes) - CAUSES_SHOWN) > 0:
        yield '', f'and {count_of(more, "more cause")}, in the report'


def _rows(ended: EndedJob) -> Iterator[Line]:
    result, written = ended.result, ended.written
    if written:
        yield 'Rows', short_path(written.path) + ('' if written.added is None else f' ({written.added:,} added)')
        yield from written.remarks()
    elif result.rows_file and result.summary.rows:
        yield 'Rows', short_path(result.rows_file)
    if notice := ended.replacement_notice():
        yield 'Replaced', notice
