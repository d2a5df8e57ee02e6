"""Runs jobs on the real pool and store in a simulated world, draws them from seeds, and checks what came of them."""

import itertools
import json
import math
import random
import sqlite3
from collections import Counter, defaultdict, deque
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

from spawn_workers.errors import Stop
from spawn_workers.pool.limits import Limits
from spawn_workers.pool.pool import Pool
from spawn_workers.runner.host_names import host_of
from spawn_workers.store.files import RESULTS, STORE
from spawn_workers.store.items import NewItem
from spawn_workers.store.policy import Policy
from spawn_workers.store.queries import StoreReader
from spawn_workers.store.records import Facts
from spawn_workers.store.store import Store

from .pool_world import BUG, RESET, Page, RobotsFiles, Site, World, status

STEPS_MAX = 50_000


class KilledError(Exception):
    pass


class Job:
    def __init__(self, folder, world, urls=None, **settings):
        self.folder, self.world, self.urls = folder, world, list(world.pages) if urls is None else urls
        self.settings = {'max_retries': 2} | settings
        (folder / 'state').mkdir()
        with closing(Store.create_staged(folder, Facts(began_at=world.now), self._given(Policy))) as staged:
            staged.add([NewItem(json.dumps({'url': url}).encode(), host_of(url)) for url in self.urls])
            staged.publish()

    def _given(self, kind):
        return kind(**{each.name: self.settings[each.name] for each in fields(kind) if each.name in self.settings})

    def run(self, stop_after=math.inf):
        """Run one process of the job, and return the job."""
        world, stop_at = self.world, self.world.now + stop_after
        with closing(Store.open(self.folder, self._given(Policy))) as store:
            write_rejected = store.rejected.write
            store.rejected.write = lambda: world.may_kill() or write_rejected()  # After the rows, before the commit.
            robots = RobotsFiles(world) if self.settings.get('respect_robots_txt') else None
            pool = Pool(store, self._given(Limits), world, world.now, robots)
            pool.on_drained = store.frontier.admit_slash_variants
            for _ in range(STEPS_MAX):
                if world.now >= stop_at:
                    pool.halt(Stop('user', 'stopped'), world.now)
                wake_at = pool.step(world.now)
                if pool.has_ended or store.is_commit_due(world.now):
                    pool.commit(world.now)
                assert (
                    sum(each.takes_items or bool(each.items) for each in pool.workers)
                    <= self._given(Limits).worker_count
                )
                if pool.has_ended:
                    self.stop, self.secs = pool.stop, world.now - world.began_at
                    return self
                world.advance(wake_at)
        raise AssertionError('the job does not end')

    def entries(self, *states):
        with closing(StoreReader(self.folder)) as reader:
            return {reader.name_in(entry.request): entry for entry in reader.entries(*states)}

    def rows(self):
        lines = (self.folder / RESULTS).read_bytes().splitlines() if (self.folder / RESULTS).exists() else []
        return Counter((row['input'], row['k']) for row in map(json.loads, lines))

    def check_store(self):
        """The counts agree with the table, and the file has exactly the rows of the done items, where they say."""
        done, pages = self.entries('done'), self.world.pages
        assert self.rows() == Counter((url, k) for url in done for k in range(pages[url].rows))
        with closing(StoreReader(self.folder)) as reader, closing(sqlite3.connect(self.folder / STORE)) as db:
            assert +Counter(reader.facts.counts) == dict(db.execute('SELECT state, count(*) FROM items GROUP BY 1'))
            assert reader.facts.rows == self.rows().total()
            assert not reader.facts.count('running')
            for url, entry in done.items():
                assert [json.loads(row)['input'] for row in reader.rows_of(entry)] == [url] * pages[url].rows


def draw(seed):
    """Return a world, the start URLs and the settings. The faults all pass, or are those of single pages."""
    chance = random.Random(seed)
    hosts = [f'shop{number}.test' for number in range(chance.choice([1, 1, 3, 30]))]
    urls = [f'https://{chance.choice(hosts)}/p/{number}' for number in range(chance.choice([1, 5, 40, 150]))]
    faults = [BUG, RESET, status(404), status(500), status(503), status(503, 9000), 'crash', 'freeze', 'hang']
    faults, share, is_crawl = chance.sample(faults, 3), chance.choice([0, 0.03, 0.1]), chance.random() < 0.4
    usual_secs, leaks_mb = chance.choice([0.0005, 0.05, 1]), chance.choice([0, 0, 0, 20])
    pages = {
        url: Page(usual_secs * chance.expovariate(1), chance.choice([1, 1, 0, 3]), leaks_mb=leaks_mb) for url in urls
    }
    for page in pages.values():
        page.links = chance.sample(urls, min(len(urls), chance.choice([0, 2, 4]))) if is_crawl else []
        if chance.random() < share:
            page.fault = chance.choice(faults)
            page.faulty_calls = math.inf if page.fault == status(503, 9000) else chance.choice([1, math.inf])
    settings = {
        'worker_count': chance.choice([1, 2, 5]),
        'concurrency': chance.choice([1, 1, 4, 30]),
        'item_timeout_secs': 30,
        'max_requests_per_minute': chance.choice([None] * 4 + [600]),
        'max_requests_per_minute_per_host': chance.choice([None] * 3 + [30, 6000]),
        'max_workers_per_host': chance.choice([None] * 4 + [1, 2]),
        'max_depth': chance.choice([None, 1, 3]),
    }
    sites = {}
    for host in hosts:
        # Pages that always throttle use up a limit, and then look just like the pages that the limit turns away.
        if (kind := chance.random()) < 0.15 and not any(getattr(fault, 'is_throttled', False) for fault in faults):
            sites[host] = Site(limit=(chance.choice([2, 10]), chance.choice([1, 5]), chance.choice([0, 1, 5])))
        elif kind < 0.3:
            sites[host] = Site(outage=((at := chance.uniform(0, 3)), at + chance.uniform(0, 15), status(503)))
    settings |= {'allowed_hosts': chance.choice([['*'], ['*'], None]), 'respect_robots_txt': chance.random() < 0.25}
    settings['max_concurrency'] = random.Random(seed + 0.5).choice([None, None, 40])
    for host in hosts if settings['respect_robots_txt'] else ():
        rules = chance.choice([0, 0, 0.5]), chance.choice([0, 0, 0 if share else 1]), chance.choice([0, 2, 7])
        sites.setdefault(host, Site()).robots = rules
    return World(pages, sites), urls[:3] if is_crawl else urls, settings


