"""Shows a running job to its user, and takes the request to stop it."""

import asyncio
import functools
import logging
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ...apify_api.runs import Json
from ...environment import Progress
from ...job_folder import JobFolder
from ...reports.masking import mask_text
from ...wording.text import escape_controls, short_path
from ..process import PACKAGE
from .row_feed import RowFeed

logger = logging.getLogger(__name__)


def mask_secrets_in_log() -> None:
    """Mask secrets in what this package's loaded modules log, whichever handlers the caller has."""
    for name, each in list(logging.root.manager.loggerDict.items()):
        if name.startswith(f'{PACKAGE}.') and isinstance(each, logging.Logger):
            each.addFilter(_mask_record)


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask_text(record.getMessage()), None
    return True


@dataclass
class JobView:
    """Shows a job in the log, as the Python API does. The terminal and `apify run` have subclasses that show more."""

    stop_requested: asyncio.Event = field(default_factory=asyncio.Event)
    progress_secs: float = 5
    done_rows: Callable[[], Iterator[Json]] | None = None
    """The rows that `skipDone` looks at, where they are not in an `--out` file."""
    rows_location: str | None = None
    """Where the user finds the rows, if not in the `--out` file or the job's folder."""
    shows_commands: bool = True
    """Whether a shell command can resume the job, or redo it."""
    feed: RowFeed = field(default_factory=RowFeed)
    folder: JobFolder | None = None
    """None until the job's folder has been opened."""
    _warn_once: Callable[[str], None] = field(default_factory=lambda: functools.cache(logger.warning), init=False)

    def for_terminal(self, text: str) -> str:
        """Return a message without secrets or control characters, whose links to logs can be opened from here."""
        text = mask_text(text)
        return escape_controls(self.folder.locate_logs(text, short_path) if self.folder else text)

    async def show_progress(self, progress: Progress) -> None:
        """Tell how far the job is."""
        logger.info(progress.message)

    def show_bar(self, done: int, total: int, message: str) -> None:
        """Show how far the job is in a notebook, which keeps the bar after the job's end."""

    def show_output(self, text: str) -> None:
        """Show lines that workers have printed."""
        sys.stderr.write(f'{self.for_terminal(text)}\n')

    async def put_record(self, key: str, body: bytes, content_type: str) -> None:
        """Write a record to the job's folder, and show it. Only the page may fail to be written."""
        assert self.folder
        try:
            await self.folder.put(key, body, content_type)
        except OSError as error:
            if key != 'REPORT':
                raise
            self._warn_once(f'REPORT could not be written: {error.strerror}. The job continues without it.')
        await self.show_record(key, body, content_type)

    async def show_record(self, key: str, body: bytes, content_type: str) -> None:
        """Show a record that has just been written to the job's folder."""
