"""Imports the job of a function or an `--each` command from version 0.1: a checkpoint, and the platform's datasets."""

from array import array
from collections.abc import Iterator
from itertools import islice

from ..apify_api import datasets
from ..apify_api.bodies import parse_object, to_json
from ..apify_api.client import Api, if_found
from ..ranges.checkpoint.checkpoint import Checkpoint
from ..ranges.core.ledger import Entry
from ..ranges.core.reasons import NO_ROWS
from ..ranges.core.state import Attempt, Range
from ..ranges.delivery.receipts import ReceiptScanner
from ..ranges.job_list import JobList
from ..ranges.spool import Spool
from ..rows.names import name_at
from ..runner.errors import Error, status_in
from ..runner.host_names import host_of
from ..sources import SkippedRow
from ..store.ids import Ids
from ..store.items import NewItem
from ..store.records import Item, Run
from ..store.schema import LeftOut, State
from ..store.store import Store

BATCH_ITEMS = 2000


async def import_job(store: Store, checkpoint: Checkpoint, api: Api, list_names: Iterator[tuple[str, int]]) -> None:
    """Fill a draft store. `list_names` has the name and line of each entry of the list, the skipped ones too."""
    importer = _Importer(store, checkpoint, api)
    await importer.copy_rows()
    await importer.copy_items(list_names)
    importer.copy_history()
    for range_, attempt in checkpoint.state.running():
        if attempt.dataset_id and not range_.is_probe:
            await importer.take_receipts(range_, attempt, attempt.dataset_id)


