"""One host's pace: its rate, how far it has been slowed down, and its circuit breaker."""

import math
from dataclasses import dataclass

from ...runner.errors import Error
from ...store.items import Backlog
from ...store.records import Item
from .time_slots import GOLDEN_STRIDE, TimeSlots

LATE_SECS_MAX = 0.02
"""An item may begin this late without delaying the next, so that a high rate is reached."""

FAILURES_TO_PAUSE = 10
"""A host is paused when this many first attempts fail in a row. Each false alarm doubles its number."""
FALSE_ALARM_SECS = 10
PAUSE_SHARE = 0.2
"""The pause before a probe, as a share of the outage so far."""
PAUSE_SECS_MIN, THROTTLED_PAUSE_SECS_MIN, PAUSE_SECS_MAX = 0.1, 0.5, 300
UNPROVEN_SECS = 30
"""The longest outage of a host that has never served a page."""
THROTTLED_SECS_PER_ITEM, OUTAGE_SECS_PER_ITEM, EXCEPTION_SECS_PER_ITEM = 30, 2, 0.2
"""How long each affected item is worth waiting for, by how surely the error is the host's and will pass."""
LONG_RETRY_AFTERS_MAX = 5
"""A host is given up after this many probes in a row with a `Retry-After` beyond `maxOutageSecs`."""

SLOW_DOWN_WITHIN_ITEMS = 20
"""A host is slowed down if it throttles twice within so many served items. Once, it may be that page's fault."""
SLOW_SECS_FIRST, SLOW_SECS_MIN, SLOW_SECS_MAX = 0.25, 0.002, 60
SLOW_GROWTH = 1.1
RECOVERY_SECS, RECOVERY_DELAYS = 12, 4
"""The delay then shrinks, slowly at first: to about a third after so many seconds or delays, whichever is longer."""


def sample_id(backlog: Backlog, number: int) -> int:
    """Return the id near which the n-th item of a sample is taken."""
    return backlog.first_id + int(number * GOLDEN_STRIDE % 1 * (backlog.last_id - backlog.first_id + 1))


@dataclass(slots=True)
class Outage:
    """An open circuit breaker. One waiting item at a time is tried, as a probe, after a pause that grows."""

    began_at: float
    error: Error
    first_id: int
    paused_until: float = 0
    probe_id: int | None = None
    probes: int = 0
    long_retry_afters: int = 0
    has_slowed: bool = False
    backlog: Backlog | None = None
    """The host's items when the first probe had failed."""
    items_affected: int = 0
    """How many items were then untried, or had just had their first error."""


