"""Finds the lowest concurrency that gives the best rate, by trying a step and keeping it if the rate improves."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

ELASTICITY = 0.3
"""The higher of two concurrencies is worth it if the rate rises with this power of their ratio: 23% for twice."""
LARGE_STEP, SMALL_STEP = 2, math.sqrt(2)
ROUND_SECS_MIN = 0.15
WINDOW_SECS, WINDOW_ITEMS, WINDOW_ROUNDS_MIN, WINDOW_ROUNDS_MAX = 0.5, 100, 2, 8
"""A measurement is complete after this time and this many items. In a round, each slot finishes one item."""
REST_WINDOWS_MAX = 8
"""The pause between two trials, in windows, doubles with each trial that fails, up to this."""
CHANGE_MIN = 0.2
CLEAR_DEVIATIONS = 2.5
IDLE_SHARE_MAX = 0.25

HeldBy = Literal['', 'noGain', 'cpu', 'memory', 'errors', 'hostLimits', 'items', 'maxConcurrency']


class Activity(NamedTuple):
    """The workers at one moment."""

    slots: int
    """How many items the workers may have in progress, or 0 while that is changing."""
    busy: int
    done: int
    errors: int
    """The job's attempts so far that succeeded, and those that failed in a way that a retry may cure."""
    waits_for_hosts: bool


class Pressure(NamedTuple):
    """What the machine can still take."""

    memory_factor: float
    """How many times the present concurrency would fit in memory."""
    is_cpu_full: bool


@dataclass
class _Window:
    """What was measured at one concurrency."""

    level: int
    slots: int
    secs: float = 0
    idle_secs: float = 0
    host_secs: float = 0
    done: int = 0
    errors: int = 0

    @property
    def attempts(self) -> int:
        return self.done + self.errors

    @property
    def is_complete(self) -> bool:
        items = min(max(WINDOW_ITEMS, WINDOW_ROUNDS_MIN * self.slots), WINDOW_ROUNDS_MAX * self.slots)
        return self.secs >= WINDOW_SECS and self.attempts >= items

    def gain_over(self, other: '_Window') -> tuple[float, float]:
        """Return the logarithm of the ratio of their rates, and its standard error."""
        own, others = max(self.done, 1), max(other.done, 1)
        return math.log(own / self.secs * other.secs / others), math.sqrt(1 / own + 1 / others)

    def fails_more_than(self, other: '_Window') -> bool:
        share = (self.errors + other.errors) / (self.attempts + other.attempts)
        deviation = math.sqrt(share * (1 - share) * (1 / self.attempts + 1 / other.attempts))
        return self.errors / self.attempts - other.errors / other.attempts > CLEAR_DEVIATIONS * deviation


