"""How the real pool finds its concurrency on simulated sites."""

import heapq
import random
from contextlib import closing

import pytest
from simulation.pool_jobs import Job
from simulation.pool_world import Call, Page, World, status

from spawn_workers.store.queries import StoreReader


class Shop(World):
    """Serves `capacity(share of the list)` pages at once and queues the others, or fails them with `overload`."""

    def __init__(self, count, capacity, secs, *, spread=0, overload=None, cpu_secs=0, holds_mb=0, seed=0):
        super().__init__({f'https://shop.test/p/{number}': Page(holds_mb=holds_mb) for number in range(count)})
        self.capacity, self.secs, self.spread, self.overload, self.cpu_secs = capacity, secs, spread, overload, cpu_secs
        self.chance, self.free_at, self.least_secs = random.Random(seed), [], 0

    def call(self, url, worker):
        share = int(url.rpartition('/')[2]) / len(self.pages)
        capacity, secs, begins_at = self.capacity(share), self.secs(share), self.now
        secs *= self.chance.lognormvariate(-(self.spread**2) / 2, self.spread)
        while self.free_at and self.free_at[0] <= self.now:
            heapq.heappop(self.free_at)
        if self.overload and len(self.free_at) >= capacity:
            self.calls.append(Call(url, self.now, self.now + 0.02, worker.name, self.overload))
            return self.calls[-1]
        while len(self.free_at) >= capacity:
            begins_at = heapq.heappop(self.free_at)
        heapq.heappush(self.free_at, ends_at := begins_at + secs)
        if self.cpu_secs:  # The worker's one core comes next.
            ends_at = worker.core_free_at = max(ends_at, getattr(worker, 'core_free_at', 0)) + self.cpu_secs
            worker.cpu_secs += self.cpu_secs
        self.least_secs += secs / capacity
        self.calls.append(Call(url, self.now, ends_at, worker.name, None))
        return self.calls[-1]

    def at_once(self, share):
        """The items in progress, on average over the tenth of the calls that ends at this share of them."""
        calls = self.calls[int((share - 0.1) * len(self.calls)) : int(share * len(self.calls))]
        return sum(call.ends_at - call.at for call in calls) / (calls[-1].at - calls[0].at)


def tuned(folder, shop, **settings):
    """Run a job, and return its time, the concurrency that it settled on, and what held it there."""
    job = Job(folder, shop, **{'max_concurrency': 500, 'cores': 2} | settings).run()
    with closing(StoreReader(folder)) as reader:
        assert reader.facts.count('done') == len(shop.pages)
        return job.secs, reader.facts.concurrency, reader.facts.concurrency_held_by


@pytest.mark.parametrize(
    ('capacity', 'secs', 'count', 'spread'),
    [
        (40, 0.2, 4000, 0),
        (6, 0.05, 3000, 0.5),
        (150, 1, 8000, 0.5),
        (25, 5, 2000, 1),
        (2, 0.1, 600, 0),
        (100, 1, 6000, 0),
    ],
)
def test_it_settles_near_what_a_site_serves_at_once(tmp_path, capacity, secs, count, spread):
    shop = Shop(count, lambda _: capacity, lambda _: secs, spread=spread)
    took_secs, level, held_by = tuned(tmp_path, shop)
    assert took_secs < 1.3 * shop.least_secs
    assert (0.7 <= 2 * level / capacity <= 2, held_by) == (True, 'noGain')


@pytest.mark.parametrize(
    ('capacity', 'secs'), [(8, 0.2), (120, 0.8)], ids=['less capacity', 'more capacity and slower pages']
)
def test_it_follows_a_site_that_gets_slower_both_ways(tmp_path, capacity, secs):
    shop = Shop(
        8000, lambda share: 30 if share < 0.5 else capacity, lambda share: 0.2 if share < 0.5 else secs, spread=0.3
    )
    assert tuned(tmp_path, shop)[0] < 1.3 * shop.least_secs
    assert (0.7 < shop.at_once(0.45) / 30 < 2, 0.7 < shop.at_once(0.95) / capacity < 2) == (True, True)


def test_a_full_core_holds_it_down(tmp_path):
    took_secs, level, held_by = tuned(tmp_path, Shop(5000, lambda _: 9999, lambda _: 0.05, cpu_secs=0.01))
    assert (took_secs < 1.3 * 25, level <= 12, held_by) == (True, True, 'cpu')


def test_it_backs_off_from_errors_and_its_trials_cost_no_item(tmp_path):
    shop = Shop(6000, lambda _: 24, lambda _: 0.2, spread=0.3, overload=status(500))
    took_secs, level, held_by = tuned(tmp_path, shop, max_retries=1)
    assert (8 <= level <= 12, held_by, took_secs < 1.5 * shop.least_secs) == (True, 'errors', True)
    assert len(shop.calls) < 6600


def test_errors_that_have_nothing_to_do_with_it_do_not_hold_it_down(tmp_path):
    world = World({f'https://shop.test/p/{number}': Page(0.2) for number in range(4000)})
    for page in random.Random(0).sample(list(world.pages.values()), 400):
        page.fault, page.faulty_calls = status(500), 1
    assert tuned(tmp_path, world, max_concurrency=30)[1:] == (30, 'maxConcurrency')


@pytest.mark.parametrize(('machine_mbytes', 'limit', 'most'), [(64_000, 512, 40), (1200, None, 80)])
def test_it_stays_within_memory(tmp_path, machine_mbytes, limit, most):
    shop = Shop(6000, lambda _: 9999, lambda _: 0.5, spread=0.3, holds_mb=20)
    shop.memory_mbytes = machine_mbytes
    _, level, held_by = tuned(tmp_path, shop, memory_mbytes=limit)
    assert (most / 4 <= level <= most, held_by, shop.peak_mb < machine_mbytes) == (True, 'memory', True)


def test_leaking_workers_that_are_replaced_do_not_wear_it_down(tmp_path):
    world = World({f'https://shop.test/p/{number}': Page(0.5, leaks_mb=1) for number in range(10_000)})
    assert tuned(tmp_path, world, max_concurrency=20, worker_count=4)[0] < 1.3 * 10_000 * 0.5 / 80


def test_it_keeps_to_the_rate_of_a_host(tmp_path):
    shop = Shop(1500, lambda _: 9999, lambda _: 0.5)
    took_secs, level, held_by = tuned(tmp_path, shop, max_requests_per_minute_per_host=1200)
    assert (75 <= took_secs < 1.3 * 75, level <= 16, held_by) == (True, True, 'hostLimits')


def test_it_stays_between_concurrency_and_max_concurrency(tmp_path):
    shop = Shop(3000, lambda share: 2 if share < 0.3 else 9999, lambda _: 0.1)
    assert tuned(tmp_path, shop, concurrency=5, max_concurrency=12)[1:] == (12, 'maxConcurrency')
    assert shop.at_once(0.25) > 9.5
    assert max(sum(each.at <= call.at < each.ends_at for each in shop.calls[-300:]) for call in shop.calls[-300:]) == 24
