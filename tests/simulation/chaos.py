"""Draws a job and everything that goes wrong with it from one seed."""

import math
import random
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from spawn_workers import clock
from spawn_workers.ranges.core.scheduler import Scheduler
from spawn_workers.ranges.reporting import reporter

from . import world
from .driver import trial
from .oracle import check, check_start, check_store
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
        was_woken, commands = scheduler._wake_at == -math.inf, decide(scheduler, now)
        if was_woken or commands.starts or commands.aborts:
            check_store(scheduler.state)
        return commands

    # The page has tests of its own, and would take most of the time.
    with mock.patch.object(Scheduler, 'decide', decide_and_validate), mock.patch.object(reporter, '_page'):
        reporter._page.return_value = b''
        hosts = 5 if job.given.get('maxWorkersPerHost') else 1
        with mock.patch.object(world, 'HOSTS', hosts), TemporaryDirectory() as folder:
            if seed % 11 < 3:
                (Path(folder) / 'state').mkdir()
                job.folder = Path(folder)
            job.run(seed)
            check(job, total)
    return job


def draw(seed):
    dice = Dice(seed)
    total, workers = dice.choice([1, 3, 20, 90, 300]), dice.randint(1, 6)
    once = dice.chance(0.8)
    platform = _draw_platform(dice, _draw_worker(dice, total, once))
    late = dice.maybe(0.2, 1, total // 2) or 0
    is_crawl = once and seed % 7 in (2, 5) and total > 3 and not platform.worker.follows_links
    listed = max(2, total // 10) if is_crawl else total
    late = min(late, listed // 2) if is_crawl else late
    job = trial(
        listed - late,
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
        uniqueBy=['n', 'page'] if once and (platform.worker.follows_links or dice.chance(0.15)) else None,
        requireRows=once and dice.chance(0.2),
        attachItemAs=dice.maybe(0.15 * once, 'item'),
        stallSecs=dice.maybe(0.3, 60) if once else None,
        maxOutageSecs=dice.maybe(0.3, 60),
        maxFailedRuns=dice.maybe(0.1, 2, 10),
        keepPartialRuns=dice.chance(0.5) and platform.worker.pages == 1,
    )
    job.kills = [int(10 ** dice.uniform(0.5, 3.3)) for _ in range(dice.choice([0, 1, 2, 5]))]
    job.abort_after_secs = dice.maybe(0.12, 0.1, 4, 15, 30)
    job.timeout_secs = dice.maybe(0.12, 40, 90)
    job.resurrections = dice.choice([0, 2])
    old_rows = [b'{"old":%d}' % number for number in range(dice.choice([0, 7]))]
    vanish_rate, lookalike_rate = dice.maybe(0.1, 0.15) or 0, dice.maybe(0.2, 0.3) or 0

    def meanwhile(_job, loop):
        source = platform.datasets[job.given['inputUrlsDatasetId']]
        source.add([url_row(index) for index in range(listed - late, listed)], clock.now())
        output = platform.dataset('results') if job.given['outputDatasetId'] else platform.own_dataset
        output.add(old_rows, clock.now() - dice.choice([0, 100]))
        platform.on_start = lambda run: on_start(run, loop)

    def on_start(run, loop):
        check_start(job, run)
        if dice.chance(vanish_rate):
            loop.call_later(dice.uniform(1, 40), _vanish, run)
        if dice.chance(lookalike_rate) and platform.keeps_user_agent and platform.account_mbytes > 10_000:
            other_key = {'spawnWorkersAttempt': 'spawn-workers/other-1'} if 'spawnWorkersAttempt' in run.input else {}
            platform.add_run(run.input | other_key, {'timeout': 5}, foreign=True).user_agent = 'spawn-workers/other-1'

    job.meanwhile = meanwhile
    platform.worker.stamps = seed % 2 == 0 or bool(platform.worker.doubled)
    if once and seed % 3 == 0:
        _give_receipts(dice, job, total)
    if seed % 5 == 1:
        job.given['maxWorkersPerHost'] = dice.choice([1, 1, 2, 3])
    if platform.worker.receipts == 'runner':
        job.given['maxRequestsPerMinutePerHost'] = dice.maybe(0.4, 600)
    if once and seed % 4 == 2:
        job.given['requiredFields'], platform.has_prices = ['price'], True
        if platform.worker.shaky and platform.worker.pages == 1 and not platform.worker.rare:
            _turn_errors_into_captchas(platform.worker)
    if is_crawl:
        _find_links(dice, job, total)
    return job, listed


def _find_links(dice, job, total):
    """Let each page link to a few others, most of which other pages link to as well."""
    width = dice.choice([3, 12])
    job.platform.worker.finds = lambda number: [(width * number + step) % total for step in range(2 * width)]
    job.given |= {'maxDepth': dice.maybe(0.3, 1, 2), 'maxTotalItems': dice.maybe(0.3, total // 2)}
    job.given['allowedHosts'] = ['*']  # A short list may not have all the hosts.


def _turn_errors_into_captchas(worker):
    """Let the items that would be given up give a row without a price."""
    worker.captcha, worker.gives_up = worker.gives_up, lambda run, number: False


def _give_receipts(dice, job, total):
    """Let the worker give receipts, for items of any number of rows, which need not name them."""
    worker = job.platform.worker
    worker.receipts = dice.choice(['script', 'actor'] if worker.inline else ['script', 'actor', 'runner'])
    worker.names, worker.pages = dice.chance(0.5), dice.choice([1, 1, 3])
    worker.sends_twice, worker.follows_links, worker.links = worker.doubled, False, lambda n: ()
    worker.doubled = worker.nameless = worker.rare = frozenset()
    worker.talks = worker.talks and worker.receipts == 'actor' and worker.pages == 1
    worker.page_limit = None if worker.receipts == 'runner' else worker.page_limit and worker.page_limit + worker.pages
    if worker.receipts == 'script':  # A script runs on the user's machine, where rows can be read at once.
        job.platform.read_lag_secs = 0
    if worker.redirected:  # The receipts name what it was given, whatever its rows do.
        job.given['attachItemAs'] = None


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
        crashes_after=lambda run: dice.randrange(len(run.items) or 1) if dice.chance(crash_rate) else None,
        hangs_after=lambda run: dice.randrange(len(run.items) or 1) if dice.chance(hang_rate) else None,
        base_mb=dice.maybe(0.05, 1500) or 100,
        leak_mb=dice.maybe(0.1, 20, 60) or 0,
        talks=dice.chance(0.5),
        inline=inline,
        strict=strict,
        fields={} if inline else {key: {} for key in CONTRACT},
    )
    _draw_row_behaviour(dice, worker, total, once)
    if dice.chance(0.03):
        worker.crashes_after = lambda run: 0
        crash_rate = 1
    worker.may_hang = bool(hang_rate or worker.hung)
    worker.is_steady = not (crash_rate or hang_rate or worker.leak_mb or worker.base_mb > 1024)
    return worker


def _draw_row_behaviour(dice, worker, total, once):
    """What untidy workers do with their rows."""

    def some(rate):
        return (
            frozenset(dice.sample(range(total), dice.choice([1, total // 10 + 1])))
            if dice.chance(rate)
            else frozenset()
        )

    worker.names, worker.window = dice.chance(0.7), dice.choice([1, 1, 4, 12])
    worker.hung = frozenset(dice.sample(range(total), dice.chance(0.08)))
    worker.bombs = frozenset(dice.sample(range(total), dice.chance(0.05)))
    worker.has_decoys = dice.chance(0.3)
    worker.dead, worker.shaky, worker.follows_links = frozenset(), frozenset(), False
    if not (once and worker.names):
        return
    worker.dead, worker.shaky, tried = some(0.3), some(0.3), set()
    worker.gives_up = lambda run, n: n in worker.dead or (n in worker.shaky and n not in tried and not tried.add(n))
    worker.writes_errors, worker.row_every = dice.chance(0.3), dice.maybe(0.15, 2, 5) or 1
    worker.redirected, worker.doubled = some(0.2) - {0}, some(0.1)
    worker.nameless = some(0.15) - {0}
    behaviour = dice.maybe(0.5, 'pages', 'links', 'limit', 'rare')
    if behaviour == 'pages':
        worker.pages, worker.gives_up = 3, lambda run, n: n in worker.dead
    elif behaviour == 'rare':
        worker.rare = frozenset(dice.sample(range(total), 1)) - worker.shaky - worker.redirected - worker.nameless
    elif behaviour == 'links':
        worker.follows_links, worker.links = True, lambda n: [total + n % 5] * (n < total)
    elif behaviour == 'limit':
        worker.page_limit = dice.choice([total // 9 + 2, total // 3 + 2])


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
        worker_timeout_secs=dice.choice([100, 1000]) if worker.may_hang else dice.choice([0, 0, 60]),
        account_mbytes=dice.maybe(0.2, 2560, 4096) or 2**22,
        account_runs=dice.maybe(0.1, 2, 4) or 10_000,
        refusal_rate=dice.choice([0, 0, 0.03, 0.15]),
        loss_rate=dice.choice([0, 0.03, 0.15]),
        odd_rate=dice.choice([0, 0, 0.2]),
        keeps_user_agent=dice.chance(0.7),
        tells_limits=dice.chance(0.85),
        tells_cost=dice.chance(0.9),
        outage=_draw_outage(dice, worker),
    )


def _draw_outage(dice, worker):
    begins = dice.uniform(5, 40)
    kinds = ['crash', 'block'] if worker.shaky or (worker.dead and worker.pages == 1) else ['crash']
    kind = dice.choice(kinds) if worker.pages == 1 and not worker.rare else 'crash'
    return (begins, begins + dice.choice([20, 150, math.inf]), kind) if dice.chance(0.15) else None


def _vanish(run):
    if not run.ended:
        run.has_vanished = True
        run.finish('FAILED', None)
