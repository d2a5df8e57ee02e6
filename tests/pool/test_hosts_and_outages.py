"""What simulated sites see of the real pool, over minutes and hours."""

import itertools
import math
from collections import Counter

import pytest
from simulation.pool_jobs import Job
from simulation.pool_world import BUG, RESET, Page, Site, World, status

from spawn_workers.pool.scheduling import host_heap


def pages(count, host='shop.test', **page):
    return {f'https://{host}/p/{number}': Page(**page) for number in range(count)}


def with_fault(all_pages, part, fault):
    for page in list(all_pages.values())[part]:
        page.fault = fault
    return all_pages


def delays(times):
    return [later - earlier for earlier, later in itertools.pairwise(times)]


@pytest.fixture
def run(tmp_path):
    def run(all_pages, sites=None, urls=None, **settings):
        job = Job(tmp_path, World(all_pages, sites), urls, **settings).run()
        job.check_store()
        return job

    return run


def test_a_rate_holds_for_links_retries_and_a_restart(tmp_path):
    chain = pages(6)
    for page, link in zip(chain.values(), list(chain)[1:], strict=False):
        page.links, page.fault, page.faulty_calls = [link], RESET, 1
    job = Job(tmp_path, world := World(chain), list(chain)[:1], max_requests_per_minute_per_host=12)
    assert job.run(stop_after=21).stop.reason == 'user'
    assert len(job.run().entries('done')) == 6
    assert min(delays(world.times('shop.test'))) >= 5


def test_many_small_hosts_each_get_their_whole_rate(run):
    hosts = [f'shop{number}.test' for number in range(200)]
    all_pages = {url: page for host in hosts for url, page in pages(5, host, secs=0.001).items()}
    job = run(all_pages, concurrency=4, max_requests_per_minute_per_host=120)
    assert all(0.48 <= delay <= 0.55 for host in hosts for delay in delays(job.world.times(host)))


def test_the_first_request_of_a_new_worker_may_be_late(run):
    all_pages = pages(3, secs=0.1)
    next(iter(all_pages.values())).secs = 4  # It starts a browser first.
    assert delays(run(all_pages, worker_count=1, max_requests_per_minute_per_host=12).world.times('shop.test')) == [
        9,
        5,
    ]


def test_memory_holds_only_so_many_hosts_and_forgets_no_rate(run, monkeypatch):
    monkeypatch.setattr(host_heap, 'HOSTS_MAX', 10)
    hosts = [f'shop{number}.test' for number in range(60)]
    all_pages = {f'https://{host}/{page}': Page() for page in range(2) for host in hosts}
    job = run(all_pages, max_requests_per_minute_per_host=6)
    assert all(delays(job.world.times(host))[0] >= 9.98 for host in hosts)
    assert sum(call.at - job.world.began_at < 10 for call in job.world.calls) == 10


def test_a_slow_host_gets_its_time_slots_beside_quick_items(run):
    all_pages = pages(12, 'slow.test', secs=0.001) | pages(8000, secs=0.001)
    job = run(all_pages, {'slow.test': Site(outage=(0, 0.5, status(429)))})
    assert sum(at < max(job.world.times('shop.test')) for at in job.world.times('slow.test')) >= 8


def test_retry_after_is_kept_and_holds_up_no_other_host(run):
    job = run(pages(30, 'busy.test') | pages(100), {'busy.test': Site(outage=(0.5, 60, status(429, 120)))})
    assert len(job.entries('done')) == 130
    assert max(job.world.times('shop.test')) < 5
    assert not [at for at in job.world.times('busy.test') if 0.6 < at < 120]


def test_items_that_were_sent_ahead_do_not_begin_once_their_host_is_paused(run):
    job = run(pages(4000, secs=0.001), {'shop.test': Site(outage=(1, 30, status(429, 60)))}, worker_count=3)
    assert sum(bool(call.fault) for call in job.world.calls) <= 6


def test_a_limit_is_found_with_few_throttled_requests(run):
    job = run(pages(600), {'shop.test': Site(limit=(5, 1, 1))}, worker_count=4, concurrency=8)
    assert len(job.entries('done')) == 600
    assert sum(bool(call.fault) for call in job.world.calls) < 70
    assert job.secs < 1.35 * 600 / 5


def test_a_host_that_has_never_served_gets_half_a_minute(run):
    job = run(pages(500, 'parked.test') | pages(20), {'parked.test': Site(outage=(0, math.inf, status(503)))})
    assert (len(job.entries('failed')), job.stop) == (500, None)
    assert 30 <= job.secs < 32
    assert len(job.world.times('parked.test')) < 30


