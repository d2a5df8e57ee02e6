"""The simulated platform's datasets and workers. A run's whole course is worked out when it starts."""

import bisect
import itertools
import json
import math
import random
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field

from spawn_workers import clock

HOSTS = 1  # With more, one host has a third of the items, and the others come in blocks.


def host_of(number):
    return f'shop{number % 3 and 1 + number // 7 % HOSTS}.test' if HOSTS > 1 else 'shop.test'


def url_of(number):
    return f'https://{host_of(number)}/{number}'


def url_row(number):
    return b'{"url":"%s"}' % url_of(number).encode() if HOSTS > 1 else b'{"url":"https://shop.test/%d"}' % number


class Dataset:
    def __init__(self, id_, name=None, urls=0):
        self.id, self.name, self.urls = id_, name, urls  # The first `urls` rows are made up when they are read.
        self.rows, self.times, self.writers = [], array('d'), []

    def add(self, rows, when):
        self.rows += rows
        self.times.extend([max([when, *self.times[-1:]])] * len(rows))

    def length(self, lag_secs=0):
        for run in list(self.writers):
            run.write_rows()
        return self.urls + bisect.bisect_right(self.times, clock.now() - lag_secs)

    def read(self, offset, limit, lag_secs=0):
        indexes = range(self.length(lag_secs))[offset : offset + limit]
        return [url_row(index) if index < self.urls else self.rows[index - self.urls] for index in indexes]


class Profile:
    """Seconds an item along the list, as chunks of (items, seconds an item). The last has no end."""

    def __init__(self, *chunks):
        self._rates = [rate for _, rate in chunks]
        self._firsts = [0, *itertools.accumulate(items for items, _ in chunks[:-1])]
        self._totals = [0, *itertools.accumulate(items * rate for items, rate in chunks[:-1])]

    def secs_of(self, number):
        return self._rates[bisect.bisect_right(self._firsts, number) - 1]

    def secs_until(self, number):
        index = bisect.bisect_right(self._firsts, number) - 1
        return self._totals[index] + (number - self._firsts[index]) * self._rates[index]


@dataclass
class Worker:
    profile: Profile = field(default_factory=lambda: Profile((0, 0.1)))
    startup_secs: Callable = lambda run: 2
    warm_up_secs: float = 0  # In which a new run speeds up from a fifth of its pace, as Crawlee's concurrency rises.
    slowdown: Callable = lambda run: 1
    window: int = 1  # Items in progress at once, which finish in any order.

    poison: frozenset = frozenset()  # Items that crash it.
    hung: frozenset = frozenset()  # Items that never answer.
    bombs: frozenset = frozenset()  # Items that take all its memory.
    crashes_after: Callable = lambda run: None  # Pages, or None.
    hangs_after: Callable = lambda run: None
    page_limit: int | None = None
    base_mb: float = 100
    leak_mb: float = 0  # For each page.

    names: bool = False  # Its rows have a `url`.
    gives_up: Callable = lambda run, number: False
    writes_errors: bool = False
    row_every: int = 1  # It filters the others out.
    redirected: frozenset = frozenset()
    doubled: frozenset = frozenset()
    nameless: frozenset = frozenset()  # Items whose rows have no `url`, although the others' do.
    rare: frozenset = frozenset()  # Items with a second page, which it takes straight after their first.
    has_decoys: bool = False  # Its rows have a constant, a counter and a link to a neighbour.
    stamps: bool = True  # Its rows differ from run to run, as if they had a time.
    captcha: Callable = lambda run, number: False  # Its row then has no price.
    skips_seen: bool = False  # It gives nothing for an item that any run has given a row.
    pages: int = 1  # Rows an item. It takes every first page before any second.
    links: Callable = lambda number: ()  # Further items that it finds on a page, and crawls after its own.

    finds: Callable | None = None  # The items that it gives the job in `#follow`, for a page's number.

    receipts: str | None = None  # 'script' gives them unasked, 'actor' when told to, and 'runner' in batches.
    receipt_error: object = field(default_factory=lambda: {'message': 'status code: 503', 'isFinal': False})
    sends_twice: frozenset = frozenset()  # Items whose rows and receipt it pushes again, as after a lost reply.
    talks: bool = True
    reports_problems: bool = False  # Once a request has failed, it says that instead of its count.
    status_secs: float = 0  # How often it sets its status message, or 0 for at once.
    inline: str | None = None
    fields: dict = field(default_factory=dict)
    strict: bool = False


