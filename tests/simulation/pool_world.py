"""Sites and worker processes on a virtual clock, for the real pool, scheduler and store."""

import json
import math
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from spawn_workers.machine.usage import Usage
from spawn_workers.pool.scheduling.robots import Rules
from spawn_workers.runner.errors import Error, timeout_error
from spawn_workers.runner.host_names import host_of
from spawn_workers.runner.process import Inbox
from spawn_workers.runner.schema import Allocations, Loaded

BUG = Error('exception', "KeyError: 'price'", 'KeyError', file='shop.py', line=3)
RESET = Error('network', 'ConnectionResetError', 'ConnectionResetError')


def status(code, retry_after=0):
    return Error('network', f'HTTP Error {code}', 'HTTPError', code, retry_after if code in (429, 503) else None)


@dataclass
class Page:
    secs: float = 0.05
    rows: int = 1
    links: list | None = None
    fault: Error | str | None = None
    """An error, or `crash`, `freeze` or `hang`."""
    faulty_calls: float = math.inf
    leaks_mb: float = 0
    leaks_in: str = 'heap'
    """Or `native`, or the name of a child process."""
    holds_mb: float = 0
    """The memory that the page's call takes, bit by bit, and frees at its end."""


@dataclass
class Site:
    outage: tuple = (0, 0, None)
    """From when, until when, and its error."""
    limit: tuple | None = None
    """So many pages in so many seconds, and the `Retry-After` beyond that."""
    robots: tuple = (0, 0, 0)
    """For robots.txt: a `Crawl-delay`, how many fetches of it fail, and every how many pages one is disallowed."""
    served: deque = field(default_factory=deque)

    def disallows(self, url):
        return bool(self.robots[2]) and int(url.rpartition('/')[2]) % self.robots[2] == 1

    def error_at(self, now):
        if self.outage[0] <= now < self.outage[1]:
            return self.outage[2]
        if self.limit:
            count, secs, retry_after = self.limit
            if len(self.served) >= count and self.served[-count] > now - secs:
                return status(429, retry_after)
            self.served.append(now)
        return None


class Call(NamedTuple):
    url: str
    at: float
    ends_at: float
    worker: str
    fault: Error | str | None


class World:
    """The pool's `Machine`, simulated. Time begins at 1,000."""

    memory_mbytes = 64_000

    def __init__(self, pages, sites=None, load_secs=0.3):
        self.pages, self.sites, self.load_secs = pages, sites or {}, load_secs
        self.now = self.began_at = 1000.0
        self.calls, self.counts, self.live, self.started = [], Counter(), {}, 0
        self.peak_mb = self.traced_calls = 0
        self.may_kill = lambda: None
        """A hook that is called wherever the job touches a worker."""

    def call(self, url, worker):
        page, site = self.pages[url], self.sites.get(host_of(url))
        fault = site and site.error_at(self.now - self.began_at)
        if not fault:
            self.counts[url] += 1
            fault = page.fault if self.counts[url] <= page.faulty_calls else None
        secs = {'hang': worker.timeout_secs, 'freeze': math.inf}.get(fault, page.secs)
        self.calls.append(Call(url, self.now, self.now + secs, worker.name, fault))
        return self.calls[-1]

    def advance(self, until):
        """Move on to the next moment at which a worker has something to say, but not beyond `until`."""
        self.now = max(self.now, min([until, *(each.next_event_at() for each in self.live.values())]))
        self.peak_mb = max(self.peak_mb, sum(each.usage().memory_bytes for each in self.live.values()) / 2**20)

    def times(self, host):
        return [call.at - self.began_at for call in self.calls if host_of(call.url) == host]

    def start(self):
        self.may_kill()
        self.started += 1
        process = self.live[f'run{self.started}'] = Process(self, f'run{self.started}')
        return process.name, process

    def measure(self, names):
        return {name: self.live[name].usage() for name in names}

    def end(self, name):
        del self.live[name]

    def load_error(self, name, error):
        return error.message


class RobotsFiles:
    """A file's text is its host."""

    def __init__(self, world):
        self.world, self._due = world, {}

    def fetch(self, origin):
        assert origin not in self._due
        self._due[origin] = self.world.now + 0.05

    def fetched(self):
        origins = [origin for origin, at in self._due.items() if at <= self.world.now]
        for origin in origins:
            del self._due[origin]
        self.world.counts.update(origins)
        return [
            (origin, RESET if self.world.counts[origin] <= self._site(host_of(origin)).robots[1] else host_of(origin))
            for origin in origins
        ]

    def parse(self, host):
        return Rules(lambda url: not self._site(host).disallows(url), self._site(host).robots[0])

    def _site(self, host):
        return self.world.sites.get(host) or Site()


