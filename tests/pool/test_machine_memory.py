"""How the real pool keeps simulated workers within their limits, and within the machine."""

from collections import Counter

import pytest
from simulation.pool_jobs import Job
from simulation.pool_world import Page, World

LARGE = 'https://shop.test/p/5'


def machine(mbytes, count, **page):
    world = World({f'https://shop.test/p/{number}': Page(**page) for number in range(count)})
    world.memory_mbytes = mbytes
    return world


def calls_of(world):
    return Counter(call.url for call in world.calls)


def test_a_leaking_worker_is_replaced_in_time_and_no_item_is_run_twice(tmp_path):
    Job(tmp_path, world := machine(64_000, 1000, leaks_mb=10), concurrency=4).run()
    assert set(calls_of(world).values()) == {1}
    assert 10 <= world.started <= 16


def test_a_worker_that_is_large_from_its_first_item_on_is_kept(tmp_path):
    world = machine(64_000, 500)
    world.pages['https://shop.test/p/0'].leaks_mb = 850
    assert Job(tmp_path, world, worker_count=1).run().world.started == 1


def test_a_worker_that_has_not_been_measured_counts_with_its_whole_limit(tmp_path):
    world = machine(3000, 40, secs=5)
    world.measure = lambda names: {}
    assert Job(tmp_path, world, worker_count=8).run().world.started == 2


@pytest.mark.parametrize(('limit', 'workers'), [(256, 8), (512, 4), (4096, 1), (None, 8)])
def test_a_limit_that_the_user_has_set_is_reserved(tmp_path, limit, workers, caplog):
    Job(tmp_path, world := machine(2048, 40, secs=10), worker_count=8, memory_mbytes=limit).run()
    assert (world.started, 'MB reserved' in caplog.text) == (workers, workers < 8)


@pytest.mark.parametrize(('mbytes', 'workers', 'holds_mb'), [(2048, 8, 400), (4096, 30, 700), (8192, 12, 3000)])
def test_workers_that_take_their_memory_late_are_stopped_and_their_items_not_suspected(
    tmp_path, mbytes, workers, holds_mb
):
    world = machine(mbytes, 4 * workers, secs=20)
    for page in list(world.pages.values())[workers:]:
        page.holds_mb = holds_mb
    job = Job(tmp_path, world, worker_count=workers, max_retries=0, max_failed_runs=1).run()
    job.check_store()
    assert (len(job.entries('done')), job.stop) == (4 * workers, None)
    assert mbytes / 2 < world.peak_mb <= mbytes
    assert workers <= world.started <= 2 * workers
    assert world.calls[-1].worker != f'run{workers}'


def test_when_other_programs_take_memory_the_newest_workers_finish_their_items_and_leave(tmp_path):
    world = machine(8192, 200, secs=1)
    for page in list(world.pages.values())[:4]:
        page.leaks_mb = 480
    measure = world.measure

    def measure_on_a_filling_machine(names):
        world.memory_mbytes = 8192 if world.now - world.began_at < 10 else 2400
        return measure(names)

    world.measure = measure_on_a_filling_machine
    Job(tmp_path, world, worker_count=4).run()
    assert set(calls_of(world).values()) == {1}
    assert {call.worker for call in world.calls[-20:]} == {'run1', 'run2', 'run3'}


@pytest.mark.parametrize(
    ('settings', 'needs_mb', 'fits'),
    [
        ({}, 3000, True),
        ({'concurrency': 20}, 3000, True),
        ({}, 5000, False),
        ({'memory_mbytes': 1024}, 3000, False),
        ({'memory_mbytes': 256, 'max_worker_memory_mbytes': 4096}, 3000, True),
        ({'max_worker_memory_mbytes': 2048}, 3000, False),
    ],
)
def test_an_item_gets_the_memory_that_the_machine_has_and_the_user_allows(tmp_path, settings, needs_mb, fits):
    world = machine(4096, 2000, secs=1)
    world.pages[LARGE] = Page(secs=10, holds_mb=needs_mb)
    job = Job(tmp_path, world, max_retries=0, **settings).run()
    assert list(job.entries('failed')) == ([] if fits else [LARGE])
    assert len(job.entries('done')) == 1999 + fits
    assert len({call.worker for call in world.calls[-40:]}) == 2
