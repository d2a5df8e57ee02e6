"""A set of item ids, stored as spans so that its size in memory depends on its gaps and not on its items."""

import bisect
import itertools
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Self

Span = tuple[int, int]
"""`[start, stop)`"""


class Ids:
    """Item ids in rising order. An id's place is its number within the set. The set never changes."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        """Join spans that are given in rising order."""
        self.bounds = array('q')
        """The start and the stop of each span, in turn."""
        self._places = array('q', [0])
        for start, stop in spans:
            if self.bounds and start == self.bounds[-1]:
                self.bounds[-1] = stop
                self._places[-1] += stop - start
            elif start < stop:
                assert not self.bounds or start > self.bounds[-1], f'{start} is out of order'
                self.bounds.extend((start, stop))
                self._places.append(self._places[-1] + stop - start)

    @classmethod
    def span(cls, start: int, stop: int) -> Self:
        return cls([(start, stop)])

    @classmethod
    def of(cls, rising: Iterable[int]) -> Self:
        return cls((id_, id_ + 1) for id_ in rising)

    def __len__(self) -> int:
        return self._places[-1]

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(itertools.starmap(range, self.spans()))

    def __contains__(self, id_: int) -> bool:
        return bisect.bisect_right(self.bounds, id_) % 2 == 1

    def __getitem__(self, place: int) -> int:
        span = bisect.bisect_right(self._places, place) - 1
        return self.bounds[2 * span] + place - self._places[span]

    def place_of(self, id_: int) -> int:
        span = bisect.bisect_right(self.bounds, id_) // 2
        return self._places[span] + id_ - self.bounds[2 * span]

    def __or__(self, other: 'Ids') -> 'Ids':
        """Join two sets that have no id in common."""
        return Ids(sorted([*self.spans(), *other.spans()]))

    def without(self, places: 'Ids') -> 'Ids':
        """Return the ids that are at none of these places."""
        bounds = iter([0, *places.bounds, len(self)])
        return Ids(span for gap in zip(bounds, bounds, strict=True) for span in self._between(*gap))

    def at(self, places: 'Ids') -> 'Ids':
        """Return the ids that are at these places."""
        return Ids(span for each in places.spans() for span in self._between(*each))

    def __repr__(self) -> str:
        return f'Ids({list(itertools.islice(self.spans(), 5))}, size={len(self)})'

    def spans(self) -> Iterator[Span]:
        bounds = iter(self.bounds)
        return zip(bounds, bounds, strict=True)

    @property
    def is_stretch(self) -> bool:
        """Whether the ids follow each other without a gap."""
        return len(self.bounds) == 2

    def overlaps(self, other: 'Ids') -> bool:
        few, many = sorted((self, other), key=lambda ids: len(ids.bounds))
        return any(start in many or _next_bound(many, start) < stop for start, stop in few.spans())

    def part(self, first: int, last: int | None = None) -> 'Ids':
        """Return the ids from one place up to another, as a slice would."""
        return Ids(self._between(first, len(self) if last is None else min(last, len(self))))

    def pick(self, marks: bytes, *wanted: int) -> 'Ids':
        """Return the ids whose byte in `marks` is one of the wanted values. `marks` has one byte for each place."""
        streaks = re.finditer(b'[%s]+' % re.escape(bytes(wanted)), marks)
        return Ids(span for streak in streaks for span in self._between(*streak.span()))

    def divide(self, parts: int) -> 'list[Ids]':
        """Cut the set into at most so many parts, whose sizes are within one of each other."""
        parts = min(parts, len(self))
        return [self.part(len(self) * number // parts, len(self) * (number + 1) // parts) for number in range(parts)]

    def _between(self, first: int, last: int) -> Iterator[Span]:
        span = bisect.bisect_right(self._places, first) - 1
        while first < last:
            start, size = self.bounds[2 * span] + first - self._places[span], min(last, self._places[span + 1]) - first
            yield start, start + size
            first, span = first + size, span + 1


def _next_bound(ids: Ids, id_: int) -> float:
    place = bisect.bisect_right(ids.bounds, id_)
    return ids.bounds[place] if place < len(ids.bounds) else float('inf')