@pytest.mark.parametrize('error', [status(503), status(403), RESET, BUG], ids=str)
def test_an_outage_is_waited_out_with_few_requests_and_no_item_fails(run, error):
    job = run(
        pages(5000),
        {'shop.test': Site(outage=(3, 600, error))},
        concurrency=4,
        max_retries=0 if error.may_be_outage else 1,
    )
    assert len(job.entries('done')) == 5000
    assert sum(bool(call.fault) for call in job.world.calls) < 80


def test_an_outage_near_the_end_uses_up_no_retry(run):
    job = run(pages(100, secs=1), {'shop.test': Site(outage=(42.5, 62, RESET))}, max_retries=1)
    assert len(job.entries('done')) == 100


def test_a_block_for_good_stops_the_job_so_that_it_can_be_resumed(tmp_path):
    world = World(pages(3000), {'shop.test': Site(outage=(3, 4000, status(403)))})
    job = Job(tmp_path, world, max_retries=0).run()
    assert job.stop.reason == 'outage' and 1800 < job.secs < 1810
    world.now += 3000
    assert len(job.run().entries('done')) == 3000


def test_a_host_that_goes_down_while_others_work_is_given_up_alone(run):
    all_pages = pages(200, 'down.test') | pages(3000, secs=0.5)
    job = run(all_pages, {'down.test': Site(outage=(1, math.inf, status(500)))}, max_outage_secs=60)
    assert not job.stop
    assert {entry.error.kind for entry in job.entries('failed').values()} == {'network', 'host_down'}
    assert all('down.test' in url for url in job.entries('failed'))


def test_an_outage_of_the_network_pauses_a_list_of_many_hosts(run):
    hosts = [f'shop{number}.test' for number in range(2000)]
    sites = {host: Site(outage=(3, 300, RESET)) for host in hosts}
    job = run({f'https://{host}/': Page() for host in hosts}, sites, max_retries=1)
    assert len(job.entries('done')) == 2000
    assert sum(bool(call.fault) for call in job.world.calls) < 200


@pytest.mark.parametrize(
    ('fault', 'secs'), [(status(503), 100), (status(503, 3600), 60), (status(500), 35), (BUG, 35)], ids=str
)
def test_scattered_bad_pages_are_no_outage(run, fault, secs):
    job = run(with_fault(pages(1000), slice(3, None, 50), fault))
    assert (len(job.entries('done')), job.stop) == (980, None)
    assert job.secs < secs


def test_a_long_retry_after_on_every_page_gives_the_host_up(run):
    job = run(pages(500), {'shop.test': Site(outage=(1, math.inf, status(429, 3600)))})
    assert job.secs < 10 and not job.stop
    assert 5 < sum(bool(call.fault) for call in job.world.calls) < 10


@pytest.mark.parametrize('part', [slice(300), slice(300, 600), slice(950, None)], ids=str)
def test_a_contiguous_range_of_pages_that_raise_costs_only_those(run, part):
    job = run(with_fault(pages(1000), part, BUG))
    assert job.entries('failed').keys() == set(job.urls[part]) and not job.stop
    assert job.secs < 100
    assert max(Counter(call.url for call in job.world.calls if not call.fault).values()) == 1


@pytest.mark.parametrize('fault', [BUG, 'crash'], ids=str)
def test_a_function_that_always_fails_stops_after_a_sample_from_all_over(run, fault):
    job = run(with_fault(pages(3000, fault=fault), slice(None, None, 30), status(404)))
    assert job.stop.reason == 'failure' and len(job.world.calls) < 130
    assert {job.urls.index(call.url) // 300 for call in job.world.calls} == set(range(10))


@pytest.mark.parametrize('fault', [BUG, RESET], ids=str)
def test_a_function_that_fails_every_first_attempt_is_not_broken(run, fault):
    assert len(run(pages(400, fault=fault, faulty_calls=1)).entries('done')) == 400


def test_a_resumed_job_keeps_to_retry_after(tmp_path):
    world = World(pages(30, 'busy.test') | pages(400), {'busy.test': Site(outage=(0.5, 60, status(429, 120)))})
    job = Job(tmp_path, world)
    assert job.run(stop_after=2).stop.reason == 'user'
    assert len(job.run().entries('done')) == 430
    assert not [at for at in world.times('busy.test') if 0.6 < at < 120]
    assert max(world.times('shop.test')) < 60


def test_clusters_of_bad_pages_stop_pausing_a_host_that_works(run):
    all_pages = pages(2000)
    for first in range(100, 2000, 100):
        with_fault(all_pages, slice(first, first + 15), status(500))
    job = run(all_pages, worker_count=1, max_retries=0)
    calls = job.world.calls
    assert len(job.entries('failed')) == 19 * 15
    assert sum(later.at - earlier.ends_at > 0.09 for earlier, later in itertools.pairwise(calls)) <= 3
