"""What the command line shows. Progress and the log go to standard error."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column
from rich.text import Text

from ..core.words import count_of, usd
from ..planning.host import Progress, on_signals
from .session import Laptop, Result

FAILURES_SHOWN = 5
_STYLES = {'SUCCEEDED': 'green', 'PLANNED': 'green', 'STARTED': 'green', 'PARTIAL': 'yellow'}

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = {logging.WARNING: 'yellow', logging.ERROR: 'red'}.get(record.levelno, 'dim')
        errors.print('Warning: ' * (record.levelno == logging.WARNING) + self.format(record), style=style)


@contextmanager
def terminal(storage: Path) -> Iterator[Laptop]:
    """A live bar on a terminal, and a line now and then in a file or pipe."""
    logger = logging.getLogger(__name__.rsplit('.', 2)[0])
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
    message = TextColumn('{task.description}', markup=False, table_column=Column(no_wrap=False))
    columns = BarColumn(bar_width=20), TaskProgressColumn(), message
    with Bar(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task('Preparing the job.', total=None)

        async def show(progress: Progress) -> None:
            bar.update(task, completed=progress.items_done, total=progress.items_total, description=progress.message)
            if not errors.is_terminal:
                errors.print(progress.message)

        laptop = Laptop(storage, show, 0.5 if errors.is_terminal else 5)
        on_signals(laptop.stop_requested)
        yield laptop


def print_closing(console: Console, result: Result, rows: Path | None) -> None:
    summary = result.summary
    status = summary['status']
    console.print(Text.assemble('\n', (status, f'bold {_STYLES.get(status, "red")}'), ' ', summary['message']))
    if status == 'PLANNED':
        return
    lines = [('Rows', _short(rows))] if rows else []
    if not result.is_local:
        cost = summary['cost']['usd']
        lines += [('Dataset', summary['outputDatasetId']), ('Cost', 'unknown' if cost is None else usd(cost))]
    for failure in json.loads(result.folder.file('FAILURES').read_bytes())['ranges'][:FAILURES_SHOWN]:
        more = f' and {count_of(failure["limit"] - 1, "more item")}' if failure['limit'] > 1 else ''
        lines.append(('Failed', next(iter(failure['urls']), f'item {failure["offset"]}') + more))
    if result.failed_items:
        lines.append(('Not done', f'{_short(result.failed_items)} (give it to --urls to redo them)'))
    if (memory := summary['memory'])['peakMb']:
        lines.append(('Memory', f'{memory["verdict"]}, peak {memory["peakMb"]:,.0f} of {memory["limitMbytes"]:,} MB'))
    lines.append(('Report', _short(result.folder.file('REPORT'))))
    for label, text in lines:
        console.print(Text.assemble((f'  {label:<10}', 'bold'), text))
    if result.can_resume:
        console.print('Run the same command again to go on.')


def _short(path: Path) -> str:
    return min(os.path.relpath(path), str(path), key=len)
