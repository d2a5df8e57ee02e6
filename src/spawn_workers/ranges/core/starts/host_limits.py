"""Shares each host among the runs: `maxWorkersPerHost` by partitions, and `maxRequestsPerMinutePerHost` by shares.

A host partition is a contiguous part of the job's list, which was sorted so that no host lies in more partitions than
it may have workers. A link that a worker finds joins a partition of its host. A range lies within one partition, and a
partition has one run at a time.
"""

import bisect
import itertools
from collections.abc import Iterator

from ....store.on_ranges.ids import Ids
from ..rules import Rules
from ..state import State
from ..work import Range, Running


class HostLimits:
    """Tells which ranges may run beside the live ones, and on what share of a host's rate."""

    def __init__(self, state: State, rules: Rules) -> None:
        self._state, self._rules, self._stops = state, rules, rules.partition_stops
        self._partitions = [Ids([span]) for span in itertools.pairwise((0, *self._stops))]
        self._partitions += [Ids()] * (rules.partition_count - len(self._partitions))
        facts = state.store.facts
        links = Ids.span(facts.list_size, facts.next_id if self._partitions else 0)
        for partition, ids in Ids.group(state.store.select('id, host_partition', among=links)).items():
            self.add_to_partition(ids, partition)

    def add_to_partition(self, ids: Ids, partition: int) -> None:
        if self._partitions:
            self._partitions[partition] |= ids

    def partition_of(self, id_: int) -> int:
        store = self._state.store
        if id_ < store.facts.list_size:
            return bisect.bisect_right(self._stops, id_)
        return int(store.value('host_partition', id_))

    def partition_ids(self, id_: int) -> Ids:
        """Return the items in the partition of an item, or all items if the list has no partitions."""
        if not self._partitions:
            return Ids.span(0, self._state.store.facts.list_size)
        return self._partitions[self.partition_of(id_)]

    def is_free(self, range_: Range, running: Running) -> bool:
        """Return whether a range's partition has no run."""
        return not self._stops or self.partition_of(range_.ids[0]) not in self._taken_partitions(running)

    def free_partitions(self, running: Running) -> Iterator[Ids]:
        taken = self._taken_partitions(running)
        return (ids for partition, ids in enumerate(self._partitions) if partition not in taken)

    def has_share(self, running: Running) -> bool:
        """Return whether enough of a host's rate is left for another run."""
        return bool(self._stops) or _free_share(running) * self._rules.worker_count > 0.999

    def share(self, range_: Range, running: Running, slots: int) -> float:
        """Return a new run's share of a host's rate. It goes by items, so that a last run gets the whole rate."""
        rules = self._rules
        if not rules.max_requests_per_minute_per_host:
            return 0
        if self._stops:
            return 1 / min(rules.max_workers_per_host or 1, rules.partition_count)
        free, queued = _free_share(running), max(self._state.items_queued, range_.size)
        parts = max(rules.worker_count // slots, round(rules.worker_count * free * range_.size / queued))
        return min(free, parts / rules.worker_count)

    def _taken_partitions(self, running: Running) -> set[int]:
        return {self.partition_of(range_.ids[0]) for range_, _ in running}


def _free_share(running: Running) -> float:
    return 1 - sum(attempt.host_share for _, attempt in running)
