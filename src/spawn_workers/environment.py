"""What a job needs from wherever it was started: Apify, `apify run` or the command line."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from .apify_api.runs import Json

if TYPE_CHECKING:  # These are slow to import, and not every user of this module needs them.
    from .apify_api.client import Api
    from .apify_api.records import Records
    from .sources import Request, SkippedRow


@dataclass(frozen=True)
class Progress:
    """The status message of a running job, and the figures for a progress bar."""

    items_done: int
    items_total: int
    message: str
    brief: str
    """The message's most important parts first, for a line that may be cut."""
    items_missing: int = 0
    """How many of `items_done` failed or gave no row."""


def console_link(run_id: str) -> str:
    return f'https://console.apify.com/view/runs/{run_id}'


class Resumed(NamedTuple):
    """What a job on the user's machine had when this process resumed it."""

    rows: int = 0
    paused_secs: float = 0
    """The total time for which the job was stopped."""


@dataclass(frozen=True)
class Display:
    """How a job is shown to its user."""

    show_progress: Callable[[Progress], Awaitable[None]]
    progress_secs: float = 3
    report_secs: float | None = None
    """How often the records are rewritten. None where writes cost money: ever more rarely as the job ages."""
    worker_name: str | None = None
    """The user's script or function, if the worker's own name does not say which it is."""
    list_name: str | None = None
    """The user's files or links, if the input does not name the list."""
    run_link: Callable[[str], str] = console_link
    rows_location: str | None = None
    """Where the user finds the rows, if not in the output dataset."""
    held_rows_location: str | None = None
    """Where the user finds the rows that stay out of the output, if not in their datasets."""
    rejected_rows_location: str | None = None
    redo_command: str | None = None
    resume_command: str | None = None
    item_command: str | None = None
    resumed: Resumed = Resumed()  # noqa: RUF009
    shows_redo_input: bool = False
    """A redo is shown as the Actor's input."""


@dataclass(frozen=True)
class OwnRun:
    """The run on Apify that the job itself is. The defaults are those of a job on the user's machine."""

    dataset_id: str | None = None
    timeout_at: float | None = None
    memory_mbytes: int = 0
    """How much this run takes of the memory limit of the workers' account."""
    has_limited_permissions: bool = False
    last_status: str = ''
    """The status message that an earlier process of this run has left."""
    show_missing: Callable[[Iterator[Json]], Awaitable[None]] | None = None
    """Takes the missing items, with their errors, for the run's own table of them."""


class ResultIndex(Protocol):
    """What a result file remembers of the jobs that wrote it."""

    rows_gone: int
    """How many rows the file has lost that cannot be matched to their items."""

    @property
    def needs_field(self) -> bool:
        """Whether the file has rows of which the index knows nothing, not even the field that names their items."""

    def compare(self, field: str) -> None:
        """Have each such row finish the item that it names exactly in this field."""

    def has_finished(self, name: str, *keys: str) -> bool:
        """Tell whether the item with exactly this URL or text is finished, and has all its rows.

        With `keys`, such as a `link_key`, look it up by those, since other items may have its name.
        """

    def has_lost(self, name: str) -> bool:
        """Tell whether the file has fewer rows of this name than it should."""

    def is_shared(self, name: str) -> bool:
        """Tell whether several items of earlier jobs had this name."""

    def has_key(self, key: str) -> bool: ...

    def is_in_frontier(self, key: str) -> bool:
        """Tell whether a job found the link that has this `link_key`, and left it in its frontier."""

    def frontier_links(self) -> Iterator[tuple[Json, int]]:
        """Yield each found page that lacks rows, with its depth, the longest waiting first."""


@dataclass(frozen=True)
class UserFiles:
    """The lists and rows that are outside the API."""

    local_list: Callable[[], Iterator['Request | SkippedRow']] | None = None
    """A list on this machine, which stands in for the input's."""
    link_headers: Callable[[str], dict[str, str]] = lambda _: {}
    """The headers with which to download `inputFile`."""
    done_rows: Callable[[], Iterator[Json]] = lambda: iter(())
    """Rows on this machine that count as being in the output already, for `skipDone`."""
    index: ResultIndex | None = None
    """The index of the file that the job adds to. Its finished items are left out, even without `skipDone`."""
    is_redo: bool = False
    """The list is what an earlier job left undone."""
    keep_rows: Callable[[int, list[bytes]], None] | None = None
    """Takes the job's rows on their way to an `exactlyOnce` output, and the number of rows that come before them.

    After a restart, rows can come again under the same number. They then replace all from that number on.
    """


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1


@dataclass(frozen=True)
class WorkerFacts:
    """What is known of the worker on this machine, and that the API does not tell."""

    is_local: bool = False
    """Whether the worker runs on this machine."""
    reads_ranges: bool | None = None
    """Whether the worker's code reads a range from its input, or None if the code cannot be seen."""
    rows_target: str | None = None
    """Where the worker must write its rows, if not to a dataset."""
    cores: int = field(default_factory=usable_cores)
    """How many cores the runs of a local worker share."""


@dataclass(frozen=True)
class JobEnvironment:
    """All that a job knows of where it runs, so that the coordinator has no branch for that."""

    api: 'Api'
    """The account of the workers and datasets."""
    records: 'Records'
    display: Display
    folder: Path | None = None
    """The folder of the job's store, or None on Apify, where the disk does not last."""
    own_run: OwnRun = OwnRun()
    files: UserFiles = UserFiles()
    worker: WorkerFacts = WorkerFacts()
    stop_requested: asyncio.Event = field(default_factory=asyncio.Event)
    before_first_start: Callable[[], Awaitable[str | None]] | None = None
    """Awaited before any run is started, and again after each restart of the job. It may return a warning."""


def api_link_headers(token: str | None, *api_urls: str) -> Callable[[str], dict[str, str]]:
    """Return a function that gives a link its headers. Only a link to the API, such as an upload, gets the token."""
    prefixes = tuple(f'{url.rstrip("/").removesuffix("/v2")}/v2/' for url in api_urls)
    return lambda link: {'Authorization': f'Bearer {token}'} if token and link.startswith(prefixes) else {}