class Tuner:
    """Steps in one direction while the rate improves. After a failed trial, pauses and then tries the other way."""

    def __init__(self, start: int, level_min: int, level_max: int, pressure: Callable[[], Pressure]) -> None:
        self.level = self.settled = start
        """The concurrency of each worker now, and the same apart from a trial."""
        self.held_by: HeldBy = ''
        self._level_min, self._level_max, self._pressure = level_min, level_max, pressure
        self._base: _Window | None = None
        """The last measurement at the settled concurrency."""
        self._window, self._evaluate_at, self._to_skip = _Window(start, 0), 0, 0
        self._last: tuple[float, Activity] | None = None
        self._is_up = self._is_ramp = True
        self._rest_windows = self._rest_left = 0

    def step(self, now: float, activity: Activity) -> None:
        (then, before), self._last = self._last or (now, activity), (now, activity)
        done, errors, window = activity.done - before.done, activity.errors - before.errors, self._window
        if activity.slots != window.slots or not window.slots:
            self._begin_window(activity.slots)
        elif self._to_skip > 0:
            self._to_skip -= done + errors
        else:
            window.secs = window.secs + now - then
            window.done += done
            window.errors += errors
            window.idle_secs += (now - then) * max(0, 1 - before.busy / window.slots)
            window.host_secs += (now - then) * before.waits_for_hosts
            if window.attempts >= self._evaluate_at:  # Items may end in waves, so only whole rounds show the rate.
                self._evaluate_at = (window.attempts // window.slots + 1) * window.slots
                if window.secs >= ROUND_SECS_MIN:
                    self._evaluate(window)

    def back_off(self, reason: HeldBy, level: int) -> None:
        """Go to half of a concurrency that has done harm."""
        self._base, self._is_up, self.settled = None, True, max(self._level_min, min(self.settled, level // 2))
        self._rest(reason)

    def _evaluate(self, window: _Window) -> None:
        base, is_trial = self._base, self.level != self.settled
        if base and self.level >= self.settled and window.fails_more_than(base):
            if is_trial:
                self._reject('errors')
            else:
                self.back_off('errors', self.level)
        elif window.idle_secs > IDLE_SHARE_MAX * window.secs:
            if window.is_complete:  # The slots are not the limit, so more of them would tell nothing.
                self._base, self.settled, self._is_up = window, self.level, True
                self.held_by = 'hostLimits' if 2 * window.host_secs > window.secs else self.held_by or 'items'
                self._begin_window(window.slots)
        elif base and is_trial:
            self._evaluate_trial(window, base)
        elif window.is_complete or self._is_ramp:
            gain, deviation = window.gain_over(base or window)
            self._base, self._rest_left = window, self._rest_left - 1
            self._begin_window(window.slots)
            if abs(gain) > max(CHANGE_MIN, CLEAR_DEVIATIONS * deviation):  # The site has changed, so start over.
                self._is_up, self._is_ramp, self._rest_windows, self._rest_left = True, True, 0, 0
            elif self._rest_left <= 0:
                self._try(LARGE_STEP if self._is_ramp else SMALL_STEP)

    def _evaluate_trial(self, window: _Window, base: _Window) -> None:
        gain, deviation = window.gain_over(base)
        gain -= ELASTICITY * math.log(window.level / base.level)
        if not (abs(gain) > deviation or window.is_complete or (self._is_ramp and gain > 0)):
            return
        is_cpu_full = self._is_up and self._pressure().is_cpu_full
        if gain > (deviation if is_cpu_full else 0):
            step = SMALL_STEP if self._rest_windows else LARGE_STEP  # One small step that pays may have been the last.
            self._base, self.settled, self._rest_windows = window, self.level, 0
            self._try(step)
        elif gain < -deviation or window.is_complete:
            self._reject('cpu' if is_cpu_full else 'noGain' if self._is_up else self.held_by)

    def _try(self, step: float) -> None:
        if not self._is_up:
            level, reason = max(self._level_min, int(self.settled / step)), self.held_by
        elif self.settled < self._level_max:
            fitting = int(self.settled * min(LARGE_STEP, self._pressure().memory_factor))
            level, reason = max(self.settled, min(math.ceil(self.settled * step), self._level_max, fitting)), 'memory'
        else:
            level, reason = self.settled, 'maxConcurrency'
        if level == self.settled:
            self._reject(reason)
        else:
            self._move_to(level)

    def _reject(self, reason: HeldBy) -> None:
        self._is_up = not self._is_up
        self._rest(reason)

    def _rest(self, reason: HeldBy) -> None:
        self._rest_left = self._rest_windows = min(2 * self._rest_windows or 1, REST_WINDOWS_MAX)
        self.held_by, self._is_ramp = reason, False
        self._move_to(self.settled)

    def _move_to(self, level: int) -> None:
        """After a step down, the items in progress still end at the old rate, and are left out."""
        self._to_skip, self.level = self._window.slots if level < self.level else 0, level
        self._begin_window(self._window.slots)

    def _begin_window(self, slots: int) -> None:
        self._window, self._evaluate_at = _Window(self.level, slots), slots
