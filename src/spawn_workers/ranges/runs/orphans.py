"""Aborts the workers of a job whose coordinator is gone."""

import asyncio

from ... import clock
from ...apify_api.client import Api
from ..checkpoint import Head
from .idempotency_keys import CLOCK_SKEW_SECS, idempotency_key_of, read_idempotency_key


async def abort_orphans(api: Api, head: Head) -> int:
    """Abort the runs that a job's checkpoint has in flight, and return how many there were. Nothing is written."""
    attempts = [attempt for _, attempt in head.state.running() if attempt.stage != 'planned']
    run_ids = {attempt.run_id for attempt in attempts if attempt.run_id}
    await asyncio.gather(*map(api.abort, run_ids))

    unseen = {idempotency_key_of(head.header.job_id, each.key) for each in attempts if not each.run_id}
    examined, certain_at = set(run_ids), clock.now() + api.run_lag_secs

    async def examine(run_id: str) -> None:
        examined.add(run_id)
        if (run := await api.run(run_id)) and (idempotency_key := (await read_idempotency_key(api, run))[0]) in unseen:
            unseen.remove(idempotency_key)
            run_ids.add(run_id)
            await api.abort(run_id)

    while unseen:
        is_last, since = clock.now() >= certain_at, min(each.began_at for each in attempts) - CLOCK_SKEW_SECS
        listed = [run async for run in api.runs_since(head.header.worker.path, since)]
        await asyncio.gather(*(examine(run.id) for run in listed if not run.ended and run.id not in examined))
        if is_last:
            break
        await asyncio.sleep(1 if unseen else 0)
    return len(run_ids)
