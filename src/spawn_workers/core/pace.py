"""Estimates time: what a start-up costs, how fast each part of the list goes, and how long the job has left."""

import math

from .spans import Span
from .state import Attempt, Mark, Range, State

MARKS_KEPT = 4
PATCH_RATIO = 3
ROUGH_PATCHES = 3
ROUGH_SHARE = 0.08
LATENESS_FACTOR = 4
"""A run that has fallen behind is expected to lose this many times as much again, at most."""


class Pace:
    """Speed differs along a list, so waiting items are taken to be as fast as their measured neighbours."""

    def __init__(self, state: State) -> None:
        self._state, self._speeds = state, state.speeds

    @property
    def startup_secs(self) -> float:
        return self._speeds.startup_secs or 0

    @property
    def is_known(self) -> bool:
        return bool(self._speeds.items or self._speeds.edges)

    @property
    def is_rough(self) -> bool:
        """Whether slow stretches keep turning up unannounced, so that neighbours say little about each other."""
        return self._speeds.patches >= max(ROUGH_PATCHES, ROUGH_SHARE * self._state.attempts_made)

    # Measuring

    def note_progress(self, range_: Range, attempt: Attempt, age_secs: float, items: int | None) -> None:
        attempt.seen_secs = age_secs
        if items is None or (items := min(items, range_.size)) <= attempt.items_done:
            return
        if not attempt.marks:
            self._speeds.first_mark_secs = 0.8 * (self._speeds.first_mark_secs or age_secs) + 0.2 * age_secs
        attempt.marks = [*attempt.marks[1 - MARKS_KEPT :], (age_secs, items)]
        self._bound_startup(age_secs)
        if len(attempt.marks) > 1:
            recent = self._recent(attempt)
            self._note_edges(range_, (age_secs, items) if len(attempt.marks) == MARKS_KEPT else recent, recent)
            self._note_patch(attempt)

    def _note_patch(self, attempt: Attempt) -> None:
        """Count a run whose speed changed sharply on its way."""
        before, (secs, items) = attempt.marks[-2], attempt.marks[-1]
        if attempt.met_patch or len(attempt.marks) < MARKS_KEPT or items - before[1] < 3:
            return
        latest_secs, earlier_secs = (secs - before[0]) / (items - before[1]), self._item_secs(before)
        was_late = before[0] > 2 * self.startup_secs + 1.5 * before[1] * self._expected_item_secs(attempt)
        if latest_secs > PATCH_RATIO * earlier_secs or (was_late and latest_secs < earlier_secs / 2):
            attempt.met_patch = True
            self._speeds.patches += 1

    def note_success(self, range_: Range, secs: float) -> None:
        self._bound_startup(secs)
        speeds = self._speeds
        speeds.largest = max(speeds.largest, range_.size)
        if range_.size > 1 or speeds.runs:  # A first lone item measures the start-up and nothing else.
            speeds.items += range_.size
            speeds.secs += secs
        speeds.runs += 1
        if range_.size > 1:
            self._note_edges(range_, (secs, range_.size), (secs, range_.size))

    def note_cut(self, gap: Span, span: Span) -> None:
        """What was known of the end of a gap now stands at the end of what is left of it."""
        edges = self._speeds.edges
        for end, new_end in ((gap[0], span[1]), (gap[1], span[0])):
            if end in span and end in edges and new_end not in gap:
                edges[new_end] = edges[end]

    def _bound_startup(self, secs: float) -> None:
        """No run finishes an item before it has started up, so the quickest one bounds the start-up."""
        self._speeds.startup_secs = min(self._speeds.startup_secs or secs, secs)

    def _note_edges(self, range_: Range, head: Mark, tail: Mark) -> None:
        state, edges = self._state, self._speeds.edges
        edges[range_.start], edges[range_.stop] = head, tail
        if len(edges) > 4 * (len(state.ranges) + len(state.waiting.spans)):
            spans = [*state.waiting, *((each.start, each.stop) for each in state.ranges.values())]
            self._speeds.edges = {index: edges[index] for span in spans for index in span if index in edges}

    def _recent(self, attempt: Attempt) -> Mark:
        """The attempt's latest stretch, as if it had been a run of its own."""
        (first_secs, first_items), (secs, items) = attempt.marks[0], attempt.marks[-1]
        return (secs, items) if items == first_items else (self.startup_secs + secs - first_secs, items - first_items)

    # Estimating

    def _item_secs(self, mark: Mark, runs: int = 1) -> float:
        secs, items = mark
        return max(secs - runs * self.startup_secs, secs / 50) / items

    def usual_item_secs(self) -> float:
        speeds = self._speeds
        if speeds.items:
            return self._item_secs((speeds.secs, speeds.items), max(1, speeds.runs - 1))
        return min(map(self._item_secs, speeds.edges.values()), default=0)

    def end_item_secs(self, span: Span) -> tuple[float, float]:
        """The time for an item at either end of a span."""
        head, tail = self._speeds.edges.get(span[0]), self._speeds.edges.get(span[1])
        head, tail = head or tail, tail or head
        if not (head and tail):
            return (self.usual_item_secs(),) * 2
        head_secs, tail_secs = self._item_secs(head), self._item_secs(tail)
        if self.is_rough:
            usual_secs = self.usual_item_secs()
            return max(usual_secs, (head_secs * usual_secs) ** 0.5), max(usual_secs, (tail_secs * usual_secs) ** 0.5)
        return head_secs, tail_secs

    def work_secs(self, span: Span) -> float:
        """A slow end may be a slow machine or a short stretch, so it counts for less than half."""
        fast, slow = sorted(self.end_item_secs(span))
        return (span[1] - span[0]) * (fast * 0.8 + slow * 0.2)

    def silent_secs(self, range_: Range, attempt: Attempt, now: float) -> float:
        """How long a run has gone without progress, beyond what is to be expected."""
        item_secs = self._expected_item_secs(attempt)
        if attempt.marks:
            (first_secs, _), (last_secs, _) = attempt.marks[0], attempt.marks[-1]
            between_marks = (last_secs - first_secs) / (len(attempt.marks) - 1) if last_secs > first_secs else last_secs
            return max(0, attempt.seen_secs - last_secs - 2 * max(between_marks, item_secs))
        overdue_secs = now - attempt.began_at - 1.5 * self.startup_secs - range_.size * item_secs
        unheard_secs = attempt.seen_secs - 3 * (self._speeds.first_mark_secs or math.inf) - 2 * item_secs
        return max(0, overdue_secs, unheard_secs)

    def is_advancing(self, range_: Range, attempt: Attempt, now: float) -> bool:
        """Whether a run is making steady progress, however slow, so that its end can be foreseen."""
        return len(attempt.marks) == MARKS_KEPT and not self.silent_secs(range_, attempt, now)

    def remaining_secs(self, range_: Range, attempt: Attempt, now: float, *, steady: bool = False) -> float:
        """When a run will end. A slow stretch is taken to pass, unless the run's speed is to count as `steady`."""
        expected_secs = self._expected_item_secs(attempt)
        secs, items = attempt.marks[-1] if attempt.marks else (self.startup_secs, 0)
        items_left = range_.size - items
        work_secs = items_left * expected_secs
        if len(attempt.marks) > 1:
            late_secs = max(0, secs - self.startup_secs - items * expected_secs)
            most_secs = math.inf if steady else work_secs + LATENESS_FACTOR * late_secs
            work_secs = min(items_left * self._item_secs(self._recent(attempt)), most_secs)
        if silent_secs := self.silent_secs(range_, attempt, now):
            return (work_secs if attempt.marks else 0) + LATENESS_FACTOR * silent_secs
        return max(0, secs + work_secs - (now - attempt.began_at))

    def _expected_item_secs(self, attempt: Attempt) -> float:
        return attempt.item_secs or self.usual_item_secs()

    def horizon_secs(self, slots: int, now: float) -> float:
        """The time left if the work that has not begun fills every slot up to the same moment."""
        queued = [(each.start, each.stop) for each in self._state.ranges.values() if each.is_queued]
        work_secs = sum(map(self.work_secs, [*self._state.waiting, *queued]))
        busy = sorted(self.remaining_secs(*pair, now) for pair in self._state.running() if not pair[1].unwanted)
        free_at = [0.0] * max(0, slots - len(busy)) + busy
        level = 0.0
        for filled, secs in enumerate(free_at, 1):
            if filled > 1 and secs + self.startup_secs >= level:
                break
            work_secs += secs + self.startup_secs
            level = work_secs / filled
        return level

    def secs_left(self, slots: int, now: float) -> float | None:
        if not self.is_known:
            return None
        ends = [self.remaining_secs(*pair, now, steady=True) for pair in self._state.running() if pair[1].marks]
        return max([self.horizon_secs(slots, now), *ends])
