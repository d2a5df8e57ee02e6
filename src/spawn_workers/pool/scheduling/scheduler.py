"""Decides which items may begin now. The scheduler knows every host, and is told the time."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from ...store.records import Item
from ...store.work_queue import WorkQueue
from ...wording.setting_names import setting
from ...wording.words import duration
from ..limits import Limits
from .health import Health
from .host_heap import HostHeap
from .hosts import Host
from .robots import FETCHES_MAX, Robots

LOOK_AHEAD_ITEMS = 1000
"""At most this many items are set aside at once, in search of one whose host is ready."""
ROBOTS_POLL_SECS = 0.01
UNSAVED_SECS = 1
"""How long after its last commit a killed job may still have begun an item."""
NOTABLE_DELAY_SECS = 5
NOTABLE_WAIT_SECS = 1.5

logger = logging.getLogger(__name__)


@dataclass
class Offer:
    """A worker's capacity for items, and the items that have been assigned to it."""

    run_id: int
    free: int
    """How many items the worker can begin at once."""
    ahead: int = 0
    """How many more may be sent ahead."""
    accepts: Callable[[Item], bool] | None = None
    """A filter. The offer is closed at the first item that it rejects."""
    items: list[Item] = field(default_factory=list)

    @property
    def capacity(self) -> int:
        return self.free + self.ahead - len(self.items)

    def close(self) -> None:
        self.free, self.ahead = len(self.items), 0


