"""Closes a delivery: finds out why items have no row, and puts them on their piles."""

import asyncio
from dataclasses import replace

from ...api.client import Api
from ...checkpoint.checkpoint import Checkpoint
from ...checkpoint.journal import UpdateEntry
from ...core.events import Delivered, Leftover
from ...core.leftovers import BLANK, GAVE_UP, NO_ROW, sort_leftovers
from ...core.state import Delivery
from ...items.job_list import JobList
from ...items.matching import Receipts
from ..dispatcher import Dispatcher
from ..runs import logs
from .matcher import Matcher

CLOSINGS_AT_ONCE = 4
LOG_BYTES_MAX = 4_000_000
NO_REASON = 'the worker gave no row and no reason'
MAYBE_REDIRECTED = 'no row names it, but some rows name no item, as after a redirect'


class Accountant:
    """Tells the core what became of each item of a delivery."""

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        api: Api,
        checkpoint: Checkpoint,
        core: Dispatcher,
        matcher: Matcher,
        job_list: JobList,
        max_rows: int | None,
    ) -> None:
        self._api, self._checkpoint, self._core = api, checkpoint, core
        self._matcher, self._job_list, self._max_rows = matcher, job_list, max_rows
        self._closings = asyncio.Semaphore(CLOSINGS_AT_ONCE)

    def rows_per_item(self) -> float:
        """Return how many rows an item has given so far, or 1 while that is unknown."""
        state, output = self._checkpoint.state, self._checkpoint.output
        rows = output.rows + output.duplicate_rows - sum(each.rows_copied for each in state.deliveries.values())
        items = state.items_done + state.empty.size + state.parked.size
        return rows / items if items and rows > 0 else 1

    async def close(self, delivery: Delivery, receipts: Receipts | None) -> None:
        is_wrong_field = receipts and 0 < receipts.rows == receipts.nameless_rows
        update = UpdateEntry(run_id=delivery.run_id, rows=delivery.rows_copied)
        event = Delivered(delivery.run_id)
        if receipts and not (is_wrong_field and not self._checkpoint.state.accounts.single_rows):
            async with self._closings:
                event = await self._account(delivery, receipts)
        self._checkpoint.history.note(replace(update, met_limit=True) if event.items_reached else update)
        self._core.tell(event)

    async def _account(self, delivery: Delivery, receipts: Receipts) -> Delivered:
        if delivery.row_limit is None and NO_ROW in receipts.marks:
            lines = await self._api.log_tail(delivery.run_id, LOG_BYTES_MAX)
            self._matcher.read_complaints(receipts, lines)
            delivery = replace(delivery, met_limit=logs.tells_of_limit(lines) or self._has_filled_limit(delivery))
        leftovers = sort_leftovers(delivery, bytes(receipts.marks), has_nameless_rows=receipts.nameless_rows > 0)
        reasons = {position: self._api.redact(reason) for position, reason in receipts.reasons.items()}
        piled = []
        for group in leftovers.groups:
            usual = MAYBE_REDIRECTED if receipts.strays or receipts.nameless_rows else NO_REASON
            if receipts.marks[group.positions[0] - receipts.start] == GAVE_UP:
                usual = next(reversed(reasons.values()))
            span = await self._job_list.pile_up(group.pile, group.positions, delivery.run_id, reasons, usual)
            piled.append(Leftover(span, group.suspicion))
        tally = receipts.tally(delivery.rows_read)
        if (
            leftovers.items_reached and receipts.strays
        ):  # It spent its pages on links, which are more rows of its items.
            tally = replace(tally, has_many_rows=True)
        reached = (leftovers.unreached_from or delivery.stop) - delivery.start
        blank = receipts.marks.count(BLANK, 0, reached)
        return Delivered(delivery.run_id, tally, tuple(piled), leftovers.unreached_from, leftovers.items_reached, blank)

    def _has_filled_limit(self, delivery: Delivery) -> bool:
        """Return whether a run wrote as many rows as `maxItems`, or its cost limit, allows."""
        record, pricing = self._checkpoint.history.attempts.get(delivery.run_id), self._core.rules.pricing
        is_capped = record and record.cap_usd and pricing.row_usd
        if is_capped and record and pricing.charge_usd(delivery.rows_read + 1) > (record.cap_usd or 0):
            return True
        return delivery.met_limit or delivery.rows_read == self._max_rows
