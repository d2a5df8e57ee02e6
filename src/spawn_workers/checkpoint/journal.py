"""The entries of a job's journal, in versions 3 to 6: what has ended, and so will not change."""

import base64
import itertools
import operator
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from ..core.ids import Ids


@dataclass(slots=True, kw_only=True)
class AttemptRecord:
    """What is remembered of an attempt."""

    run_id: str
    worker_id: int
    position: int
    """The id of its first item."""
    offset: int
    """The number of its first item in the user's list."""
    limit: int
    ids: str = ''
    """The packed ids of all its items. Formats before 5 did not keep them."""
    is_scattered: bool = False
    """Its items are no neighbours in the user's list."""
    is_retry: bool = False
    """An earlier run that succeeded gave its items no row."""
    status: str | None = None
    """None if it made no run."""
    exit_code: int | None = None
    message: str = ''
    began_at: float = 0
    secs: float = 0
    memory_mbytes: int = 0
    peak_mb: float | None = None
    cpu_percent: float | None = None
    cost_usd: float | None = None
    cap_usd: float | None = None
    default_dataset_id: str | None = None
    outcome: str | None = None
    reason: str | None = None
    """A sentence on how it failed."""
    cause: str | None = None
    """The line of its log that explains the failure best."""
    log: list[str] = field(default_factory=list)
    out_of_memory: bool = False
    dataset_id: str | None = None
    """Its rows, kept because its items failed for good."""
    rows: int | None = None
    pages: int | None = None
    failed_requests: int | None = None
    met_limit: bool = False
    slowed_hosts: list[str] = field(default_factory=list)
    """The first hosts that asked it for fewer requests."""
    has_memory_report: bool = False
    allocations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def label(self) -> str:
        if self.limit == 1:
            return f'item {self.offset:,}'
        if self.is_scattered:
            return f'{self.limit:,} items from all over the list'
        return f'items {self.offset:,} to {self.offset + self.limit - 1:,}'


@dataclass(frozen=True, kw_only=True)
class AttemptEntry:
    """An attempt has ended, or nobody waits for it."""

    kind: Literal['attempt'] = 'attempt'
    record: AttemptRecord
    run: dict[str, Any] | None = None
    """As the API gave it."""


@dataclass(frozen=True, kw_only=True)
class MemoryEntry:
    """A run's memory report has been written."""

    kind: Literal['memory'] = 'memory'
    run_id: str
    curve: list[tuple[float, float, float]] = field(default_factory=list)
    allocations: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class UpdateEntry:
    """More is known of an attempt. None leaves a field as it was."""

    kind: Literal['update'] = 'update'
    run_id: str
    rows: int | None = None
    cost_usd: float | None = None
    outcome: str | None = None
    reason: str | None = None
    failed_requests: int | None = None
    met_limit: bool | None = None


@dataclass(frozen=True, kw_only=True)
class SkippedRowEntry:
    """A row of the list held no item, or a link was no URL. For a link, `source` is its page and `line` is 0."""

    kind: Literal['skipped'] = 'skipped'
    source: str
    line: int
    text: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class SkippedCountEntry:
    """So many rows have been skipped, more than have entries."""

    kind: Literal['skippedCount'] = 'skippedCount'
    count: int


@dataclass(frozen=True, kw_only=True)
class OriginsEntry:
    """Where a stretch of a list that the job made came from. The numbers are packed."""

    kind: Literal['origins'] = 'origins'
    first: int
    numbers: str
    lines: str
    """0 where the list is no file."""


@dataclass(frozen=True, kw_only=True)
class FoundEntry:
    """On which pages a stretch of found items was found."""

    kind: Literal['found'] = 'found'
    first: int
    parents: str
    """The packed id of each one's page, or -1 if its row named no item."""


@dataclass(frozen=True, kw_only=True)
class ItemsEntry:
    """The ledger's entries of some items have changed."""

    kind: Literal['items'] = 'items'
    ids: str
    values: dict[str, Any]
    """The fields that changed. A state is given by its name."""


Entry = Annotated[
    AttemptEntry
    | MemoryEntry
    | UpdateEntry
    | SkippedRowEntry
    | SkippedCountEntry
    | OriginsEntry
    | FoundEntry
    | ItemsEntry,
    Field(discriminator='kind'),
]

PACKED_MAX = 20_000
"""The most numbers in one entry."""


def pack(numbers: Sequence[int]) -> str:
    """Return numbers as short text: their differences as little-endian 64-bit integers, deflated, in base64."""
    steps = struct.pack(f'<{len(numbers)}q', *map(operator.sub, numbers, itertools.chain([0], numbers)))
    return base64.b64encode(zlib.compress(steps)).decode()


def unpack(text: str) -> list[int]:
    steps = zlib.decompress(base64.b64decode(text))
    return list(itertools.accumulate(struct.unpack(f'<{len(steps) // 8}q', steps)))


def pack_ids(ids: Ids) -> str:
    """Return ids as the packed start and stop of each stretch, in turn."""
    return pack(ids.bounds) if ids else ''


def unpack_ids(text: str) -> Ids:
    bounds = iter(unpack(text) if text else ())
    return Ids(zip(bounds, bounds, strict=True))