class Process:
    def __init__(self, world, name):
        self.world, self.name, self.leaked_mb = world, name, Counter()
        self._traced_from_mb = self._allocations = None
        self.is_growing, self.cpu_secs = False, 0
        self.new_files, self.teardown_error, self.has_setup = {}, '', False
        self.loaded, self.is_retiring, self._loaded_at = None, False, world.now + world.load_secs
        self._queue, self._running, self._returned = deque(), {}, None
        self._concurrency, self._is_closed, self._is_frozen, self._exit_code = 0, False, False, None

    def usage(self):
        calls, pages, now = self._running.values(), self.world.pages, self.world.now
        held_mb = sum(pages[call.url].holds_mb * (now - call.at) / (call.ends_at - call.at) for call in calls)
        children = {name: int(mb * 2**20) for name, mb in self.leaked_mb.items() if name not in ('heap', 'native')}
        return Usage(
            int((20 + self.leaked_mb.total() + held_mb) * 2**20) * (self._exit_code is None), self.cpu_secs, children
        )

    def grow(self, concurrency):
        self._concurrency, self.is_growing = concurrency, True

    def trace(self):
        if self._traced_from_mb is None:
            self._traced_from_mb = self.leaked_mb['heap']
        if not self._is_frozen:
            self._allocations = Allocations(
                [('shop.py', 14, (self.leaked_mb['heap'] - self._traced_from_mb) * 2**20)], 0
            )

    def stop_tracing(self):
        self._traced_from_mb = None

    def configure(self, options):
        self._concurrency, self.timeout_secs = options.concurrency or 1, options.timeout_secs

    def send(self, items):
        self.world.may_kill()
        assert not self._is_closed
        self._queue += [(id_, json.loads(request)['url']) for id_, _, request in items]
        self._begin()

    def recall(self):
        if not self._is_frozen:
            self._returned = (self._returned or []) + [id_ for id_, _ in self._queue]
            self._queue.clear()

    def close(self):
        self._is_closed = True

    def interrupt(self):
        if not self._is_frozen:
            self._exit_code = self._exit_code or 0

    def kill(self):
        self._exit_code = self._exit_code or -9

    def next_event_at(self):
        if self._exit_code is not None or self._returned is not None or self._allocations:
            return 0
        if self._is_frozen:
            return math.inf
        if not self.loaded or self.is_growing:
            return self._loaded_at
        return min((call.ends_at for call in self._running.values()), default=0 if self._is_closed else math.inf)

    def receive(self):
        self.world.may_kill()
        if self._exit_code is not None:
            return Inbox([], exit_code=self._exit_code)
        if self._is_frozen:
            return Inbox([], is_responsive=False)
        self.loaded = Loaded(self._concurrency) if self.world.now >= self._loaded_at else None
        self.is_growing = False
        outcomes = [self._end(id_) for id_, call in list(self._running.items()) if call.ends_at <= self.world.now]
        if self._exit_code is None:
            self._begin()
        if self._is_closed and not self._running:
            self._exit_code = self._exit_code or 0
        returned, self._returned = self._returned, None
        allocations, self._allocations = self._allocations, None
        return Inbox(list(filter(None, outcomes)), returned, allocations=allocations)

    def _begin(self):
        while self._queue and len(self._running) < self._concurrency and not self._is_frozen:
            id_, url = self._queue.popleft()
            self._running[id_] = call = self.world.call(url, self)
            self._is_frozen = call.fault == 'freeze'
            self.world.traced_calls += self._traced_from_mb is not None

    def _end(self, id_):
        call = self._running.pop(id_)
        page, fault = self.world.pages[call.url], call.fault
        self.leaked_mb[page.leaks_in] += page.leaks_mb
        if fault == 'crash':
            self._exit_code = -11
            return None
        if fault:
            error = timeout_error(self.timeout_secs) if fault == 'hang' else fault
            if error.is_throttled:
                self.recall()
            return id_, [], error
        rows = [{'input': call.url, 'k': k} for k in range(page.rows)]
        rows += [] if page.links is None else [{'#follow': page.links}]
        return id_, [json.dumps(row).encode() for row in rows], None
