"""A set of item ids, stored as spans so that its size in memory depends on its gaps and not on its items."""

import base64
import bisect
import functools
import itertools
import operator
import re
import struct
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self, TypeVar

from pydantic_core import core_schema

K = TypeVar('K')
Span = tuple[int, int]
"""`[start, stop)`"""


class Ids:
    """An immutable set of item ids in rising order. An id's index is its position within the set."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        """Join spans that are given in rising order."""
        self.bounds = array('q')
        """The start and the stop of each span, in turn."""
        self._first_indexes = array('q', [0])
        """The index of each span's first id, and then the size of the set."""
        for start, stop in spans:
            if self.bounds and start == self.bounds[-1]:
                self.bounds[-1] = stop
                self._first_indexes[-1] += stop - start
            elif start < stop:
                assert not self.bounds or start > self.bounds[-1], f'{start} is out of order'
                self.bounds.extend((start, stop))
                self._first_indexes.append(self._first_indexes[-1] + stop - start)

    @classmethod
    def span(cls, start: int, stop: int) -> Self:
        return cls([(start, stop)])

    @classmethod
    def of(cls, rising: Iterable[int]) -> Self:
        return cls((id_, id_ + 1) for id_ in rising)

    @classmethod
    def group(cls, pairs: Iterable[tuple[int, K]]) -> dict[K, Self]:
        """Group rising ids by the key that each comes with."""
        groups = defaultdict[K, 'array[int]'](lambda: array('q'))
        for id_, key in pairs:
            groups[key].append(id_)
        return {key: cls.of(ids) for key, ids in groups.items()}

    @functools.cached_property
    def packed(self) -> str:
        """The set as short text."""
        return pack(self.bounds) if self else ''

    @classmethod
    def unpack(cls, text: str) -> Self:
        bounds = iter(unpack(text) if text else ())
        return cls(zip(bounds, bounds, strict=True))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        as_text = core_schema.plain_serializer_function_ser_schema(operator.attrgetter('packed'))
        return core_schema.no_info_after_validator_function(cls.unpack, core_schema.str_schema(), serialization=as_text)

    def __len__(self) -> int:
        return self._first_indexes[-1]

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(itertools.starmap(range, self.spans()))

    def __contains__(self, id_: int) -> bool:
        return bisect.bisect_right(self.bounds, id_) % 2 == 1

    def __getitem__(self, index: int) -> int:
        span = bisect.bisect_right(self._first_indexes, index) - 1
        return self.bounds[2 * span] + index - self._first_indexes[span]

    def index_of(self, id_: int) -> int:
        span = bisect.bisect_right(self.bounds, id_) // 2
        return self._first_indexes[span] + id_ - self.bounds[2 * span]

    def __or__(self, other: 'Ids') -> 'Ids':
        return self._combine(other, operator.or_)

    def __sub__(self, other: 'Ids') -> 'Ids':
        return self._combine(other, operator.gt)

    def __and__(self, other: 'Ids') -> 'Ids':
        return self - (self - other)

    def _combine(self, other: 'Ids', keeps: Callable[[int, int], int]) -> 'Ids':
        """Apply a rule to whether an id is in each set. The spans before and after the other set are only copied."""
        if not other:
            return self
        own, theirs = self.bounds, other.bounds
        first, last = bisect.bisect_left(own, theirs[0]) // 2 * 2, (bisect.bisect_right(own, theirs[-1]) + 1) // 2 * 2
        result = Ids()
        result.bounds = bounds = own[:first]
        for id_ in sorted({*own[first:last], *theirs}):
            if keeps(bisect.bisect_right(own, id_) % 2, bisect.bisect_right(theirs, id_) % 2) != len(bounds) % 2:
                bounds.append(id_)
        bounds += own[last:]
        result._first_indexes.extend(itertools.accumulate(map(operator.sub, bounds[1::2], bounds[::2])))
        return result

    def without(self, indexes: 'Ids') -> 'Ids':
        """Return the ids that are at none of these indexes."""
        bounds = iter([0, *indexes.bounds, len(self)])
        return Ids(span for gap in zip(bounds, bounds, strict=True) for span in self._between(*gap))

    def at(self, indexes: 'Ids') -> 'Ids':
        """Return the ids that are at these indexes."""
        return Ids(span for each in indexes.spans() for span in self._between(*each))

    def __repr__(self) -> str:
        return f'Ids({list(itertools.islice(self.spans(), 5))}, size={len(self)})'

    def spans(self) -> Iterator[Span]:
        bounds = iter(self.bounds)
        return zip(bounds, bounds, strict=True)

    @property
    def is_contiguous(self) -> bool:
        """Whether the ids follow each other without a gap."""
        return len(self.bounds) == 2

    def first_within(self, span: Span) -> Span | None:
        """Return the first contiguous range of the ids that lie within a span."""
        index = bisect.bisect_right(self.bounds, span[0]) // 2 * 2
        start, stop = self.bounds[index : index + 2] or (span[1], span[1])
        return (max(start, span[0]), min(stop, span[1])) if start < span[1] else None

    def overlaps(self, other: 'Ids') -> bool:
        few, many = sorted((self, other), key=lambda ids: len(ids.bounds))
        return any(start in many or _next_bound(many, start) < stop for start, stop in few.spans())

    def part(self, first: int, last: int | None = None) -> 'Ids':
        """Return the ids from one index up to another, as a slice would."""
        return Ids(self._between(first, len(self) if last is None else min(last, len(self))))

    def pick(self, codes: bytes, *wanted: int) -> 'Ids':
        """Return the ids whose byte in `codes`, which has one for each id, is among the wanted values."""
        streaks = re.finditer(b'[%s]+' % re.escape(bytes(wanted)), codes)
        return Ids(span for streak in streaks for span in self._between(*streak.span()))

    def divide(self, parts: int) -> 'list[Ids]':
        """Cut the set into at most `parts` sets, whose sizes are within one of each other."""
        parts = min(parts, len(self))
        return [self.part(len(self) * number // parts, len(self) * (number + 1) // parts) for number in range(parts)]

    def _between(self, first: int, last: int) -> Iterator[Span]:
        span = bisect.bisect_right(self._first_indexes, first) - 1
        while first < last:
            start = self.bounds[2 * span] + first - self._first_indexes[span]
            size = min(last, self._first_indexes[span + 1]) - first
            yield start, start + size
            first, span = first + size, span + 1


def _next_bound(ids: Ids, id_: int) -> float:
    index = bisect.bisect_right(ids.bounds, id_)
    return ids.bounds[index] if index < len(ids.bounds) else float('inf')


def pack(numbers: Sequence[int]) -> str:
    """Return numbers as short text: their differences as little-endian 64-bit integers, deflated, in base64."""
    steps = struct.pack(f'<{len(numbers)}q', *map(operator.sub, numbers, itertools.chain([0], numbers)))
    return base64.b64encode(zlib.compress(steps)).decode()


def unpack(text: str) -> list[int]:
    steps = zlib.decompress(base64.b64decode(text))
    return list(itertools.accumulate(struct.unpack(f'<{len(steps) // 8}q', steps)))