class _Importer:
    def __init__(self, store: Store, checkpoint: Checkpoint, api: Api) -> None:
        self._store, self._checkpoint, self._api = store, checkpoint, api
        self._list = JobList(api, checkpoint.header.items, checkpoint.history, is_resumed=False)
        self._requests = Spool()
        """By the item's old id."""

    async def copy_rows(self) -> None:
        """Copy the rows that the checkpoint counts. Those of a push that was under way come from their runs again."""
        store, output = self._store, self._checkpoint.output
        store.results.cut(0)
        store.rejected.cut(0)
        async for page in datasets.pages(self._api, output.dataset_id, 0, output.rows):
            store.results.add(page)
            store.results.write()
            for row in page if store.policy.unique_by else ():
                store.sorter.is_first(parse_object(row), None)
        if output.rejected_dataset_id:
            async for page in datasets.pages(self._api, output.rejected_dataset_id, 0, output.rejected_rows):
                store.rejected.add(page)
                store.rejected.write()
        facts = store.facts
        facts.rows, facts.duplicate_rows, facts.rejected_rows = output.rows, output.duplicate_rows, output.rejected_rows

    async def copy_items(self, list_names: Iterator[tuple[str, int]]) -> None:
        """Add the items in the order of the user's list, since their numbers there are their new ids."""
        store, items, ledger = self._store, self._checkpoint.header.items, self._checkpoint.state.ledger
        async for page in self._list.pages(Ids.span(0, len(ledger))):
            self._requests.extend(page)
        old_ids = array('q', [-1]) * (items.given_size(len(ledger)) + len(ledger) - self._checkpoint.state.list_size)
        for old_id in range(len(ledger)):
            old_ids[self._number(old_id)] = old_id
        entries = self._entries(old_ids, list_names)
        listed = islice(entries, items.given_size(len(ledger)))
        while batch := list(islice(listed, BATCH_ITEMS)):
            store.add(batch)
        while batch := list(islice(entries, BATCH_ITEMS)):
            store.items.insert(batch)
        store.facts.counts['done_earlier'] = items.items_skipped  # Links that were skipped have no entries.
        for old_id in range(len(ledger)):
            self._copy_outcome(self._number(old_id), ledger[old_id])
        if items.found:
            store.frontier.begin()

    def _entries(self, old_ids: 'array[int]', list_names: Iterator[tuple[str, int]]) -> Iterator[NewItem]:
        checkpoint, field = self._checkpoint, self._store.facts.name_field
        duplicates_left = checkpoint.header.items.duplicates
        for old_id in old_ids:
            name, line = next(list_names, ('', 0))
            if old_id < 0:  # Why each was skipped was not recorded, but how many were for each reason.
                duplicates_left -= 1
                yield NewItem(to_json({field: name}), '', line, 'duplicate' if duplicates_left >= 0 else 'done_earlier')
                continue
            request, entry, parent = (
                self._requests[old_id],
                checkpoint.state.ledger[old_id],
                checkpoint.history.parent(old_id),
            )
            host = host_of(name_at(parse_object(request), 'url') or '')
            state: State | LeftOut = 'limit' if entry.standing == 'left_out' else 'waiting'
            parent_id = None if parent is None else self._number(parent)
            yield NewItem(request, host, self._list.origin(old_id)[1] or 0, state, entry.depth, parent_id)

    def _copy_outcome(self, id_: int, entry: Entry) -> None:
        store = self._store
        if entry.standing == 'done':  # Which of the rows so far are its own was not recorded.
            self._mark_done(id_, 0, store.results.size_bytes, has_data=entry.reason != NO_ROWS)
        elif entry.standing in ('empty', 'failed'):
            error = Error('exception', entry.reason or 'its runs failed', http_status=status_in(entry.reason))
            store.items.move([id_], 'waiting', 'failed', error_id=store.note_error(id_, error, None, 0))

    def _mark_done(self, id_: int, rows_at: int, rows_bytes: int, *, has_data: bool) -> None:
        self._store.items.move([id_], 'waiting', 'running')
        self._store.items.mark_done([(rows_at, rows_bytes, has_data, id_)])

    def copy_history(self) -> None:
        store, header, history = self._store, self._checkpoint.header, self._checkpoint.history
        facts = store.facts
        facts.began_at = facts.saved_at = header.began_at
        for row in history.skipped.values():
            store.frontier.skip(SkippedRow(row.source, row.line, row.text, row.reason))
        facts.skipped_rows = history.skipped_count
        for id_, old in enumerate((each for each in history.attempts.values() if each.status), 1):
            run = Run(id=id_, name=old.run_id, began_at=old.began_at, secs=old.secs, memory_mbytes=old.memory_mbytes)
            run.status = 'SUCCEEDED' if old.status == 'SUCCEEDED' else 'FAILED' if old.status == 'FAILED' else 'ABORTED'
            run.items, run.rows, run.peak_mb, run.exit_code = old.limit, old.rows or 0, old.peak_mb or 0, old.exit_code
            store.save_run(run)

    async def take_receipts(self, range_: Range, attempt: Attempt, dataset_id: str) -> None:
        """Take the items that a run had finished and the job had not delivered, or only in part."""
        store, rows = self._store, Spool()
        scanner = ReceiptScanner(range_.size, attempt.settled, attempt.rows_read, (), requires_rows=False)
        async for page in datasets.pages(self._api, dataset_id, 0, await if_found(self._api.count(dataset_id)) or 0):
            rows.extend(page)
            scanner.take_batches(page)
        for place, first, stop, _, reason, *_ in scanner.pending:
            assert isinstance(place, int)
            if reason:
                continue
            item = Item(self._number(old_id := range_.ids[place]), self._requests[old_id], '', 0, has_error=False)
            delivered = [rows[number] for number in range(first, min(stop, attempt.rows_read))]
            had_results = any(store.sorter.is_result(row) for row in delivered)
            rows_at = 0 if delivered else store.results.size_bytes
            sorted_ = store.take_rows(item, [rows[number] for number in range(first + len(delivered), stop)])
            if had_results or not sorted_.error:
                store.results.add(sorted_.results)
                store.facts.rows += len(sorted_.results)
                has_data = bool(had_results or sorted_.results or sorted_.duplicates)
                self._mark_done(item.id, rows_at, store.results.size_bytes - rows_at, has_data=has_data)

    def _number(self, old_id: int) -> int:
        return self._list.origin(old_id)[0]
