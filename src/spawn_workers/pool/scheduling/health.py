"""Infers from each attempt whether a failure is the item's, its host's, the network's or the function's."""

import logging
import math

from ...errors import LAST_ERROR, Stop
from ...runner.errors import Error
from ...store.items import Backlog
from ...store.records import Item
from ...store.work_queue import WorkQueue
from ...wording.setting_names import setting
from ...wording.words import count_of, duration
from ..limits import Limits
from .function_check import SAMPLE_ITEMS, FunctionCheck
from .host_heap import HostHeap
from .hosts import LONG_RETRY_AFTERS_MAX, Host, Outage, sample_id

PROBES_MIN = 3
SLOWED_HOSTS_LOGGED = 20
PAUSED_HOSTS_NAMED = 3

logger = logging.getLogger(__name__)


class Health:
    """Opens and closes the circuit breakers. A host is probed only with waiting items, never with finished ones."""

    def __init__(self, store: WorkQueue, limits: Limits, hosts: HostHeap) -> None:
        self._store, self._hosts, self._job = store, hosts, hosts.job
        self._max_outage_secs = limits.max_outage_secs
        self._check = None if store.facts.count('done', 'done_earlier') else FunctionCheck(limits.max_retries)
        self._sample: tuple[Backlog, int] | None = None
        self._served_at = 0.0
        self._expired: list[Host] = []
        self._paused: dict[str, Host] = {}
        self._slowed_hosts: set[str] = set()
        self.should_recall = False
        """A host has just been paused, so the items that were sent ahead must not begin."""
        for name, item_id, at, error in store.pauses():
            host = self._paused[name] = hosts.host(name)
            host.outage = Outage(at, error, item_id, paused_until=at + (error.retry_after or 0))

    # Choosing items to probe with

    @property
    def wants_sample(self) -> bool:
        """Whether the next items should come from all over the list."""
        return bool(self._job.outage or (self._check and self._check.wants_sample))

    def sample(self) -> list[Item]:
        if self._job.outage or not self._check:
            return self.probe(self._job)
        backlog, number = self._sample or (self._store.items.backlog(None), 1)
        self._sample = backlog, number + 1
        items = self._store.items
        if self._check.wants_retry:
            return items.least_tried_retry(None)
        return items.untried_near(sample_id(backlog, number), None)

    def probe(self, host: Host) -> list[Item]:
        """Return an item with which to try a host. Every other one is a retry, since a page may fail only once."""
        outage, items, name = host.outage, self._store.items, self._name_of(host)
        assert outage
        id_ = sample_id(outage.backlog, outage.probes) if outage.backlog else outage.first_id
        if outage.probes % 2:
            return items.least_tried_retry(name) or items.untried_near(id_, name)
        return items.untried_near(id_, name) or items.least_tried_retry(name)

    def _name_of(self, host: Host) -> str | None:
        return None if host is self._job else host.name

    # Recording attempts

    def release(self, item: Item, run_id: int) -> list[Host]:
        """Record that a run no longer has an item. Return the hosts whose probe it was."""
        host, probed = self._hosts.known.get(item.host), []
        if host and (workers := host.workers):
            workers[run_id] -= 1
            if not workers[run_id]:
                del workers[run_id]
        for each in (host, self._job):
            if each and each.outage and each.outage.probe_id == item.id:
                each.outage.probe_id = None
                self._hosts.push(each)
                probed.append(each)
        return probed

    def on_cold_start(self, item: Item, now: float) -> None:
        for host in filter(None, (self._hosts.known.get(item.host), self._job)):
            host.on_cold_start(now)

    def on_attempt(self, run_id: int, now: float, item: Item, error: Error | None) -> bool:
        """Update the circuit breakers with an attempt, and return whether a failure is the item's own."""
        if not (error or self._hosts.known or self._check or self._job.outage):
            return False
        probed, host = self.release(item, run_id), self._hosts.known.get(item.host)
        if not error or error.is_final:
            self._check, self._served_at = self._check if error else None, now
            if host and (host in probed or not host.outage):  # An item that began before a pause does not end it.
                self._on_served(host, now)
            self._on_served(self._job, now)
            return True
        if self._check and not (error.may_be_outage or probed):
            self._check.record(item, error)
            return True
        host = self._hosts.host(item.host)
        if host in probed and not error.is_throttled and len(host.failed_ids) < host.failures_to_pause:
            host.end_outage(now)  # The host had only throttled, and has stopped. This error is unrelated.
            probed.remove(host)
        if not (probed or host.counts_error(item, error)):
            return True
        is_new_host = not (host.failed_ids or host.outage or error.is_throttled) and self._job.counts_error(item, error)
        if is_new_host or self._job in probed:
            self._on_failure(self._job, item, error, now, is_probe=self._job in probed)
        self._on_failure(host, item, error, now, is_probe=host in probed)
        return not (probed or error.is_throttled)

    def _on_served(self, host: Host, now: float) -> None:
        self._restore_retries(host)
        host.on_served(now)

    def _restore_retries(self, host: Host) -> None:
        """Undo the failures by which an outage was noticed."""
        if host.outage and host.outage.error.may_be_outage and len(host.failed_ids) >= host.failures_to_pause:
            self._store.restore_retries(host.failed_ids)

    def may_restore_retries(self, item_id: int, host_name: str, *, only_if_paused: bool) -> bool:
        """Return whether an item's failure may yet turn out to have been part of an outage."""
        hosts = filter(None, (self._hosts.known.get(host_name), self._job))
        return any((host.outage or not only_if_paused) and item_id in host.failed_ids for host in hosts)

    def _on_failure(self, host: Host, item: Item, error: Error, now: float, *, is_probe: bool) -> None:
        if not item.errors:
            host.failed_ids.append(item.id)
        if not host.outage:
            if not (error.is_throttled or len(host.failed_ids) >= host.failures_to_pause):
                return
            host.outage = Outage(now, error, item.id)
            self.should_recall, self._paused[host.name] = True, host
        elif not (is_probe or error.is_throttled):
            return
        outage, asked_secs = host.outage, error.retry_after or 0
        outage.error = error
        if asked_secs > self._max_outage_secs:
            outage.long_retry_afters, asked_secs = outage.long_retry_afters + is_probe, 0
        if is_probe:
            outage.probes += 1
            if not outage.backlog:
                outage.backlog = self._store.items.backlog(self._name_of(host))
                outage.items_affected = outage.backlog.untried + len(host.failed_ids)
        if error.is_throttled and host is not self._job:
            host.on_throttled()
            self._log_slowed(host)
        give_up_secs = host.give_up_secs(self._max_outage_secs)
        host.pause(now, give_up_secs, asked_secs)
        # A probe that hangs may alone outlast `give_up_secs`, and still be just a bad page.
        wait_secs = give_up_secs if outage.probes >= PROBES_MIN or asked_secs else self._max_outage_secs
        if is_probe and (now - outage.began_at >= wait_secs or outage.long_retry_afters >= LONG_RETRY_AFTERS_MAX):
            self._expired.append(host)
        self._hosts.push(host)

    def _log_slowed(self, host: Host) -> None:
        self._store.mark_slowed(host.name)
        if host.name not in self._slowed_hosts and len(self._slowed_hosts) < SLOWED_HOSTS_LOGGED:
            self._slowed_hosts.add(host.name)
            logger.info(f'{host.name or "The site"} asks for fewer requests, and is slowed down.')

    def expire_outages(self, now: float) -> Stop | None:
        """End the outages that have lasted too long, once their last probes are stored. Return any reason to stop."""
        if self._check and self._check.is_broken:
            return Stop('failure', f'{SAMPLE_ITEMS} items from all over the list failed in the same way.')
        while self._expired:
            if not (outage := (host := self._expired.pop()).outage):
                continue
            error, backlog = outage.error, self._store.items.backlog(self._name_of(host))
            is_everything = host is self._job or (backlog.has_done and self._served_at <= outage.began_at)
            if error.may_be_outage and not error.is_throttled and backlog.untried and is_everything:
                self._restore_retries(host)
                failed = f'Everything has failed for {duration(now - outage.began_at)}, as in an outage or a block'
                return Stop('outage', f'{failed}. {LAST_ERROR}{error.reason.rstrip(".")}.')
            if error.may_be_outage and host is not self._job:
                self._store.give_up_host(host.name, error, outage.began_at, now)
            host.give_up()
        return None

    def describe_waits(self, now: float) -> str:
        """Return a few sentences on the hosts whose items wait for the end of an outage, if there are any."""
        self._paused = {name: host for name, host in self._paused.items() if host.outage and host is not self._job}
        with_items = (host for host in self._paused.values() if host.is_queued or host.ready_at == math.inf)
        outages = [
            (host, outage)
            for host in ([self._job] if self._job.outage else with_items)
            if (outage := host.outage) and max(now, outage.paused_until) - outage.began_at >= 1
        ]
        sentences = [self._describe_wait(host, outage, now) for host, outage in outages[:PAUSED_HOSTS_NAMED]]
        if (more := len(outages) - PAUSED_HOSTS_NAMED) > 0:
            sentences.append(f'Waiting for {count_of(more, "more host")}.')
        return ' '.join([*sentences, f'{setting("maxOutageSecs")} limits the wait.']) if sentences else ''

    def _describe_wait(self, host: Host, outage: Outage, now: float) -> str:
        who, error = 'every host' if host is self._job else host.name or 'the site', outage.error
        how = f'status {error.http_status}' if error.http_status else error.type or error.message
        last_at = outage.began_at + host.give_up_secs(self._max_outage_secs) if outage.backlog else 0
        left = duration(max(last_at, outage.paused_until, now + 1) - now)
        return f'Waiting {"up to " if last_at else ""}{left} for {who} ({how}).'
