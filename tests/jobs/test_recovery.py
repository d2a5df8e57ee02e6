"""Lost rows, failing reports, stops and resurrections."""

import asyncio
import json

import pytest
from outcomes import ISOLATE, RECOMMENDED, SAFE, after_start, age, all_but, is_whole, naming, output, tries, warned
from simulation import oracle
from simulation.driver import trial
from simulation.platform import Platform
from simulation.wire import Refusal
from simulation.world import Profile, Worker, url_of

from spawn_workers.ranges.reporting import reporter


def test_a_retry_with_shared_output_doubles_rows_and_says_so():
    job = trial(20, 1, Platform(Worker(crashes_after=lambda run: 5 if run.ordinal == 1 else None)), maxRetries=1).run()
    assert job.delivered() == all_but(20) | all_but(5, rows=2)
    assert 'are doubled' in warned(job)


def test_the_rows_of_a_probe_stay_out_of_a_shared_output():
    job = trial(40, 2, Platform(Worker(poison={20})), maxRetries=1, abortOthers=False).run()
    assert any(len(run.items) == 1 and run.rows for run in job.platform.workers())
    assert job.delivered() == all_but(20)


def test_the_platform_never_restarts_a_run_whose_rows_are_delivered_once():
    assert trial(4, 1, **SAFE).run().platform.workers()[0].options['restartOnError'] == 'false'


def test_a_run_that_is_killed_far_below_its_memory_limit_has_not_run_out():
    job = trial(200, 1, **SAFE, maxWorkerMemoryMbytes=4096)

    def kill(run):
        run.memory_mb = lambda: 100
        run.finish('FAILED', 137)

    after_start(job, 1, 8, kill)
    assert is_whole(job.run(), 200)
    assert [(run.memory, len(run.items)) for run in job.platform.workers()] == [(1024, 200)] * 2
    assert 'memory' not in warned(job)


def test_rows_arrive_in_the_order_in_which_runs_end():
    job = trial(20, 2, Platform(Worker(Profile((10, 3), (0, 0.1)))), **SAFE).run()
    assert [row['n'] for row in output(job)] == [*range(10, 20), *range(10)]


@pytest.mark.parametrize('names', [True, False])
def test_rows_that_take_minutes_to_become_readable_are_waited_for(names):
    job = trial(20, 2, Platform(Worker(names=names)), **SAFE)
    job.platform.on_start = lambda run: setattr(job.platform, 'read_lag_secs', 540 * (run.ordinal == 2))
    assert is_whole(job.run(), 20)
    assert len(job.platform.runs) == 2


def test_items_whose_rows_were_deleted_before_delivery_are_failed():
    job = trial(40, 2, **SAFE, abortOthers=False)
    after_start(job, 1, 3.9, lambda run: job.platform.datasets.pop(run.output.id))
    lost = list(job.run().platform.workers()[0].items)
    assert (job.summary['status'], job.listed(), job.delivered()) == ('FAILED', lost, all_but(40, lost))


def test_with_items_field_no_dataset_of_a_run_is_deleted():
    job = trial(20, 2, naming(inline='startUrls'), itemsField='startUrls').run()
    assert is_whole(job, 20)
    assert all(run.default_dataset.id in job.platform.datasets for run in job.platform.workers())


@pytest.mark.parametrize(
    ('keeps_user_agent', 'strict'), [(True, True), (False, False), (False, True)], ids=['agent', 'input', 'items']
)
def test_a_start_whose_reply_was_lost_is_found(keeps_user_agent, strict):
    worker = Worker(inline='startUrls' if strict else None, strict=strict)
    platform = Platform(worker, keeps_user_agent=keeps_user_agent, loss_rate=0.4)
    assert is_whole(trial(60, 2, platform, **SAFE, batchSize=10, itemsField=worker.inline).run(), 60)
    assert len(platform.runs) == 6


def test_an_older_run_with_the_same_items_is_not_taken_for_a_start_that_was_lost():
    platform = Platform(Worker(inline='startUrls', strict=True), keeps_user_agent=False)
    job, start = trial(4, 1, platform, itemsField='startUrls'), platform._start

    def lose_first_start(request):
        platform._start = start
        older = platform.add_run(json.loads(request.body), {}, foreign=True)
        older.began -= 30
        raise Refusal(502, 'lost', 'Bad gateway')

    platform._start = lose_first_start
    assert is_whole(job.run(), 4)
    assert len(platform.workers()) == 1


