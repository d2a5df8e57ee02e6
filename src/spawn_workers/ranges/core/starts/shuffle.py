"""Deals a list like cards, so that every run gets a fair sample of it.

A long list is dealt a stretch at a time. A stretch's ids hold its hands one after another, so a hand is still a
range. Each round gives every hand one of the next items, beginning with a hand drawn by the seed: strict turns would
fail on a list with a period. A hand keeps the list's order, so the head of the list is done first.

Stored jobs depend on this arithmetic. A change to it needs a new version of the checkpoint.
"""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass

from ....store.on_ranges.ids import Span

_MASK = 2**64 - 1


@dataclass(frozen=True)
class Deal:
    """The order in which a job hands out its list. Ids beyond the last stretch keep the list's order."""

    hands: int = 1
    stops: tuple[int, ...] = ()
    """Where each stretch ends."""
    seed: int = 0

    @property
    def size(self) -> int:
        return self.stops[-1] if self.stops else 0

    def stretch(self, id_: int) -> Span:
        """Return the stretch that holds a dealt item."""
        place = bisect.bisect_right(self.stops, id_)
        return self.stops[place - 1] if place else 0, self.stops[place]

    def hands_of(self, stretch: Span) -> Iterator[Span]:
        start, stop = stretch
        rounds, extra = divmod(stop - start, self.hands)
        for hand in range(min(self.hands, stop - start)):
            first = start + hand * rounds + min(hand, extra)
            yield first, first + rounds + (hand < extra)

    def index(self, id_: int) -> int:
        """Return where in the list an item came from."""
        if id_ >= self.size:
            return id_
        start, stop = self.stretch(id_)
        rounds, extra = divmod(stop - start, self.hands)
        in_long_hands = extra * (rounds + 1)
        if id_ - start < in_long_hands:
            hand, round_ = divmod(id_ - start, rounds + 1)
        else:
            hand, round_ = divmod(id_ - start - extra, rounds)
        first = start + round_ * self.hands
        return first + (hand if round_ == rounds else (hand + _mix(self.seed + first)) % self.hands)

    def id_of(self, index: int) -> int:
        """Return the id that the item at this place in the list is dealt to."""
        if index >= self.size:
            return index
        start, stop = self.stretch(index)
        (rounds, extra), (round_, hand) = divmod(stop - start, self.hands), divmod(index - start, self.hands)
        hand = hand if round_ == rounds else (hand - _mix(self.seed + index - hand)) % self.hands
        return start + hand * rounds + min(hand, extra) + round_


def _mix(number: int) -> int:
    """Scramble a number, with the finaliser of SplitMix64."""
    number = (number ^ number >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    number = (number ^ number >> 27) * 0x94D049BB133111EB & _MASK
    return number ^ number >> 31
