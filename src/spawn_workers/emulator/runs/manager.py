"""Starts runs, monitors the live ones, and stores their records."""

import asyncio
import json
import os
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from ...apify_api.runs import LIVE_STATUSES
from ...machine.processes import ProcessTable, kill_leftovers
from ..actors.registry import BUILD_NUMBER, Actor
from ..protocol import MEBIBYTE, USER_ID, ApiError, Json, Warn, new_id, not_found, timestamp
from ..storages.database import Databases, transaction
from ..storages.datasets import Datasets
from ..storages.disk import DiskGuard
from ..storages.file_copies import FileCopies
from ..storages.key_value_stores import KeyValueStores
from ..storages.request_queues import RequestQueues
from .environment import EnvironmentBuilder
from .live_run import ITEMS_SUFFIX, LiveRun, RunServices

_SAMPLE_SECS = 0.25
_REPORT_SECS = 1
_OVERLOADED_PERCENT_PER_CORE = 85


class RunManager:
    """Holds all runs. Live ones are in `live`, and are saved every second. Ended ones are only in the database."""

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        databases: Databases,
        state_dir: Path,
        copies: FileCopies,
        environments: EnvironmentBuilder,
        warn: Warn,
        input_secrets: Sequence[str],
    ) -> None:
        self.live: dict[str, LiveRun] = {}
        self.peak_mbytes = defaultdict[str, float](float)
        """For each Actor, the most memory that one of its runs has used."""
        self.on_sampled: Callable[[], None] = lambda: None
        self.disk = DiskGuard(state_dir, on_full=self._kill_all)
        parts = (databases, copies, secrets.token_hex(16))
        self.datasets, self.stores, self.queues = Datasets(*parts), KeyValueStores(*parts), RequestQueues(*parts)
        self._db, self._processes = databases.own, ProcessTable()
        self._logs_dir = state_dir / 'logs'
        release_locks = self.queues.release_locks
        self._services = RunServices(self.datasets, self.disk, environments, release_locks, warn, input_secrets)
        self._tasks: set[asyncio.Task[None]] = set()
        with suppress(ApiError), self.disk.writing():  # A full disk is reported by the job's first API call.
            self._logs_dir.mkdir(exist_ok=True)
            self._abort_interrupted()
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        """Abort every live run, and wait until its processes are gone."""
        self._watcher.cancel()
        while self._tasks:
            self._kill_all()
            await asyncio.wait(self._tasks)
        await asyncio.wait([self._watcher])

    def log_path(self, run_id: str) -> Path:
        return self._logs_dir / f'{run_id}.log'

    def start(self, actor: Actor, run_input: bytes, content_type: str, *, options: Json, meta: Json) -> Json:
        run_id = new_id()
        with transaction(self._db):
            store = self.stores.create(self._db, run_id=run_id)
            record = {
                'id': run_id,
                'actId': actor.id,
                'userId': USER_ID,
                'status': 'READY',
                'startedAt': timestamp(),
                'finishedAt': None,
                'buildId': actor.build_id,
                'buildNumber': BUILD_NUMBER,
                'meta': meta,
                'options': options,
                'stats': {'inputBodyLen': len(run_input), 'runTimeSecs': 0, 'computeUnits': 0},
                'usageTotalUsd': 0,
                'defaultDatasetId': self.datasets.create(self._db, run_id=run_id).id,
                'defaultKeyValueStoreId': store.id,
                'defaultRequestQueueId': self.queues.create(self._db, run_id=run_id).id,
            }
            if run_input:
                self.stores.write_input(store, run_input, content_type, self._services.input_secrets)
            self._write(record)
        self.live[run_id] = run = LiveRun(actor, record, run_input, self.log_path(run_id), self._services)
        task = asyncio.create_task(self._execute(run))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return record

    def get(self, run_id: str) -> Json:
        if run := self.live.get(run_id):
            return run.record
        if row := self._db.execute('SELECT json FROM runs WHERE id = ?', (run_id,)).fetchone():
            record: Json = json.loads(row['json'])
            return record
        raise not_found('Actor run')

    def ids(
        self,
        *,
        statuses: Collection[str],
        actor_id: str | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> list[str]:
        """Return the runs that pass every filter given, oldest first."""
        rows = self._db.execute(
            'SELECT id, status FROM runs WHERE actor_id = coalesce(?, actor_id) '
            'AND started_at BETWEEN coalesce(?, started_at) AND coalesce(?, started_at) ORDER BY started_at, rowid',
            (actor_id, since, until),
        )
        return [
            run_id
            for run_id, status in rows
            if not statuses or (self.live[run_id].record['status'] if run_id in self.live else status) in statuses
        ]

    def save(self, *records: Json) -> None:
        with transaction(self._db):
            for record in records:
                self._write(record)
        for record in records:
            if record['finishedAt']:
                self.queues.release_locks(record['id'])

    def _write(self, record: Json) -> None:
        self._db.execute(
            'INSERT INTO runs VALUES (?, ?, ?, ?, ?) '
            'ON CONFLICT (id) DO UPDATE SET status = excluded.status, json = excluded.json',
            (record['id'], record['actId'], record['status'], record['startedAt'], json.dumps(record)),
        )

    def _kill_all(self) -> None:
        for run in self.live.values():
            run.abort()
            run.kill()

    async def _execute(self, run: LiveRun) -> None:
        try:
            await run.execute()
            with suppress(ApiError), self.disk.writing():  # If this fails, the run is later found as aborted.
                self.save(run.record)
        finally:
            run.kill()  # For when the event loop cancels this task.
            del self.live[run.record['id']]
            run.ended.set()

    def _abort_interrupted(self) -> None:
        """Mark the runs that an earlier emulator process left live as aborted, at the time they were last seen."""
        run_ids = self.ids(statuses=LIVE_STATUSES)
        kill_leftovers(run_ids)
        for run_id in run_ids:
            self.log_path(run_id).with_suffix(ITEMS_SUFFIX).unlink(missing_ok=True)
            record = self.get(run_id)
            last_seen = datetime.fromisoformat(record['startedAt']) + timedelta(seconds=record['stats']['runTimeSecs'])
            record.update(status='ABORTED', finishedAt=timestamp(last_seen))
            record['stats'].update(memCurrentBytes=0, cpuCurrentUsage=0)
            self.save(record)

    async def _watch(self) -> None:
        pause_secs, reported_at = _SAMPLE_SECS, 0.0
        while True:
            await asyncio.sleep(pause_secs)
            began = time.monotonic()
            with suppress(OSError):  # Such as too many open files, which must not switch the memory limit off for good.
                await self._sample()
            # The memory maps of browsers are slow to read. The pause keeps sampling to a tenth of the time.
            pause_secs = min(max(9 * (time.monotonic() - began), _SAMPLE_SECS), _REPORT_SECS)
            if self.live and began - reported_at >= _REPORT_SECS:
                reported_at = began
                with suppress(ApiError), self.disk.writing():
                    self._report()

    async def _sample(self) -> None:
        if by_pid := {run.pid: run for run in self.live.values() if run.pid}:
            for pid, sample in (await asyncio.to_thread(self._processes.measure, list(by_pid))).items():
                if not (run := by_pid[pid]).ended.is_set():
                    run.record_sample(sample)
                    self.peak_mbytes[run.actor.id] = max(self.peak_mbytes[run.actor.id], sample.memory_bytes / MEBIBYTE)
            self.on_sampled()

    def _report(self) -> None:
        # Only the CPU use of the runs counts. Counting the load of other programs
        # would hold every JavaScript crawler at one request at a time.
        cpu_percent = sum(run.record['stats'].get('cpuCurrentUsage', 0) for run in self.live.values())
        is_cpu_overloaded = cpu_percent > _OVERLOADED_PERCENT_PER_CORE * (os.cpu_count() or 1)
        for run in self.live.values():
            run.send_system_info(is_cpu_overloaded=is_cpu_overloaded)
        self.save(*(run.record for run in self.live.values()))
