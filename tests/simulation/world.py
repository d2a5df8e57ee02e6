"""The simulated platform's datasets and workers. A run's whole course is worked out when it starts."""

import bisect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from spawn_workers import clock


def url_row(index):
    return b'{"url":"https://shop.test/%d"}' % index


class Dataset:
    def __init__(self, id_, name=None, urls=0):
        self.id, self.name, self.urls = id_, name, urls  # The first `urls` rows are made up when they are read.
        self.rows, self.times, self.writers = [], [], []

    def add(self, rows, when):
        self.rows += rows
        self.times += [max([when, *self.times[-1:]])] * len(rows)

    def length(self, lag_secs=0):
        for run in list(self.writers):
            run.write_rows()
        return self.urls + bisect.bisect_right(self.times, clock.now() - lag_secs)

    def read(self, offset, limit, lag_secs=0):
        indexes = range(self.length(lag_secs))[offset : offset + limit]
        return [url_row(index) if index < self.urls else self.rows[index - self.urls] for index in indexes]


class Profile:
    """Seconds an item along the list, as stretches of (items, seconds an item). The last goes on for ever."""

    def __init__(self, *stretches):
        self._rates = [rate for _, rate in stretches]
        self._firsts = [0, *itertools.accumulate(items for items, _ in stretches[:-1])]
        self._totals = [0, *itertools.accumulate(items * rate for items, rate in stretches[:-1])]

    def secs_until(self, index):
        place = bisect.bisect_right(self._firsts, index) - 1
        return self._totals[place] + (index - self._firsts[place]) * self._rates[place]

    def index_at(self, secs):
        place = bisect.bisect_right(self._totals, secs) - 1
        return self._firsts[place] + int((secs - self._totals[place]) / self._rates[place] + 1e-6)


@dataclass
class Worker:
    profile: Profile = field(default_factory=lambda: Profile((0, 0.1)))
    startup_secs: Callable = lambda run: 2
    slowdown: Callable = lambda run: 1
    poison: frozenset = frozenset()
    crashes_after: Callable = lambda run: None  # Items, or None.
    hangs_after: Callable = lambda run: None
    base_mb: float = 100
    leak_mb: float = 0  # For each item.
    talks: bool = True
    status_secs: float = 0  # How often it sets its status message, or 0 for at once.
    row_every: int = 1
    inline: str | None = None
    fields: dict = field(default_factory=dict)
    strict: bool = False


class Run:
    def __init__(self, platform, run_input, span, output, options):
        self.platform, self.input, self.output, self.options = platform, run_input, output, options
        self.start, self.stop = span
        self.id, self.store_id, self.default_dataset = platform.new_id(), platform.new_id(), None
        self.ordinal = len(platform.runs) + 1
        self.memory = int(options.get('memory') or 1024)
        self.began, self.ended = clock.now(), None
        self.status, self.exit_code, self.user_agent = 'RUNNING', None, None
        self.is_foreign = self.has_vanished = False
        self.waiters, self._written, self._halted = [], 0, math.inf

    def begin(self):
        worker, size = self.platform.worker, self.stop - self.start
        self._startup, self._slowdown = worker.startup_secs(self), worker.slowdown(self)
        room = (self.memory - worker.base_mb) / (worker.leak_mb or 1e-12)
        fates = [
            (size, 'SUCCEEDED', 0),
            (max(0, int(room)), 'FAILED', 137),
            (worker.crashes_after(self), 'FAILED', 1),
            (worker.hangs_after(self), 'HUNG', None),
            *((index - self.start, 'FAILED', 1) for index in sorted(worker.poison) if index >= self.start),
        ]
        self._items, status, code = min((fate for fate in fates if fate[0] is not None), key=lambda fate: fate[0])
        cap_usd, usd_a_second = self.options.get('maxTotalChargeUsd'), self.platform.gb_sec_usd * self.memory / 1024
        ends = [
            (math.inf if status == 'HUNG' else self._secs_for(self._items), status, code),
            (self.options.get('timeout') or self.platform.worker_timeout_secs or math.inf, 'TIMED-OUT', None),
            (float(cap_usd) / usd_a_second if cap_usd else math.inf, 'ABORTED', None),
        ]
        secs, status, code = min(ends, key=lambda end: end[0])
        self.output.writers.append(self)
        self._timer = self.platform.loop.call_later(min(secs, 1e9), self.finish, status, code)

    def _secs_for(self, items):
        profile = self.platform.worker.profile
        return (
            self._startup + (profile.secs_until(self.start + items) - profile.secs_until(self.start)) * self._slowdown
        )

    def done(self, when=math.inf):
        if self.status == 'SUCCEEDED':
            return self._items
        profile = self.platform.worker.profile
        secs = max(0, min(when, clock.now(), self._halted) - self.began - self._startup) / self._slowdown
        return max(0, min(self._items, profile.index_at(profile.secs_until(self.start) + secs) - self.start))

    def write_rows(self):
        every, done = self.platform.worker.row_every, self.done()
        first = self.start + self._written
        for index in range(first + -first % every, self.start + done, every):
            when = min(clock.now(), self.began + self._secs_for(index + 1 - self.start))
            self.output.add([b'{"n":%d,"#run":"%s"}' % (index, self.id.encode())], when)
        self._written = done

    def abort(self):
        if self.status == 'RUNNING':
            self.status, self._halted = 'ABORTING', clock.now()
            self._timer.cancel()
            self._timer = self.platform.loop.call_later(self.platform.abort_secs, self.finish, 'ABORTED', None)

    def finish(self, status, code):
        self._timer.cancel()
        self.status, self.exit_code, self.ended = status, code, clock.now()
        self._halted = min(self._halted, self.ended)
        self.write_rows()
        self.output.writers.remove(self)
        self.platform.live.remove(self)
        for wake in self.waiters:
            wake()

    def secs(self, when=math.inf):
        return max(0, min(when, self.ended or clock.now()) - self.began)

    def memory_mb(self):
        worker = self.platform.worker
        return self.memory if self.exit_code == 137 else min(self.memory, worker.base_mb + worker.leak_mb * self.done())

    def progress_line(self):
        period = self.platform.worker.status_secs
        when = self.began + self.secs() // period * period if period else math.inf
        if self.secs(when) < self._startup:
            return None
        return f'Crawled {self.done(when)}/{self.stop - self.start} pages, 0 failed requests, desired concurrency 5.'
