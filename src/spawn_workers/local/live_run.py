"""One run from its start to its end: the process, its limits and its events."""

import asyncio
import os
import secrets
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from . import keeper
from .environment import run_environment
from .folders import ActorFolder
from .usage import Sample, Usage
from .wire import MEBIBYTE, Json, timestamp

GRACE_SECS = 30
_UNSENT_EVENTS_MAX = 100


class LiveRun:
    """Keeps `record`, the run as the API shows it, up to date."""

    def __init__(self, actor: ActorFolder, record: Json, log_path: Path) -> None:
        self.record = record
        self.token = secrets.token_urlsafe(24)
        self.ended = asyncio.Event()
        self.listeners: list[asyncio.Queue[Json]] = []
        self._actor = actor
        self._log_path = log_path
        self._process: asyncio.subprocess.Process | None = None
        self._usage = Usage()
        self._started = time.monotonic()
        self._timers: list[asyncio.TimerHandle] = []
        self._is_killed = False
        self._outcome: str | None = None
        """The final status, once the platform has decided to stop the run. It then ignores the exit code."""

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def memory_mbytes(self) -> int:
        return int(self.record['options']['memoryMbytes'])

    async def execute(self, api_url: str) -> None:
        """Run the Actor until all of its processes are gone, and complete the record."""
        if timeout_secs := self.record['options']['timeoutSecs']:
            self._timers.append(asyncio.get_running_loop().call_later(timeout_secs, self._time_out))
        try:
            self._process = await self._spawn(api_url)
        except (OSError, ValueError) as error:
            self._stop('FAILED', f'The run could not start: {error}')
            self._finish(None)
            return
        if self._is_killed:
            self.kill()
        elif not self._outcome:
            self.record['status'] = 'RUNNING'
        code = await self._process.wait()
        if sys.platform != 'win32':
            with suppress(OSError):  # The group is empty unless something killed the keeper itself.
                os.killpg(self._process.pid, signal.SIGKILL)
        self._finish(keeper.shell_exit_code(code))

    def abort(self, *, gracefully: bool = False) -> None:
        """As on Apify, this does nothing to a run that is already being stopped."""
        if not self._stop('ABORTED', 'The run was aborted.', meanwhile='ABORTING'):
            return
        if gracefully:
            for queue in self.listeners:
                _announce_abort(queue)
            self._timers.append(asyncio.get_running_loop().call_later(GRACE_SECS, self.kill))
        else:
            self.kill()

    def kill(self) -> None:
        self._is_killed = True
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def observe(self, sample: Sample) -> None:
        """Take a sample into the run's statistics, and enforce its memory limit."""
        limit_bytes = self.memory_mbytes * MEBIBYTE
        # A container cannot go over its limit, so neither do the figures.
        self._usage.add(replace(sample, memory_bytes=min(sample.memory_bytes, limit_bytes)), self._age_secs())
        self._update_stats()
        if sample.memory_bytes > limit_bytes:
            self._stop('FAILED', f'The run was killed for using more than its {self.memory_mbytes} MB of memory.')
            self.kill()

    def listen(self) -> asyncio.Queue[Json]:
        """A queue of the run's events. The caller removes it from `listeners` when done."""
        queue: asyncio.Queue[Json] = asyncio.Queue()
        self.listeners.append(queue)
        if self._outcome == 'ABORTED':
            _announce_abort(queue)
        return queue

    def send_system_info(self, *, is_cpu_overloaded: bool) -> None:
        data = {**self._usage.figures, 'isCpuOverloaded': is_cpu_overloaded, 'createdAt': timestamp()}
        for queue in self.listeners:
            if queue.qsize() < _UNSENT_EVENTS_MAX:
                queue.put_nowait(_event('systemInfo', data))

    async def _spawn(self, api_url: str) -> asyncio.subprocess.Process:
        with self._log_path.open('ab') as log:
            return await asyncio.create_subprocess_exec(
                *(sys.executable, '-P', keeper.__file__, *self._actor.command),
                cwd=self._actor.path,
                env=run_environment(self._actor, self.record, api_url=api_url, token=self.token),
                stdin=asyncio.subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Out of reach of the terminal's Ctrl-C, on which a crawler exits with 0.
            )

    def _time_out(self) -> None:
        timeout_secs = self.record['options']['timeoutSecs']
        self._stop('TIMED-OUT', f'The run reached its timeout of {timeout_secs} s.', meanwhile='TIMING-OUT')
        self.kill()

    def _stop(self, outcome: str, reason: str, *, meanwhile: str | None = None) -> bool:
        """Settle how the run ends, unless that is settled already."""
        if self._outcome:
            return False
        self._outcome = outcome
        self.record['status'] = meanwhile or self.record['status']
        if outcome != 'ABORTED':
            self.record.update(statusMessage=reason, isStatusMessageTerminal=True)
        with suppress(OSError), self._log_path.open('ab') as log:
            log.write(keeper.log_line(f'ACTOR: {reason}'))
        return True

    def _finish(self, exit_code: int | None) -> None:
        for timer in self._timers:
            timer.cancel()
        self._update_stats()
        self.record['stats'].update(memCurrentBytes=0, cpuCurrentUsage=0)
        status = self._outcome or ('SUCCEEDED' if exit_code == 0 else 'FAILED')
        self.record.update(status=status, exitCode=exit_code, finishedAt=timestamp())

    def _age_secs(self) -> float:
        return time.monotonic() - self._started

    def _update_stats(self) -> None:
        age_secs = self._age_secs()
        self.record['stats'].update(
            self._usage.figures,
            runTimeSecs=round(age_secs, 3),
            durationMillis=round(age_secs * 1000),
            computeUnits=self.memory_mbytes / 1024 * age_secs / 3600,
        )


def _event(name: str, data: Json) -> Json:
    return {'name': name, 'createdAt': timestamp(), 'data': data}


def _announce_abort(queue: asyncio.Queue[Json]) -> None:
    queue.put_nowait(_event('aborting', {}))
    queue.put_nowait(_event('persistState', {'isMigrating': False}))
