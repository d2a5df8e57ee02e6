import json
import random

import pytest
from outcomes import ISOLATE, RECOMMENDED, SAFE, all_but, is_whole, naming
from simulation.driver import trial
from simulation.platform import OWN_STORE, Platform
from simulation.wire import Refusal
from simulation.world import Profile, Worker

from spawn_workers import clock


@pytest.mark.parametrize('seed', range(3))
def test_three_bad_items_in_a_thousand_cost_at_most_sixty_runs(seed):
    bad = set(random.Random(seed).sample(range(1000), 3))
    job = trial(1000, 4, Platform(Worker(poison=bad)), **ISOLATE, toleratedFailedItems=3).run()
    assert (job.summary['status'], set(job.listed()), job.delivered()) == ('PARTIAL', bad, all_but(1000, bad))
    assert len(job.platform.runs) <= 60
    assert [entry['offset'] for entry in job.platform.record('FAILURES')['ranges']] == sorted(bad)
    attempt_datasets = {run.output.id for run in job.platform.workers()}
    assert attempt_datasets & job.platform.datasets.keys() == set(job.summary['keptDatasetIds'])
    with_bad_items = {run.output.id for run in job.platform.workers() if bad.intersection(run.items)}
    assert set(job.summary['keptDatasetIds']) <= with_bad_items
    assert job.summary['heldRows'] == 0


@pytest.mark.parametrize('bad', [0, 500, 999])
def test_one_bad_url_spoils_nothing_else(bad):
    job = trial(1000, 4, Platform(Worker(poison={bad})), **RECOMMENDED).run()
    assert (job.summary['status'], job.listed(), job.delivered()) == ('PARTIAL', [bad], all_but(1000, {bad}))


@pytest.mark.parametrize('workers', [1, 20])
@pytest.mark.parametrize('given', [RECOMMENDED, ISOLATE, SAFE | {'batchSize': 10}])
def test_a_worker_that_fails_on_everything_is_given_up(workers, given):
    platform = Platform(Worker(crashes_after=lambda run: 0))
    job = trial(5000, workers, platform, **given, toleratedFailedItems=5000).run()
    assert job.summary['status'] == 'FAILED'
    assert 'fails on everything' in job.summary['message']
    assert len(platform.runs) <= workers + 36
    assert len(job.listed()) == 5000


@pytest.mark.parametrize(
    ('bad', 'given'),
    [(range(0, 1000, 50), RECOMMENDED), (range(249, 1000, 250), ISOLATE), (range(400, 440), RECOMMENDED)],
)
def test_a_sound_worker_is_not_given_up_for_many_bad_items(bad, given):
    job = trial(1000, 4, Platform(Worker(poison=set(bad))), **given, toleratedFailedItems=100).run()
    assert (job.summary['status'], job.listed(), job.delivered()) == ('PARTIAL', list(bad), all_but(1000, bad))


def test_a_vanished_run_is_retried():
    job = trial(1000, 2, **SAFE)

    def vanish(run):
        run.has_vanished = True
        run.finish('FAILED', None)

    job.platform.on_start = lambda run: run.ordinal == 1 and job.platform.loop.call_later(5, vanish, run)
    assert (job.run().delivered(), len(job.platform.runs)) == (all_but(1000), 3)


def test_an_error_that_waiting_cannot_cure_ends_the_job():
    job = trial(1000, 2, **SAFE, batchSize=100)
    start = job.platform._start

    def spent(request):
        if len(job.platform.runs) >= 5:
            raise Refusal(403, 'platform-feature-disabled', 'Usage is spent')
        return start(request)

    job.platform._start = spent
    assert job.run().summary['status'] == 'FAILED'
    assert 'raise its limit under Billing' in job.summary['message']
    assert sorted([*job.delivered().elements(), *job.listed()]) == list(range(1000))
    assert not job.left_alive


def test_lost_pushes_are_found_beside_another_writer():
    job = trial(2000, 4, Platform(loss_rate=0.3), **SAFE, batchSize=100)

    def write_along(_, loop):
        for secs in range(400):
            loop.call_later(secs, lambda: job.platform.own_dataset.add([b'{"other":1}'] * 100, clock.now()))

    job.meanwhile = write_along
    assert job.run().delivered() == all_but(2000)


