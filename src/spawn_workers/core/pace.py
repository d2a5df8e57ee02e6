"""Estimates time: what a start-up costs, how fast each part of the list goes, and how long the job has left."""

from .spans import Span
from .state import Attempt, Mark, Range, State

MARKS_KEPT = 4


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

    # Measuring

    def note_progress(self, range_: Range, attempt: Attempt, age_secs: float, items: int | None) -> None:
        attempt.seen_secs = age_secs
        if items is None or (items := min(items, range_.size)) <= attempt.items_done:
            return
        attempt.marks = [*attempt.marks[1 - MARKS_KEPT :], (age_secs, items)]
        self._bound_startup(age_secs)
        if len(attempt.marks) > 1:
            self._note_edges(range_, (age_secs, items), self._recent(attempt))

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
        """What was known of a gap's ends now stands at the ends of what is left of it."""
        edges = self._speeds.edges
        for old, new in zip(gap, span, strict=True):
            if old in edges:
                edges[new] = edges[old]
        if len(edges) > 8 * (len(self._state.ranges) + len(self._state.waiting.spans)):
            spans = [*self._state.waiting, span, *((each.start, each.stop) for each in self._state.ranges.values())]
            self._speeds.edges = {index: edges[index] for each in spans for index in each if index in edges}

    def _bound_startup(self, secs: float) -> None:
        """No run finishes an item before it has started up, so the quickest one bounds the start-up."""
        self._speeds.startup_secs = min(self._speeds.startup_secs or secs, secs)

    def _note_edges(self, range_: Range, head: Mark, tail: Mark) -> None:
        self._speeds.edges[range_.start], self._speeds.edges[range_.stop] = head, tail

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
        if head and tail:
            return self._item_secs(head), self._item_secs(tail)
        return (self.usual_item_secs(),) * 2

    def work_secs(self, span: Span) -> float:
        """A slow end may be a slow machine or a short stretch, so it counts for less than half."""
        fast, slow = sorted(self.end_item_secs(span))
        return (span[1] - span[0]) * (fast * 0.75 + slow * 0.25)

    def silent_secs(self, range_: Range, attempt: Attempt, now: float) -> float:
        """How long a run has gone without progress, beyond what is to be expected."""
        if attempt.marks:
            (first_secs, _), (last_secs, _) = attempt.marks[0], attempt.marks[-1]
            between_marks = (last_secs - first_secs) / (len(attempt.marks) - 1) if last_secs > first_secs else last_secs
            return max(0, attempt.seen_secs - last_secs - 2 * between_marks)
        return max(0, now - attempt.began_at - self.startup_secs - self.work_secs((range_.start, range_.stop)))

    def remaining_secs(self, range_: Range, attempt: Attempt, now: float) -> float:
        """When a run will end. One that is overdue is expected to take as long again."""
        age_secs = now - attempt.began_at
        if attempt.marks:
            items_left = range_.size - attempt.items_done
            ends_secs = attempt.marks[-1][0] + items_left * self._item_secs(self._recent(attempt))
        else:
            ends_secs = self.startup_secs + self.work_secs((range_.start, range_.stop))
        return max(abs(ends_secs - age_secs), self.silent_secs(range_, attempt, now))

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
        ends = [self.remaining_secs(each, attempt, now) for each, attempt in self._state.running() if attempt.marks]
        return max([self.horizon_secs(slots, now), *ends])
