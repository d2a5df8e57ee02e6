"""Copies the rows of attempts to the output, exactly once."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from ... import clock
from ...api import datasets
from ...api.bodies import PAGE_BYTES
from ...api.client import ApiError, if_found
from ...checkpoint.checkpoint import Checkpoint, Saver
from ...checkpoint.format import Push
from ...checkpoint.journal import UpdateEntry
from ...core.events import Delivered, ReceiptsSeen, RowsCopied, RowsLost
from ...core.state import Delivery, Range
from ...errors import JobError
from ...host import Host
from ...inputs import Settings
from ...items.index import ItemIndex
from ...items.match_field import SAMPLE_ROWS
from ...items.names import has_fields
from ...items.receipts import has_receipt
from ...items.row_count import RowCount
from ...planning.earlier_result import earlier_rows
from ..dispatcher import Dispatcher
from ..runs import logs
from .fields import note_rows
from .link_follower import Findings, LinkFollower
from .matcher import Matcher
from .receipt_reader import ReceiptReader
from .reruns import RerunFilter
from .row_filter import Batch, RowFilter, Selection

READS_AT_ONCE = 8
CLOSINGS_AT_ONCE = 4
SEARCH_ROWS_LEAST = 100
"""Fewer rows than this do not show that a run's rows are nameless, unless they are all that it has."""
_SECOND_RECEIPT = (
    'A run gave an item a second receipt, and the rows in between were left out as repeats. That is right if it sent '
    "them twice. Otherwise write an item's receipt only once, after all its rows."
)


@dataclass
class _Cursor:
    """What need not outlive this process about a delivery."""

    delivery: Delivery
    due_at: float = 0
    row_bytes: int = 0
    final_count: int | None = None
    items: tuple[ItemIndex, bytes] | None = None
    selection: Selection | None = None


