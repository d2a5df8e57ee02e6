"""Finds the run of a start whose reply was lost."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from ... import clock
from ...apify_api.bodies import parse_object
from ...apify_api.client import ApiError
from ...apify_api.runs import Json, Run
from ..job import Job
from .idempotency_keys import CLOCK_SKEW_SECS, IDEMPOTENCY_PREFIX, read_idempotency_key

SAME_ITEMS_SKEW_SECS = 10
EXAMINED_AT_ONCE = 20
LARGE_INPUTS_AT_ONCE = 2

_CANNOT_LIST_RUNS = (
    'A request to start a worker got no answer, and this job may not list runs to look for it, so its items were '
    'started again. If the request did create a run, that run is paid for too, and with shared output its rows are '
    'duplicated. Give spawn-workers full permissions to avoid this.'
)


@dataclass(frozen=True)
class _UnclaimedRun:
    """A run of the worker that no attempt has claimed."""

    idempotency_key: str | None = None
    identity: int | None = None
    began_at: float = math.inf


class LostRunFinder:
    """Looks for a run by its attempt's idempotency key.

    If the input cannot take the key, and the platform drops the User-Agent, a run with the very same items is taken.
    """

    def __init__(self, job: Job) -> None:
        self._job, self._api, self._input_mode = job, job.api, job.input_mode
        self._unclaimed: dict[str, _UnclaimedRun] = {}
        self._lock = asyncio.Lock()
        self._listed_at, self._listed_since = -math.inf, math.inf
        self._keys_survive = job.input_mode.takes_idempotency_key

    def add_own(self, run: Run) -> None:
        self._keys_survive |= run.user_agent.startswith(IDEMPOTENCY_PREFIX)

    async def find(
        self, idempotency_key: str, sent_at: float, expected_input: Callable[[], Awaitable[bytes]]
    ) -> Run | None:
        """Return the run of a start, or None if it made none or the job may not list runs."""
        try:
            return await self._find(idempotency_key, sent_at, expected_input)
        except ApiError as error:
            if not error.is_forbidden:
                raise
            self._job.header.warnings['lost-start'] = _CANNOT_LIST_RUNS
            return None

    async def _find(
        self, idempotency_key: str, sent_at: float, expected_input: Callable[[], Awaitable[bytes]]
    ) -> Run | None:
        check_at, certain_at = clock.now(), clock.now() + self._api.run_lag_secs
        while True:
            async with self._lock:  # After a restart many attempts ask at once, and one listing serves them all.
                if self._listed_at < check_at or self._listed_since > sent_at:
                    await self._list(sent_at)
                run_id = self._with_key(idempotency_key) or await self._with_same_items(sent_at, expected_input)
                if run_id:
                    self._unclaimed[run_id] = _UnclaimedRun()
                elif self._listed_at >= certain_at:
                    return None
            if run_id:
                return await self._api.run(run_id) or Run.parse({'id': run_id})
            check_at = min(certain_at, clock.now() + 1)
            await clock.sleep_until(check_at)

    async def _list(self, sent_at: float) -> None:
        asked_at, path = clock.now(), self._job.header.worker.path
        since = min([sent_at, *(each.began_at for _, each in self._job.state.running() if not each.run_id)])
        listed = {run.id async for run in self._api.runs_since(path, since - CLOCK_SKEW_SECS)}
        new = sorted(listed - self._own_run_ids() - self._unclaimed.keys())
        batch = EXAMINED_AT_ONCE if self._input_mode.reads_datasets else LARGE_INPUTS_AT_ONCE
        for first in range(0, len(new), batch):
            await asyncio.gather(*map(self._examine, new[first : first + batch]))
        self._listed_at, self._listed_since = asked_at, since

    async def _examine(self, run_id: str) -> None:
        if run := await self._api.run(run_id):
            idempotency_key, given = await read_idempotency_key(self._api, run)
            self._unclaimed[run_id] = _UnclaimedRun(idempotency_key)
            with suppress(TypeError):  # An input that this job cannot have sent.
                identity = self._identity(given)
                self._unclaimed[run_id] = _UnclaimedRun(idempotency_key, identity, run.began_at or math.inf)

    def _with_key(self, idempotency_key: str) -> str | None:
        return next((run_id for run_id, run in self._unclaimed.items() if run.idempotency_key == idempotency_key), None)

    async def _with_same_items(self, sent_at: float, expected_input: Callable[[], Awaitable[bytes]]) -> str | None:
        keyless = {
            run_id: run.identity
            for run_id, run in self._unclaimed.items()
            if run.identity and not run.idempotency_key and run.began_at >= sent_at - SAME_ITEMS_SKEW_SECS
        }
        if self._keys_survive or not keyless:
            return None
        identity, own = self._identity(parse_object(await expected_input())), self._own_run_ids()
        return next((run_id for run_id, other in keyless.items() if other == identity and run_id not in own), None)

    def _own_run_ids(self) -> set[str | None]:
        return {*self._job.store.attempts.records, *(each.run_id for _, each in self._job.state.running())}

    def _identity(self, given: Json) -> int:
        return hash(json.dumps(self._input_mode.identity(given)))