def test_a_run_that_ended_with_its_job_uses_no_retry():
    """The job dies, and its webhook aborts the worker."""
    job = trial(1000, 1, outputMode='exactlyOnce')
    job.kills = [150]
    job.platform.on_start = lambda run: run.ordinal == 1 and job.platform.loop.create_task(abort_when_killed(run))

    async def abort_when_killed(run):
        try:
            await asyncio.Event().wait()
        finally:
            run.finish('ABORTED', None)

    assert is_whole(job.run(), 1000)
    assert [run.status for run in job.platform.workers()] == ['ABORTED', 'SUCCEEDED']


def test_a_resurrection_with_other_input_urls_is_refused():
    job = trial(None, 1, inputUrls=[url_of(1), url_of(2)]).run()
    job.given['inputUrls'] = [url_of(1), url_of(3)]
    assert 'another list, worker or output' in job.run().summary['message']


def test_a_resurrected_job_keeps_the_build_that_it_began_with():
    job = trial(400, 2, **SAFE)
    job.abort_after_secs, job.resurrections = 10, 1
    moved = {'taggedBuilds': {'latest': {'buildId': 'build', 'buildNumber': '0.2.0'}}}
    job.platform.on_start = lambda run: job.platform.actor.update(moved)
    assert is_whole(job.run(), 400)
    assert [run.options['build'] for run in job.platform.workers()] == ['0.1.7'] * 4


def test_a_job_that_was_killed_reattaches_to_its_workers():
    job = trial(1000, 2, **SAFE)
    job.kills, lives = [200], []
    job.platform.on_start = lambda run: lives.append(job.lives)
    assert is_whole(job.run(), 1000)
    assert (job.lives, lives) == (2, [1, 1])


@pytest.mark.parametrize('key', ['REPORT', 'FAILURES', 'OUTPUT', 'SUMMARY', 'MEMORY-REPORT-1'])
def test_a_refused_report_never_fails_the_job(key, caplog):
    assert is_whole(trial(20, 2, Platform(forbidden=(f'.*/{key}',)), **SAFE).run(), 20)
    assert 'could not be written' in caplog.text


def test_one_exception_in_a_report_does_not_end_the_status_message(monkeypatch):
    progress, faults = reporter.progress, [ValueError('odd')]

    def fails_once(view):
        if faults:
            raise faults.pop()
        return progress(view)

    monkeypatch.setattr(reporter, 'progress', fails_once)
    job = trial(400, 2).run()
    assert is_whole(job, 400)
    assert any('2 workers running' in message for message in job.messages)


@pytest.mark.parametrize(('retries', 'status'), [(0, 'FAILED'), (1, 'SUCCEEDED')])
@pytest.mark.parametrize('given', [{}, {'maxCostUsd': 5}])
def test_a_run_that_someone_aborts_is_an_ordinary_failure(retries, status, given):
    job = trial(40, 2, outputMode='exactlyOnce', maxRetries=retries, **given)
    after_start(job, 1, 2.5, lambda run: run.abort())
    assert job.run().summary['status'] == status
    assert retries or 'ended ABORTED' in job.summary['message']
    assert 'limit' not in warned(job)


def test_a_range_that_times_out_while_advancing_is_recut_without_a_retry():
    """The one retry is needed for a crash. With shared output, nothing stops the run before its timeout."""
    worker = Worker(Profile((0, 4)), crashes_after=lambda run: 0 if run.ordinal == 2 else None)
    job = trial(20, 1, Platform(worker, worker_timeout_secs=40), splitStrategy='balanced', maxRetries=1).run()
    assert (job.summary['status'], job.delivered().keys()) == ('SUCCEEDED', set(range(20)))
    assert [run.status for run in job.platform.workers()][:3] == ['TIMED-OUT', 'FAILED', 'SUCCEEDED']


def test_an_even_range_that_times_out_uses_its_retries():
    job = trial(100, 1, Platform(Worker(Profile((0, 1))), worker_timeout_secs=20), **SAFE).run()
    assert [run.status for run in job.platform.workers() if len(run.items) > 1] == ['TIMED-OUT'] * 3
    assert 'raise workerOptions.timeoutSecs' in job.summary['message']


@pytest.mark.parametrize(('own_secs', 'expected_secs'), [(50, 50), (5000, 600), (0, 600)])
def test_a_workers_timeout_is_the_smaller_of_its_own_and_the_jobs(own_secs, expected_secs):
    job = trial(4, 1, Platform(worker_timeout_secs=own_secs))
    job.timeout_secs = 600
    assert job.run().platform.workers()[0].options['timeout'] == pytest.approx(expected_secs, abs=3)


