"""Seeded memory traces of synthetic workers, sampled as the coordinator would sample them."""

import math
import random
from dataclasses import dataclass, replace

from spawn_workers.memory.leaks import Point

SHAPES = ('warm-up', 'sawtooth', 'aliased', 'step', 'restart', 'mixed')


@dataclass(frozen=True)
class Worker:
    """What all runs of one worker have in common."""

    shape: str
    leak_mb_per_1k: float
    leak_chunk_mb: float
    """An allocator takes memory in chunks."""
    cold_mb: float
    warm_mb: float
    warm_items: float
    warm_form: str
    tooth_mb: float
    tooth_items: float
    tooth_by_time: bool
    """Whether the teeth begin anywhere, rather than at the same item in every run."""
    step_mb: float
    step_items: float | None
    """The item at which every run steps up, or `None` for a different one in each."""
    restart_chance: float
    noise_mb: float
    spike_chance: float

    def warmth(self, items: float) -> float:
        progress = items / self.warm_items
        if self.warm_form == 'cache':
            return min(progress, 1)
        if self.warm_form == 'heap':
            return 1 - math.exp(-2.5 * progress)
        return progress / (progress + 0.15)  # A long tail, of a form that the estimate does not fit.

    def run(self, rng: random.Random, counts: list[float]) -> list[Point]:
        """One run, sampled when it had finished each of these item counts."""
        size = counts[-1]
        scale, phase = rng.uniform(0.93, 1.07), rng.random() * self.tooth_by_time
        step_at = self.step_items or rng.uniform(0, size)
        restart_at = rng.uniform(0.1, 0.9) * size if rng.random() < self.restart_chance else math.inf
        points, gap = [], size / len(counts)
        for count in counts:
            age = count - restart_at if count > restart_at else count
            mb = scale * (self.cold_mb + self.warm_mb * self.warmth(age)) + self.step_mb * (age > step_at)
            mb += self.tooth_mb * ((age / self.tooth_items + phase) % 1)
            mb += self.leak_mb_per_1k * age / 1000 // self.leak_chunk_mb * self.leak_chunk_mb
            mb += rng.gauss(0, self.noise_mb) + (rng.random() < self.spike_chance) * rng.uniform(10, 60)
            if not count:
                mb *= rng.uniform(0.2, 1)  # Still starting.
            reported = max(0, count - rng.uniform(0, 0.2) * min(gap, count))  # Progress signals lag.
            points.append(Point(count / 20, reported, mb))
        return points


def _between(rng: random.Random, low: float, high: float) -> float:
    """Evenly spread over orders of magnitude."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _worker(rng: random.Random, shape: str, leak_mb_per_1k: float, gap_items: float) -> Worker:
    def has(feature: str) -> bool:
        return shape == feature or (shape == 'mixed' and rng.random() < 0.6)

    browser = rng.random() < 0.15
    tooth_items = _between(rng, 30, 800)
    if shape == 'aliased':
        tooth_items = gap_items * rng.choice([0.5, 1, 1, 2]) * rng.uniform(0.96, 1.04)
    return Worker(
        shape=shape,
        leak_mb_per_1k=leak_mb_per_1k,
        leak_chunk_mb=rng.choice([0.1, 0.1, 1, 8, 16]),
        cold_mb=rng.uniform(60, 250),
        warm_mb=rng.uniform(200, 600) if browser else rng.uniform(10, 250),
        warm_items=_between(rng, 10, 100) if browser else rng.uniform(50, 1000),
        warm_form=rng.choice(['cache', 'heap', 'heap', 'tail']),
        tooth_mb=rng.uniform(15, 80) if has('sawtooth') or shape == 'aliased' else rng.uniform(0, 10),
        tooth_items=tooth_items,
        tooth_by_time=rng.random() < 0.5,
        step_mb=_between(rng, 40, 400) * has('step'),
        step_items=rng.choice([None, rng.uniform(1, 2000)]),
        restart_chance=float(has('restart')),
        noise_mb=_between(rng, 3, 15) if browser else _between(rng, 0.3, 5),
        spike_chance=rng.choice([0, 0, 0.05]),
    )


def single_run(rng: random.Random, shape: str, leak_mb_per_1k: float) -> list[list[Point]]:
    """One run of 2,500 to 30,000 items, sampled 15 to 240 times at an even pace."""
    size, samples = _between(rng, 2500, 30_000), round(_between(rng, 15, 240))
    gap = size / samples
    jitter = 0.005 if shape == 'aliased' else 0.2
    counts = [0, *(gap * (index + rng.uniform(-jitter, jitter)) for index in range(1, samples))]
    return [_worker(rng, shape, leak_mb_per_1k, gap).run(rng, counts)]


def short_runs(
    rng: random.Random, shape: str, leak_mb_per_1k: float, longest_items: tuple[int, int] = (1500, 4000)
) -> list[list[Point]]:
    """A job of 8 to 60 runs, from 20 items to a longest within these bounds, each sampled 2 to 15 times."""
    longest, samples_max = _between(rng, *longest_items), rng.randint(8, 15)
    worker = _worker(rng, shape, leak_mb_per_1k, longest / samples_max)
    others = range(round(_between(rng, 7, 59)))
    sizes = [longest, *(_between(rng, 20, longest) if rng.random() < 0.6 else rng.uniform(20, longest) for _ in others)]
    if worker.restart_chance:
        worker = replace(worker, restart_chance=0.2)
    curves = []
    for size in sizes:
        samples = max(2, round(samples_max * (size / longest) ** 0.6))
        power, end = (1, size) if shape == 'aliased' else (1.6, size * rng.uniform(0.9, 1))
        curves.append(worker.run(rng, [end * (index / (samples - 1)) ** power for index in range(samples)]))
    return curves
