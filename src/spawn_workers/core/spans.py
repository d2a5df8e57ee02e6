"""A set of positions that grows with its gaps, not with its items."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field

Span = tuple[int, int]
"""`[start, stop)`"""


@dataclass
class Spans:
    """Sorted spans that neither touch nor overlap."""

    spans: list[Span] = field(default_factory=list)
    size: int = 0

    def __iter__(self) -> Iterator[Span]:
        return iter(self.spans)

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __contains__(self, position: int) -> bool:
        return self._holder(position) is not None

    def add(self, start: int, stop: int) -> None:
        """Add positions of which none is here yet."""
        first = last = bisect.bisect_left(self.spans, (start, stop))
        before = self.spans[first - 1] if first else None
        after = self.spans[last] if last < len(self.spans) else None
        assert start < stop, 'a span is never empty'
        assert not (before and before[1] > start) and not (after and after[0] < stop), f'{start}-{stop} overlaps'  # noqa: PT018
        self.size += stop - start
        if before and before[1] == start:
            first, start = first - 1, before[0]
        if after and after[0] == stop:
            last, stop = last + 1, after[1]
        self.spans[first:last] = [(start, stop)]

    def remove(self, start: int, stop: int) -> None:
        """Remove positions that are all here."""
        place = self._holder(start)
        assert place is not None and stop <= self.spans[place][1], f'{start}-{stop} is not here'  # noqa: PT018
        low, high = self.spans[place]
        self.spans[place : place + 1] = [span for span in ((low, start), (stop, high)) if span[0] < span[1]]
        self.size -= stop - start

    def within(self, start: int, stop: int) -> Iterator[Span]:
        """Yield the parts of the spans that lie between two positions."""
        first = bisect.bisect_right(self.spans, start, key=lambda span: span[1])
        for place in range(first, len(self.spans)):
            low, high = self.spans[place]
            if low >= stop:
                return
            yield max(low, start), min(high, stop)

    def _holder(self, position: int) -> int | None:
        place = bisect.bisect_right(self.spans, position, key=lambda span: span[0]) - 1
        return place if place >= 0 and position < self.spans[place][1] else None


def divide(start: int, stop: int, parts: int) -> list[Span]:
    """Cut a span into at most `parts` whose sizes are within one of each other."""
    parts = min(parts, stop - start)
    return [piece(start, stop, parts, index) for index in range(parts)]


def piece(start: int, stop: int, parts: int, index: int) -> Span:
    size = stop - start
    return start + size * index // parts, start + size * (index + 1) // parts
