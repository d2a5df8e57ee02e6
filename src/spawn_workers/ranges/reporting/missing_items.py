"""Names the items that failed or gave no row, and copies them to datasets that can be a job's input."""

from array import array

from ...apify_api import datasets
from ...apify_api.client import Api
from ...reports.masking import mask_text
from ...reports.sentences import EXAMPLES_MAX, MISSING_NAMED_MAX, NAME_CHARS_MAX
from ...store.attempts import AttemptRecord
from ...store.ids import Ids
from ..checkpoint.checkpoint import Checkpoint
from ..core.ledger import ItemState
from ..handover import Handover
from ..job_list import JobList
from ..spool import Spool
from .snapshot import EmptyItem, FailedAttempt, Missing, NamedItem, rowless_items

FAILED_NAMED_MAX = 2000
WAITING_NAMED_MAX = 10
SORTED_ITEMS_MAX = 200_000


class MissingItems:
    """Reads the names of missing items from the list. It keeps them, so that it can be asked often."""

    def __init__(self, api: Api, checkpoint: Checkpoint, job_list: JobList, handover: Handover) -> None:
        self._api, self._state, self._history = api, checkpoint.state, checkpoint.history
        self._is_empty_list = checkpoint.header.items.is_empty
        self._job_list, self._handover = job_list, handover
        self._named: dict[int, NamedItem] = {}
        self.latest = Missing()

    async def refresh(self, *, requires_rows: bool) -> None:
        """Bring `latest` up to date."""
        ledger, failed, room = self._state.ledger, [], FAILED_NAMED_MAX
        for record, ids in self._failed_attempts():
            is_scattered = record.is_scattered or self._job_list.is_scattered(ids)
            is_unfinished = ledger[ids[0]].standing == 'open'
            items = await self._name(ids.part(0, room if is_scattered else min(room, EXAMPLES_MAX)))
            room -= len(items) if is_scattered else min(room, 1)
            failed.append(FailedAttempt(record, len(ids), items, is_scattered, is_unfinished))
        rowless = rowless_items(self._state, requires_rows=requires_rows)
        empty = await self._with_reasons(rowless.part(0, MISSING_NAMED_MAX))
        waiting = Ids() if self._state.has_failed else ledger.find(ItemState.PARKED).part(0, WAITING_NAMED_MAX)
        self.latest = Missing(failed, empty, await self._with_reasons(waiting))

    async def _with_reasons(self, ids: Ids) -> list[EmptyItem]:
        entries = [self._state.ledger[id_] for id_ in ids]
        return sorted(
            EmptyItem(item, self._api.redact(entry.reason), entry.run_id or '')
            for entry, item in zip(entries, await self._name(ids), strict=False)
        )

    async def label(self, record: AttemptRecord) -> str:
        """Return what to call an attempt's items: a single one by its URL or text, and its line."""
        named = await self._name(Ids.of([record.position])) if record.limit == 1 else []
        if not (named and (item := named[0]).name):
            return record.label
        return f'"{item.name}", line {item.line:,}' if item.line else f'"{item.name}", {record.label}'

    def _failed_attempts(self) -> list[tuple[AttemptRecord, Ids]]:
        """Return the last attempt of the items that failed for good, or that had only failed when the job stopped."""
        state, records = self._state, self._history.attempts
        by_run = state.ledger.group(state.ledger.find_standing('failed'), lambda entry: entry.run_id)
        found = [(records[run_id], ids) for run_id, ids in by_run.items() if run_id in records]
        stopped = {range_.id: range_ for range_ in state.owners() if state.stop and range_.failures}
        last_failures = {each.worker_id: each for each in records.values() if each.reason and each.worker_id in stopped}
        for worker_id, record in last_failures.items():
            by_standing = state.ledger.group(stopped[worker_id].ids, lambda entry: entry.standing)
            found.append((record, by_standing.get('open', Ids())))
        return sorted((each for each in found if each[1]), key=lambda each: each[0].offset)

    async def _name(self, ids: Ids) -> list[NamedItem]:
        if self._is_empty_list:
            return []
        new = Ids.of(id_ for id_ in ids if id_ not in self._named)
        parents = {id_: parent for id_ in new if (parent := self._history.parent(id_)) is not None}
        names = {
            id_: mask_text(self._api.redact(self._handover.name(row) or ''))[:NAME_CHARS_MAX]
            async for id_, row in self._job_list.rows(Ids.of(sorted({*new, *parents.values()})))
        }
        for id_ in new:
            number, line = self._job_list.origin(id_)
            self._named[id_] = NamedItem(number, names[id_], line, names[parents[id_]] if id_ in parents else None)
        return [self._named[id_] for id_ in ids]

    async def copy(self, ids: Ids) -> str | None:
        """Copy items, as they came in, to a new dataset. Unless they are very many, they are in the list's order."""
        if not ids or self._is_empty_list:
            return None
        writer = datasets.Writer(self._api, await self._api.create_dataset())
        spool = Spool() if len(ids) <= SORTED_ITEMS_MAX else None
        async for page in self._job_list.pages(ids):
            await writer.add(page) if spool is None else spool.extend(page)
        if spool is not None:
            indexes = array('q', map(self._job_list.rank, ids))
            await writer.add(spool[place] for place in sorted(range(len(spool)), key=indexes.__getitem__))
        await writer.flush()
        return writer.dataset_id
