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

from ...store.attempts import AttemptRecord
from ...store.ids import Ids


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
