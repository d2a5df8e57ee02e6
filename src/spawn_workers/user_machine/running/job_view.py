"""How a way in shows a job, and stops it."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ...api.runs import Json
from ...host import Progress
from ..job_folder.folder import JobFolder
from ..text import harmless, short_path
from .row_feed import RowFeed

logger = logging.getLogger(__name__)


@dataclass
class JobView:
    """Shows a job in the log. The terminal and `apify run` each show more."""

    stop_requested: asyncio.Event = field(default_factory=asyncio.Event)
    spell: Callable[[str], str] = str
    progress_secs: float = 5
    done_rows: Callable[[], Iterator[Json]] | None = None
    """The rows that `skipDone` looks at, where they are not in an `--out` file."""
    rows_place: str | None = None
    gives_commands: bool = True
    """Whether a shell command can go on with the job, or redo it."""
    feed: RowFeed = field(default_factory=RowFeed)
    folder: JobFolder | None = None
    """Set once the job has one."""

    def for_terminal(self, text: str) -> str:
        """Return a message that is harmless to print, and whose links to logs can be opened from here."""
        return harmless(self.folder.locate_logs(text, short_path) if self.folder else text)

    async def show_progress(self, progress: Progress) -> None:
        """Tell how far the job is."""
        logger.info(progress.message)

    async def show_record(self, key: str, body: bytes, content_type: str) -> None:
        """Take a copy of a record that has been written to the job's folder."""
