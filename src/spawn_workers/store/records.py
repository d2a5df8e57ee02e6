"""The values that go into the store and come out of it."""

import json
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from ..runner.errors import Error


class Item(NamedTuple):
    """An item that an executor has leased."""

    id: int
    request: bytes
    host: str
    failed_attempts: int
    has_error: bool
    """An earlier attempt has failed, whether or not that counted."""


class Attempt(NamedTuple):
    """What came of running an item."""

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
    """What the store knows of the job as a whole. It is saved with each commit."""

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
    done_field: str | None = None
    """The field by which `skipDone` has matched earlier rows that no index file explains."""
    code_files: dict[str, int] = field(default_factory=dict)
    """A checksum of each of the user's modules, as the first worker to import it found it."""
    warnings: dict[str, str] = field(default_factory=dict)
    """By topic."""

    def count(self, *states: str) -> int:
        return sum(self.counts.get(state, 0) for state in states)

    @property
    def total(self) -> int:
        return sum(self.counts.values()) - self.count('duplicate', 'done_earlier', 'limit', 'blank')


@dataclass(kw_only=True)
class Run(_Stored):
    """One start of a worker."""

    id: int
    """Its `workerId`, from 1."""
    name: str
    began_at: float
    secs: float = 0
    status: Literal['RUNNING', 'SUCCEEDED', 'FAILED', 'ABORTED'] = 'RUNNING'
    exit_code: int | None = None
    reason: str = ''
    """Why it ended early."""
    items: int = 0
    """How many attempts it has ended."""
    errors: int = 0
    rows: int = 0
    memory_mbytes: int
    peak_mb: float = 0
    cpu_secs: float = 0
    is_out_of_memory: bool = False
    was_replaced: bool = False
    """It neared its memory limit, and made way in good order."""
