"""Copies the rows of attempts to the output, exactly once."""

import asyncio
from dataclasses import dataclass

from ... import clock
from ...api import datasets
from ...api.client import PAGE_BYTES, ApiError, parse_object
from ...checkpoint.checkpoint import Checkpoint, Saver
from ...checkpoint.format import Push
from ...checkpoint.journal import UpdateEntry
from ...core.events import RowsCopied, RowsLost, RowsNameless
from ...core.state import Delivery
from ...host import Host
from ...inputs import Settings
from ...items.matching import SAMPLE_ROWS, Receipts, is_error_row
from ...planning.done_items import earlier_rows
from ..dispatcher import Dispatcher
from .accountant import Accountant
from .matcher import Matcher
from .row_filter import Batch, RowFilter

READS_AT_ONCE = 8
SEARCH_ROWS_LEAST = 100
"""Fewer rows than this do not show that a run's rows are nameless, unless they are all that it has."""


@dataclass
class _Cursor:
    """What need not outlive this process about a delivery."""

    delivery: Delivery
    due_at: float = 0
    row_bytes: int = 0
    final_count: int | None = None
    receipts: Receipts | None = None
    is_nameless: bool = False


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
        accountant: Accountant,
    ) -> None:
        self._host, self._api, self._saver, self._core = host, host.api, saver, core
        self._output, self._history = checkpoint.output, checkpoint.history
        self._matcher, self._accountant, self._skips_done = matcher, accountant, settings.skip_done
        self._filter = RowFilter(settings, checkpoint.output)
        self._cursors: dict[str, _Cursor] = {}
        self._began_at = clock.now()
        self.wake = asyncio.Event()

    async def run(self) -> None:
        await self._catch_up()
        async with asyncio.TaskGroup() as self._closings:
            while True:
                now = clock.now()
                cursors = sorted(map(self._cursor, self._core.state.due_deliveries()), key=lambda each: each.due_at)
                if due := [cursor for cursor in cursors[:READS_AT_ONCE] if cursor.due_at <= now]:
                    pages = await asyncio.gather(*(self._read(cursor, PAGE_BYTES // len(due)) for cursor in due))
                    await self._push([(cursor, page) for cursor, page in zip(due, pages, strict=True) if page])
                else:
                    await clock.wait_for(self.wake, min([3600, *(each.due_at - now for each in cursors[:1])]))

    def _cursor(self, delivery: Delivery) -> _Cursor:
        return self._cursors.setdefault(delivery.run_id, _Cursor(delivery))

    # After a restart

    async def _catch_up(self) -> None:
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
            async for rows, place in earlier_rows(self._host, output.dataset_id, first, with_hosts=self._skips_done):
                self._filter.index.add_earlier(rows, field, place)
        if output.pushing:
            bodies = []
            for run_id, push in output.pushing.items():
                cursor = self._cursor(delivery := self._core.state.deliveries[run_id])
                async for page in datasets.pages(
                    api, delivery.dataset_id, delivery.rows_read, delivery.rows_read + push.read
                ):
                    await self._match(cursor, page, is_settled=True)
                    bodies += self._pick(cursor, page).rows
            await self._append(bodies, in_doubt=True)

    # Reading

    async def _read(self, cursor: _Cursor, most_bytes: int) -> list[bytes]:
        """Return the next rows. The delivery is closed once its dataset has settled and they have all been read."""
        api, delivery = self._api, cursor.delivery
        settles_at = delivery.ended_at + api.settle_secs
        limit = min(max(1, most_bytes // cursor.row_bytes), datasets.PAGE_ROWS_MAX) if cursor.row_bytes else SAMPLE_ROWS
        try:
            if delivery.row_limit is not None:
                cursor.final_count, limit = delivery.row_limit, min(limit, delivery.row_limit - delivery.rows_read)
            elif cursor.final_count is None and clock.now() >= settles_at:
                cursor.final_count = await api.count(delivery.dataset_id)
            rows = await api.read(delivery.dataset_id, delivery.rows_read, limit, most_bytes) if limit else []
            is_all = cursor.final_count is not None and delivery.rows_read + len(rows) >= cursor.final_count
            is_full = len(rows) >= min(SEARCH_ROWS_LEAST, delivery.size) or sum(map(len, rows)) > most_bytes / 2
            if (rows or is_all) and not await self._match(cursor, rows, is_settled=is_all or is_full):
                rows = []
        except ApiError as error:
            if error.status != 404:
                raise
            self._lose(delivery)
            return []
        if rows:
            cursor.row_bytes = sum(map(len, rows)) // len(rows)
        elif is_all:
            cursor.due_at = float('inf')
            self._closings.create_task(self._close(cursor))
        elif cursor.final_count is None and delivery.rows_read >= delivery.size * self._accountant.rows_per_item():
            cursor.due_at = settles_at
        else:
            pause_secs = datasets.read_pause_secs(delivery.dataset_id, max(delivery.ended_at, self._began_at))
            cursor.due_at = min(clock.now() + pause_secs, settles_at if cursor.final_count is None else float('inf'))
        return rows

    async def _match(self, cursor: _Cursor, bodies: list[bytes], *, is_settled: bool) -> bool:
        """Get ready to match a run's rows, or find that they are nameless. Return False if it is too early to tell."""
        matcher, delivery = self._matcher, cursor.delivery
        if cursor.is_nameless or not matcher.may_match or (cursor.receipts and matcher.field):
            cursor.receipts = cursor.receipts if matcher.may_match else None
            return True
        is_new, keeps_items = cursor.receipts is None, self._filter.needs_items
        receipts = cursor.receipts or await matcher.open(
            delivery.start, delivery.stop, delivery.padding, keeps_items=keeps_items
        )
        cursor.receipts, rows = receipts, [] if matcher.field else [parse_object(body) for body in bodies[:SAMPLE_ROWS]]
        field = matcher.search(receipts, rows)
        if is_new and delivery.rows_read:
            await matcher.take(receipts, delivery.dataset_id, delivery.rows_read, field or '')
        if receipts.has_names and (field or (all(map(is_error_row, rows)) and not receipts.rows)):
            return True
        if is_settled:
            cursor.receipts, cursor.is_nameless = None, True
            self._core.tell(RowsNameless())
        return is_settled

    def _pick(self, cursor: _Cursor, bodies: list[bytes]) -> Batch:
        return self._filter.pick(cursor.delivery, bodies, cursor.receipts, self._matcher.field)

    def _lose(self, delivery: Delivery) -> None:
        reason = f'The dataset of run {delivery.run_id} was deleted after {delivery.rows_copied} rows were copied.'
        self._history.note(UpdateEntry(run_id=delivery.run_id, outcome='failed', reason=reason))
        self._core.tell(RowsLost(delivery.run_id))
        self._forget(delivery)

    async def _close(self, cursor: _Cursor) -> None:
        await self._accountant.close(cursor.delivery, cursor.receipts)
        self._forget(cursor.delivery)

    def _forget(self, delivery: Delivery) -> None:
        del self._cursors[delivery.run_id]
        self._output.first_rows.pop(delivery.run_id, None)

    # Writing

    async def _push(self, pages: list[tuple[_Cursor, list[bytes]]]) -> None:
        output, bodies, pushing = self._output, list[bytes](), {}
        for cursor, page in pages:
            output.first_rows.setdefault(cursor.delivery.run_id, output.length)
            batch = self._pick(cursor, page)
            bodies += batch.rows
            output.repeated_rows += batch.repeats
            pushing[cursor.delivery.run_id] = Push(read=batch.read, copied=len(batch.rows), duplicates=batch.duplicates)
        if bodies and self._host.files.keep_rows:
            self._host.files.keep_rows(output.rows, bodies)
        output.pushing = pushing
        if bodies:
            await self._saver.save()
        await self._append(bodies, in_doubt=False)

    async def _append(self, bodies: list[bytes], *, in_doubt: bool) -> None:
        output = self._output
        output.length = await datasets.append(self._api, output.dataset_id, output.length, bodies, in_doubt=in_doubt)
        for run_id, push in output.pushing.items():
            output.rows += push.copied
            output.duplicate_rows += push.duplicates
            self._core.tell(RowsCopied(run_id, push.read, push.copied))
        output.pushing = {}
