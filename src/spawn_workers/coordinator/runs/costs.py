"""Reads what a run cost, which shows late."""

import asyncio

from ... import clock
from ...api.client import Api

CHARGE_LAG_FACTOR = 12
"""A paid Actor's charges can be this many times later than a run's other figures: two minutes, on Apify."""
EXPECTED_SHARE = 0.95


async def final_cost(
    api: Api, run_id: str, ended_at: float, seen_usd: float | None, expected_usd: float
) -> float | None:
    """Return a run's cost once it has stopped rising and is about what was expected, or cannot be late any more."""
    await clock.sleep_until(ended_at + api.run_lag_secs)
    while True:
        if not (run := await api.run(run_id)):  # It has been deleted, so what it showed last is all that is known.
            return seen_usd or None
        usd = run.cost_usd
        is_final = usd and usd == seen_usd and usd >= EXPECTED_SHARE * expected_usd
        if usd is None or is_final or clock.now() >= ended_at + CHARGE_LAG_FACTOR * api.run_lag_secs:
            return usd
        seen_usd = usd
        await asyncio.sleep(api.run_lag_secs / 2)
