"""Estimate how fast memory grows once a worker has warmed up, and the odds that it grows at all.

The model is a straight line plus a warm-up, with a separate intercept for each curve. Many shapes and sizes of warm-up
are tried, and each gives a different slope for the line. These slopes, weighted by how well their model fits, give the
likelihood that the worker is healthy and the likelihood that it grows.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import add, mul
from statistics import fmean
from typing import NamedTuple

from .curves import Curve

# The warm-ups of healthy workers. Crawlee's CheerioCrawler gains about 200 MB over its first 900 pages.
_WARM_UP_ITEMS_MAX = 1000  # Or half of the longest run, if that is more.
_WARM_UP_LENGTH_SHARES = (0.02, 0.05, 0.1, 0.17, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.87, 1)
WARM_UP_MB_MAX = 300
_QUICK_ITEMS = 200  # A quicker warm-up may be larger in proportion: it can be a whole browser.
_HEAP_DECAY = 2.5  # A heap has come 92% of its way at its warm-up's length.
_SIZES_TRIED = 6

# The slopes of healthy and of growing workers, in leak thresholds.
_HEALTHY_SPREAD = 0.15
_GROWING_DENSITY = 1.25  # Up to the threshold. Beyond it, every doubling of the slope is as likely as the next.

# How far the samples are trusted.
_NOISE_MB_MIN = 1.0
_MISFIT_SHARE = 0.005  # Of the whole rise: no shape is exact.
_CHUNKS = 4  # Of the longest run. Errors within one share a tooth of the sawtooth, so they do not cancel out.
_SHARED_ERROR_TIMES = 2  # The fit has absorbed some of them.
_STEADY_ERROR_SHARE = 0.07  # Of the variance that the line explains.
_FEW_SAMPLES = 5
_TAIL_FREEDOM = 6  # Of Student's t distribution, which tolerates an outlier.


@dataclass(frozen=True)
class Growth:
    """How memory grows after the warm-up, in MB per 1,000 items."""

    rate: float
    """The best estimate of the slope."""
    steady_rate: float
    """The slope of a line with no warm-up, if the samples keep close to one, and otherwise 0."""
    rate_error: float
    """The standard error of a slope, were the warm-up known."""
    healthy: float
    """The likelihood that the worker does not grow."""
    growing: list[tuple[float, float]]
    """The slope for each warm-up that was tried, with the likelihood that the worker grows at that rate."""

    def odds_of(self, rate_min: float) -> float:
        """Return how many times likelier growth of at least this rate is than none."""
        spread = self.rate_error * math.sqrt(2)
        above = sum(likelihood * math.erfc((rate_min - rate) / spread) / 2 for rate, likelihood in self.growing)
        return above / self.healthy if self.healthy else math.inf


class _WarmUp(NamedTuple):
    """One shape of warm-up, split into the part that a straight line explains and the rest."""

    mb_max: float
    slope_per_mb: float
    """How much each MB of warm-up lowers the slope of the line."""
    residuals: list[float]
    """For 1 MB of warm-up, the part at each sample that a line does not explain."""
    residual_squares: float
    ideal_mb: float
    """The size that fits best, which may be negative or above `mb_max`."""

    @property
    def best_mb(self) -> float:
        return min(max(self.ideal_mb, 0), self.mb_max)

    def gain(self, mb: float) -> float:
        """Return by how much a warm-up of this size lowers the sum of squared errors."""
        return self.residual_squares * mb * (2 * self.ideal_mb - mb)

    def sizes(self, variance: float) -> tuple[list[float], float]:
        """Return evenly spaced sizes within three standard errors of the best, and their spacing."""
        margin = 3 * math.sqrt(variance / self.residual_squares)
        low, high = max(self.best_mb - margin, 0), min(self.best_mb + margin, self.mb_max)
        spacing = (high - low) / _SIZES_TRIED
        return [low + (index + 0.5) * spacing for index in range(_SIZES_TRIED)], spacing


def estimate(parts: Sequence[Curve], longest_items: float, threshold_mb_per_1k: float) -> Growth | None:
    """Estimate the growth that all parts share, or return `None` if the samples are too few for a slope.

    Args:
        parts: Contiguous parts of curves without a restart or a step.
        longest_items: The items of the longest run.
        threshold_mb_per_1k: The growth that is a leak.

    """
    thousands = _centred([[point.items / 1000 for point in part] for part in parts])
    spread, degrees_of_freedom = _dot(thousands, thousands), len(thousands) - len(parts) - 1
    if degrees_of_freedom < 1 or spread * 1000**2 < 1:
        return None

    def without_line(values: list[float]) -> tuple[float, list[float]]:
        slope = _dot(thousands, values) / spread
        return slope, [value - slope * each for value, each in zip(values, thousands, strict=True)]

    slope, errors = without_line(_centred([[point.mb for point in part] for part in parts]))
    steady_rate = slope if _dot(errors, errors) <= _STEADY_ERROR_SHARE * slope**2 * spread else 0
    warm_ups = []
    for shape, mb_max in _shapes(parts, longest_items):
        slope_per_mb, residuals = without_line(shape)
        residual_squares = max(_dot(residuals, residuals), 1e-12)
        warm_ups.append(
            _WarmUp(mb_max, slope_per_mb, residuals, residual_squares, _dot(residuals, errors) / residual_squares)
        )

    best = max(warm_ups, key=lambda warm_up: warm_up.gain(warm_up.best_mb))
    best_mb, best_gain = best.best_mb, best.gain(best.best_mb)
    errors = [error - best_mb * residual for error, residual in zip(errors, best.residuals, strict=True)]
    variance = _variance(errors, [point.items / longest_items for part in parts for point in part], degrees_of_freedom)
    variance += (_MISFIT_SHARE * slope * longest_items / 1000) ** 2 * len(errors) / _CHUNKS

    rate_error, healthy_spread = math.sqrt(variance / spread), _HEALTHY_SPREAD * threshold_mb_per_1k
    rates, healthy, growing = [], [], []
    for warm_up in warm_ups:
        sizes_mb, spacing = warm_up.sizes(variance)
        share = spacing / warm_up.mb_max
        healthy_error = math.hypot(rate_error, healthy_spread, spacing * warm_up.slope_per_mb / 2)
        for mb in sizes_mb:
            rate, misfit = slope - mb * warm_up.slope_per_mb, max(best_gain - warm_up.gain(mb), 0) / variance
            rates.append(rate)
            healthy.append(share * _likelihood(misfit + (rate / healthy_error) ** 2) / healthy_error)
            likelihood = share * _likelihood(misfit) * _GROWING_DENSITY / max(rate, threshold_mb_per_1k)
            growing.append(likelihood if rate > 0 else 0)
    if best_gain > variance:  # Otherwise the samples show no warm-up, and the line's own slope is used.
        slope = fmean(rates, list(map(add, healthy, growing)))
    return Growth(max(slope, 0), steady_rate, rate_error, sum(healthy), list(zip(rates, growing, strict=True)))


def _shapes(parts: Sequence[Curve], longest_items: float) -> Iterator[tuple[list[float], float]]:
    """Yield warm-ups that rise from 0 to 1 at the parts' item counts, each with the most MB that it may stand for."""
    for share in _WARM_UP_LENGTH_SHARES:
        length = share * max(_WARM_UP_ITEMS_MAX, longest_items / 2)
        mb_max = WARM_UP_MB_MAX * max(1, _QUICK_ITEMS / length)
        progress = [[point.items / length for point in part] for part in parts]
        # A cache fills evenly and then stops, and a heap settles ever more slowly.
        yield _centred([[min(each, 1) for each in part] for part in progress]), mb_max
        yield _centred([[-math.exp(-_HEAP_DECAY * each) for each in part] for part in progress]), mb_max


def _variance(errors: list[float], positions: list[float], degrees_of_freedom: int) -> float:
    """Return the variance of a sample, raised where errors at nearby positions, from 0 to 1, have the same sign."""
    sums: dict[int, float] = defaultdict(float)
    for error, position in zip(errors, positions, strict=True):
        sums[min(int(position * _CHUNKS), _CHUNKS - 1)] += error
    squares = max(_dot(errors, errors), _SHARED_ERROR_TIMES * sum(total**2 for total in sums.values()))
    return max(squares / max(degrees_of_freedom - 1, 1), _NOISE_MB_MIN**2) * (1 + _FEW_SAMPLES / degrees_of_freedom)


def _likelihood(squared_errors: float) -> float:
    """Return the likelihood of a fit that is worse than the best by so many squared standard errors."""
    return math.pow(1 + squared_errors / _TAIL_FREEDOM, -(_TAIL_FREEDOM + 1) / 2)


def _centred(groups: list[list[float]]) -> list[float]:
    """Return all values in one list, each less the mean of its group."""
    return [value - mean for group in groups for mean in [sum(group) / len(group)] for value in group]


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return sum(map(mul, left, right), 0.0)
