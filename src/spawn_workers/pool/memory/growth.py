"""Measures how much memory a process keeps for each item. Steps, garbage and a cache that is full do not count."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import median, quantiles
from typing import NamedTuple

SEGMENTS = 5
SAMPLES_MIN = SEGMENTS + 1
UNEVEN_TIMES = 1.5
"""The growth is at most this many times that of the median segment. The rest came in steps."""
LEVEL_SAMPLES = 4
"""Memory has levelled off if so many of the last samples, or more, fall clearly short of half its growth."""
NOISE_MB_MIN = 3
NOISE_TIMES = 3
"""A rise must be this many times the usual distance between a sample and the troughs."""


class Growth(NamedTuple):
    """A process's memory growth, in MB for 1,000 items."""

    rate: float
    """0 unless the growth stands out from the noise."""
    noise: float
    """The fastest growth that could be hidden in the samples."""


def growth_of(items: Sequence[int], mbs: Sequence[float], known_rate: float = 0, overhead_mb: float = 0) -> Growth:
    """Return the growth of the memory that was never given back, over at least `SAMPLES_MIN` samples.

    Args:
        items: The finished items at each sample, rising.
        mbs: The memory at each sample.
        known_rate: The growth before a trace distorted the samples, which is kept unless they have levelled off.
        overhead_mb: What that trace has added to them.

    """
    troughs, last = list(accumulate(reversed(mbs), min))[::-1], len(items) - 1

    def slope(start: int, end: int) -> float:
        return 1000 * (troughs[end] - troughs[start]) / (items[end] - items[start])

    garbage_mb = quantiles([mb - trough for mb, trough in zip(mbs, troughs, strict=True)], method='inclusive')[-1]
    noise_mb = max(NOISE_MB_MIN, NOISE_TIMES * garbage_mb)
    edges = [round(last * number / SEGMENTS) for number in range(SEGMENTS + 1)]
    rate = known_rate or min(slope(0, last), UNEVEN_TIMES * median(slope(*each) for each in pairwise(edges)))
    levelled = [
        slope(start, last)
        for start in range(last - LEVEL_SAMPLES + 2)
        if (rate / 2 - slope(start, last)) * (items[last] - items[start]) / 1000 > noise_mb + overhead_mb
    ]
    rate, noise = min(levelled, default=rate), 1000 * noise_mb / (items[last] - items[0])
    rate_min = min(noise, known_rate or noise)
    return Growth(rate if rate >= rate_min else 0, noise)
