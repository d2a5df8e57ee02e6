"""Round numbers for the axes of the page's charts."""

import math
from typing import NamedTuple

_STEPS_MAX = 6


class Tick(NamedTuple):
    """A label, and how far along its axis it stands."""

    percent: float
    label: str


def ticks(end: float, unit: str = '') -> list[Tick]:
    """Return round values from 0 up to `end`, which is above 0."""
    power = 10.0 ** math.floor(math.log10(end / _STEPS_MAX))
    step = next(power * times for times in (1, 2, 5, 10, 20) if end / (power * times) <= _STEPS_MAX)
    values = [step * count for count in range(int(end / step) + 1)]
    return [Tick(round(100 * value / end, 2), f'{value:,.10g}{unit}' if value else '0') for value in values]


def time_ticks(secs: float) -> list[Tick]:
    if secs < 300:
        return ticks(secs, ' s')
    return ticks(secs / 60, ' min') if secs < 5 * 3600 else ticks(secs / 3600, ' h')
