"""Finds the run of a start whose reply was lost."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from .. import clock
from ..runs import Run, section
from . import run_input
from .context import Job

CLOCK_SKEW_SECS = 120


@dataclass(frozen=True)
class _Stranger:
    """A run of the worker that no attempt has claimed."""

    marker: str | None
    identity: int | None
    began_at: float


class Finder:
    """A run carries its attempt's marker in its User-Agent, and in its input if the worker's schema allows it.

    Where the platform has kept neither, a run that began after the attempt with the very same range is taken.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._strangers: dict[str, _Stranger] = {}
        self._lock = asyncio.Lock()
        self._listed_at, self._listed_since = -math.inf, math.inf

    async def find(self, marker: str, sent_at: float, expected_input: Callable[[], Awaitable[bytes]]) -> Run | None:
        """None only once a list that is late enough to show the run has not."""
        api = self._job.api
        look_at, certain_at = clock.now(), clock.now() + api.run_lag_secs
        while True:
            async with self._lock:  # After a restart many attempts ask at once, and one listing serves them all.
                if self._listed_at < look_at or self._listed_since > sent_at:
                    await self._list(sent_at)
                if run_id := await self._claim(marker, sent_at, expected_input):
                    return await api.run(run_id) or Run.parse({'id': run_id})
                if self._listed_at >= certain_at:
                    return None
            look_at = min(certain_at, clock.now() + 1)
            await clock.sleep_until(look_at)

    async def _list(self, sent_at: float) -> None:
        job, asked_at = self._job, clock.now()
        since = min([sent_at, *(attempt.began_at for _, attempt in job.state.running() if not attempt.run_id)])
        listed = [run['id'] async for run in job.api.runs_since(job.checkpoint.worker.path, since - CLOCK_SKEW_SECS)]
        known = {attempt.run_id for _, attempt in job.state.running()}
        new = [
            id_ for id_ in listed if id_ not in known and id_ not in job.history.attempts and id_ not in self._strangers
        ]
        batch = 2 if job.settings.items_field else 20
        for first in range(0, len(new), batch):
            await asyncio.gather(*map(self._examine, new[first : first + batch]))
        self._listed_at, self._listed_since = asked_at, since

    async def _examine(self, run_id: str) -> None:
        api = self._job.api
        if not (run := await api.run(run_id)):
            return
        agent, identity = str(section(run.raw, 'meta').get('userAgent')), None
        marker = agent if agent.startswith('spawn-workers/') else None
        if not marker and run.store_id and (stored := await api.record(run.store_id, 'INPUT')):
            try:
                marker = section(json.loads(stored)).get(run_input.MARKER_KEY)
                identity = self._identity(stored)
            except (ValueError, TypeError):
                pass  # An input that this job cannot have sent.
        self._strangers[run_id] = _Stranger(marker, identity, run.began_at or 0)

    async def _claim(self, marker: str, sent_at: float, expected_input: Callable[[], Awaitable[bytes]]) -> str | None:
        job = self._job
        found = next((run_id for run_id, run in self._strangers.items() if run.marker == marker), None)
        taken = {attempt.run_id for _, attempt in job.state.running()}
        unmarked = {
            run_id: run.identity
            for run_id, run in self._strangers.items()
            if not run.marker and run.began_at >= sent_at - 1 and run_id not in taken
            if run_id not in job.history.attempts
        }
        if not found and unmarked:
            identity = self._identity(await expected_input())
            found = next((run_id for run_id, other in unmarked.items() if other == identity), None)
        if found:
            self._strangers[found] = _Stranger('claimed', None, 0)
        return found

    def _identity(self, body: bytes) -> int:
        return hash(json.dumps(run_input.identity(body, self._job.settings)))
