"""The hosts that the job has to remember, and a heap of those that have items waiting for them."""

import heapq
import math

from ..limits import Limits
from .hosts import Host

HOSTS_MAX = 50_000
"""While this many hosts wait for their time slots, no further host is begun. That bounds the memory."""
FORGET_EVERY_SECS = 0.25
HOSTS_TO_PAUSE_JOB = 100
"""When this many different hosts fail in a row, the fault is in our own network."""


class HostHeap:
    """Remembers a host only while it has a limit or has failed, so a plain job keeps none."""

    def __init__(self, limits: Limits, last_begun_at: float, *, obeys_robots: bool) -> None:
        """`last_begun_at` is the latest time at which an earlier process of the job can have begun an item, or 0."""
        self.last_begun_at = limits.time_slots.started_at if limits.time_slots else last_begun_at
        self._time_slots, self._opened_at = limits.time_slots, 0.0
        self._delay_secs = 60 / (limits.max_requests_per_minute_per_host or math.inf)
        self.limits_all = bool(self._delay_secs or limits.max_workers_per_host or obeys_robots)
        self.job = self._new_host('', 60 / (limits.max_requests_per_minute or math.inf))
        self.job.failures_to_pause = HOSTS_TO_PAUSE_JOB
        self.known: dict[str, Host] = {}
        self._heap: list[tuple[float, str]] = []
        self._forgot_at = -math.inf

    def _new_host(self, name: str, delay_secs: float) -> Host:
        not_before = self.last_begun_at + delay_secs if delay_secs and self.last_begun_at else 0
        return Host(name, delay_secs, not_before, self._time_slots)

    def open(self, now: float) -> None:
        """Record when the first item could begin, so that runs that load together still wait for their own slots."""
        if not self._opened_at:
            self._opened_at = now
            self.job.align_to_slot(now)

    def host(self, name: str) -> Host:
        if not (host := self.known.get(name)):
            host = self.known[name] = self._new_host(name, self._delay_secs)
            host.align_to_slot(self._opened_at)
        return host

    def push(self, host: Host) -> None:
        """Queue a host for when it is ready. That time is unknown while a probe runs, so the probe's end queues it."""
        if not host.is_queued and host.ready_at < math.inf and host is not self.job:
            host.is_queued = True
            heapq.heappush(self._heap, (host.ready_at, host.name))

    def pop_ready(self, now: float) -> Host | None:
        while self._heap and self._heap[0][0] <= now:
            host = self.known[heapq.heappop(self._heap)[1]]
            host.is_queued = False
            if host.ready_at <= now:
                return host
            self.push(host)  # It was paused after it had been pushed.
        return None

    @property
    def next_ready_at(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    @property
    def next_name(self) -> str:
        return self._heap[0][1]

    def next_host_fits_at(self, now: float) -> float:
        """Return the earliest time at which a further host may fit, after forgetting idle ones if need be."""
        if len(self.known) >= HOSTS_MAX and now >= self._forgot_at + FORGET_EVERY_SECS:
            self._forgot_at = now
            self.known = {name: host for name, host in self.known.items() if not host.is_idle(now)}
        return self._forgot_at + FORGET_EVERY_SECS if len(self.known) >= HOSTS_MAX else now