class OutputWriter:
    """The output's only writer. Each push is recorded before it is sent, so that a successor can see if it landed."""

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        host: Host,
        settings: Settings,
        checkpoint: Checkpoint,
        saver: Saver,
        core: Dispatcher,
        matcher: Matcher,
        follower: LinkFollower,
    ) -> None:
        self._host, self._api, self._saver, self._core = host, host.api, saver, core
        self._checkpoint, self._output, self._history = checkpoint, checkpoint.output, checkpoint.history
        self._matcher, self._follower, self._skips_done = matcher, follower, settings.skip_done
        self._filter = RowFilter(checkpoint.output, settings)
        self._reruns = RerunFilter(host.api, checkpoint.output, core.state.ledger, settings.attach_item_as)
        self._cursors: dict[str, _Cursor] = {}
        self._closings = asyncio.Semaphore(CLOSINGS_AT_ONCE)
        self._began_at = clock.now()
        self._readers: dict[int, ReceiptReader] = {}
        self._lock, self._is_length_known = asyncio.Lock(), True
        self.wake = asyncio.Event()

    async def run(self) -> None:
        """Deliver the rows of the runs that have ended. It must begin before any other push is asked for."""
        async with self._push_lock():
            await self._recover()
        async with asyncio.TaskGroup() as self._group:
            while True:
                now = clock.now()
                cursors = sorted(map(self._cursor, self._core.state.due_deliveries()), key=lambda each: each.due_at)
                if due := [cursor for cursor in cursors[:READS_AT_ONCE] if cursor.due_at <= now]:
                    pages = await asyncio.gather(*(self._read(cursor, PAGE_BYTES // len(due)) for cursor in due))
                    async with self._push_lock():
                        found = [(cursor, page) for cursor, page in zip(due, pages, strict=True) if page]
                        await self._push({cursor.delivery.run_id: self._pick(cursor, page) for cursor, page in found})
                else:
                    await clock.wait_for(self.wake, min([3600, *(each.due_at - now for each in cursors[:1])]))

    @asynccontextmanager
    async def _push_lock(self) -> AsyncIterator[None]:
        """Keep other pushes out. After one that has failed, the output's length is unknown, so none may follow."""
        async with self._lock:
            if not self._is_length_known:
                raise JobError('The output could not be written.')
            self._is_length_known = False
            yield
            self._is_length_known = True

    def _cursor(self, delivery: Delivery) -> _Cursor:
        return self._cursors.setdefault(delivery.run_id, _Cursor(delivery))

    # Runs that give receipts

    def reader(self, range_: Range) -> ReceiptReader:
        """Return the reader of a range's run."""
        if range_.id not in self._readers:
            is_runner = self._checkpoint.header.worker.is_runner
            self._readers[range_.id] = ReceiptReader(self._api, self._core, self._matcher, range_, is_runner=is_runner)
        return self._readers[range_.id]

    def close_reader(self, reader: ReceiptReader) -> None:
        reader.is_closed = True
        del self._readers[reader.range.id]
        if reader.scanner.has_repeats and not reader.is_runner:
            self._checkpoint.header.warnings['receipts'] = _SECOND_RECEIPT

    async def push_receipts(self, readers: list[ReceiptReader]) -> None:
        """Deliver the rows whose receipts have been scanned. Runs share a push, since each costs a checkpoint."""
        async with self._push_lock():
            goals = {reader: reader.scanner.rows_ready for reader in readers}
            while due := [each for each in readers if each.rows_due and each.attempt.rows_read < goals[each]]:
                batches, size = dict[str, Batch](), 0
                while due and size < PAGE_BYTES:
                    some, due = due[:READS_AT_ONCE], due[READS_AT_ONCE:]
                    pages = await asyncio.gather(*(reader.read_due(PAGE_BYTES // len(some)) for reader in some))
                    for reader, page in zip(some, pages, strict=True):
                        batches[reader.attempt.record_id] = await self._pick_by_receipts(reader, page)
                        size += sum(map(len, page))
                await self._push(batches)

    async def _pick_by_receipts(self, reader: ReceiptReader, page: list[bytes]) -> Batch:
        items = await reader.index() if self._filter.attach_as else None
        rows, receipts = reader.split_by_receipts(page)
        batch = self._filter.pick_by_receipts(rows, reader.range.ids, reader.attempt.record_id, items)
        batch.read, batch.receipts = len(page), receipts
        return batch

    # After a restart

    async def _recover(self) -> None:
        """Learn what the output holds, and finish the push that an earlier process may have left."""
        api, output, field = self._api, self._output, self._matcher.field
        if output.settles_at:
            await clock.sleep_until(output.settles_at)
            output.rows_before = output.length = await datasets.count(api, output.dataset_id)
            output.settles_at = None
        has_written = output.rows or output.pushing
        if (has_written and (field or self._filter.is_unique)) or (self._skips_done and self._filter.is_unique):
            await clock.sleep_until(self._began_at + api.settle_secs if has_written else 0)
            first = 0 if self._skips_done else output.rows_before
            file_rows = self._host.files.done_rows() if self._skips_done else iter(())
            async for rows, place in earlier_rows(api, file_rows, output.dataset_id, first):
                self._filter.index.add_earlier(
                    [row for row in rows if has_fields(row, self._matcher.required)], field, place
                )
        if output.pushing:
            parts = {run_id: await self._pick_again(run_id, push) for run_id, push in output.pushing.items()}
            length, before = output.length, output.rows
            batches = {run_id: part for run_id, part in parts.items() if part}
            await clock.sleep_until(self._began_at + api.settle_secs if None in parts.values() else 0)
            await self._append(batches, await self._find_new_items(batches), in_doubt=True)
            if None in parts.values():  # Only the output shows what landed.
                await asyncio.sleep(api.settle_secs)
                output.length = await datasets.count(api, output.dataset_id)
                output.rows = before + output.length - length

    async def _pick_again(self, run_id: str, push: Push) -> Batch | None:
        """Return a run's part of the push that was under way, or None if its dataset has vanished."""
        state = self._core.state
        if delivery := state.deliveries.get(run_id):
            return await if_found(self._pick_delivery_again(self._cursor(delivery), push))
        [range_] = [range_ for range_, attempt in state.running() if attempt.run_id == run_id]
        reader = self.reader(range_)
        page = await reader.read_again(push.read)
        return None if reader.is_closed else await self._pick_by_receipts(reader, page)

    async def _pick_delivery_again(self, cursor: _Cursor, push: Push) -> Batch:
        delivery, batch = cursor.delivery, Batch()
        await clock.sleep_until(delivery.ended_at + self._api.settle_secs)
        cursor.final_count = await self._api.count(delivery.dataset_id)
        first = delivery.rows_read
        async for page in datasets.pages(self._api, delivery.dataset_id, first, first + push.read):
            await self._select(cursor, page, is_enough=True)
            part = self._filter.pick(page, self._history.attempts[delivery.run_id], cursor.selection)
            batch.rows += part.rows
            batch.links += part.links
            batch.rejected += part.rejected
        return batch

    # Reading

    async def _read(self, cursor: _Cursor, most_bytes: int) -> list[bytes]:
        """Return the next rows. The delivery is closed once its dataset has settled and they have all been read."""
        api, delivery = self._api, cursor.delivery
        settles_at = delivery.ended_at + api.settle_secs
        limit = min(max(1, most_bytes // cursor.row_bytes), datasets.PAGE_ROWS_MAX) if cursor.row_bytes else SAMPLE_ROWS
        is_only_counted = delivery.stage == 'flushing' and not self._matcher.may_match
        try:
            if cursor.final_count is None and clock.now() >= settles_at:
                cursor.final_count = await api.count(delivery.dataset_id)
                if is_only_counted:
                    self._core.tell(RowsCopied(delivery.run_id, cursor.final_count - delivery.rows_read, 0))
            rows = [] if is_only_counted else await api.read(delivery.dataset_id, delivery.rows_read, limit, most_bytes)
            is_all = cursor.final_count is not None and delivery.rows_read + len(rows) >= cursor.final_count
            is_full = len(rows) >= min(SEARCH_ROWS_LEAST, len(delivery.ids)) or sum(map(len, rows)) > most_bytes / 2
            if (rows or is_all) and not (
                is_only_counted or await self._select(cursor, rows, is_enough=is_all or is_full)
            ):
                rows, is_all = [], False
        except ApiError as error:
            if error.status != 404:
                raise
            cursor.due_at = math.inf
            self._group.create_task(self._lose(cursor))
            return []
        if rows:
            cursor.row_bytes = sum(map(len, rows)) // len(rows)
        elif is_all:
            cursor.due_at = math.inf
            self._group.create_task(self._close(cursor))
        elif cursor.final_count is None and delivery.rows_read >= len(delivery.ids) * self._checkpoint.rows_per_item():
            cursor.due_at = settles_at
        else:
            pause_secs = datasets.read_pause_secs(delivery.dataset_id, max(delivery.ended_at, self._began_at))
            cursor.due_at = min(clock.now() + pause_secs, settles_at if cursor.final_count is None else math.inf)
        return rows

    async def _select(self, cursor: _Cursor, rows: list[bytes], *, is_enough: bool) -> bool:
        """Get ready to match a run's rows, beginning with these. Return False if it is too early to tell how."""
        matcher, delivery, final_count = self._matcher, cursor.delivery, cursor.final_count
        if cursor.selection or not (matcher.is_on and delivery.ids):
            return True
        keeps_items = bool(self._filter.attach_as)
        cursor.items = cursor.items or await matcher.open(delivery.ids, delivery.padding, keeps_items=keeps_items)
        index = cursor.items[0]
        found = await matcher.search(index, delivery.dataset_id, rows, final_count)
        if not matcher.field and (not is_enough or (found.has_candidates and final_count is None)):
            return False
        totals, repeats = None, set[int]()
        if matcher.field and ((keeps_items and index.has_duplicate_names()) or self._reruns.applies_to(delivery)):
            if final_count is None:
                return False
            whole = matcher.new_count(*cursor.items)
            repeats, totals = await self._reruns.find_repeats(delivery, whole, final_count), whole.stats().rows
        count = await self._count(cursor, delivery.rows_read)
        cursor.selection = Selection(delivery, count, self._core.state.ledger, totals or (), repeats)
        return True

    async def _count(self, cursor: _Cursor, rows: int) -> RowCount:
        """Count a run's first rows anew."""
        assert cursor.items
        count = self._matcher.new_count(*cursor.items)
        return await self._matcher.count(count, cursor.delivery.dataset_id, 0, rows)

    # Closing

    async def _close(self, cursor: _Cursor) -> None:
        """Tell the core what a run's rows and its log say of its items."""
        delivery, count = cursor.delivery, cursor.selection and cursor.selection.count
        async with self._closings:
            if count and count.field != self._matcher.field:  # Another run has shown the field since.
                count = await self._count(cursor, delivery.rows_read) if delivery.stage == 'whole' else None
            if count and delivery.stage == 'whole' and self._matcher.needs_log(count):
                lines = await self._api.log_tail(delivery.run_id, logs.LOG_BYTES_MAX)
                self._matcher.read_log(count, lines, has_succeeded=True)
        self._history.note(UpdateEntry(run_id=delivery.run_id, rows=delivery.rows_copied))
        self._forget(delivery)
        self._core.tell(Delivered(delivery.run_id, count.stats() if count and count.index.has_names else None))

    async def _lose(self, cursor: _Cursor) -> None:
        """Tell the core of a dataset that has vanished, and of those of its rows that are in the output."""
        delivery, output, count = cursor.delivery, self._output, None
        if self._matcher.field and (first := output.first_rows.get(delivery.run_id)) is not None:
            count = self._matcher.new_count(*await self._matcher.open(delivery.ids, ()))
            await self._matcher.count(count, output.dataset_id, first, output.length)
        if delivery.stage == 'whole':
            reason = f'The dataset of run {delivery.run_id} was deleted after {delivery.rows_copied} rows were copied.'
            self._history.note(UpdateEntry(run_id=delivery.run_id, outcome='failed', reason=reason))
        self._forget(delivery)
        self._core.tell(RowsLost(delivery.run_id, count.stats() if count else None))

    def _forget(self, delivery: Delivery) -> None:
        del self._cursors[delivery.run_id]
        self._output.first_rows.pop(delivery.run_id, None)

    # Writing

    def _pick(self, cursor: _Cursor, page: list[bytes]) -> Batch:
        if has_receipt(page):  # It came too late to be seen when the run ended.
            self._core.tell(ReceiptsSeen())
        self._output.first_rows.setdefault(cursor.delivery.run_id, self._output.length)
        return self._filter.pick(page, self._history.attempts[cursor.delivery.run_id], cursor.selection)

    async def _find_new_items(self, batches: dict[str, Batch]) -> Findings:
        if self._core.rules.empty_dataset:  # Its workers find their own work.
            return Findings()
        return await self._follower.find_new([links for batch in batches.values() for links in batch.links])

    async def _push(self, batches: dict[str, Batch]) -> None:
        """Record and send the next rows of some runs."""
        output, bodies = self._output, [body for batch in batches.values() for body in batch.rows]
        output.repeated_rows += sum(batch.repeats for batch in batches.values())
        has_rejected = any(batch.rejected for batch in batches.values())
        if has_rejected and not output.rejected_dataset_id:
            output.rejected_dataset_id = await self._api.create_dataset()
        findings = await self._find_new_items(batches)
        note_rows(output.fields, bodies)
        if bodies and self._host.files.keep_rows:
            self._host.files.keep_rows(output.rows, bodies)
        output.pushing = {
            run_id: Push(
                read=batch.read, copied=len(batch.rows), duplicates=batch.duplicates, rejected=len(batch.rejected)
            )
            for run_id, batch in batches.items()
        }
        if bodies or has_rejected or findings.items:
            await self._saver.save()
        await self._append(batches, findings, in_doubt=False)

    async def _append(self, batches: dict[str, Batch], findings: Findings, *, in_doubt: bool) -> None:
        output, bodies = self._output, [body for batch in batches.values() for body in batch.rows]
        if output.rejected_dataset_id and (rejected := [body for batch in batches.values() for body in batch.rejected]):
            await datasets.append(
                self._api, output.rejected_dataset_id, output.rejected_rows, rejected, in_doubt=in_doubt
            )
        await self._follower.store(findings, in_doubt=in_doubt)
        output.length = await datasets.append(self._api, output.dataset_id, output.length, bodies, in_doubt=in_doubt)
        self._follower.commit(findings)
        for run_id, push in output.pushing.items():
            output.rows += push.copied
            output.duplicate_rows += push.duplicates
            output.rejected_rows += push.rejected
            if run_id in self._core.state.deliveries:
                self._core.tell(RowsCopied(run_id, push.read, push.copied))
            elif receipts := run_id in batches and batches[run_id].receipts:
                self._core.tell(replace(receipts, copied=push.copied))
        output.pushing = {}
