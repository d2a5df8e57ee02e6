"""One host's pace: its rate, how far it has been slowed down, and its circuit breaker."""

import math
from dataclasses import dataclass

from ...runner.errors import Error
from ...store.items import Backlog
from ...store.records import Item
from .time_slots import TimeSlots

LATE_SECS_MAX = 0.02
"""An item may begin this late without delaying the next, so that a high rate is reached."""

FAILURES_TO_PAUSE = 10
"""So many first attempts must fail in a row. After each false alarm, it takes twice as many."""
FALSE_ALARM_SECS = 10
PAUSE_SHARE = 0.2
"""The pause before a probe, as a share of the outage so far."""
PAUSE_SECS_MIN, THROTTLED_PAUSE_SECS_MIN, PAUSE_SECS_MAX = 0.1, 0.5, 300
UNPROVEN_SECS = 30
"""The longest outage of a host that has never served a page."""
THROTTLED_SECS_PER_ITEM, OUTAGE_SECS_PER_ITEM, EXCEPTION_SECS_PER_ITEM = 30, 2, 0.2
"""How long each item at stake is worth waiting for, by how surely the error is the host's and will pass."""
LONG_RETRY_AFTERS_MAX = 5
"""After so many items in a row with a `Retry-After` beyond `maxOutageSecs`, it is the host's answer to all."""
PROBE_STRIDE = 0.618034
"""With the golden ratio, any number of probes is spread evenly over the waiting items."""

SLOW_DOWN_WITHIN_ITEMS = 20
"""A host is slowed down if it throttles twice within so many served items. Once, it may be that page's fault."""
SLOW_SECS_FIRST, SLOW_SECS_MIN, SLOW_SECS_MAX = 0.25, 0.002, 60
SLOW_GROWTH = 1.1
RECOVERY_SECS, RECOVERY_DELAYS = 12, 4
"""The delay then shrinks, slowly at first: to about a third after so many seconds or delays, whichever is longer."""


def spread(backlog: Backlog, number: int) -> int:
    """Return the id near which the n-th item of a sample is taken."""
    return backlog.first_id + int(number * PROBE_STRIDE % 1 * (backlog.last_id - backlog.first_id + 1))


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
    at_stake: int = 0
    """The items when the first probe had failed, and how many were untried or had just had their first error."""


class Host:
    """The job as a whole has one too, for its own rate and for an outage of the network."""

    __slots__ = (
        '_delay_secs', '_next_at', '_recovering_at', '_served_since_throttled', '_slow_secs', '_slowest_secs',
        '_time_slots', 'failed_ids', 'failures_to_pause', 'given_up_on', 'is_held', 'is_queued', 'longest_outage_secs',
        'name', 'outage', 'workers',
    )  # fmt: skip

    def __init__(self, name: str, delay_secs: float, not_before: float, time_slots: TimeSlots | None) -> None:
        self.name, self._delay_secs, self._next_at = name, delay_secs, not_before
        self._time_slots = time_slots if delay_secs else None
        self._slow_secs = self._slowest_secs = self._recovering_at = 0.0
        self._served_since_throttled = SLOW_DOWN_WITHIN_ITEMS
        self.failed_ids: list[int] = []
        """The items that have had their first error since its last success."""
        self.failures_to_pause = FAILURES_TO_PAUSE
        self.outage: Outage | None = None
        self.given_up_on: Error | None = None
        self.longest_outage_secs = 0.0
        """Of those that it has come back from."""
        self.is_held = False
        """It waits for its robots.txt."""
        self.is_queued = False
        """The scheduler will look at it again, since it may have items set aside."""
        self.workers: dict[int, int] | None = None
        """How many of its items each run has, under `maxWorkersPerHost`."""

    @property
    def ready_at(self) -> float:
        """When its next item may begin."""
        if self.is_held:
            return math.inf
        if not (outage := self.outage):
            return self._next_at
        return math.inf if outage.probe_id is not None else max(self._next_at, outage.paused_until)

    @property
    def is_paced(self) -> bool:
        """Whether its items must begin one by one, at the moment when they are handed out."""
        return bool(self._delay_secs or self._slow_secs or self.outage)

    def is_idle(self, now: float) -> bool:
        """Return whether forgetting it would let no item begin too early."""
        return not (self.is_queued or self.is_held or self.outage or self.workers or self._next_at > now)

    def begin(self, item_id: int, now: float) -> None:
        slot_at = self._next_at if now - self._next_at < LATE_SECS_MAX else now
        self._next_at = self._slot_at(slot_at + max(self._delay_secs, self._slow_secs))
        if self.outage:
            self.outage.probe_id = item_id

    def keep_delay(self, secs: float, last_request_at: float) -> None:
        """Leave at least this long between its items, as its robots.txt asks."""
        self._delay_secs = max(self._delay_secs, secs)
        self._next_at = max(self._next_at, last_request_at + self._delay_secs)

    def on_cold_start(self, now: float) -> None:
        """Count the delay from the end of an item of a new worker, which may have set itself up before its request."""
        self._next_at = max(self._next_at, self._slot_at(now + self._delay_secs))

    def align_to_slot(self, moment: float) -> None:
        """Have its first item begin exactly in a slot, from a moment on."""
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
            self._slow_secs *= self._slow_secs >= SLOW_SECS_MIN

    def on_throttled(self) -> None:
        """Slow down, once in each outage."""
        assert self.outage
        if self._served_since_throttled < SLOW_DOWN_WITHIN_ITEMS and not self.outage.has_slowed:
            self.outage.has_slowed = True
            self._slow_secs = min(SLOW_GROWTH * self._slow_secs or SLOW_SECS_FIRST, SLOW_SECS_MAX)
        self._served_since_throttled = 0

    def pause(self, now: float, patience_secs: float, asked_secs: float) -> None:
        outage = self.outage
        assert outage
        least_secs = THROTTLED_PAUSE_SECS_MIN if outage.error.is_throttled and not asked_secs else PAUSE_SECS_MIN
        backoff_secs = min(max(PAUSE_SHARE * (now - outage.began_at), least_secs), PAUSE_SECS_MAX)
        last_probe_at = max(outage.began_at + patience_secs, now + least_secs)
        outage.paused_until = max(outage.paused_until, now + asked_secs, min(now + backoff_secs, last_probe_at))

    def patience_secs(self, max_outage_secs: float) -> float:
        """Return how long its outage is waited out."""
        outage = self.outage
        assert outage
        if not (backlog := outage.backlog):
            return max_outage_secs
        error, at_stake = outage.error, max(1, outage.at_stake)
        secs_per_item = OUTAGE_SECS_PER_ITEM if error.may_be_outage else EXCEPTION_SECS_PER_ITEM
        secs = at_stake * (THROTTLED_SECS_PER_ITEM if error.is_throttled else secs_per_item)
        if not backlog.has_done:
            secs = min(secs, UNPROVEN_SECS if error.may_be_outage else 0)
        return min(max(secs, 2 * self.longest_outage_secs), max_outage_secs)

    def give_up(self) -> None:
        """End an outage that has lasted too long. Until the next success, errors like its own are the items' fault."""
        assert self.outage
        self.given_up_on, self.outage, self.failed_ids = self.outage.error, None, []

    def counts_error(self, item: Item, error: Error) -> bool:
        """Return whether an error counts against it. After an outage, only an item that is new to it can do so."""
        if not (earlier := self.given_up_on) or self.outage:
            return True
        return not item.errors if earlier.may_be_outage else error.may_be_outage
