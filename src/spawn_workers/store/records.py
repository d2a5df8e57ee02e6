"""The values that go into the store and come out of it."""

import json
import sqlite3
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from ..runner.errors import Error
from .schema import STATES

HOSTS_NAMED_MAX = 100


class Item(NamedTuple):
    """An item that an executor has leased."""

    id: int
    request: bytes
    host: str
    failed_attempts: int
    errors: int
    """How many earlier attempts have failed, whether or not they counted."""


class Attempt(NamedTuple):
    """The outcome of running an item once."""

    item: Item
    rows: list[bytes]
    error: Error | None


@dataclass
class _Stored:
    def as_text(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text))


@dataclass(kw_only=True)
class Facts(_Stored):
    """What the store knows of the job as a whole, saved with each commit."""

    began_at: float
    saved_at: float = 0
    name_field: str = 'url'
    """The field of a request that has its URL or text."""
    next_id: int = 0
    list_size: int = 0
    """The id of the first link."""
    counts: dict[str, int] = field(default_factory=dict)
    """How many entries have each `State` and `LeftOut`."""
    listed_items: int = 0
    """How many of the items are from the list."""
    unlisted: int = 0
    """On ranges: how many entries of the list were left out before it was stored in a dataset."""
    retries: int = 0
    """On ranges: how many items wait in the queue of retries."""
    rows: int = 0
    rows_bytes: int = 0
    duplicate_rows: int = 0
    rejected_rows: int = 0
    rejected_bytes: int = 0
    skipped_rows: int = 0
    skipped_links: int = 0
    """How many of `skipped_rows` are links."""
    is_crawl: bool = False
    hosts: list[str] = field(default_factory=list)
    """The first hosts of a crawl's list. Links may lead to them even if their entries are not stored."""
    repeated_pages: int = 0
    """How many pages were redirected to one whose rows another item gives."""
    needs_context: str = ''
    """Names the first item of the list that has a method, a payload or headers."""
    done_field: str | None = None
    """The field by which `skipDone` has matched earlier rows that no index file explains."""
    has_skipped_crawled: bool = False
    """`skipDone` has left out an item of the list that an earlier job crawled."""
    skipped_namesakes: int = 0
    """How many items `skipDone` has left out for a row of their URL, which may be that of another line."""
    is_redo: bool = False
    rows_gone: int = 0
    """How many rows the result file has lost that cannot be tied to their items."""
    unread_lines: int = 0
    """How many of `skipped_rows` were meant as items."""
    code_files: dict[str, int] = field(default_factory=dict)
    """A checksum of each of the user's modules, as the first worker to import it found it."""
    concurrency: int = 0
    """On the pool: the items at a time in each worker."""
    concurrency_held_by: str = ''
    """Under `maxConcurrency`: why the concurrency is not higher."""
    throughput: list[tuple[float, int, int]] = field(default_factory=list)
    """On the pool: times, each with the items that were done and the attempts that had failed until then."""
    warnings: dict[str, str] = field(default_factory=dict)
    """The warnings for the report, by topic."""

    @classmethod
    def read(cls, db: sqlite3.Connection) -> Self:
        return cls.parse(db.execute('SELECT facts FROM job').fetchone()[0])

    def count(self, *states: str) -> int:
        return sum(self.counts.get(state, 0) for state in states)

    @property
    def total(self) -> int:
        return self.count(*STATES)

    @property
    def text_field(self) -> str | None:
        """The field of an item's text, in a job of plain items."""
        return None if self.name_field == 'url' else self.name_field

    def add_host(self, host: str) -> None:
        if host and len(self.hosts) < HOSTS_NAMED_MAX and host not in self.hosts:
            self.hosts.append(host)


@dataclass(kw_only=True)
class Run(_Stored):
    """One start of a worker."""

    id: int
    """The run's `workerId`, from 1."""
    name: str
    began_at: float
    secs: float = 0
    status: Literal['RUNNING', 'SUCCEEDED', 'FAILED', 'ABORTED'] = 'RUNNING'
    exit_code: int | None = None
    reason: str = ''
    """Why the run ended early."""
    items: int = 0
    """How many attempts the run has finished."""
    errors: int = 0
    rows: int = 0
    memory_mbytes: int
    peak_mb: float = 0
    cpu_secs: float = 0
    is_out_of_memory: bool = False
    was_replaced: bool = False
    """The worker neared its memory limit, and was replaced gracefully."""
    judged_items: int = 0
    """The value of `items` when the growth was last measured."""
    growth: dict[str, float] = field(default_factory=dict)
    """Memory growth in MB for 1,000 items: the worker's own under '', and its children's by their names."""
    growth_noise: float = 0
    """The fastest growth that the samples could hide."""
    kept_bytes: list[tuple[str, int, int]] | None = None
    """If the worker was traced: the files and lines that keep memory, each with its bytes for an item."""