class Host:
    """A host's delay and circuit breaker. The whole job has one too, for its own rate and for network outages."""

    __slots__ = (
        '_delay_secs', '_next_at', '_recovering_at', '_served_since_throttled', '_slow_secs', '_slowest_secs',
        '_time_slots', 'awaits_robots', 'failed_ids', 'failures_to_pause', 'given_up_on', 'is_queued',
        'longest_outage_secs', 'name', 'outage', 'workers',
    )  # fmt: skip

    def __init__(self, name: str, delay_secs: float, not_before: float, time_slots: TimeSlots | None) -> None:
        self.name, self._delay_secs, self._next_at = name, delay_secs, not_before
        self._time_slots = time_slots if delay_secs else None
        self._slow_secs = self._slowest_secs = self._recovering_at = 0.0
        self._served_since_throttled = SLOW_DOWN_WITHIN_ITEMS
        self.failed_ids: list[int] = []
        """The items that have had their first error since the host's last success."""
        self.failures_to_pause = FAILURES_TO_PAUSE
        self.outage: Outage | None = None
        self.given_up_on: Error | None = None
        self.longest_outage_secs = 0.0
        """The longest outage from which the host has recovered."""
        self.awaits_robots = False
        self.is_queued = False
        """The host is in the scheduler's heap, since items may be set aside for it."""
        self.workers: dict[int, int] | None = None
        """How many of the host's items each run has, under `maxWorkersPerHost`."""

    @property
    def ready_at(self) -> float:
        """When the host's next item may begin."""
        if self.awaits_robots:
            return math.inf
        if not (outage := self.outage):
            return self._next_at
        return math.inf if outage.probe_id is not None else max(self._next_at, outage.paused_until)

    @property
    def is_paced(self) -> bool:
        """Whether the host's items must begin one by one, at the moment when they are assigned."""
        return bool(self._delay_secs or self._slow_secs or self.outage)

    def is_idle(self, now: float) -> bool:
        """Return whether forgetting the host would let no item begin too early."""
        return not (self.is_queued or self.awaits_robots or self.outage or self.workers or self._next_at > now)

    def begin(self, item_id: int, now: float) -> None:
        slot_at = self._next_at if now - self._next_at < LATE_SECS_MAX else now
        self._next_at = self._slot_at(slot_at + max(self._delay_secs, self._slow_secs))
        if self.outage:
            self.outage.probe_id = item_id

    def keep_delay(self, secs: float, last_request_at: float) -> None:
        """Leave at least this long between the host's items, as its robots.txt asks."""
        self._delay_secs = max(self._delay_secs, secs)
        self._next_at = max(self._next_at, last_request_at + self._delay_secs)

    def on_cold_start(self, now: float) -> None:
        """Count the delay from the end of an item of a new worker, which may have set itself up before its request."""
        self._next_at = max(self._next_at, self._slot_at(now + self._delay_secs))

    def align_to_slot(self, moment: float) -> None:
        """Make the host's first item begin exactly in a time slot, from a moment on."""
        if self._time_slots:
            self._next_at = self._time_slots.slot_at(max(self._next_at, moment), self.name, self._delay_secs, 0)

    def _slot_at(self, moment: float) -> float:
        return self._time_slots.slot_at(moment, self.name, self._delay_secs) if self._time_slots else moment

    def end_outage(self, now: float) -> None:
        assert self.outage
        self.longest_outage_secs = max(self.longest_outage_secs, now - self.outage.began_at)
        self.outage, self._recovering_at, self._slowest_secs = None, now, self._slow_secs

    def on_served(self, now: float) -> None:
        """End an outage, or speed up."""
        if outage := self.outage:
            if not outage.error.is_throttled and now - outage.began_at < FALSE_ALARM_SECS:
                self.failures_to_pause *= 2
            self.end_outage(now)
        self.failed_ids.clear()
        self.given_up_on = None
        self._served_since_throttled += 1
        if self._slow_secs:
            age = (now - self._recovering_at) / max(RECOVERY_SECS, RECOVERY_DELAYS * self._slowest_secs)
            self._slow_secs = self._slowest_secs * math.exp(-(min(age, 10) ** 4))
            if self._slow_secs < SLOW_SECS_MIN:
                self._slow_secs = 0

    def on_throttled(self) -> None:
        """Slow down, once in each outage."""
        assert self.outage
        if self._served_since_throttled < SLOW_DOWN_WITHIN_ITEMS and not self.outage.has_slowed:
            self.outage.has_slowed = True
            self._slow_secs = min(SLOW_GROWTH * self._slow_secs or SLOW_SECS_FIRST, SLOW_SECS_MAX)
        self._served_since_throttled = 0

    def pause(self, now: float, give_up_secs: float, asked_secs: float) -> None:
        outage = self.outage
        assert outage
        pause_secs_min = THROTTLED_PAUSE_SECS_MIN if outage.error.is_throttled and not asked_secs else PAUSE_SECS_MIN
        backoff_secs = min(max(PAUSE_SHARE * (now - outage.began_at), pause_secs_min), PAUSE_SECS_MAX)
        last_probe_at = max(outage.began_at + give_up_secs, now + pause_secs_min)
        outage.paused_until = max(outage.paused_until, now + asked_secs, min(now + backoff_secs, last_probe_at))

    def give_up_secs(self, max_outage_secs: float) -> float:
        """Return after how long the present outage is given up."""
        outage = self.outage
        assert outage
        if not (backlog := outage.backlog):
            return max_outage_secs
        error, items_affected = outage.error, max(1, outage.items_affected)
        secs_per_item = OUTAGE_SECS_PER_ITEM if error.may_be_outage else EXCEPTION_SECS_PER_ITEM
        secs = items_affected * (THROTTLED_SECS_PER_ITEM if error.is_throttled else secs_per_item)
        if not backlog.has_done:
            secs = min(secs, UNPROVEN_SECS if error.may_be_outage else 0)
        return min(max(secs, 2 * self.longest_outage_secs), max_outage_secs)

    def give_up(self) -> None:
        """End an outage that has lasted too long. Until the next success, such errors are the items' fault."""
        assert self.outage
        self.given_up_on, self.outage, self.failed_ids = self.outage.error, None, []

    def counts_error(self, item: Item, error: Error) -> bool:
        """Return whether an error counts against the host. After `give_up`, only a new item or kind of error does."""
        if not (earlier := self.given_up_on) or self.outage:
            return True
        return not item.errors if earlier.may_be_outage else error.may_be_outage
