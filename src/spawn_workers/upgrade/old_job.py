"""Reads a checkpoint of the formats 1 to 5, with its journal."""

import asyncio
import json
from array import array
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from ..apify_api.records import Records
from ..apify_api.runs import Json
from ..store.files import CHECKPOINT
from ..store.on_ranges.ids import Ids, unpack
from . import version1, version2, version3, version4

PAGES_READ_AT_ONCE = 10


class _Envelope(BaseModel):
    """What a checkpoint of any of those formats has."""

    format_version: int
    state: dict[str, object]
    journal_pages: int
    journal_tail: list[object]


class OldItem(NamedTuple):
    """What the ledger knew of an item."""

    state: str = 'WAITING'
    tries: int = 0
    reason: str = ''
    is_error: bool = False
    run_id: str | None = None
    rows: int = 0
    depth: int = 0
    lane: int = 0
    """The host partition, under the name that old journals have for it."""


class OldJob:
    """A checkpoint in format 5, and what replaying its journal gives."""

    def __init__(self, record: Json) -> None:
        self.record = record
        self.attempts: dict[str, Json] = {}
        self.api_runs: dict[str, Json] = {}
        self.curves: dict[str, list[Any]] = {}
        self.skipped: list[Json] = []
        self.skipped_count = 0
        self.numbers, self.lines = array('q'), array('q')
        """By an item's index in the job's list before the shuffle. Both are empty if that is the user's dataset."""
        self.parents = array('q')
        """For each link, the id of its page, or -1."""
        self._indexes = array('I', [0]) * record['state']['total']
        """For each id, the index of its `OldItem` among the distinct ones in `_items`."""
        self._items = {OldItem(): 0}

    @classmethod
    async def read(cls, records: Records, record: Json, *, with_journal: bool = True) -> Self:
        version = _Envelope.model_validate(record).format_version
        record = version1.migrate(record) if version == 1 else record
        if version < 3:
            journal = [each async for page in _pages(records, record) for each in page] if with_journal else []
            record = version2.migrate(record, journal + _with_kinds(record['journal_tail']) if with_journal else None)
        record = version3.migrate(record) if version < 4 else record
        job = cls(version4.migrate(record) if version < 5 else record)
        if with_journal:
            async for page in _pages(records, job.record):
                job._replay(page)
            job._replay(_with_kinds(job.record['journal_tail']))
        return job

    def items(self) -> dict[OldItem, Ids]:
        """Return the ids of the items of which the same was known."""
        items = list(self._items)
        return {items[index]: ids for index, ids in Ids.group(enumerate(self._indexes)).items()}

    def _replay(self, page: list[Json]) -> None:
        for entry in (new for each in page for new in version2.migrate_entry(each)):
            run = self.attempts.get(entry.get('run_id', ''), {})
            match entry['kind']:
                case 'attempt':
                    self.attempts[entry['record']['run_id']] = entry['record']
                    self.api_runs[entry['record']['run_id']] = entry.get('run') or {}
                case 'update':
                    run |= {name: value for name, value in entry.items() if value is not None and name != 'kind'}
                case 'memory':
                    run |= {'has_memory_report': True, 'allocations': entry.get('allocations', [])}
                    self.curves[entry['run_id']] = entry.get('curve', [])
                case 'skipped':
                    self.skipped.append(entry)
                case 'skippedCount':
                    self.skipped_count = entry['count']
                case 'origins':
                    self.numbers.extend(unpack(entry['numbers']))
                    self.lines.extend(unpack(entry['lines']))
                case 'found':
                    self.parents.extend(unpack(entry['parents']))
                case 'items':
                    self._change(Ids.unpack(entry['ids']), entry['values'])

    def _change(self, ids: Ids, values: Json) -> None:
        indexes, items = self._indexes, list(self._items)
        olds = {index for start, stop in ids.spans() for index in indexes[start:stop]}
        new = {old: self._items.setdefault(items[old]._replace(**values), len(self._items)) for old in olds}
        for start, stop in ids.spans():
            indexes[start:stop] = array('I', map(new.__getitem__, indexes[start:stop]))


async def _pages(records: Records, record: Json) -> AsyncIterator[list[Json]]:
    numbers = range(record['journal_pages'])
    for first in numbers[::PAGES_READ_AT_ONCE]:
        keys = (f'{CHECKPOINT}-{number}' for number in numbers[first : first + PAGES_READ_AT_ONCE])
        for page in await asyncio.gather(*map(records.get, keys)):
            yield _with_kinds(json.loads(page or b''))


def _with_kinds(page: list[Json]) -> list[Json]:
    """Read a page of the journal. A job that began in format 1 keeps those pages, whose entries have no kind."""
    return [each for entry in page for each in ([entry] if 'kind' in entry else version1.migrate_entry(entry))]
