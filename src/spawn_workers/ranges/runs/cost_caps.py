"""Tells whether a run has stopped because it reached its own cost limit."""

import math
from functools import partial

from ...apify_api.client import Api
from ...setting_names import setting
from ..dispatcher import Dispatcher
from .costs import Charges, final_charges
from .live_run import LiveRun


def cap_settings() -> str:
    """Return the settings that give a run its cost limit."""
    return f'{setting("workerOptions.maxTotalChargeUsd")} or {setting("maxCostUsd")}'


class CostCaps:
    """Compares what a run was charged with its cost limit."""

    def __init__(self, api: Api, core: Dispatcher) -> None:
        self._api, self._core = api, core

    def applies_to(self, live: LiveRun) -> bool:
        """Return whether a run has a cost limit and pays for its rows, so that the limit could end it with success."""
        is_paid = self._core.rules.pricing.per_result or live.run.raw.get('chargedEventCounts')
        return bool(live.record.cap_usd and is_paid)

    async def was_reached(self, live: LiveRun, rows: int | None, ended_at: float) -> bool:
        """Return whether a run was charged all that its own cost limit allows. This waits for late charges."""
        run, cap_usd, listed = live.run, live.record.cap_usd or math.inf, self._core.rules.pricing
        has_succeeded = run.status == 'SUCCEEDED'
        read = partial(Charges.of, rows=live.item_count * has_succeeded if rows is None else rows, listed=listed)
        charges = read(run)
        if has_succeeded or not (charges.reach_cap(cap_usd) or self._core.state.stop):
            is_enough = partial(Charges.are_conclusive, cap_usd=cap_usd)
            waiting = final_charges(
                self._api, run.id, read, ended_at=ended_at, seen_usd=charges.usd, is_enough=is_enough
            )
            charges = await waiting or charges
        live.record.cost_usd = charges.usd
        if charges.usd is None:  # The API hides it, which leaves the run's status and the price list.
            return not has_succeeded or listed.charge_usd((rows or 0) + 1) > cap_usd + 1e-9
        return charges.reach_cap(cap_usd)
