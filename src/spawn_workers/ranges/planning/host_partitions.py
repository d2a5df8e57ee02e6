"""Sorts a list into lanes, so that no host lies in more of them than it may have workers."""

import heapq
from array import array
from collections.abc import Iterable

from ...runner.host_names import host_of
from ...wording.setting_names import setting
from ...wording.words import count_of

DECIDING_FACTOR = 1.25
"""A host decides the job's time if its lanes are so many times longer than even ones would be."""


class Partitions:
    """Sorts a list into lanes, given its URLs in order.

    It keeps four bytes for each item, and a number for each host.
    """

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
        """Return the items' places in the list, lane by lane, and where each lane ends.

        The largest hosts are placed first, each in equal parts on the shortest lanes. A lane keeps the list's order.
        """
        self._numbers.clear()
        counts, shortest = self._counts, [(0, partition) for partition in range(self._partitions)]
        firsts, partitions_of_hosts = array('I', [0]) * len(counts), array('H')
        for host in sorted(range(len(counts)), key=counts.__getitem__, reverse=True):
            chosen, firsts[host] = [heapq.heappop(shortest) for _ in range(self._parts(host))], len(partitions_of_hosts)
            for part, (length, partition) in enumerate(chosen):
                heapq.heappush(shortest, (length + len(range(part, counts[host], len(chosen))), partition))
                partitions_of_hosts.append(partition)
        members, shuffled = [array('I') for _ in range(self._partitions)], array('I', [0]) * len(counts)
        for place, host in enumerate(self._hosts):
            members[partitions_of_hosts[firsts[host] + shuffled[host] % self._parts(host)]].append(place)
            shuffled[host] += 1
        order, stops = array('I'), [0]
        for places in members:  # A lane that is too short for a run joins its neighbour.
            order += places
            if len(order) - stops[-1] >= least_items:
                stops.append(len(order))
        return order, (*stops[1:-1], len(order))

    def _parts(self, host: int) -> int:
        return min(self._per_host, self._counts[host])


class GrowingPartitions:
    """Chooses a lane for each link that is found: the shortest that its host may lie in."""

    def __init__(self, partitions: int, per_host: int) -> None:
        self._per_host, self._lengths = per_host, [0] * partitions
        self._partitions_of_hosts: dict[int, tuple[int, ...]] = {}

    def add(self, name: str, partition: int | None = None) -> int:
        """Count an item in its lane, or in the one that is chosen for it, and return that lane."""
        host = hash(name)
        partitions = self._partitions_of_hosts.get(host, ())
        if partition is None:
            allowed = partitions if len(partitions) >= self._per_host else range(len(self._lengths))
            partition = min(sorted(allowed), key=self._lengths.__getitem__)
        if partition not in partitions:
            self._partitions_of_hosts[host] = (*partitions, partition)
        self._lengths[partition] += 1
        return partition
