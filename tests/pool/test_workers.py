"""How the real pool feeds and replaces simulated workers, and finds the items that crash them."""

import math
from collections import Counter

import pytest
from simulation.pool_jobs import Job
from simulation.pool_world import BUG, Page, World, status

from spawn_workers.errors import LoadError
from spawn_workers.store.files import RESULTS


def pages(count, **page):
    return {f'https://shop.test/p/{number}': Page(**page) for number in range(count)}


def calls_of(job):
    return Counter(call.url for call in job.world.calls)


@pytest.mark.parametrize(
    ('fault', 'calls'), [(BUG, 4), ('hang', 4), ('crash', 4), (status(404), 1), (status(410), 1)], ids=str
)
def test_an_item_gets_its_retries_with_growing_pauses(tmp_path, fault, calls):
    world = World(pages(3))
    world.pages[url := 'https://shop.test/p/1'].fault = fault
    job = Job(tmp_path, world, max_retries=3).run()
    own = [call for call in world.calls if call.url == url]
    assert (len(own), list(job.entries('failed'))) == (calls, [url])
    assert all(own[number + 1].at - own[number].ends_at >= 2**number for number in range(calls - 1))


@pytest.mark.parametrize('fault', ['crash', 'freeze'])
def test_only_the_item_that_ends_its_worker_fails_even_without_retries(tmp_path, fault):
    world = World(pages(500, secs=1))
    world.pages[url := 'https://shop.test/p/250'].fault = fault
    job = Job(tmp_path, world, concurrency=100, max_retries=0).run()
    assert (list(job.entries('failed')), calls_of(job)[url]) == ([url], 4)
    assert len(world.calls) < 630


def test_items_are_taken_back_from_a_worker_that_has_become_slow(tmp_path):
    world = World(pages(2000, secs=0.001))
    world.pages[url := 'https://shop.test/p/1000'].secs = 200
    Job(tmp_path, world).run()
    assert max(call.ends_at for call in world.calls if call.url != url) - world.began_at < 3


def test_a_few_slow_items_are_spread_over_the_workers(tmp_path):
    Job(tmp_path, world := World(pages(8, secs=10)), worker_count=4, concurrency=20).run()
    assert list(Counter(call.worker for call in world.calls).values()) == [2] * 4


def test_failed_runs_stop_the_job_at_their_limit(tmp_path):
    job = Job(tmp_path, World(pages(50, fault='crash')), worker_count=1, max_failed_runs=3).run()
    assert (job.stop.reason, len(job.world.calls)) == ('failedRuns', 3)


def test_an_import_that_never_ends_is_given_up(tmp_path):
    with pytest.raises(LoadError, match='its import and setup took over 5 min'):
        Job(tmp_path, World(pages(5), load_secs=math.inf)).run()


def test_a_stop_keeps_what_ends_soon_and_fails_nothing(tmp_path):
    world = World(pages(10, secs=1))
    world.pages['https://shop.test/p/1'].secs = 100
    job = Job(tmp_path, world, max_retries=0).run(stop_after=0.5)
    assert (len(job.entries('done')), len(job.entries('waiting')), job.secs < 5) == (1, 9, True)


@pytest.mark.parametrize('kept_bytes', [0, 10, 700])
def test_items_whose_rows_have_vanished_are_run_again(tmp_path, kept_bytes):
    job = Job(tmp_path, World(pages(100, rows=3)), unique_by=['input', 'k']).run(stop_after=1.5)
    with (tmp_path / RESULTS).open('r+b') as file:
        file.truncate(kept_bytes)
    job.run().check_store()
    assert job.rows().total() == 300


def test_a_shorter_path_that_is_found_late_brings_pages_within_the_depth(tmp_path):
    links = {'home': ['slow', 'a'], 'slow': ['c'], 'a': ['b'], 'b': ['c'], 'c': ['d'], 'd': ['e'], 'e': []}
    site = {
        f'https://shop.test/{name}': Page(links=each, secs=9 if name == 'slow' else 0.1) for name, each in links.items()
    }
    job = Job(tmp_path, World(site), ['https://shop.test/home'], max_depth=3).run()
    assert [url[-1] for url in job.entries('limit')] == ['e']
    assert next(call.at for call in job.world.calls if call.url.endswith('/c')) - job.world.began_at < 1
