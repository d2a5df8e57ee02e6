"""Saves a job on ranges, and loads it again after its process has died.

What is in flight is the head, and the rest is in the store. In a job's folder, both are in one SQLite file. On Apify
the disk does not last. There the record `CHECKPOINT` has the head and the newest changes to the store, and older
changes are in pages, `CHECKPOINT-LOG-<n>`, which are written once.
"""

import asyncio
import bisect
import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ..apify_api.bodies import JSON, PAGE_BYTES
from ..apify_api.records import Records
from ..apify_api.runs import Json
from ..errors import DamagedCheckpointError, JobError
from ..store.files import CHECKPOINT
from ..store.on_ranges import change_log
from ..store.on_ranges.range_store import RangeStore
from ..store.policy import Policy
from ..store.records import Facts
from ..store.schema import connect_temporary, reporting_damage
from .core.state import SavedState, State
from .header import Header, Model

FORMAT_VERSION = 6
TAIL_BYTES_MAX = 30_000
PAGES_READ_AT_ONCE = 4


class Head(Model):
    """All that is saved of a job beside its store. A change to its fields needs a new version, and an upgrade."""

    header: Header
    state: SavedState


class _Version(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format_version: int


class Record(Model):
    """The record `CHECKPOINT`."""

    format_version: int
    head: Head
    facts: Facts
    log_pages: int
    log_tail: list[tuple[str, list[Any] | None]]


@dataclass
class Checkpoint:
    """A job as it is now, which `Saver` persists."""

    header: Header
    state: State
    log_pages: int = 0

    @classmethod
    def of(cls, head: Head, store: RangeStore, log_pages: int = 0) -> Self:
        return cls(head.header, State(head.state, store), log_pages)

    @property
    def store(self) -> RangeStore:
        return self.state.store

    def head(self) -> str:
        self.state.validate()
        return Head.model_construct(header=self.header, state=self.state).model_dump_json()

    def publish(self) -> 'Checkpoint':
        """Move the store from its temporary file to its final path."""
        self.state.store = self.store.publish(self.head())
        return self


def open_in_folder(folder: Path, policy: Policy) -> Checkpoint:
    with reading_saved_job(), reporting_damage():
        store = RangeStore.open(folder, policy)
        return Checkpoint.of(Head.model_validate_json(store.reader.executor() or ''), store)


async def read_record(records: Records) -> Json | None:
    """Return the record `CHECKPOINT`, of this version or an earlier one, if there is any."""
    if not (body := await records.get(CHECKPOINT)):
        return None
    with reading_saved_job():
        record = change_log.parse(body)
        if (version := _Version.model_validate(record).format_version) > FORMAT_VERSION:
            raise JobError(
                f'{CHECKPOINT} has format {version}, from a newer spawn-workers: resume it with that version.'
            )
        return dict(record)


async def rebuild(records: Records, record: Json, policy: Policy) -> Checkpoint:
    """Build the store again from the log of its changes."""
    db = connect_temporary(change_log.LoggingConnection)
    with reading_saved_job():
        saved = Record.model_validate(record)
        numbers = range(saved.log_pages)
        for first in numbers[::PAGES_READ_AT_ONCE]:
            keys = map(_page_key, numbers[first : first + PAGES_READ_AT_ONCE])
            for page in await asyncio.gather(*map(records.get, keys)):
                db.replay(change_log.parse(page or b''))
        db.replay(saved.log_tail)
        db.changes = [change_log.encode(*change) for change in saved.log_tail]
        return Checkpoint.of(saved.head, RangeStore(db, saved.facts, policy, None), saved.log_pages)


@contextmanager
def reading_saved_job() -> Iterator[None]:
    """Turn the errors of a record that is not as it was written into the one that says so."""
    try:
        yield
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError):  # Any other is a fault of our own.
        message = f'The record {CHECKPOINT} is damaged, so this job cannot be resumed. Start a new one.'
        raise DamagedCheckpointError(message) from None


def _page_key(number: int) -> str:
    return f'{CHECKPOINT}-LOG-{number}'


class Saver:
    """Saves a job. On Apify, callers that come together share one write."""

    def __init__(self, records: Records, checkpoint: Checkpoint) -> None:
        self._records, self._checkpoint, self._store = records, checkpoint, checkpoint.store
        self._lock = asyncio.Lock()
        self._asked = self._stored = 0
        self._saved_counts: object = None

    @property
    def is_free(self) -> bool:
        """Whether a save is only a local commit, and needs no API call."""
        return self._store.db.changes is None

    @property
    def has_unsaved_changes(self) -> bool:
        """Whether a run or an item has ended since the last save."""
        return self._saved_counts != self._counts()

    async def save(self) -> None:
        """Return once the job as it is now has been saved."""
        if (tail := self._store.db.changes) is None:
            self._store.commit(self._checkpoint.head())
            self._saved_counts = self._counts()
            return
        self._asked += 1
        ticket = self._asked
        async with self._lock:
            if self._stored < ticket:
                await asyncio.sleep(0)  # Let the callers of the same moment join.
                await self._write_pages(tail)
                covered, counts = self._asked, self._counts()
                await self._records.put(CHECKPOINT, self._record(tail), JSON)
                self._stored, self._saved_counts = covered, counts

    async def _write_pages(self, tail: list[bytes]) -> None:
        while True:
            self._store.attempts.write()
            if not tail or (sizes := list(itertools.accumulate(map(len, tail))))[-1] <= TAIL_BYTES_MAX:
                return
            count = max(1, bisect.bisect_right(sizes, PAGE_BYTES))
            await self._records.put(_page_key(self._checkpoint.log_pages), b'[%s]' % b','.join(tail[:count]), JSON)
            del tail[:count]
            self._checkpoint.log_pages += 1

    def _record(self, tail: list[bytes]) -> bytes:
        checkpoint, facts = self._checkpoint, self._store.facts.as_text().encode()
        parts = FORMAT_VERSION, checkpoint.head().encode(), facts, checkpoint.log_pages, b','.join(tail)
        return b'{"format_version":%d,"head":%s,"facts":%s,"log_pages":%d,"log_tail":[%s]}' % parts

    def _counts(self) -> object:
        return dict(self._store.facts.counts), self._store.attempts.changes
