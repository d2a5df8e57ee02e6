"""Runs the real coordinator against the simulated platform, through any number of lives."""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

from spawn_workers import clock
from spawn_workers.apify_api.records import StoreRecords
from spawn_workers.environment import Display, JobEnvironment, OwnRun, UserFiles, WorkerFacts
from spawn_workers.errors import JobError
from spawn_workers.main import run_job
from spawn_workers.ranges.job import Job
from spawn_workers.reports.without_runs import refuse
from spawn_workers.settings import Settings
from spawn_workers.store.on_ranges.range_store import RangeStore
from spawn_workers.store.policy import Policy

from .loop import run_virtually
from .platform import OWN_STORE, Platform, number_in
from .wire import simulated_api

SECS_MAX = 2 * 24 * 3600


@dataclass
class Trial:
    """One job: its platform, its input, what happens to the coordinator, and what came of it."""

    platform: Platform
    given: dict
    kills: list = field(default_factory=list)  # For each life, after how many steps of the event loop it dies.
    dies_after_checkpoint: int = 0  # Or its first life ends as soon as it has stored so many.
    abort_after_secs: float | None = None
    timeout_secs: float | None = None
    resurrections: int = 0
    meanwhile: object = None
    summary: dict | None = None
    messages: list = field(default_factory=list)
    lives: int = 0
    jobs: list = field(default_factory=list)
    folder: object = None  # Without one, the store is rebuilt from its log in each life.
    env_fields: dict = field(default_factory=dict)

    def run(self, seed=0):
        def remember(job, *args, **more):
            self.jobs.append(job)
            make(job, *args, **more)

        make = Job.__init__
        with mock.patch.object(Job, '__init__', remember):
            run_virtually(self._drive(), seed)
        return self

    def delivered(self, dataset=None):
        rows = map(json.loads, (dataset or self.platform.datasets[self.summary['outputDatasetId']]).rows)
        return Counter(row['n'] for row in rows if 'n' in row)

    def listed(self, key='failedItemsDatasetId'):
        dataset = self.platform.datasets.get(self.summary[key])
        return [number_in(row.decode()) for row in dataset.rows if b'shop' in row] if dataset else []

    def without_rows(self):
        return self.listed('itemsWithoutRowsDatasetId')

    @property
    def store(self):
        return RangeStore.open(self.folder, Policy()) if self.folder else self.jobs[-1].store

    def work(self):
        """How many pages the workers handled."""
        return sum(run.done() for run in self.platform.workers())

    def history_of(self, number):
        """What each run that was given an item did."""
        runs = [run for run in self.platform.workers() if number in run.items]
        return [
            f'{run.id} had it at {run.items.index(number)} of {len(run.items)}, did {run.done()}, ended {run.status}'
            for run in runs
        ]

    async def _drive(self):
        loop = self.platform.loop = asyncio.get_running_loop()
        if self.meanwhile:
            self.meanwhile(self, loop)
        for resurrection in range(self.resurrections + 1):
            stop = asyncio.Event()
            if self.abort_after_secs and not resurrection:
                loop.call_later(self.abort_after_secs, stop.set)
            timeout_at = self.timeout_secs and clock.now() + self.timeout_secs
            while not await self._live(loop, stop, timeout_at):
                await asyncio.sleep(self.platform.dice.uniform(1, 20))
            self.ended_at, self.left_alive = clock.now(), [run for run in self.platform.live if not run.is_foreign]
            if self.summary['status'] != 'ABORTED':
                break
            await asyncio.sleep(30)

    async def _live(self, loop, stop, timeout_at):
        """False if this life was killed."""
        steps_left = self.kills[self.lives] if self.lives < len(self.kills) else -1
        self.lives += 1
        driver = asyncio.current_task()

        def step():
            nonlocal steps_left
            steps_left -= steps_left != 0
            if steps_left == 0:
                for task in asyncio.all_tasks() - {driver}:
                    task.cancel()

        async def send(request):
            nonlocal steps_left
            if steps_left == 0:
                raise asyncio.CancelledError
            reply = await self.platform.send(request)
            if request.method == 'PUT' and request.path.endswith('/CHECKPOINT'):
                self.dies_after_checkpoint -= 1
                if self.dies_after_checkpoint == 0:
                    steps_left, loop.on_step = 1, step
            return reply

        async def show(progress):
            self.messages.append(progress.message)

        api = simulated_api(send)
        env = JobEnvironment(
            api,
            StoreRecords(api, OWN_STORE),
            Display(show, **self._env_part(Display)),
            self.folder,
            OwnRun(self.platform.own_dataset.id, timeout_at, 256, last_status=''.join(self.messages[-1:])),
            UserFiles(**self._env_part(UserFiles)),
            WorkerFacts(**self._env_part(WorkerFacts)),
            stop_requested=stop,
        )
        loop.on_step = step if steps_left > 0 else None
        life = loop.create_task(self._job(env))
        await asyncio.wait([life], timeout=SECS_MAX)
        assert life.done(), 'the job does not end'
        while others := asyncio.all_tasks() - {driver}:
            await asyncio.wait(others)
        loop.on_step = None
        if not life.cancelled():
            self.summary = life.result().as_json()
        return not life.cancelled()

    def _env_part(self, kind):
        return {name: value for name, value in self.env_fields.items() if name in kind.__annotations__}

    async def _job(self, env):
        try:
            return await run_job(env, Settings.parse(self.given))
        except JobError as error:
            return await refuse(env.records, error, env.api.redact)


def trial(items, workers, platform=None, **given):
    platform = platform or Platform()
    source = {'inputUrlsDatasetId': platform.dataset(urls=items).id} if items is not None else {}
    return Trial(platform, source | {'workerActorId': 'worker', 'workerCount': workers} | given)
