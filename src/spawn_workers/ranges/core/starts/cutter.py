"""Cuts ranges from the waiting items."""

import heapq
import itertools
import math
from collections.abc import Iterable

from ....store.on_ranges.ids import Ids, Span
from ..capacity.sizing import even_range_count
from ..rules import Rules
from ..state import State

WHOLE_CHUNK_FACTOR = 1.25
"""A chunk within this factor of the wanted size is taken whole, since a further piece would cost a start-up."""


class RangeCutter:
    """Cuts ranges of about `share` items, beginning at the head of the list."""

    def __init__(self, state: State, rules: Rules, share: int) -> None:
        self._state, self._rules, self._share = state, rules, share
        self._shards: list[tuple[int, Span]] = []
        """A heap of the shards that have waiting items, each with the offset of its first waiting item."""

    def take(self, most_items: int) -> Ids:
        """Lease the items of the next range."""
        state, planned, rules = self._state, self._state.planned_total, self._rules
        waiting = next(state.chunks.spans(), None)
        if waiting and waiting[0] < planned and not rules.balanced:
            count = even_range_count(planned, rules)
            number = ((waiting[0] + 1) * count - 1) // planned  # The equal range in which that item lies.
            ids = Ids.span(waiting[0], min(waiting[1], planned * (number + 1) // count))
        else:
            ids = state.scattered
            if waiting:
                ids = Ids.span(*self._earliest_waiting(waiting[0]) if waiting[0] < rules.shuffle.size else waiting)
            if len(ids) > max(WHOLE_CHUNK_FACTOR * self._share, self._share + rules.min_items - 1):
                ids = ids.part(0, self._share)
        return state.lease(self._first_piece(ids, most_items))

    def take_from(self, partitions: Iterable[Ids], most_items: int) -> Ids:
        """Lease the items of the next range from one of these host partitions, or none if no item waits there."""
        for partition in partitions:
            chunk = Ids(itertools.islice((partition & self._state.chunks).spans(), 1))
            if ids := chunk or self._state.scattered & partition:
                return self._state.lease(self._first_piece(ids, most_items))
        return Ids()

    def _first_piece(self, ids: Ids, most_items: int) -> Ids:
        """Cut items into as few equal pieces as a cap allows, and return the first."""
        pieces = max(1, min(math.ceil(len(ids) / most_items), len(ids) // self._rules.min_items))
        return ids.part(0, min(len(ids) // pieces, most_items))

    def _earliest_waiting(self, first_waiting: int) -> Span:
        """Return the waiting part of a shard that lies nearest to the head of the list."""
        shuffle = self._rules.shuffle
        while True:
            if not self._shards:
                shards = shuffle.shards_of(shuffle.chunk(first_waiting))
                self._shards = sorted(
                    (waiting[0] - shard[0], shard) for shard in shards if (waiting := self._waiting_in(shard))
                )
            offset, shard = self._shards[0]
            waiting = self._waiting_in(shard)
            if waiting and waiting[0] - shard[0] == offset:
                return waiting
            heapq.heappop(self._shards)
            if waiting:
                heapq.heappush(self._shards, (waiting[0] - shard[0], shard))

    def _waiting_in(self, shard: Span) -> Span | None:
        return self._state.chunks.first_within(shard)