class Scheduler:
    """Items come from the store's main queue. One whose host is not ready is set aside in that host's own queue.

    So the items stay on disk, and memory holds only a heap of the hosts that have such a queue.
    """

    def __init__(self, store: WorkQueue, limits: Limits, robots: Robots | None) -> None:
        self._store, self._workers_per_host, self._robots = store, limits.max_workers_per_host, robots
        self._hosts = HostHeap(
            limits, store.facts.saved_at and store.facts.saved_at + UNSAVED_SECS, obeys_robots=bool(robots)
        )
        self._job = self._hosts.job
        self.health = Health(store, limits, self._hosts)
        self.wake_at = math.inf
        """The earliest time at which an offer that was not filled may get more, unless an item ends first."""

    def fill(self, offer: Offer, now: float) -> list[Item]:
        """Lease the items that a worker may have now."""
        self._hosts.open(now)
        self._receive_robots(now)
        if self._job.is_paced or self.health.wants_sample:
            offer.ahead = 0
        taken_by_others = self._take_from_hosts(offer, now)
        self._take_from_main_queue(offer, now)
        taken_by_others += self._take_from_hosts(offer, now)  # Those that have just been pushed, and are ready.
        if offer.capacity > 0 and self._job.ready_at <= now:
            self._wake_by(self._hosts.next_ready_at)
        for host in taken_by_others:
            self._hosts.push(host)
        if self._robots and self._robots.pending:
            self._wake_by(now + ROBOTS_POLL_SECS)
        return offer.items

    def release(self, items: list[Item], run_id: int) -> None:
        """Take back items that were not run to an end."""
        self._store.release([item.id for item in items])
        for item in items:
            self.health.release(item, run_id)

    def describe_wait(self, now: float) -> str:
        """Return a sentence on why no item may begin for a while, other than an outage."""
        if not NOTABLE_WAIT_SECS <= (secs := self.wake_at - now) < math.inf:
            return ''
        if self.wake_at == self._job.ready_at:
            return f'Waiting {duration(secs)} for {setting("maxRequestsPerMinute")}.'
        if self.wake_at == self._hosts.next_ready_at:
            return f'Waiting {duration(secs)} for the next time slot of {self._hosts.next_name or "the site"}.'
        return f'Waiting {duration(secs)} for the next retry.'

    def _wake_by(self, moment: float) -> None:
        self.wake_at = min(self.wake_at, moment)

    def _is_open(self, offer: Offer, now: float) -> bool:
        if offer.capacity <= 0:
            return False
        if (ready_at := self._job.ready_at) > now:
            self._wake_by(ready_at)
        return ready_at <= now

    def _take_from_hosts(self, offer: Offer, now: float) -> list[Host]:
        """Take items that were set aside. Return the hosts that are ready, but not for this worker."""
        passed_over = []
        while self._is_open(offer, now) and (host := self._hosts.pop_ready(now)):
            count = 1 if host.is_paced or self._job.is_paced else offer.capacity
            if not self._admits(host, offer):
                passed_over.append(host)
            elif items := self.health.probe(host) if host.outage else self._store.items.due(host.name, count, now):
                self._assign(items, offer, now)
                self._hosts.push(host)
        return passed_over

    def _take_from_main_queue(self, offer: Offer, now: float) -> None:
        set_aside = 0
        while self._is_open(offer, now):
            if (fits_at := self._hosts.next_host_fits_at(now)) > now or set_aside >= LOOK_AHEAD_ITEMS:
                self._wake_by(fits_at)
                return
            if self._robots and len(self._robots.pending) >= FETCHES_MAX:
                return
            sampled = self.health.sample() if self.health.wants_sample and not set_aside else []
            if not (items := sampled or self._store.items.due(None, offer.capacity + set_aside, now)):
                self._wake_by(self._store.items.next_due_at() or math.inf)
                return
            set_aside += self._assign(items, offer, now)

    def _assign(self, items: list[Item], offer: Offer, now: float) -> int:
        """Lease the items that may begin, and set aside those of unready hosts. Count those set aside or disallowed."""
        hosts, first, set_aside, disallowed = self._hosts, len(offer.items), [], []
        if not (hosts.known or hosts.limits_all or self._job.is_paced or offer.accepts):
            offer.items += items
            items = []
        for item in items:
            if not self._is_open(offer, now):
                break
            host = hosts.host(item.host) if hosts.limits_all else hosts.known.get(item.host)
            if host and not host.awaits_robots and self._is_disallowed(item, host, now):
                disallowed.append(item.id)
            elif host and (host.ready_at > now or not self._admits(host, offer)):
                set_aside.append(item)
                hosts.push(host)
            elif offer.accepts and not offer.accepts(item):
                offer.close()
            else:
                self._begin(item, host, offer, now)
        self._store.lease(offer.items[first:], offer.run_id)
        self._store.set_aside(set_aside)
        self._store.leave_out_disallowed(disallowed)
        return len(set_aside) + len(disallowed)

    def _is_disallowed(self, item: Item, host: Host, now: float) -> bool:
        """Apply robots.txt. While the file is being fetched, the host's items wait."""
        if not self._robots:
            return False
        kind, delay_secs = self._robots.check(item, now)
        host.awaits_robots = kind == 'unknown'
        if delay_secs:
            host.keep_delay(delay_secs, self._hosts.last_begun_at)
        return kind == 'disallowed'

    def _receive_robots(self, now: float) -> None:
        for name, delay_secs in self._robots.receive(now) if self._robots else ():
            host = self._hosts.host(name)
            host.awaits_robots = False
            host.keep_delay(delay_secs, now)
            self._hosts.push(host)
            if delay_secs >= NOTABLE_DELAY_SECS:
                logger.info(f'The robots.txt of {name} asks for {duration(delay_secs)} between requests.')

    def _admits(self, host: Host, offer: Offer) -> bool:
        if host.is_paced and len(offer.items) >= offer.free:
            offer.close()  # The worker's queue must run empty, or this host would never find a free slot.
            return False
        workers, limit = host.workers or {}, self._workers_per_host
        return not limit or offer.run_id in workers or len(workers) < limit

    def _begin(self, item: Item, host: Host | None, offer: Offer, now: float) -> None:
        offer.items.append(item)
        self._job.begin(item.id, now)
        if host:
            host.begin(item.id, now)
            if self._workers_per_host:
                workers = host.workers = host.workers or {}
                workers[offer.run_id] = workers.get(offer.run_id, 0) + 1
