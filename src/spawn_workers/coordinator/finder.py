"""Finds the run of a start whose reply was lost."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from .. import clock
from ..api.runs import Json, Run, section
from ..planning import run_input
from .context import Job

MARKER_PREFIX = 'spawn-workers/'
CLOCK_SKEW_SECS = 120
LOOKALIKE_SKEW_SECS = 10


@dataclass(frozen=True)
class _Stranger:
    """A run of the worker that no attempt has claimed."""

    marker: str | None = None
    identity: int | None = None
    began_at: float = math.inf


class Finder:
    """A run carries its attempt's marker as its User-Agent, and in its input if that can take one.

    If the input cannot, and the platform drops the User-Agent, a run with the very same items is taken.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._strangers: dict[str, _Stranger] = {}
        self._lock = asyncio.Lock()
        self._listed_at, self._listed_since = -math.inf, math.inf
        self._markers_last = run_input.takes_marker(job.settings, job.checkpoint.worker)

    def note_own(self, run: Run) -> None:
        self._markers_last |= _agent(run).startswith(MARKER_PREFIX)

    async def find(self, marker: str, sent_at: float, expected_input: Callable[[], Awaitable[bytes]]) -> Run | None:
        """None only once a list that is late enough to show the run has not."""
        api = self._job.api
        look_at, certain_at = clock.now(), clock.now() + api.run_lag_secs
        while True:
            async with self._lock:  # After a restart many attempts ask at once, and one listing serves them all.
                if self._listed_at < look_at or self._listed_since > sent_at:
                    await self._list(sent_at)
                run_id = self._marked(marker) or await self._lookalike(sent_at, expected_input)
                if run_id:
                    self._strangers[run_id] = _Stranger()
                elif self._listed_at >= certain_at:
                    return None
            if run_id:
                return await api.run(run_id) or Run.parse({'id': run_id})
            look_at = min(certain_at, clock.now() + 1)
            await clock.sleep_until(look_at)

    async def _list(self, sent_at: float) -> None:
        job, asked_at = self._job, clock.now()
        since = min([sent_at, *(attempt.began_at for _, attempt in job.state.running() if not attempt.run_id)])
        listed = [run['id'] async for run in job.api.runs_since(job.checkpoint.worker.path, since - CLOCK_SKEW_SECS)]
        new = sorted(set(listed) - self._own_run_ids() - self._strangers.keys())
        batch = 2 if job.settings.items_field else 20  # An input with items in it can have megabytes.
        for first in range(0, len(new), batch):
            await asyncio.gather(*map(self._examine, new[first : first + batch]))
        self._listed_at, self._listed_since = asked_at, since

    async def _examine(self, run_id: str) -> None:
        api = self._job.api
        if not (run := await api.run(run_id)):
            return
        stranger = _Stranger(_agent(run))
        if not _agent(run).startswith(MARKER_PREFIX) and run.store_id:
            with suppress(ValueError, TypeError):  # An input that this job cannot have sent.
                given = section(json.loads(await api.record(run.store_id, 'INPUT') or b''))
                marker = given.get(run_input.MARKER_KEY) or _agent(run)
                stranger = _Stranger(marker, self._identity(given), run.began_at or math.inf)
        self._strangers[run_id] = stranger

    def _marked(self, marker: str) -> str | None:
        return next((run_id for run_id, run in self._strangers.items() if run.marker == marker), None)

    async def _lookalike(self, sent_at: float, expected_input: Callable[[], Awaitable[bytes]]) -> str | None:
        unmarked = {
            run_id: run.identity
            for run_id, run in self._strangers.items()
            if run.identity and not run.marker and run.began_at >= sent_at - LOOKALIKE_SKEW_SECS
        }
        if self._markers_last or not unmarked:
            return None
        identity, own = self._identity(json.loads(await expected_input())), self._own_run_ids()
        return next((run_id for run_id, other in unmarked.items() if other == identity and run_id not in own), None)

    def _own_run_ids(self) -> set[str | None]:
        return {*self._job.history.attempts, *(attempt.run_id for _, attempt in self._job.state.running())}

    def _identity(self, given: Json) -> int:
        return hash(json.dumps(run_input.identity(given, self._job.settings)))


def _agent(run: Run) -> str:
    return str(section(run.raw, 'meta').get('userAgent') or '')