def check_seed(seed):
    world, urls, settings = draw(seed)
    chance, done_at_restarts = random.Random(-seed), []
    with TemporaryDirectory() as folder:
        job = Job(Path(folder), world, urls, **settings)
        for _ in range(chance.choice([0, 0, 1, 4])):
            _run_until_cut(job, chance)
            done_at_restarts.append((len(world.calls), set(job.entries('done'))))
            world.now += chance.choice([0.3, 5])
        world.may_kill = lambda: None
        assert not job.run().stop
        job.check_store()
        _check_outcomes(job)
        _check_calls(job, done_at_restarts)
        _check_pace(job, has_restarted=bool(done_at_restarts))
    return job


def _run_until_cut(job, chance):
    touches_left = itertools.count(int(10 ** chance.uniform(0, 3)), -1)

    def may_kill():
        if not next(touches_left):
            raise KilledError

    job.world.may_kill = may_kill
    try:
        job.run(stop_after=chance.choice([math.inf, chance.uniform(0, 5)]))
    except KilledError:
        job.world.live.clear()
    else:
        job.check_store()


def _check_outcomes(job):
    """Just the pages within reach are items, and just those that always fail have failed."""
    pages, max_depth = job.world.pages, job.settings['max_depth'] or math.inf
    bad = {url for url, page in pages.items() if page.fault and (page.faulty_calls > 1 or page.fault == status(404))}
    done, failed = job.entries('done'), job.entries('failed')
    bad -= {url for url in done if pages[url].faulty_calls == 1}  # Its one 404 was lost in a kill.
    disallowed = {url for url in pages if job.world.sites.get(host_of(url), Site()).disallows(url)}
    hosts = set(map(host_of, pages if job.settings['allowed_hosts'] else job.urls))
    depths, queue = dict.fromkeys(job.urls, 0), deque(job.urls)
    while queue:
        if (url := queue.popleft()) not in bad | disallowed and depths[url] < max_depth:
            new = [link for link in pages[url].links if link not in depths and host_of(link) in hosts]
            depths |= dict.fromkeys(new, depths[url] + 1)
            queue += new
    assert job.entries('disallowed').keys() == depths.keys() & disallowed
    assert disallowed.isdisjoint(call.url for call in job.world.calls)
    depths = {url: depth for url, depth in depths.items() if url not in disallowed}
    assert failed.keys() == depths.keys() & bad
    assert done.keys() == depths.keys() - bad
    if max_depth < math.inf:
        assert {url: entry.depth for url, entry in (done | failed).items()} == depths


def _check_calls(job, done_at_restarts):
    """A finished item is called again only if its worker or the job died before that was recorded."""
    calls = job.world.calls
    for count, done in done_at_restarts:
        assert done.isdisjoint(call.url for call in calls[count:])
    has_deaths = done_at_restarts or any(call.fault in ('crash', 'freeze') for call in calls)
    if not (has_deaths or any(page.leaks_mb for page in job.world.pages.values())):
        assert max(Counter(call.url for call in calls if not call.fault).values(), default=1) == 1
        assert max(Counter(call.url for call in calls if call.fault == status(404)).values(), default=1) == 1
        assert job.world.started <= job.settings['worker_count']


def _check_pace(job, *, has_restarted):
    calls, by_host = job.world.calls, defaultdict(list)
    for call in calls:
        by_host[host_of(call.url)].append(call)
    for name, groups in (('max_requests_per_minute', [calls]), ('max_requests_per_minute_per_host', by_host.values())):
        for group in groups if job.settings[name] else ():
            for number, call in enumerate(group):  # One may follow a late one sooner, by as much as that was late.
                assert all(
                    later.at - call.at >= intervals * 60 / job.settings[name] - 0.021
                    for intervals, later in enumerate(group[number + 1 : number + 6], 1)
                )
    for host, group in by_host.items():
        delay_secs = job.world.sites.get(host, Site()).robots[0]
        assert all(later.at - call.at >= delay_secs - 0.021 for call, later in itertools.pairwise(group))
    if has_restarted or any(call.fault in ('crash', 'freeze') for call in calls) or job.world.started > 5:
        return  # A call that was cut off has no end.
    for group in by_host.values() if (most := job.settings['max_workers_per_host']) else ():
        for call in group:
            assert len({each.worker for each in group if each.at <= call.at < each.ends_at}) <= most
