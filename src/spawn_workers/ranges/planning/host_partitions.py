"""Sorts a list into host partitions, so that no host lies in more of them than it may have workers."""

import heapq
from array import array
from collections.abc import Iterable

from ...runner.host_names import host_of
from ...wording.setting_names import setting
from ...wording.words import count_of

DECIDING_FACTOR = 1.25
"""A host decides the job's time if its partitions are so many times longer than even ones would be."""


class Partitions:
    """Sorts a list into host partitions, given its URLs in order. Keeps four bytes an item, and a number a host."""

    def __init__(self, partitions: int, per_host: int) -> None:
        self._partitions, self._per_host = partitions, min(per_host, partitions)
        self._numbers: dict[int, int] = {}
        self._hosts, self._counts = array('I'), array('I')
        self._largest = (0, '')

    def add(self, urls: Iterable[str]) -> None:
        for host in map(host_of, urls):
            if (number := self._numbers.setdefault(hash(host), len(self._numbers))) == len(self._counts):
                self._counts.append(0)
            self._counts[number] += 1
            self._hosts.append(number)
            if self._counts[number] > self._largest[0]:
                self._largest = self._counts[number], host

    def warning(self) -> str | None:
        """Return a warning if one host has so many items that it will decide the job's time."""
        (count, host), total = self._largest, len(self._hosts)
        if count / self._per_host <= max(1, DECIDING_FACTOR * total / self._partitions):
            return None
        return (
            f'{host} has {count:,} of the {total:,} items, and {setting("maxWorkersPerHost")} gives it '
            f'{count_of(self._per_host, "worker")}, so that host will decide how long the job takes.'
        )

    def sort(self, least_items: int) -> tuple['array[int]', tuple[int, ...]]:
        """Return the items' indexes in the list, partition by partition, and where each partition ends.

        The largest hosts go first, each in equal parts to the shortest partitions. A partition keeps the list's order.
        """
        self._numbers.clear()
        counts, shortest = self._counts, [(0, partition) for partition in range(self._partitions)]
        firsts, partitions_of_hosts = array('I', [0]) * len(counts), array('H')
        for host in sorted(range(len(counts)), key=counts.__getitem__, reverse=True):
            chosen = [heapq.heappop(shortest) for _ in range(self._parts(host))]
            firsts[host] = len(partitions_of_hosts)
            for part, (length, partition) in enumerate(chosen):
                heapq.heappush(shortest, (length + len(range(part, counts[host], len(chosen))), partition))
                partitions_of_hosts.append(partition)
        members, assigned = [array('I') for _ in range(self._partitions)], array('I', [0]) * len(counts)
        for index, host in enumerate(self._hosts):
            members[partitions_of_hosts[firsts[host] + assigned[host] % self._parts(host)]].append(index)
            assigned[host] += 1
        order, stops = array('I'), [0]
        for indexes in members:  # A partition that is too short for a run joins its neighbour.
            order += indexes
            if len(order) - stops[-1] >= least_items:
                stops.append(len(order))
        return order, (*stops[1:-1], len(order))

    def _parts(self, host: int) -> int:
        return min(self._per_host, self._counts[host])


class GrowingPartitions:
    """Chooses a partition for each link that is found: the shortest that its host may lie in."""

    def __init__(self, partitions: int, per_host: int) -> None:
        self._per_host, self._lengths = per_host, [0] * partitions
        self._partitions_of_hosts: dict[int, tuple[int, ...]] = {}

    def add(self, name: str, partition: int | None = None) -> int:
        """Count an item in its partition, or in the one that is chosen for it, and return that partition."""
        host = hash(name)
        partitions = self._partitions_of_hosts.get(host, ())
        if partition is None:
            allowed = partitions if len(partitions) >= self._per_host else range(len(self._lengths))
            partition = min(sorted(allowed), key=self._lengths.__getitem__)
        if partition not in partitions:
            self._partitions_of_hosts[host] = (*partitions, partition)
        self._lengths[partition] += 1
        return partition
