"""Reads what a run was charged, which the API shows only some time after the run has ended."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

from ... import clock
from ...apify_api.client import Api
from ...apify_api.runs import Run, number, section
from ..core.rules import Pricing
from ..job import Job
from ..planning.prices import is_start_fee
from .live_run import LiveRun

CHARGE_LAG_FACTOR = 12
"""A paid Actor's charges can lag this many times as long as a run's other figures: two minutes, on Apify."""
NEARLY_ALL_SHARE = 0.95


@dataclass(frozen=True)
class Charges:
    """What a run has been charged so far, by its own record."""

    usd: float | None
    """None if the API hides the cost."""
    row_usd: float
    """What one more row would cost, or 0 if the run pays only for compute."""
    rows: float
    rows_charged: float

    @classmethod
    def of(cls, run: Run, rows: float, listed: Pricing) -> Self:
        """Read the charges of a run that gave `rows` rows. The listed prices stand in for events that the run lacks."""
        charged = section(run.raw, 'chargedEventCounts')
        counts = {name: count for name in charged if (count := number(charged[name]))}
        events = section(run.raw, 'pricingInfo', 'pricingPerEvent', 'actorChargeEvents')
        prices = {name: number(section(events, name).get('eventPriceUsd')) or 0 for name in [*events, *counts]}
        usd = max(run.cost_usd or 0, sum(counts[name] * prices[name] for name in counts)) if charged else run.cost_usd
        others = [name for name in prices if not is_start_fee(name, section(events, name))]
        # An event that a run of many rows was charged once is a fee, whatever it is called.
        of_rows = [name for name in others if name in counts and (counts[name] > 1 or rows == 1)]
        # Until a row has been charged, it may take every event that is left.
        row_events = of_rows or [name for name in others if counts and name not in counts]
        row_usd = sum(prices[name] for name in row_events) or listed.row_usd
        if not (of_rows or row_usd):
            return cls(usd, 0, rows, rows)
        fees_usd = sum(counts[name] * prices[name] for name in counts.keys() - of_rows) or listed.start_usd
        rows_usd = max(0, (usd or 0) - fees_usd)
        rows_charged = max(counts[name] for name in of_rows) if of_rows else rows_usd / row_usd
        average_usd = rows_usd / max(1, min(rows_charged, rows or rows_charged))
        return cls(usd, max(row_usd, average_usd), rows, rows_charged)

    @property
    def include_all_rows(self) -> bool:
        return self.rows_charged >= NEARLY_ALL_SHARE * self.rows

    def reach_cap(self, cap_usd: float) -> bool:
        """Return whether the run could not have paid for another row."""
        return self.usd is not None and (
            self.usd + self.row_usd > cap_usd + 1e-9 if self.row_usd else self.usd >= NEARLY_ALL_SHARE * cap_usd
        )

    def are_conclusive(self, cap_usd: float) -> bool:
        """Return whether no charge that is still missing could change the answer of `reach_cap`."""
        missing_usd = (self.rows - self.rows_charged + 1) * self.row_usd
        is_far_below_cap = self.rows_charged > 0 and (self.usd or 0) + missing_usd <= cap_usd
        return self.include_all_rows or self.reach_cap(cap_usd) or is_far_below_cap


async def final_charges(  # noqa: PLR0913
    api: Api,
    run_id: str,
    read: Callable[[Run], Charges],
    *,
    ended_at: float,
    seen_usd: float | None,
    is_enough: Callable[[Charges], bool],
) -> Charges | None:
    """Return a run's charges once they are steady and enough, or can no longer be late. None if the run is gone."""
    await clock.sleep_until(ended_at + api.run_lag_secs)
    while run := await api.run(run_id):
        charges = read(run)
        is_final = charges.usd and charges.usd == seen_usd and is_enough(charges)
        if charges.usd is None or is_final or clock.now() >= ended_at + CHARGE_LAG_FACTOR * api.run_lag_secs:
            return charges
        seen_usd = charges.usd
        await asyncio.sleep(api.run_lag_secs / 2)
    return None


async def has_met_cap(job: Job, live: LiveRun, rows: int | None) -> bool:
    """Return whether a run was charged all that its own cost limit allows. This waits for late charges."""
    run, cap_usd, listed = live.run, live.record.cap_usd or math.inf, job.rules.pricing
    has_succeeded = run.status == 'SUCCEEDED'
    if has_succeeded and not live.may_stop_at_cap(listed):
        return False
    read = partial(Charges.of, rows=live.item_count * has_succeeded if rows is None else rows, listed=listed)
    charges = read(run)
    if has_succeeded or not (charges.reach_cap(cap_usd) or job.state.stop):
        is_enough = partial(Charges.are_conclusive, cap_usd=cap_usd)
        final = final_charges(job.api, run.id, read, ended_at=live.ended_at, seen_usd=charges.usd, is_enough=is_enough)
        charges = await final or charges
    live.record.cost_usd = charges.usd
    if charges.usd is None:  # The API hides it, which leaves the run's status and the price list.
        return not has_succeeded or listed.charge_usd((rows or 0) + 1) > cap_usd + 1e-9
    return charges.reach_cap(cap_usd)