@pytest.mark.parametrize(('timeout_secs', 'ahead_secs'), [(40, 8), (300, 30), (1500, 120)])
def test_a_job_stops_a_tenth_of_its_timeout_ahead(timeout_secs, ahead_secs):
    job = trial(200, 1, Platform(Worker(Profile((0, 10)))))
    job.timeout_secs = timeout_secs
    assert job.run().summary['stoppedBy'] == 'timeout'
    assert age(job.platform.workers()[0].ended) == pytest.approx(timeout_secs - ahead_secs + 1, abs=1)


def test_an_abort_delivers_what_the_live_runs_had_finished():
    job = trial(2000, 2, naming(), **SAFE, batchSize=200)
    job.abort_after_secs = 35
    assert job.run().summary['items']['done'] > 500
    assert job.delivered() == all_but(2000, job.listed())


def test_on_an_abort_the_summary_is_written_before_the_items_are_listed():
    job, seen = trial(2000, 2, Platform(latency_secs=0.5), **SAFE), []
    job.abort_after_secs, push = 20, job.platform._push
    job.platform._push = lambda *rows: (seen.append(job.platform.record('SUMMARY')), push(*rows))
    assert len(job.run().listed()) == 2000
    assert (seen[-1]['status'], seen[-1]['failedItemsDatasetId']) == ('ABORTED', None)


@pytest.mark.parametrize(('given', 'listed'), [(SAFE, []), (ISOLATE, [5])])
def test_a_resurrection_tries_failed_ranges_again_but_not_isolated_items(given, listed):
    job = trial(40, 2, Platform(Worker(poison={5})), **given, abortOthers=False).run()
    assert job.summary['status'] == ('PARTIAL' if listed else 'FAILED')
    job.platform.worker.poison = set()
    assert (job.run().listed(), job.delivered(), tries(job, 30)) == (listed, all_but(40, listed), 1)


@pytest.mark.parametrize('key', ['inputUrlsDatasetId', 'workerActorId', 'outputDatasetId'])
def test_another_list_worker_or_output_is_refused_and_the_reports_stay(key):
    job = trial(40, 2, Platform(Worker(poison={5})), **ISOLATE).run()
    failures, runs = job.platform.record('FAILURES'), len(job.platform.runs)
    job.given[key] = 'other'
    assert 'another list, worker or output' in job.run().summary['message']
    assert (job.platform.record('FAILURES'), len(job.platform.runs), job.listed()) == (failures, runs, [5])
    assert job.platform.record('SUMMARY') == job.summary


def test_memory_that_was_raised_as_advised_counts_after_a_resurrection():
    job = trial(40, 2, Platform(Worker(base_mb=1500)), **SAFE).run()
    assert 'raise workerOptions.memoryMbytes' in job.summary['message']
    job.given['workerOptions'] = {'memoryMbytes': 2048}
    assert is_whole(job.run(), 40)


def test_a_leak_is_outlived_after_a_resurrection_with_other_memory():
    job = trial(6000, 2, Platform(Worker(leak_mb=1.5)), **SAFE, splitStrategy='balanced')
    job.abort_after_secs = 5
    job.run()
    job.abort_after_secs, job.given['workerOptions'] = None, {'memoryMbytes': 2048}
    assert is_whole(job.run(), 6000)
    assert sum(run.exit_code == 137 for run in job.platform.workers()) <= 2


def test_a_budget_that_was_raised_counts_after_a_resurrection():
    job = trial(200, 2, Platform(row_usd=0.01), **SAFE, maxCostUsd=1).run()
    assert job.summary['stoppedBy'] == 'budget'
    job.given['maxCostUsd'] = 5
    assert is_whole(job.run(), 200)


def test_a_resurrected_worker_of_an_empty_dataset_keeps_its_offset():
    job = trial(0, 3, abortOthers=False)
    after_start(job, 2, 1, lambda run: run.finish('FAILED', 1))
    assert job.run().summary['status'] == 'FAILED'
    assert job.run().summary['status'] == 'SUCCEEDED'
    _, failed, _, again = [(run.input['workerId'], run.input['offset']) for run in job.platform.workers()]
    assert failed == again == (again[1] + 1, again[1])


def test_a_failed_check_of_the_simulation_gives_the_items_history():
    job = trial(40, 4, naming(), **RECOMMENDED, uniqueBy=None).run()
    [run] = [run for run in job.platform.workers() if 17 in run.items]
    rows = job.platform.own_dataset.rows
    rows[[row['n'] for row in output(job)].index(17)] = b'{}'
    with pytest.raises(AssertionError, match=r'ended SUCCEEDED\nitem 17 is lost') as caught:
        oracle.check(job, 40)
    assert [each for each in job.platform.runs if f'{each} had it' in str(caught.value)] == [run.id]
