"""Runs that each have a share of a rate, on the virtual clock."""

import itertools

import pytest
from simulation.pool_jobs import Job
from simulation.pool_world import Page, World

from spawn_workers.pool.scheduling.time_slots import TimeSlots


def times_of_run(folder, worker_id, rate, load_secs, page_secs=0.05):
    folder.mkdir()
    world = World({f'https://shop.test/p/{number}': Page(page_secs) for number in range(10)})
    world.load_secs = load_secs
    Job(folder, world, worker_count=1, time_slots=TimeSlots(worker_id, world.now), **{rate: 15}).run()
    return world.times('shop.test')


def delays(times):
    return [later - earlier for earlier, later in itertools.pairwise(sorted(times))]


@pytest.mark.parametrize('rate', ['max_requests_per_minute', 'max_requests_per_minute_per_host'])
@pytest.mark.parametrize(('load_secs', 'page_secs'), [(0.1, 0.05), (9, 0.05), (0.1, 2.5)])
def test_runs_that_start_together_wait_one_interval_and_never_send_together(rate, load_secs, page_secs, tmp_path):
    runs = [times_of_run(tmp_path / str(id_), id_, rate, load_secs, page_secs) for id_ in range(1, 5)]
    for times in runs:
        assert 4 <= times[0] <= max(4, load_secs) + 4.1
        assert min(delays(times)) > 3.97 and max(delays(times)[1:]) < 4.03
    assert min(delays(itertools.chain(*runs))) > 0.5
