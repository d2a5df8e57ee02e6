"""One run from its start to its end: the process, its limits and its events."""

import asyncio
import json
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ...machine.usage import Usage
from ..actors.registry import Actor
from ..protocol import MEBIBYTE, ApiError, Json, Warn, timestamp
from ..storages.datasets import Datasets
from ..storages.disk import DiskGuard
from .command_io import CommandIo
from .environment import PROXY_PASSWORD, EnvironmentBuilder
from .process import RunProcess
from .run_log import LINE_BYTES_MAX, LineSplitter, RunLog
from .usage import UsageStats

GRACE_SECS = 30
ITEMS_SUFFIX = '.items'
"""The suffix of the file that holds a command's standard input. The file lies beside the run's log."""

_UNSENT_EVENTS_MAX = 100
_STARTUP_RESERVE_DECAY = 0.25
"""Each second, the memory that is reserved for a new run shrinks to this fraction."""


@dataclass(frozen=True)
class RunServices:
    """The parts of the emulator that a run uses."""

    datasets: Datasets
    disk: DiskGuard
    environments: EnvironmentBuilder
    release_locks: Callable[[str], None]
    warn: Warn
    input_secrets: Sequence[str]


class LiveRun:
    """Executes one run, and keeps `record`, the run object that the API returns, up to date."""

    def __init__(self, actor: Actor, record: Json, run_input: bytes, log_path: Path, services: RunServices) -> None:
        self.actor = actor
        self.record = record
        self.is_memory_explicit = False
        """Whether the start request set the memory limit, rather than the Actor's default."""
        self.token = secrets.token_urlsafe(24)
        self.ended = asyncio.Event()
        self.listeners: list[asyncio.Queue[Json]] = []
        self._services = services
        self._environment = services.environments.for_run(actor, record, self.token)
        secret_values = [
            *map(self._environment.get, ('APIFY_TOKEN', PROXY_PASSWORD)),
            *services.input_secrets,
            self.token,
            services.environments.proxy.password,
        ]
        self.log = RunLog(log_path, services.disk, filter(None, secret_values))
        self._io, self._items_path = None, None
        if actor.kind == 'command':
            storage = services.environments.crawlee_storage(record)
            self._io = CommandIo(json.loads(run_input), services.datasets, self.log, services.warn, storage)
            self._items_path = log_path.with_suffix(ITEMS_SUFFIX)
        self._process: RunProcess | None = None
        self._will_reboot = False
        self._usage = UsageStats()
        self._started = time.monotonic()
        self._timers: list[asyncio.TimerHandle] = []
        self._is_killed = False
        self._final_status: str | None = None
        """The final status, once the emulator has decided to stop the run. The exit code is then ignored."""

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def memory_mbytes(self) -> int:
        return int(self.record['options']['memoryMbytes'])

    @property
    def used_mbytes(self) -> float:
        return float(self.record['stats'].get('memCurrentBytes', 0) / MEBIBYTE)

    @property
    def startup_reserve_mbytes(self) -> float:
        """The memory to reserve until the run's real use is known: its whole limit at first, and soon almost none."""
        return float(self.memory_mbytes * _STARTUP_RESERVE_DECAY ** self._age_secs())

    async def execute(self) -> None:
        """Run the Actor until all of its processes are gone, and complete the record."""
        if timeout_secs := self.record['options']['timeoutSecs']:
            self._timers.append(asyncio.get_running_loop().call_later(timeout_secs, self._time_out))
        code = None
        try:
            with self._services.disk.writing():
                self.log.create()
                if self._io and self._items_path:
                    await self._io.write_items(self._items_path)
                code = await self._run_process()
                while self._will_reboot and not self._final_status:
                    self._will_reboot = False
                    self._services.release_locks(self.record['id'])
                    code = await self._run_process()
        except (OSError, ValueError, ApiError) as error:
            self._stop('FAILED', f'The run could not start: {error}')
        finally:
            if self._items_path:
                self._items_path.unlink(missing_ok=True)
        self._finish(code)

    def reboot(self) -> bool:
        """Kill the run's processes and start them again. Return False, and do nothing, if it is not running."""
        if self._final_status or not self._process:
            return False
        self._will_reboot = True
        self.record['stats']['rebootCount'] = self.record['stats'].get('rebootCount', 0) + 1
        self.log.write_message('The run is being rebooted.')
        self._process.kill()
        return True

    def abort(self, *, gracefully: bool = False, message: str = '') -> None:
        """Stop the run. As on Apify, this does nothing to a run that is already being stopped."""
        if not self._stop('ABORTED', message or 'The run was aborted.', interim_status='ABORTING'):
            return
        if message:
            self.record.update(statusMessage=message, isStatusMessageTerminal=True)
        if gracefully:
            for queue in self.listeners:
                _announce_abort(queue)
            self._timers.append(asyncio.get_running_loop().call_later(GRACE_SECS, self.kill))
        else:
            self.kill()

    def kill(self) -> None:
        self._is_killed = True
        if self._process:
            self._process.kill()

    def record_sample(self, sample: Usage) -> None:
        """Add a sample to the run's statistics, and enforce its memory limit."""
        limit_bytes = self.memory_mbytes * MEBIBYTE
        # A container cannot go over its limit, so neither do the statistics.
        self._usage.add(replace(sample, memory_bytes=min(sample.memory_bytes, limit_bytes)), self._age_secs())
        self._update_stats()
        if self._io and not self._final_status and (count := self._io.count_stored_rows()):
            # A changing status message shows the job that the run has not stalled.
            self.record['statusMessage'] = f'Rows stored by Crawlee: {count:,}'
        if sample.memory_bytes > limit_bytes:
            self._stop('FAILED', f'The run was killed for using more than its {self.memory_mbytes} MB of memory.')
            self.kill()

    def listen(self) -> asyncio.Queue[Json]:
        """Return a queue of the run's events. The caller removes it from `listeners` when done."""
        queue: asyncio.Queue[Json] = asyncio.Queue()
        self.listeners.append(queue)
        if self._final_status == 'ABORTED':
            _announce_abort(queue)
        return queue

    def send_system_info(self, *, is_cpu_overloaded: bool) -> None:
        data = {**self._usage.stats, 'isCpuOverloaded': is_cpu_overloaded, 'createdAt': timestamp()}
        for queue in self.listeners:
            if queue.qsize() < _UNSENT_EVENTS_MAX:
                queue.put_nowait(_event('systemInfo', data))

    async def _run_process(self) -> int:
        lines = LineSplitter(LINE_BYTES_MAX)

        def on_output(fd: int, chunk: bytes) -> None:
            if self._io and fd == 1:
                with self._storing_rows():
                    self._io.feed_output(chunk)
            else:
                self.log.write(lines.feed(chunk))

        self._process = await RunProcess.start(self.actor, self._environment, self._items_path, on_output)
        if self._is_killed:
            self.kill()
        elif not self._final_status:
            self.record['status'] = 'RUNNING'
        code = await self._process.wait(self.record['id'])
        self.log.write(lines.rest())
        if self._io:
            with self._storing_rows():
                await self._io.finish(has_failed=code != 0)
            if not self.record.get('isStatusMessageTerminal'):
                self.record.pop('statusMessage', None)
        return code

    @contextmanager
    def _storing_rows(self) -> Iterator[None]:
        """Fail the run if the block cannot store its rows."""
        try:
            with self._services.disk.writing():
                yield
        except (ApiError, OSError, sqlite3.Error) as error:
            self._stop('FAILED', f'The rows could not be stored: {error}')
            self.kill()

    def _time_out(self) -> None:
        timeout_secs = self.record['options']['timeoutSecs']
        self._stop('TIMED-OUT', f'The run reached its timeout of {timeout_secs} s.', interim_status='TIMING-OUT')
        self.kill()

    def _stop(self, final_status: str, reason: str, *, interim_status: str | None = None) -> bool:
        """Set the run's final status and return True, unless it has one already."""
        if self._final_status:
            return False
        self._final_status = final_status
        self.record['status'] = interim_status or self.record['status']
        if final_status != 'ABORTED':
            self.record.update(statusMessage=reason, isStatusMessageTerminal=True)
        self.log.write_message(reason)
        return True

    def _finish(self, exit_code: int | None) -> None:
        for timer in self._timers:
            timer.cancel()
        self._update_stats()
        self.record['stats'].update(memCurrentBytes=0, cpuCurrentUsage=0)
        status = self._final_status or ('SUCCEEDED' if exit_code == 0 else 'FAILED')
        self.record.update(status=status, exitCode=exit_code, finishedAt=timestamp())

    def _age_secs(self) -> float:
        return time.monotonic() - self._started

    def _update_stats(self) -> None:
        age_secs = self._age_secs()
        self.record['stats'].update(
            self._usage.stats,
            runTimeSecs=round(age_secs, 3),
            durationMillis=round(age_secs * 1000),
            computeUnits=self.memory_mbytes / 1024 * age_secs / 3600,
        )


def _event(name: str, data: Json) -> Json:
    return {'name': name, 'createdAt': timestamp(), 'data': data}


def _announce_abort(queue: asyncio.Queue[Json]) -> None:
    queue.put_nowait(_event('aborting', {}))
    queue.put_nowait(_event('persistState', {'isMigrating': False}))
