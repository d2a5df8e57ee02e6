"""What the command line prints when a job has ended: the verdict, where things are, and the next step."""

import sys
from collections.abc import Iterable, Iterator

from rich.text import Text

from ..core.words import count_of, usd
from ..reports.records import Failures, Summary
from .folder import FAILED_ITEMS, ITEMS_WITHOUT_ROWS, MISSING_ITEMS, JobFolder
from .frontend import Frontend
from .session import Ending
from .terminal import console
from .text import harmless, short_path

CAUSES_SHOWN = 5
EXAMPLES_SHOWN = 3

Line = tuple[str, str]
"""A label and its text."""


def print_closing(ending: Ending, frontend: Frontend) -> None:
    summary = ending.result.summary
    is_whole = not (ending.result.folder / MISSING_ITEMS).exists() and summary.status != 'PARTIAL'
    colour = 'red' if not summary.succeeded else 'green' if is_whole else 'yellow'
    lines = [] if summary.status == 'PLANNED' else _lines(ending, frontend, is_whole=is_whole)
    print_verdict(summary.status, colour, frontend.for_terminal(summary.message), lines)


def print_verdict(status: str, colour: str, message: str, lines: Iterable[Line]) -> None:
    output = console(sys.stdout)
    output.print(Text.assemble('\n', (status, f'bold {colour}'), ' ', harmless(message)))
    for label, text in lines:
        output.print(Text.assemble((f'  {label:<10}', 'bold'), harmless(text)))


def _lines(ending: Ending, frontend: Frontend, *, is_whole: bool) -> Iterator[Line]:
    result, summary = ending.result, ending.result.summary
    yield from _items(summary)
    for label, text in _causes(result.failures()):
        yield label, frontend.for_terminal(text)
    for label, name in (('Not done', FAILED_ITEMS), ('Rowless', ITEMS_WITHOUT_ROWS)):
        if (result.folder / name).exists():
            yield label, short_path(result.folder / name)
    yield from _rows(ending, is_whole=is_whole)
    if not ending.is_local and summary.cost:
        yield 'Dataset', summary.output_dataset_id or ''
        yield 'Cost', 'unknown' if summary.cost.usd is None else usd(summary.cost.usd)
    for place in ending.stored_in:
        yield 'Stored', short_path(place)
    if (memory := summary.memory) and memory['peakMb']:
        yield 'Memory', f'{memory["verdict"]}, peak {memory["peakMb"]:,.0f} of {memory["limitMbytes"]:,} MB'
    yield 'Report', short_path(JobFolder(result.folder).file('REPORT'))
    if not frontend.gives_commands:
        return
    if summary.can_resume:
        yield 'Go on', ending.next_steps.resume
    elif (result.folder / MISSING_ITEMS).exists():
        yield 'Redo', ending.next_steps.redo


def _items(summary: Summary) -> Iterator[Line]:
    if (without := summary.items_without_rows) is None:
        return
    items = summary.items
    with_rows = items.done - without
    counts = {'gave no row': without, 'failed': items.failed, 'not run': items.waiting + items.running}
    others = ''.join(f', {count:,} {words}' for words, count in counts.items() if count)
    yield 'Items', f'{with_rows:,} of {items.total:,} gave rows{others}'


def _causes(failures: Failures) -> Iterator[Line]:
    for cause in failures.causes[:CAUSES_SHOWN]:
        yield 'Failed' if cause.is_failure else 'No row', cause.sentence
        yield from (('', f'  {example}') for example in cause.examples[:EXAMPLES_SHOWN])
    if (more := len(failures.causes) - CAUSES_SHOWN) > 0:
        yield '', f'and {count_of(more, "more cause")}, in the report'


def _rows(ending: Ending, *, is_whole: bool) -> Iterator[Line]:
    result, out = ending.result, ending.out
    if out:
        yield 'Rows', f'{short_path(out.path)}{f" ({result.summary.rows:,} added)" * out.adds}'
    elif result.rows_file and result.summary.rows:
        yield 'Rows', short_path(result.rows_file)
    if ending.replaced:
        lack = 'empty' if not result.summary.rows else '' if is_whole and result.summary.succeeded else 'partial'
        kept = f'What the file held before is kept in {short_path(ending.replaced)}'
        yield 'Replaced', f'The new result is {lack}. {kept}' if lack else kept