class Run:
    def __init__(self, platform, run_input, items, output, options):
        self.platform, self.input, self.output, self.options = platform, run_input, output, options
        self.items = items  # Their numbers in the user's list.
        self.id, self.store_id, self.default_dataset = platform.new_id(), platform.new_id(), None
        self.ordinal = len(platform.runs) + 1
        self.memory = min(int(options.get('memory') or platform.own_memory(self)), platform.memory_ceiling)
        self.began, self.ended = clock.now(), None
        self.status, self.exit_code, self.user_agent = 'RUNNING', None, None
        self.keys = set()  # The item and the page of each row that it has written.
        self._is_blocked, self._row_at = False, 0
        self.is_foreign = self.has_vanished = False
        self.waiters, self.errors, self.rows, self._written, self._halted = [], [], 0, 0, math.inf

    def begin(self):
        platform, worker = self.platform, self.platform.worker
        self._startup = worker.startup_secs(self)
        self._plan_pages(worker)
        secs, status, code = self._plan_times(worker)
        cap_usd, usd_a_second = self.options.get('maxTotalChargeUsd'), platform.gb_sec_usd * self.memory / 1024
        self._cap_secs = float(cap_usd) / usd_a_second if cap_usd and usd_a_second else math.inf
        ends = [
            (secs, status, code),
            (self.options.get('timeout') or platform.worker_timeout_secs or math.inf, 'TIMED-OUT', None),
            (self._cap_secs, 'ABORTED', None),
        ]
        self._rows_max = self.options.get('maxItems') or math.inf
        self.cap_usd = float(cap_usd or platform.task_options.get('maxTotalChargeUsd') or 0) or platform.own_cap_usd
        if platform.row_usd and self.cap_usd:
            affordable = (self.cap_usd - platform.start_usd) / (platform.row_usd + platform.item_usd)
            self._rows_max = min(self._rows_max, int(affordable + 1e-6))
        secs, status, code = min(ends, key=lambda end: end[0])
        self.output.writers.append(self)
        self._timer = platform.loop.call_later(min(secs, 1e9), self.finish, status, code)

    def _plan_pages(self, worker):
        order = self.items
        if worker.window > 1:
            dice = random.Random(self.ordinal)
            order = [n for _, n in sorted((at + dice.uniform(0, worker.window), n) for at, n in enumerate(order))]
        found = dict.fromkeys(link for number in order for link in worker.links(number))
        own = set(order) if found else ()
        self._pages = [*order] * worker.pages + [link for link in found if link not in own]
        if worker.receipts:  # It takes an item's pages one after the other.
            self._pages, self._item_rows = array('i', (number for number in order for _ in range(worker.pages))), []
            self._indexes = {number: at for at, number in enumerate(self.items)} if worker.window > 1 else None
        if worker.rare:
            self._pages = [number for number in self._pages for _ in range(1 + (number in worker.rare))]
        self.known = len(self._pages)

    def _plan_times(self, worker):
        """Time each page until the run's end, and return when and how it ends."""
        pages_in_memory = max(0, int((self.memory - worker.base_mb) / (worker.leak_mb or 1e-12)))
        endings = [
            (min(self.known, worker.page_limit or math.inf), 'SUCCEEDED', 0),
            (pages_in_memory, 'FAILED', 137),
            (worker.crashes_after(self), 'FAILED', 1),
            (worker.hangs_after(self), 'HUNG', None),
        ]
        fatal = (worker.poison, 'FAILED', 1), (worker.bombs, 'FAILED', 137), (worker.hung, 'HUNG', None)
        for items, status, code in fatal:
            first = next((at for at, n in enumerate(self._pages) if n in items), None) if items else None
            endings.append((first, status, code))
        count, status, code = min((ending for ending in endings if ending[0] is not None), key=lambda ending: ending[0])
        slowdown, secs, self._times = worker.slowdown(self), self._startup, array('d')
        for number in self._pages[:count]:
            warmth = min(1, 0.2 + 0.8 * (secs - self._startup) / worker.warm_up_secs) if worker.warm_up_secs else 1
            secs += worker.profile.secs_of(number) * slowdown / warmth
            if self.platform.outage_at(self.began + secs) == 'crash':
                return secs, 'FAILED', 1
            self._times.append(secs)
        return math.inf if status == 'HUNG' else secs, status, code

    def done(self, when=math.inf):
        if self.ended:
            return self._written
        return bisect.bisect_right(self._times, min(when, clock.now(), self._halted) - self.began + 1e-5)

    def write_rows(self):
        worker, done = self.platform.worker, self.done()
        for at in range(self._written, done) if worker.receipts else ():
            self._write_with_receipt(at)
        for at in () if worker.receipts else range(self._written, done):
            number, when = self._pages[at], min(clock.now(), self.began + self._times[at])
            if worker.gives_up(self, number) or self.platform.outage_at(when) == 'block':
                self.errors.append(f'ERROR Request to {url_of(number)} failed (status code: 503)')
                error_row = b'{"#error":true,"#debug":{"url":"%s","errorMessages":["status code: 503"]}}'
                rows = [error_row % url_of(number).encode()] * worker.writes_errors
            elif number % worker.row_every or (worker.skips_seen and number in self.platform.seen):
                continue
            else:
                page = (
                    at // len(self.items)
                    if worker.pages > 1
                    else int(at > 0 and self._pages[at - 1] == number in worker.rare)
                )
                self._row_at = when
                rows = [self._row(number, page)] * (1 + (number in worker.doubled))
                if self.rows < self._rows_max and self.platform.keeps_keys and not self._is_blocked:
                    self.keys.add((number, page))
                    self.platform.seen.add(number)
            rows = rows[: int(min(len(rows), self._rows_max - self.rows))]
            self.rows += len(rows)
            self.output.add(rows, when)
        self._written = done

    def _write_with_receipt(self, at):
        """Write a page's row, and after the last page of its item a receipt, or an error row or line."""
        worker, number = self.platform.worker, self._pages[at]
        when, page, name = min(clock.now(), self.began + self._times[at]), at % worker.pages, url_of(number).encode()
        is_last, is_runner = page == worker.pages - 1, worker.receipts == 'runner'
        has_failed = is_last and (worker.gives_up(self, number) or self.platform.outage_at(when) == 'block')
        self._row_at = when
        rows = [] if has_failed or number % worker.row_every else [self._row(number, page)]
        if worker.finds and not has_failed and not rows:
            rows = [b'{%s}' % self._links(number)]
        self._item_rows += rows
        if is_last:
            if has_failed:
                self.errors.append(f'ERROR Request to {url_of(number)} failed (status code: 503)')
            elif number % worker.row_every == 0 and self.platform.keeps_keys and not self._is_blocked:
                self.keys.update((number, each) for each in range(worker.pages))
            if is_runner:
                result = json.dumps(worker.receipt_error).encode() if has_failed else b'%d' % len(self._item_rows)
                index = self._indexes[number] if self._indexes else at // worker.pages
                receipt = [b'{"#receipts":[[%d,%s]]}' % (index, result)]
                rows = [*(() if has_failed else self._item_rows), *receipt]
            elif has_failed:
                is_told = worker.writes_errors or worker.pages > 1  # Else its rows would pass for the next item's.
                rows = receipt = [b'{"#error":true,"url":"%s","error":"status code: 503"}' % name] * is_told
            else:
                receipt = [b'{"#done":"%s"}' % name] * (worker.receipts == 'script' or self.input['wantsReceipts'])
                rows = rows + receipt
            if number in worker.sends_twice and not has_failed and number != self._pages[-1]:
                rows = [*rows, *self._item_rows, *receipt]
            self._item_rows = []
        if is_last or not is_runner:
            self.rows += len(rows)
            self.output.add(rows, when)

    def _row(self, number, page):
        worker = self.platform.worker
        row = b'{"n":%d' % number
        if self.platform.has_prices:
            is_blocked = worker.captcha(self, number) or self.platform.outage_at(self._row_at) == 'captcha'
            self._is_blocked = is_blocked
            row += b',"price":null' if is_blocked else b',"price":9'
        if worker.has_decoys:
            row += b',"site":"%s","count":%d,"next":"%s"' % (
                url_of(0).encode(),
                number % 7,
                url_of(number + 1).encode(),
            )
        if worker.finds:
            row += b',' + self._links(number)
        if number not in worker.nameless:
            url = f'https://moved.test/{number}-x' if number in worker.redirected else url_of(number)
            row += b',"#run":"%s"' % self.id.encode() * worker.stamps + b',"url":"%s"' % url.encode() * worker.names
        return row + (b',"page":%d}' % page if worker.pages > 1 or worker.rare else b'}')

    def _links(self, number):
        return b'"#follow":%s' % json.dumps([*map(url_of, self.platform.worker.finds(number))]).encode()

    def abort(self):
        if self.status == 'RUNNING':
            self.status, self._halted = 'ABORTING', clock.now()
            self._timer.cancel()
            secs = min(self.platform.abort_secs, self._cap_secs - self.secs())
            self._timer = self.platform.loop.call_later(secs, self.finish, 'ABORTED', None)

    def finish(self, status, code):
        self._timer.cancel()
        self.write_rows()
        self.status, self.exit_code, self.ended = status, code, clock.now()
        self._pages = self._times = None
        self.output.writers.remove(self)
        self.platform.live.remove(self)
        for wake in self.waiters:
            wake()

    def secs(self, when=math.inf):
        return max(0, min(when, self.ended or clock.now()) - self.began)

    def charged_share(self, lag_secs):
        return self.secs(clock.now() - lag_secs if lag_secs else math.inf) / max(self.secs(), 1e-9)

    def cost_usd(self, lag_secs=0):
        platform, when = self.platform, clock.now() - lag_secs if lag_secs else math.inf
        charges = platform.start_usd + self.rows * (platform.row_usd + platform.item_usd)
        charges *= self.charged_share(lag_secs)
        return self.secs(when) * self.memory / 1024 * platform.gb_sec_usd + charges

    def memory_mb(self):
        worker = self.platform.worker
        return self.memory if self.exit_code == 137 else min(self.memory, worker.base_mb + worker.leak_mb * self.done())

    def progress_line(self):
        period = self.platform.worker.status_secs
        when = self.began + self.secs() // period * period if period else math.inf
        if self.secs(when) < self._startup - 1e-5:
            return None
        done = self.done(when)
        failed = min(done, len(self.errors))
        if failed and self.platform.worker.reports_problems:
            return 'Experiencing problems, 1 failed requests in the past 10 seconds.'
        return f'Crawled {done - failed}/{self.known} pages, {failed} failed requests, desired concurrency 5.'

    def saved_statistics(self):
        done = self.done(self.began + self.secs() // 60 * 60)
        failed = len(self.errors) * done // max(1, self.done())
        return json.dumps({'requestsFinished': done - failed, 'requestsFailed': failed}).encode()

    def status_message(self):
        if self.status != 'SUCCEEDED':
            return self.progress_line()
        done, failed = self.done(), len(self.errors)
        return f'Finished! Total {done} requests: {done - failed} succeeded, {failed} failed.'

    def log(self):
        lines = [*self.errors, f'INFO {self.progress_line() or "Starting"}']
        return '\n'.join(lines + ['ERROR: boom'] * bool(self.exit_code))
