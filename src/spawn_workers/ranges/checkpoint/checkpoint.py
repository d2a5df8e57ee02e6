"""Stores and loads the record from which a job goes on after its process has died.

`CHECKPOINT` holds what is in flight, and so stays small. What has ended is a journal, whose newest entries ride in the
checkpoint until they fill a page, `CHECKPOINT-<n>`, which is written once.
"""

import asyncio
import bisect
import functools
import itertools
import json
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...apify_api.bodies import JSON, PAGE_BYTES, to_json
from ...apify_api.records import Records
from ...errors import DamagedCheckpointError, JobError
from ..core.ledger import WITH_RESULT, ItemState, Ledger
from ..core.outcomes import CrawlerTotals
from ..core.state import Attempt, Delivery, Health, Limits, PendingCost, Range, Spending, State, Stop, WorkerTraits
from . import KEY, version1, version2, version3, version4, version5
from .format import FORMAT_VERSION, Envelope, Header, Output, StoredState
from .history import History
from .journal import PACKED_MAX, Entry, ItemsEntry, pack_ids, unpack_ids

TAIL_BYTES_MAX = 30_000
PAGES_READ_AT_ONCE = 10


@dataclass(frozen=True)
class Checkpoint:
    """Everything that is stored of a job."""

    header: Header
    state: State
    history: History

    @property
    def output(self) -> Output:
        return self.header.output

    def rows_per_item(self) -> float:
        """Return how many rows an item has given so far, or 1 while that is unknown."""
        state, output = self.state, self.output
        rows = output.rows + output.duplicate_rows - sum(each.rows_copied for each in state.due_deliveries())
        items = state.ledger.count_standing(*WITH_RESULT, 'empty') + state.ledger.count(ItemState.PARKED)
        return rows / items if items and rows > 0 else 1


async def load(
    records: Records, *, with_journal: bool = True, on_entry: Callable[[Entry], None] = lambda _: None
) -> Checkpoint | None:
    """Return the stored checkpoint, in any released format, if there is one. `on_entry` gets the journal's entries."""
    if not (body := await records.get(KEY)):
        return None
    try:
        stored = json.loads(body)
        if (version := Envelope.model_validate(stored).format_version) > FORMAT_VERSION:
            raise JobError(f'{KEY} has format {version}, from a newer spawn-workers: go on with that version.')
        stored = version1.migrate(stored) if version == 1 else stored
        if version < 3:
            journal = [each async for page in _pages(records, stored) for each in page] if with_journal else []
            stored = version2.migrate(stored, journal + _with_kinds(stored['journal_tail']) if with_journal else None)
        stored = version3.migrate(stored) if version < 4 else stored
        stored = version4.migrate(stored) if version < 5 else stored
        stored = version5.migrate(stored) if version < 6 else stored
        header = Header.model_validate({key: stored[key] for key in stored.keys() - {'state', 'journal_tail'}})
        checkpoint = Checkpoint(header, _state(StoredState.model_validate(stored['state'])), History())
        if with_journal:
            await _replay(records, checkpoint, stored, on_entry)
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError):  # Any other error is a fault of our own.
        message = f'The record {KEY} is damaged, so this job cannot go on. Start a new one.'
        raise DamagedCheckpointError(message) from None
    return checkpoint


def _state(stored: StoredState) -> State:
    """Return the core's state, with a ledger in which nothing has happened yet."""

    def fields(model: Any, **changes: Any) -> dict[str, Any]:
        ids = {name: unpack_ids(value) for name, value in model if name in ('ids', 'wanted', 'blank', 'settled')}
        return dict(model) | ids | changes

    ranges = {
        id_: Range(**fields(each, attempt=each.attempt and Attempt(**fields(each.attempt))))
        for id_, each in stored.ranges.items()
    }
    deliveries = {
        id_: Delivery(**fields(each, totals=CrawlerTotals(**fields(each.totals))))
        for id_, each in stored.deliveries.items()
    }
    pending_costs = {
        run_id: PendingCost(**fields(pending)) for run_id, pending in stored.spending.pending_costs.items()
    }
    parts = fields(
        stored,
        ranges=ranges,
        deliveries=deliveries,
        spending=Spending(**fields(stored.spending, pending_costs=pending_costs)),
    )
    for name, kind in (('stop', Stop), ('traits', WorkerTraits), ('health', Health), ('limits', Limits)):
        parts[name] = parts[name] and kind(**fields(parts[name]))
    return State(Ledger(parts.pop('total')), **parts)


async def _replay(
    records: Records, checkpoint: Checkpoint, stored: dict[str, Any], on_entry: Callable[[Entry], None]
) -> None:
    """Rebuild the history and the ledger from the journal."""
    history, ledger = checkpoint.history, checkpoint.state.ledger

    def take(page: list[Any], add: Callable[[Entry], None]) -> None:
        for entry in _entry_adapter().validate_python([new for each in page for new in version2.migrate_entry(each)]):
            add(entry)
            on_entry(entry)
            if isinstance(entry, ItemsEntry):
                state = (
                    {'state': ItemState[entry.values['state'].replace('HELD', 'AGAIN')]}
                    if 'state' in entry.values
                    else {}
                )
                ledger.update(unpack_ids(entry.ids), **entry.values | state)
                ledger.changes.clear()

    async for page in _pages(records, stored):
        take(page, history.see)
    take(_with_kinds(stored['journal_tail']), history.note)
    checkpoint.state.validate()


async def _pages(records: Records, stored: dict[str, Any]) -> AsyncIterator[list[Any]]:
    for first in range(0, stored['journal_pages'], PAGES_READ_AT_ONCE):
        numbers = range(first, min(first + PAGES_READ_AT_ONCE, stored['journal_pages']))
        for page in await asyncio.gather(*(records.get(f'{KEY}-{number}') for number in numbers)):
            yield _with_kinds(json.loads(page or b''))


def _with_kinds(page: list[Any]) -> list[Any]:
    """Read a page of the journal. A job that began in format 1 keeps those pages, whose entries have no kind."""
    return [each for entry in page for each in ([entry] if 'kind' in entry else version1.migrate_entry(entry))]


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
            header = self._checkpoint.header
            while (tail := self._tail()) and (sizes := list(itertools.accumulate(map(len, tail))))[-1] > TAIL_BYTES_MAX:
                count = max(1, bisect.bisect_right(sizes, PAGE_BYTES))
                await self._records.put(f'{KEY}-{header.journal_pages}', b'[%s]' % b','.join(tail[:count]), JSON)
                del tail[:count]
                header.journal_pages += 1
            covered = self._asked
            await self._records.put(KEY, self._dump(), JSON)
            self._stored = covered

    def _tail(self) -> list[bytes]:
        """Return the entries that are in no page yet, the ledger's latest changes among them."""
        history, changes = self._checkpoint.history, self._checkpoint.state.ledger.changes
        for ids, values in changes:
            named = values | {'state': values['state'].name} if 'state' in values else values
            for part in ids.divide(len(ids.bounds) // PACKED_MAX + 1):
                history.note(ItemsEntry(ids=pack_ids(part), values=named))
        changes.clear()
        return history.unsaved

    def _dump(self) -> bytes:
        checkpoint = self._checkpoint
        checkpoint.state.validate()
        state = StoredState.model_validate(checkpoint.state).model_dump_json().encode()
        tail = b','.join(checkpoint.history.unsaved)
        return b'%s,"journal_tail":[%s],"state":%s}' % (to_json(checkpoint.header.model_dump())[:-1], tail, state)
