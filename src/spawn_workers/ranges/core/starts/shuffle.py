"""Shuffles a list into shards, so that every run gets a fair sample of it.

A long list is shuffled a chunk at a time. A chunk's ids hold its shards one after another, so a shard is still a
range. Each round gives every shard one of the next items, beginning with a shard drawn by the seed: plain round-robin
would fail on a list with a period. A shard keeps the list's order, so the head of the list is done first.

Stored jobs depend on this arithmetic. A change to it needs a new version of the checkpoint.
"""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass

from ....store.on_ranges.ids import Span

_MASK = 2**64 - 1


@dataclass(frozen=True)
class Shuffle:
    """The order in which a job runs its list. Ids beyond the last chunk keep the list's order."""

    shards: int = 1
    stops: tuple[int, ...] = ()
    """Where each chunk ends."""
    seed: int = 0

    @property
    def size(self) -> int:
        return self.stops[-1] if self.stops else 0

    def chunk(self, id_: int) -> Span:
        """Return the chunk that holds a shuffled item."""
        number = bisect.bisect_right(self.stops, id_)
        return self.stops[number - 1] if number else 0, self.stops[number]

    def shards_of(self, chunk: Span) -> Iterator[Span]:
        start, stop = chunk
        rounds, extra = divmod(stop - start, self.shards)
        for shard in range(min(self.shards, stop - start)):
            first = start + shard * rounds + min(shard, extra)
            yield first, first + rounds + (shard < extra)

    def index(self, id_: int) -> int:
        """Return where in the list an item came from."""
        if id_ >= self.size:
            return id_
        start, stop = self.chunk(id_)
        rounds, extra = divmod(stop - start, self.shards)
        in_long_shards = extra * (rounds + 1)
        if id_ - start < in_long_shards:
            shard, round_ = divmod(id_ - start, rounds + 1)
        else:
            shard, round_ = divmod(id_ - start - extra, rounds)
        first = start + round_ * self.shards
        return first + (shard if round_ == rounds else (shard + _mix(self.seed + first)) % self.shards)

    def id_of(self, index: int) -> int:
        """Return the id of the item at this index of the list."""
        if index >= self.size:
            return index
        start, stop = self.chunk(index)
        (rounds, extra), (round_, shard) = divmod(stop - start, self.shards), divmod(index - start, self.shards)
        shard = shard if round_ == rounds else (shard - _mix(self.seed + index - shard)) % self.shards
        return start + shard * rounds + min(shard, extra) + round_


def _mix(number: int) -> int:
    """Scramble a number, with the finaliser of SplitMix64."""
    number = (number ^ number >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    number = (number ^ number >> 27) * 0x94D049BB133111EB & _MASK
    return number ^ number >> 31
