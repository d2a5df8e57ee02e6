"""Imports the job of a function or an `--each` command that an earlier release ran on ranges."""

from collections.abc import Awaitable, Callable
from itertools import islice

from ..apify_api import datasets
from ..apify_api.bodies import parse_object
from ..apify_api.client import Api, if_found
from ..job_folder import JobFolder
from ..ranges.checkpoint import Checkpoint
from ..ranges.core.work import Attempt, Range
from ..ranges.delivery.receipts import ReceiptScanner
from ..ranges.job_list import JobList
from ..ranges.spool import Spool
from ..store.items import NewItem
from ..store.policy import Policy
from ..store.queries import Entry
from ..store.records import Item, Run
from ..store.store import Store
from .range_job import BATCH_ITEMS, import_range_job


async def import_pool_job(
    store: Store, folder: JobFolder, api: Api, load_result: Callable[[], Awaitable[None]]
) -> None:
    """Fill a staged store. `load_result` tells it the result file's rows, which undelivered rows may repeat."""
    old = await import_range_job(folder, api, folder.path, store.policy, is_temporary=True)
    store.facts.done_field = old.store.facts.done_field
    await load_result()
    importer = _Importer(store, old, api)
    await importer.copy_rows()
    await importer.copy_items()
    importer.copy_history()
    for range_, attempt in old.state.running():
        if attempt.dataset_id and not range_.is_probe:
            await importer.take_receipts(range_, attempt, attempt.dataset_id)


class _Importer:
    def __init__(self, store: Store, old: Checkpoint, api: Api) -> None:
        self._store, self._old, self._reader, self._api = store, old, old.store.reader, api

    async def copy_rows(self) -> None:
        """Copy the rows that the checkpoint counts. Those of a push that was under way come from their runs again."""
        store, output = self._store, self._old.header.output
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

    async def copy_items(self) -> None:
        """Add the entries in the order of the user's list, since their numbers there are their new ids."""
        store, old = self._store, self._old.store
        await JobList(self._api, self._old.header.items, old, is_resumed=False).fill()
        entries = self._reader.entries(*(state for state, count in old.facts.counts.items() if count))  # type: ignore[arg-type]
        listed = islice(entries, old.facts.list_size + old.facts.unlisted)
        for add, part in ((store.add, listed), (store.items.insert, entries)):
            while batch := list(islice(part, BATCH_ITEMS)):
                add(list(map(self._new_item, batch)))
                for entry in batch:
                    self._copy_outcome(entry)
        store.facts.counts['done_earlier'] = old.facts.count('done_earlier')  # Links that were skipped have no entries.
        if old.facts.is_crawl:
            store.frontier.begin()

    def _new_item(self, entry: Entry) -> NewItem:
        state = entry.state if entry.state in ('duplicate', 'done_earlier', 'limit', 'blank') else 'waiting'
        parent_id = None if entry.parent_id is None else self._reader.entry(entry.parent_id).number
        return NewItem(
            entry.request, self._old.store.value('host', entry.id), entry.line, state, entry.depth, parent_id
        )

    def _copy_outcome(self, entry: Entry) -> None:
        store = self._store
        if entry.state == 'done':  # Which of the rows so far are its own was not recorded.
            self._mark_done(entry.number, 0, store.results.size_bytes, has_data=entry.has_data)
        elif entry.state in ('failed', 'no_row') and entry.error:
            error_id = store.add_error(entry.number, entry.error._replace(kind='exception'), None, 0)
            store.items.move([entry.number], 'waiting', 'failed', error_id=error_id)

    def _mark_done(self, id_: int, rows_at: int, rows_bytes: int, *, has_data: bool) -> None:
        self._store.items.move([id_], 'waiting', 'running')
        self._store.items.mark_done([(rows_at, rows_bytes, has_data, id_)])

    def copy_history(self) -> None:
        store, facts = self._store, self._store.facts
        facts.began_at = facts.saved_at = self._old.store.facts.began_at
        for row in self._reader.skipped_rows():
            store.frontier.skip(row)
        facts.skipped_rows = self._old.store.facts.skipped_rows
        for id_, old in enumerate((each for each in self._old.store.attempts.records.values() if each.status), 1):
            run = Run(id=id_, name=old.run_id, began_at=old.began_at, secs=old.secs, memory_mbytes=old.memory_mbytes)
            run.status = 'SUCCEEDED' if old.status == 'SUCCEEDED' else 'FAILED' if old.status == 'FAILED' else 'ABORTED'
            run.items, run.rows, run.peak_mb, run.exit_code = old.limit, old.rows or 0, old.peak_mb or 0, old.exit_code
            store.save_run(run)

    async def take_receipts(self, range_: Range, attempt: Attempt, dataset_id: str) -> None:
        """Take the items that a run had finished and the job had not delivered, or only in part."""
        store, rows = self._store, Spool()
        scanner = ReceiptScanner(range_.size, attempt.settled, attempt.rows_read, Policy())
        async for page in datasets.pages(self._api, dataset_id, 0, await if_found(self._api.count(dataset_id)) or 0):
            rows.extend(page)
            scanner.take_batches(page)
        for index, first, stop, _, error, _ in scanner.pending:
            assert isinstance(index, int)
            if error:
                continue
            entry = self._reader.entry(range_.ids[index])
            item = Item(entry.number, entry.request, '', 0, 0)
            delivered = [rows[number] for number in range(first, min(stop, attempt.rows_read))]
            had_results = any(store.sorter.is_result(row) for row in delivered)
            rows_at = 0 if delivered else store.results.size_bytes
            sorted_, failure = store.take_rows(item, [rows[number] for number in range(first + len(delivered), stop)])
            if had_results or not failure:
                store.results.add(sorted_.results)
                store.facts.rows += len(sorted_.results)
                has_data = had_results or sorted_.has_results
                self._mark_done(item.id, rows_at, store.results.size_bytes - rows_at, has_data=has_data)
