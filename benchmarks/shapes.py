"""Simulated jobs with different kinds of slowness, and how close a strategy comes to the least time and cost."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Profile, Worker

from spawn_workers.ranges.reporting import reporter

CHUNKS = 200
WARM_UP_SECS = 60


def _slow_tenth(first: int) -> Callable[[random.Random], list[float]]:
    return lambda _: [10 if first <= index < first + CHUNKS // 10 else 1 for index in range(CHUNKS)]


def _even(_: random.Random) -> list[float]:
    return [1] * CHUNKS


SHAPES: dict[str, Callable[[random.Random], list[float]]] = {
    'even': _even,
    'slow head': _slow_tenth(0),
    'slow middle': lambda rng: _slow_tenth(rng.randrange(20, 160))(rng),
    'slow tail': _slow_tenth(CHUNKS * 9 // 10),
    'slow patches': lambda rng: [10 if rng.random() < 0.1 else 1 for _ in range(CHUNKS)],
    'rising': lambda _: [1 + index / 20 for index in range(CHUNKS)],
    'slow machine': _even,
    'mixed machines': _even,
    'hung run': _even,
    'warm-up': _even,
}


@dataclass(frozen=True)
class Size:
    """`share_secs` is the work of one worker if all had the same."""

    workers: int
    share_secs: float
    startup_secs: float
    items_each: int = 1000
    talks: bool = True
    status_secs: float = 10
    lag_secs: float = 5
    latency_secs: float = 0.03


def measure(size: Size, shape: str, strategy: str, seed: int = 0) -> tuple[float, float, int]:
    """Return time and compute as multiples of the least possible, and the number of runs."""
    rng = random.Random(f'{shape} {seed}')
    items, weights = size.workers * size.items_each, SHAPES[shape](rng)
    item_secs = size.share_secs / size.items_each / (sum(weights) / CHUNKS)
    unlucky = rng.randint(2, size.workers)
    worker = Worker(
        Profile(*((items // CHUNKS, weight * item_secs) for weight in weights)),
        startup_secs=lambda _: size.startup_secs * rng.uniform(0.8, 1.2),
        talks=size.talks,
        status_secs=size.status_secs,
        names=True,
        warm_up_secs=WARM_UP_SECS * (shape == 'warm-up'),
    )
    if shape == 'slow machine':
        worker.slowdown = lambda run: 10 if run.ordinal == unlucky else 1
    if shape == 'mixed machines':
        worker.slowdown = lambda _: rng.uniform(0.7, 1.3)
    if shape == 'hung run':
        worker.hangs_after = lambda run: len(run.items) // 2 if run.ordinal == unlucky else None
    platform = Platform(
        worker,
        keeps_keys=False,
        latency_secs=size.latency_secs,
        count_lag_secs=size.lag_secs,
        read_lag_secs=size.lag_secs / 5,
        abort_secs=size.startup_secs / 2,
        worker_timeout_secs=int(3 * size.share_secs) if shape == 'hung run' else 0,
    )
    given = {'memorySampleSecs': 3600} if strategy == 'even' else {'splitStrategy': 'balanced'}
    given |= {'keepPartialRuns': strategy == 'keeping'}
    job = trial(items, size.workers, platform, outputMode='exactlyOnce', maxRetries=2, **given)
    with mock.patch.multiple(reporter.Reporter, _keep_records=mock.AsyncMock(), _keep_status=mock.AsyncMock()):
        job.run(seed)
    assert job.summary['status'] == 'SUCCEEDED', job.summary['message']
    runs, least_secs = platform.workers(), size.startup_secs + size.share_secs
    secs = max(platform.own_dataset.times[-1], *(run.ended for run in runs if run.exit_code == 0)) - runs[0].began
    return secs / least_secs, sum(run.secs() for run in runs) / size.workers / least_secs, len(runs)
