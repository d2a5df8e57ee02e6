"""Finds the item that ends its worker, by running the items that were in progress in ever smaller groups."""

import math
from collections.abc import Iterable

from ..store.records import Attempt, Item
from .scheduling.scheduler import Offer
from .worker import Worker

GROUPS = 8


class Suspects:
    """Remembers, for each item that may have ended a worker, how many items a worker may have together with it."""

    def __init__(self) -> None:
        self._group_sizes: dict[int, int] = {}

    def __bool__(self) -> bool:
        return bool(self._group_sizes)

    def suspect(self, items: list[Item]) -> None:
        self._group_sizes |= dict.fromkeys((item.id for item in items), math.ceil(len(items) / GROUPS))

    def clear(self, attempts: Iterable[Attempt]) -> None:
        """Stop suspecting the items whose attempts have ended with their worker alive."""
        for attempt in attempts:
            self._group_sizes.pop(attempt.item.id, None)

    def restrict(self, offer: Offer, worker: Worker) -> None:
        """Make an offer refuse any item that would leave a suspect in too large a group."""
        sizes = self._group_sizes
        group_size_max = min((sizes[id_] for id_ in sizes.keys() & worker.items.keys()), default=math.inf)

        def accepts(item: Item) -> bool:
            nonlocal group_size_max
            group_size_max = min(group_size_max, sizes.get(item.id, math.inf))
            return len(worker.items) + len(offer.items) < group_size_max

        offer.accepts = accepts
