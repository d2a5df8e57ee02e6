"""What the command line shows while a job runs. Progress and the log go to standard error."""

import logging
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO, cast

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ..environment import Progress
from ..local_job.process import PACKAGE
from ..local_job.views.job_view import JobView
from ..wording.text import Line, escape_controls

BAR_WIDTH = 20
BAR_COLUMNS_MIN = 100
"""A narrower terminal needs its whole line for the words."""


class _HangupSafeStream:
    """A stream that ignores write errors, so that a job still stops gracefully after its terminal has closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._stream.write(text)
            self._stream.flush()

    def flush(self) -> None:
        """Do nothing, since every write is flushed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def console(stream: TextIO) -> Console:
    """Return a console that prints text as it is."""
    return Console(
        file=cast('TextIO', _HangupSafeStream(stream)), markup=False, highlight=False, emoji=False, soft_wrap=True
    )


def print_outcome(lead: str, colour: str, message: str, lines: Iterable[Line], stream: TextIO) -> None:
    output = console(stream)
    output.print(Text.assemble('\n', (lead, f'bold {colour}'), ' ', escape_controls(message)))
    for label, text in lines:
        output.print(Text.assemble((f'  {label:<10}', 'bold'), escape_controls(text)))


class Terminal(JobView):
    """Shows one live line on a terminal, and a line now and then in a file or pipe."""

    def __init__(self) -> None:
        self.is_quiet = self.is_verbose = False
        self._errors = console(sys.stderr)
        self._live = Live(console=self._errors, transient=True, auto_refresh=False, redirect_stdout=False)
        super().__init__()

    @contextmanager
    def showing(self, *, with_bar: bool = True) -> Iterator[None]:
        """Take over the package's log, and keep the bar on the screen unless rows are printed there."""
        handler = logging.Handler()
        handler.emit = lambda record: self._log(record.levelno, handler.format(record))  # type: ignore[method-assign]
        # The live line has the main cause, and the final output gives each once.
        handler.addFilter(lambda record: self.is_verbose or not getattr(record, 'is_in_final_output', False))
        logger = logging.getLogger(PACKAGE)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.WARNING if self.is_quiet else logging.INFO)
        if self._errors.is_terminal and with_bar and not self.is_quiet:
            self.progress_secs = 0.5
            self._live.update(Text('Preparing the job.', 'dim'))
            self._live.start(refresh=True)
        try:
            yield
        finally:
            self._live.stop()

    async def show_progress(self, progress: Progress) -> None:
        if self._live.is_started:
            lead: list[Text | str] = [bar(progress), ' '] if self._errors.width >= BAR_COLUMNS_MIN else []
            line = Text.assemble(*lead, self.for_terminal(progress.brief))
            line.truncate(self._errors.width - 1, overflow='ellipsis')
            self._live.update(line, refresh=True)
        elif not self.is_quiet:
            self._errors.print(self.for_terminal(progress.message))

    def show_output(self, text: str) -> None:
        self._errors.print(self.for_terminal(text))

    def _log(self, level: int, message: str) -> None:
        style = {logging.WARNING: 'yellow', logging.ERROR: 'red'}.get(level, 'dim')
        prefix = 'Warning: ' if level == logging.WARNING else ''
        self._errors.print(prefix + self.for_terminal(message), style=style)


def bar(progress: Progress) -> Text:
    """Draw the items that gave rows in green and the missing ones in red. Rounding never hides a missing item."""
    total = max(progress.items_total, 1)
    done = min(progress.items_done, total) * BAR_WIDTH // total
    missing = min(math.ceil(progress.items_missing * BAR_WIDTH / total), BAR_WIDTH)
    good = max(done - missing, 0)
    return Text.assemble(('━' * good, 'green'), ('x' * missing, 'red'), ('─' * (BAR_WIDTH - good - missing), 'dim'))