def test_a_job_warns_of_its_timeout_stops_before_it_and_can_be_resurrected():
    job = trial(6000, 2, **SAFE, batchSize=300)
    job.timeout_secs = 200
    job.run()
    first = job.platform.workers()[0]
    assert job.summary['status'] == 'ABORTED'
    assert "Raise this run's timeout" in job.summary['warnings'][0]
    assert first.began + 170 < job.ended_at < first.began + 200
    assert all(run.began + run.options['timeout'] <= first.began + 200 for run in job.platform.workers())
    assert sorted([*job.delivered().elements(), *job.listed()]) == list(range(6000))

    again = trial(6000, 2, **SAFE, batchSize=300)
    again.timeout_secs, again.resurrections = 200, 1
    assert (again.run().summary['status'], again.delivered(), again.listed()) == ('SUCCEEDED', all_but(6000), [])


def test_a_graceful_abort_stops_the_workers_within_its_thirty_seconds():
    job = trial(6000, 3, **SAFE, batchSize=100)
    job.abort_after_secs = 20
    job.run()
    assert (job.summary['status'], job.left_alive, job.summary['items']['done']) == ('ABORTED', [], 300)
    assert job.ended_at < job.platform.workers()[0].began + 30


def test_the_checkpoint_does_not_grow_with_items_or_runs():
    def largest(items):
        job = trial(items, 4, Platform(Worker(Profile((0, 1e-4)), row_every=10**9)), batchSize=1000)
        sizes = []
        job.platform.on_start = lambda run: sizes.append(len(job.platform.records[OWN_STORE, 'CHECKPOINT']))
        job.run()
        return max(sizes)

    assert max(largest(20_000), largest(200_000)) < 50_000


@pytest.mark.parametrize(
    ('change', 'told'),
    [
        ({'format_version': 99}, 'newer spawn-workers'),
        ({'head': None}, 'damaged'),
        ({'log_pages': 3}, 'damaged'),
        ({'log_tail': [['DROP TABLE nothing', [[]]]]}, 'damaged'),
        ({'log_tail': [["ATTACH 'other.sqlite' AS other", None]]}, 'damaged'),
    ],
)
def test_a_checkpoint_that_is_not_this_jobs_is_refused(change, told):
    job = trial(4, 2).run()
    job.platform.records[OWN_STORE, 'CHECKPOINT'] = json.dumps(job.platform.record('CHECKPOINT') | change).encode()
    assert told in job.run().summary['message']
    assert len(job.platform.runs) == 2


def test_a_checkpoint_of_another_input_is_refused():
    job = trial(4, 2).run()
    job.given['deduplicate'] = True
    assert 'another list' in job.run().summary['message']
    assert len(job.platform.runs) == 2


def test_a_worker_that_dies_without_a_row_on_any_bad_item_is_not_called_broken():
    """The worker writes its rows at its end, so no run of several items shows that it works."""
    bad = range(5, 640, 20)
    platform = Platform(Worker(talks=False, crashes_after=lambda run: 0 if set(bad) & set(run.items) else None))
    job = trial(640, 2, platform, **ISOLATE).run()
    assert (job.summary['status'], job.listed(), job.delivered()) == ('PARTIAL', list(bad), all_but(640, bad))


def test_a_worker_that_dies_at_random_fails_few_of_its_items():
    platform = naming(crashes_after=lambda run: 0 if random.Random(7 * run.ordinal).random() < 0.5 else None)
    assert len(trial(300, 4, platform, **RECOMMENDED, batchSize=10).run().listed()) <= 6


def test_a_leak_that_kills_runs_before_their_memory_was_sampled_is_outlived():
    platform = naming(0.0005, leak_mb=3, startup_secs=lambda run: 0.1)
    assert is_whole(trial(6000, 2, platform, **RECOMMENDED | {'maxWorkerMemoryMbytes': None}).run(), 6000)
    assert sum(run.exit_code == 137 for run in platform.workers()) <= 6
