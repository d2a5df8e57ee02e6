"""A freshly pushed Actor may start limited Actors and read their results, and little else."""

import pytest
from outcomes import RECOMMENDED, is_whole, warned
from simulation.driver import trial
from simulation.platform import Platform
from simulation.wire import Refusal
from simulation.world import Profile, Worker

FORBIDDEN = ('GET users/.*', 'GET actors/.*/runs', 'POST .*/abort')


def limited(*more, **behaviour):
    return Platform(Worker(names=True, **behaviour), forbidden=(*FORBIDDEN, *more))


@pytest.mark.parametrize('given', [{}, RECOMMENDED])
def test_a_job_needs_none_of_it_while_all_goes_well(given):
    job = trial(400, 8, limited(), **given).run()
    assert (is_whole(job, 400), warned(job)) == (True, '')


def test_a_worker_that_may_not_be_read_is_started_unchecked():
    job = trial(40, 2, limited('GET actors/worker', 'POST .*/validate-input'), **RECOMMENDED).run()
    assert is_whole(job, 40)
    assert 'may not read the worker' in warned(job)


def test_a_lost_start_is_sent_again_and_the_job_says_so():
    def lose_the_first(run):
        if run.ordinal == 1:
            raise Refusal(502, 'lost', 'The reply was lost')

    job = trial(40, 2, limited(), **RECOMMENDED)
    job.platform.on_start = lose_the_first
    assert is_whole(job.run(), 40)
    assert 'may not list runs' in warned(job)


def test_a_slow_run_that_cannot_be_aborted_is_waited_for():
    job = trial(2000, 4, limited(slowdown=lambda run: 10 if run.ordinal == 2 else 1), **RECOMMENDED).run()
    assert is_whole(job, 2000)
    assert 'may not abort its workers' in warned(job)


@pytest.mark.parametrize('resurrections', [0, 1])
def test_an_aborted_job_ends_in_time_and_says_that_its_workers_run_on(resurrections):
    job = trial(400, 2, limited(profile=Profile((0, 1))), **RECOMMENDED)
    job.abort_after_secs, job.resurrections = 20, resurrections
    summary = job.run().summary
    assert 'run on, and are paid for' in warned(job)
    if resurrections:
        assert (is_whole(job, 400), len(job.platform.runs)) == (True, 2)
    else:
        assert (summary['status'], summary['runs']['running'], summary['time']['secs'] < 50) == ('ABORTED', 2, True)
        assert '2 workers could not be aborted' in summary['message']


def test_a_task_that_may_not_be_read_is_named():
    message = trial(40, 2, limited('GET actor-tasks/.*'), workerTaskId='task').run().summary['message']
    assert message.startswith('workerTaskId "task" could not be read')
