"""Draws a job and everything that goes wrong with it from one seed, and checks what must hold afterwards."""

import itertools
import math
import random
from unittest import mock

from spawn_workers import clock
from spawn_workers.core.scheduler import Scheduler

from .driver import trial
from .platform import Platform
from .world import Profile, Worker, url_row

CONTRACT = (
    'offset',
    'limit',
    'inputDatasetId',
    'outputDatasetId',
    'workerId',
    'parentRunId',
    'isWorker',
    'emptyDataset',
)


class Dice(random.Random):
    def chance(self, rate):
        return self.random() < rate

    def maybe(self, rate, *values):
        return self.choice(values) if self.chance(rate) else None


def check_seed(seed):
    job, total = draw(seed)
    decide = Scheduler.decide

    def decide_and_validate(scheduler, now):
        commands = decide(scheduler, now)
        scheduler.state.validate()
        return commands

    with mock.patch.object(Scheduler, 'decide', decide_and_validate):
        job.run(seed)
    check(job, total)
    return job


def draw(seed):
    dice = Dice(seed)
    total, workers = dice.choice([1, 3, 20, 90, 300]), dice.randint(1, 6)
    once = dice.chance(0.8)
    platform = _draw_platform(dice, _draw_worker(dice, total, once))
    late = dice.maybe(0.2, 1, total // 2) or 0
    job = trial(
        total - late,
        workers,
        platform,
        outputMode='exactlyOnce' if once else 'shared',
        itemsField=platform.worker.inline,
        workerTaskId=dice.maybe(0.2, 'task'),
        splitStrategy=dice.choice(['even', 'balanced']),
        maxRetries=dice.choice([0, 1, 2, 4]),
        isolateFailures=once and dice.chance(0.6),
        toleratedFailedItems=dice.choice([0, 3, total]),
        abortOthers=dice.chance(0.5),
        batchSize=dice.maybe(0.3, total // 7 + 1, total // 2 + 1),
        desiredWorkers=dice.maybe(0.2, 1),
        maxStartsPerMinute=dice.maybe(0.15, 20, 120),
        maxRequestsPerMinute=dice.maybe(0.2, 3, 100),
        maxWorkerMemoryMbytes=dice.maybe(0.3, 2048),
        maxCostUsd=dice.maybe(0.15, 0.001, 0.004, 1),
        deduplicate=dice.chance(0.1),
        outputDatasetId=dice.maybe(0.3, 'results'),
    )
    job.kills = [int(10 ** dice.uniform(0.5, 3.3)) for _ in range(dice.choice([0, 1, 2, 5]))]
    job.abort_after_secs = dice.maybe(0.12, 0.1, 4, 15, 30)
    job.timeout_secs = dice.maybe(0.12, 40, 90)
    job.resurrections = dice.choice([0, 2])
    old_rows = [b'{"old":%d}' % number for number in range(dice.choice([0, 7]))]
    vanish_rate, twin_rate = dice.maybe(0.1, 0.15) or 0, dice.maybe(0.2, 0.3) or 0

    def meanwhile(_job, loop):
        source = platform.datasets[job.given['inputUrlsDatasetId']]
        source.add([url_row(index) for index in range(total - late, total)], clock.now())
        output = platform.dataset('results') if job.given['outputDatasetId'] else platform.own_dataset
        output.add(old_rows, clock.now() - dice.choice([0, 100]))
        platform.on_start = lambda run: on_start(run, loop)

    def on_start(run, loop):
        _check_start(job, run)
        if dice.chance(vanish_rate):
            loop.call_later(dice.uniform(1, 40), _vanish, run)
        if dice.chance(twin_rate) and platform.keeps_user_agent and platform.account_mbytes > 10_000:
            twin = {key: 'spawn-workers/other-1' if key == 'spawnWorkersAttempt' else v for key, v in run.input.items()}
            platform.add_run(twin, {'timeout': 5}, foreign=True).user_agent = 'spawn-workers/other-1'

    job.meanwhile = meanwhile
    return job, total


def _draw_worker(dice, total, once):
    secs = dice.choice([5, 30, 90]) / total
    crash_rate, hang_rate, slow_rate = (dice.maybe(rate, 0.1, 0.3) or 0 for rate in (0.3, 0.1, 0.2))
    inline, strict = dice.maybe(0.25 * once, 'startUrls'), dice.chance(0.3)
    startup_secs = dice.choice([0.3, 2, 6])
    worker = Worker(
        profile=Profile(*((total // 4 + 1, secs * dice.choice([1, 1, 1, 6])) for _ in range(4))),
        startup_secs=lambda run: startup_secs * dice.uniform(1, 1.3),
        slowdown=lambda run: 8 if dice.chance(slow_rate) else 1,
        poison=frozenset(dice.randrange(total) for _ in range(dice.choice([0, 0, 1, 3]))),
        crashes_after=lambda run: dice.randrange(run.stop - run.start or 1) if dice.chance(crash_rate) else None,
        hangs_after=lambda run: dice.randrange(run.stop - run.start or 1) if dice.chance(hang_rate) else None,
        base_mb=dice.maybe(0.05, 1500) or 100,
        leak_mb=dice.maybe(0.1, 20, 60) or 0,
        talks=dice.chance(0.5),
        inline=inline,
        strict=strict,
        fields={} if inline else {key: {} for key in CONTRACT},
    )
    if dice.chance(0.03):
        worker.crashes_after = lambda run: 0
    worker.may_hang = bool(hang_rate)
    return worker


def _draw_platform(dice, worker):
    return Platform(
        worker,
        dice,
        latency_secs=dice.choice([0.01, 0.2]),
        count_lag_secs=dice.choice([0, 2, 5]),
        read_lag_secs=dice.choice([0, 1, 4, 12]),
        list_lag_secs=dice.choice([0, 3, 9]),
        cost_lag_secs=dice.choice([0, 8]),
        abort_secs=dice.choice([0.1, 3]),
        worker_timeout_secs=100 if worker.may_hang else dice.choice([0, 0, 60]),
        account_mbytes=dice.maybe(0.2, 2560, 4096) or 2**22,
        account_runs=dice.maybe(0.1, 2, 4) or 10_000,
        refusal_rate=dice.choice([0, 0, 0.03, 0.15]),
        loss_rate=dice.choice([0, 0.03, 0.15]),
        odd_rate=dice.choice([0, 0, 0.2]),
        keeps_user_agent=dice.chance(0.7),
        tells_limits=dice.chance(0.85),
        tells_cost=dice.chance(0.9),
    )


def _vanish(run):
    if not run.ended:
        run.has_vanished = True
        run.finish('FAILED', None)


def _check_start(job, run):
    given, live = job.given, [each for each in job.platform.live if not each.is_foreign]
    assert len(live) <= given['workerCount'], 'too many workers at once'
    assert run.stop - run.start <= (given['batchSize'] or math.inf), 'a range is larger than batchSize'
    assert run.options['build'] == '0.1.7', 'the build is not pinned'
    if rate := given['maxRequestsPerMinute']:
        assert sum(each.input['maxRequestsPerMinute'] for each in live) <= rate, 'the shares exceed the rate'


def check(job, total):
    platform, summary, given = job.platform, job.summary, job.given
    assert 'A fault in spawn-workers' not in summary['message'], summary['message']
    assert platform.record('SUMMARY')['status'] == summary['status'] != 'RUNNING'
    assert not job.left_alive, 'a run is left alive'
    vanished = sum(run.has_vanished for run in platform.workers())  # One can be gone before it is ever seen.
    unknown = len(platform.workers()) - summary['runs']['started']
    assert 0 <= unknown <= vanished, 'a run was started that the job does not know of'
    if 'before any worker' in summary['message']:
        return
    items, listed, delivered = summary['items'], job.listed(), job.delivered()
    assert items['total'] == total == items['done'] + items['failed'] + items['waiting']
    assert len(set(listed)) == len(listed) == total - items['done']
    assert (summary['status'] == 'SUCCEEDED') <= (not listed)
    if given['outputMode'] == 'exactlyOnce':
        assert sorted([*delivered.elements(), *listed]) == list(range(total)), 'an item is lost or doubled'
        assert summary['rows'] == delivered.total()
        leftovers = {run.output.id for run in platform.workers() if not given['itemsField']} & platform.datasets.keys()
        assert leftovers <= set(summary['keptDatasetIds']) or job.lives > 1 or platform.refusal_rate, (
            'a dataset is left'
        )
    else:
        assert delivered.keys() | listed == set(range(total)), 'an item is lost'
        warned = any('doubled' in warning for warning in summary['warnings'])
        assert warned or max(delivered.values(), default=1) == 1, 'an item is doubled without a warning'
    assert platform.spent_usd() <= 1.1 * (given['maxCostUsd'] or math.inf) + 3 * 6 * platform.gb_sec_usd, 'over budget'
    if per_minute := given['maxStartsPerMinute']:
        gaps = [b.began - a.began for a, b in itertools.pairwise(platform.workers())]
        assert min(gaps, default=math.inf) >= 60 / per_minute - platform.latency_secs or job.lives > 1, 'a burst'
