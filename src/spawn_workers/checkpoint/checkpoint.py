"""Stores and loads the record from which a job goes on after its process has died.

`CHECKPOINT` holds what is in flight, and so stays small. What has ended is a journal, whose newest entries ride in the
checkpoint until they fill a page, `CHECKPOINT-<n>`, which is written once.
"""

import asyncio
import bisect
import functools
import itertools
import json
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from ..api.client import JSON, PAGE_BYTES, to_json
from ..api.records import Records
from ..core.state import State
from ..errors import DamagedCheckpointError, JobError
from . import version1
from .format import FORMAT_VERSION, Header, Output, StoredState
from .history import History
from .journal import Entry

KEY = 'CHECKPOINT'
TAIL_BYTES_MAX = 30_000
PAGES_READ_AT_ONCE = 10


@dataclass(frozen=True)
class Checkpoint:
    """A job, whole."""

    header: Header
    state: State
    history: History

    @property
    def output(self) -> Output:
        return self.header.output


async def load(records: Records, *, with_journal: bool = True) -> Checkpoint | None:
    """Return the stored checkpoint, in any released format, if there is one."""
    if not (body := await records.get(KEY)):
        return None
    try:
        stored = json.loads(body)
        if (version := stored['format_version']) > FORMAT_VERSION:
            raise JobError(f'{KEY} has format {version}, from a newer spawn-workers: go on with that version.')
        stored = version1.migrate(stored) if version == 1 else stored
        state = TypeAdapter(State).validate_python(StoredState.model_validate(stored.pop('state')).model_dump())
        state.validate()
        tail = stored.pop('journal_tail')
        checkpoint = Checkpoint(Header.model_validate(stored), state, History())
        if with_journal:
            await _replay(records, checkpoint, tail)
    except (ValueError, KeyError, TypeError, AttributeError, AssertionError):
        message = f'The record {KEY} is damaged, so this job cannot go on. Start a new one.'
        raise DamagedCheckpointError(message) from None
    return checkpoint


async def _replay(records: Records, checkpoint: Checkpoint, tail: list[Any]) -> None:
    history, pages = checkpoint.history, checkpoint.header.journal_pages
    for first in range(0, pages, PAGES_READ_AT_ONCE):
        numbers = range(first, min(first + PAGES_READ_AT_ONCE, pages))
        for page in await asyncio.gather(*(records.get(f'{KEY}-{number}') for number in numbers)):
            for entry in _entries(json.loads(page or b'')):
                history.see(entry)
    for entry in _entries(tail):
        history.note(entry)


def _entries(stored: list[Any]) -> list[Entry]:
    """Read a page of the journal. A job that began in format 1 keeps those pages, whose entries have no kind."""
    entries = [each for entry in stored for each in ([entry] if 'kind' in entry else version1.migrate_entry(entry))]
    return _entry_adapter().validate_python(entries)


@functools.cache
def _entry_adapter() -> TypeAdapter[list[Entry]]:
    return TypeAdapter(list[Entry])


class Saver:
    """Stores the checkpoint. Callers that come together share one write."""

    def __init__(self, records: Records, checkpoint: Checkpoint) -> None:
        self._records, self._checkpoint = records, checkpoint
        self._lock = asyncio.Lock()
        self._asked = self._stored = 0

    async def save(self) -> None:
        """Return once the job as it is now has been stored."""
        self._asked += 1
        ticket = self._asked
        async with self._lock:
            if self._stored >= ticket:
                return
            await asyncio.sleep(0)  # Let the callers of the same moment join.
            header, tail = self._checkpoint.header, self._checkpoint.history.unsaved
            while tail and (sizes := list(itertools.accumulate(map(len, tail))))[-1] > TAIL_BYTES_MAX:
                count = max(1, bisect.bisect_right(sizes, PAGE_BYTES))
                await self._records.put(f'{KEY}-{header.journal_pages}', b'[%s]' % b','.join(tail[:count]), JSON)
                del tail[:count]
                header.journal_pages += 1
            covered = self._asked
            await self._records.put(KEY, self._dump(), JSON)
            self._stored = covered

    def _dump(self) -> bytes:
        checkpoint = self._checkpoint
        checkpoint.state.validate()
        state = StoredState.model_validate(checkpoint.state).model_dump_json().encode()
        tail = b','.join(checkpoint.history.unsaved)
        return b'%s,"journal_tail":[%s],"state":%s}' % (to_json(checkpoint.header.model_dump())[:-1], tail, state)
