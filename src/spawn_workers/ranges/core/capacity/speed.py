"""Estimates time: what a new run costs, how fast runs go, and how long the job has left."""

import bisect
import math
from dataclasses import dataclass, field
from statistics import median_low

from ..evidence import Ending, Sample
from ..observations import WorkerCapabilities
from ..work import Attempt, Load, Point, Range

POINTS_KEPT = 5
POINTS_FOR_SPEED = 3
ENDED_RUNS_KEPT = 16
ITEMS_FOR_SPEED = 5
RUN_COST_SECS_MIN = 1
SILENCE_FACTOR = 4
"""A run that has been silent for some time is expected to stay so for this many times as long."""
STATUS_SECS = 10
"""How often Crawlee sets its status message."""
STALL_SECS_MIN = 180
STALL_PAUSES = 10
STALL_TIMEOUTS = 2
SAME_TIME_SHARE = 0.1
"""Runs count as having begun together if they began within this share of a run's age."""


@dataclass
class _Speeds:
    """What has been measured of the worker's speed. Nothing here is saved, so a restart measures it again."""

    startup_secs: float | None = None
    ended: list[tuple[float, float]] = field(default_factory=list)
    """For the last runs that ended: when each began, and its seconds an item."""
    longest_pause_secs: float = 0


class SpeedEstimator:
    """Measures the speed of runs. Shuffled runs that begin together have equal work, so they can be compared."""

    def __init__(
        self,
        load: Load,
        capabilities: WorkerCapabilities,
        now: float,
        *,
        stall_secs: float | None,
        item_timeout_secs: float,
    ) -> None:
        self._load, self._capabilities, self._speeds, self._began_at = load, capabilities, _Speeds(), now
        self._stall_secs, self._item_timeout_secs = stall_secs, item_timeout_secs

    @property
    def run_cost_secs(self) -> float:
        """The time that a new run loses before its first item is done."""
        return max(RUN_COST_SECS_MIN, self._speeds.startup_secs or 0)

    # Measuring

    def on_sample(self, range_: Range, attempt: Attempt, seen: Sample, now: float) -> None:
        speeds, age_secs = self._speeds, now - attempt.began_at
        if seen.has_moved is None:
            return
        if seen.has_new_signal:  # A new source of progress has another delay, and may report as rarely as so far.
            speeds.longest_pause_secs = max(speeds.longest_pause_secs, min(age_secs, STATUS_SECS))
            del attempt.points[1:]
            if self._capabilities.gives_receipts:  # The first point may have counted rows.
                attempt.points.clear()
        if seen.has_moved:
            since_secs = attempt.active_secs or speeds.startup_secs or attempt.seen_secs
            speeds.longest_pause_secs = max(speeds.longest_pause_secs, attempt.seen_secs - since_secs)
            attempt.active_secs = age_secs
        attempt.seen_secs = age_secs
        if (items := min(seen.items_done or 0, range_.size)) > attempt.items_done:
            self._capabilities.shows_progress |= bool(attempt.points) and items < range_.size
            attempt.points.append((age_secs, items))
            del attempt.points[1 : 1 - POINTS_KEPT]
            self._bound_startup(attempt, age_secs)

    def on_end(self, range_: Range, attempt: Attempt, ending: Ending) -> None:
        """Learn from a run that succeeded, or that was only too long."""
        speeds, item_secs = self._speeds, self.item_secs(attempt)
        if ending.is_whole and not ending.totals.limit:
            self._bound_startup(attempt, ending.secs)
            working_secs = max(ending.secs - (speeds.startup_secs or 0), ending.secs / 10)
            item_secs = item_secs or (working_secs / range_.size if range_.size >= ITEMS_FOR_SPEED else None)
        elif attempt.abort != 'long' and ending.status != 'TIMED-OUT':
            return
        if item_secs:
            speeds.ended = [*speeds.ended[1 - ENDED_RUNS_KEPT :], (attempt.began_at, item_secs)]

    def _bound_startup(self, attempt: Attempt, secs: float) -> None:
        """Record how soon a run had finished an item. The start-up takes no longer than the shortest such time."""
        if attempt.began_at >= self._began_at:  # The first items of an older run were not seen.
            self._speeds.startup_secs = min(self._speeds.startup_secs or secs, secs)

    # Speed

    def item_secs(self, attempt: Attempt) -> float | None:
        """Return a run's seconds an item so far, if it has shown enough."""
        if len(attempt.points) < POINTS_FOR_SPEED or attempt.items_done < ITEMS_FOR_SPEED:
            return None
        return _slope(attempt.points[0], attempt.points[-1])

    def usual_item_secs(self) -> float | None:
        """Return the seconds an item of the live runs, or else of the last that ended."""
        live = [secs for _, attempt in self._load.running() if (secs := self.item_secs(attempt))]
        known = live if len(live) > 2 else live + [secs for _, secs in self._speeds.ended[-3:]]
        return median_low(known) if known else None

    def slowness(self, range_: Range, attempt: Attempt) -> float:
        """Return how many times slower a run is than those that began with it.

        That is 1 until it has lost as much time as a new run would cost. It is also 1 for a range that was split off a
        slow run, since no other run has comparable items.
        """
        (first_secs, first_items), (secs, items) = attempt.points[0], attempt.points[-1]
        window_secs = 2 * self.run_cost_secs + SAME_TIME_SHARE * secs
        peer_secs = [
            item_secs * (items - first_items)
            for began_at, item_secs in self._speeds.ended
            if abs(began_at - attempt.began_at) <= window_secs
        ]
        peer_secs += [
            _age_at(peer.points, items) - _age_at(peer.points, first_items)
            for each, peer in self._load.running()
            if not each.restarts_for_speed
            and self.item_secs(peer)
            and abs(peer.began_at - attempt.began_at) <= window_secs
        ]
        own_secs = secs - first_secs
        usual_secs = median_low(peer_secs) if peer_secs and not range_.restarts_for_speed else math.inf
        return own_secs / usual_secs if own_secs - usual_secs > self.run_cost_secs else 1

    def recent_item_secs(self, attempt: Attempt) -> float | None:
        if not self.item_secs(attempt):
            return None
        points = attempt.points
        oldest_recent = points[1] if len(points) == POINTS_KEPT else points[0]  # The run's first point is always kept.
        return _slope(oldest_recent, points[-1])

    # Stalls

    def still_secs(self, attempt: Attempt) -> float:
        """Return for how long a run is known to have given no sign of life."""
        return max(0, attempt.seen_secs - (attempt.active_secs or self._speeds.startup_secs or 0))

    def silent_secs(self, range_: Range, attempt: Attempt, item_secs: float) -> float:
        """Return for how long a run has stood still beyond what is usual for this worker."""
        pause_secs = max(self._speeds.longest_pause_secs, item_secs)
        usual_secs = pause_secs if self._capabilities.shows_progress else range_.size * item_secs
        return max(0, self.still_secs(attempt) - 2 * usual_secs - self.run_cost_secs)

    def stall_secs(self) -> float:
        """Return for how long a run may stand still. One that waits for an item's timeout has not stalled."""
        pauses_secs = STALL_PAUSES * self._speeds.longest_pause_secs
        timeouts_secs = STALL_TIMEOUTS * self._item_timeout_secs
        return self._stall_secs or max(STALL_SECS_MIN, pauses_secs, timeouts_secs)

    def still_runs(self) -> dict[int, float]:
        """Return the runs that show no progress but are left running: the seconds of each, by its range's id."""
        still = {range_.id: self.still_secs(attempt) for range_, attempt in self._load.running() if not attempt.abort}
        return {worker_id: secs for worker_id, secs in still.items() if secs > 1.5 * self.stall_secs()}

    def has_stalled(self, range_: Range, attempt: Attempt) -> bool:
        """Return whether a run has surely stalled. Where runs show no progress, only their length can tell."""
        still_secs = self.still_secs(attempt)
        if still_secs < self.stall_secs():
            return False
        if self._capabilities.shows_progress or (self._stall_secs and (attempt.points or attempt.is_looping)):
            return True
        expected_secs = self.run_cost_secs + range_.size * (self.usual_item_secs() or math.inf)
        return still_secs > (2 if self._stall_secs else STALL_PAUSES) * expected_secs

    # Time left

    def remaining_secs(self, range_: Range, attempt: Attempt, usual_item_secs: float, now: float) -> float:
        item_secs = self.recent_item_secs(attempt) or usual_item_secs
        secs, items = attempt.points[-1] if attempt.points else (self.run_cost_secs, 0)
        work_secs = (range_.size - items) * item_secs
        if silent_secs := self.silent_secs(range_, attempt, item_secs):
            return work_secs + SILENCE_FACTOR * silent_secs
        return max(0, secs + work_secs - (now - attempt.began_at))

    def secs_left(self, slots: int, items_per_run: int, now: float) -> float | None:
        """Return the job's time left, or None if it is unknown, as it is while a run stands still."""
        item_secs, running = self.usual_item_secs(), self._load.running()
        if not item_secs or any(self.silent_secs(*pair, item_secs) for pair in running):
            return None
        ends = [self.remaining_secs(*pair, item_secs, now) for pair in running]
        queued = self._load.items_queued + self._load.new_links
        queued_secs = queued * item_secs + max(0, queued / items_per_run - slots) * self.run_cost_secs
        return max([fill_level(ends, queued_secs, slots) + self.run_cost_secs if queued_secs else 0, *ends])


def fill_level(loads: list[float], more: float, slots: int) -> float:
    """Return the load that each slot reaches if `more` work is poured in, always into the least loaded slot."""
    loads = sorted([0.0] * (slots - len(loads)) + loads)
    height = 0.0
    for filled, load in enumerate(loads, 1):
        if filled > 1 and load >= height:
            break
        more += load
        height = more / filled
    return height


def _age_at(points: list[Point], items: int) -> float:
    """Return when a run had finished so many items, or will have at the pace of its nearest points."""
    after = min(max(1, bisect.bisect_left(points, items, key=lambda point: point[1])), len(points) - 1)
    return points[after][0] + (items - points[after][1]) * _slope(points[after - 1], points[after])


def _slope(first: Point, last: Point) -> float:
    return max(last[0] - first[0], 1e-6) / (last[1] - first[1])
