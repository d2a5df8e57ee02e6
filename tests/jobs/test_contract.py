"""What callers and workers of the original rely on."""

import base64
import json
import re

import pytest
from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Profile, Worker, url_row

from spawn_workers import clock


def test_workers_get_their_ranges_and_output_lists_their_runs():
    job = trial(10, 3, parentRunId='mum', workerInput={'colour': 'red', 'limit': 1}, workerTaskId=None).run()
    runs = sorted(job.platform.workers(), key=lambda run: run.items[0])
    assert [(run.input['workerId'], run.input['offset'], run.input['limit']) for run in runs] == [
        (1, 0, 3),
        (2, 3, 3),
        (3, 6, 4),
    ]
    shared = {
        'colour': 'red',
        'inputDatasetId': job.given['inputUrlsDatasetId'],
        'outputDatasetId': job.platform.own_dataset.id,
        'parentRunId': 'mum',
        'isWorker': True,
        'emptyDataset': False,
    }
    assert all(shared.items() <= run.input.items() for run in runs)
    assert [(key, run['id'], run['status']) for key, run in job.platform.record('OUTPUT')] == [
        (key, run.id, 'SUCCEEDED') for key, run in enumerate(runs)
    ]
    assert (job.summary['status'], job.summary['rows'], job.summary['rowsPerItem']) == ('SUCCEEDED', 10, 1)
    assert job.summary['warnings'] == ['These keys of workerInput are overwritten for each worker: limit.']
    assert job.platform.record('MEMORY-REPORT-3')['peakMb'] == 100
    assert job.summary['cost']['usd'] == pytest.approx(job.platform.spent_usd(), abs=1e-6)


def test_fewer_items_than_workers_start_fewer_workers():
    assert [run.input['limit'] for run in trial(2, 5).run().platform.workers()] == [1, 1]


def test_an_empty_dataset_starts_every_worker():
    job = trial(0, 3, splitStrategy='balanced').run()
    seen = sorted(
        (run.input['offset'], run.input['limit'], run.input['emptyDataset']) for run in job.platform.workers()
    )
    assert seen == [(0, 1, True), (1, 1, True), (2, 1, True)]
    assert (job.summary['status'], job.summary['items']['total']) == ('SUCCEEDED', 0)


@pytest.mark.parametrize(('count_lag', 'read_lag'), [(5, 0), (5, 4), (0, 20)])
@pytest.mark.parametrize('there', [0, 70])
def test_rows_pushed_just_before_the_call_are_not_skipped(count_lag, read_lag, there):
    job = trial(there, 2, Platform(count_lag_secs=count_lag, read_lag_secs=read_lag))
    source = job.platform.datasets[job.given['inputUrlsDatasetId']]
    job.meanwhile = lambda *_: source.add([url_row(index) for index in range(there, 100)], clock.now())
    assert job.run().delivered() == dict.fromkeys(range(100), 1)


def test_options_reach_every_run_in_both_spellings():
    hooks = [{'eventTypes': ['ACTOR.RUN.FAILED'], 'requestUrl': 'https://hooks.test/'}]
    options = {'memory': 256, 'timeout': 9000, 'maxItems': 5, 'webhooks': hooks, 'waitSecs': 1, 'colour': 1}
    job = trial(4, 2, workerOptions=options)
    job.timeout_secs = 600
    for run in job.run().platform.workers():
        assert (run.memory, run.options.get('timeout'), run.options['maxItems']) == (256, 9000, 5)
        assert json.loads(base64.b64decode(run.options['webhooks'])) == hooks
    unknown, outlasts = job.summary['warnings']
    assert unknown == 'workerOptions.colour is unknown and was ignored.'
    assert 'lets a worker outlast this job' in outlasts


def test_a_new_output_name_is_created_and_the_task_wins():
    job = trial(6, 2, outputDatasetId='results', workerActorId='unknown', workerTaskId='task').run()
    assert job.platform.datasets[job.summary['outputDatasetId']].name == 'results'
    assert job.platform.calls['POST', 'actor-tasks', 'runs'] == 2


@pytest.mark.parametrize('user', ['me', 'other'])
def test_with_another_accounts_token_the_output_is_in_that_account(user):
    job = trial(6, 2, token='secret')
    job.platform._users = lambda *_: {'id': user}
    assert job.run().delivered() == dict.fromkeys(range(6), 1)
    assert (job.summary['outputDatasetId'] == job.platform.own_dataset.id) == (user == 'me')


@pytest.mark.parametrize('kills', [[], [60], [75], [90], [110]])
def test_fire_and_forget_leaves_the_workers_running(kills):
    job = trial(6000, 3, fireAndForget=True)
    job.timeout_secs, job.kills = 60, kills
    assert job.run().summary['status'] == 'STARTED'
    assert len(job.left_alive) == len(job.platform.record('OUTPUT')) == 3
    assert all(run.options.get('timeout') is None for run in job.left_alive)


@pytest.mark.parametrize(('abort_others', 'done'), [(True, 0), (False, 200)])
def test_a_failed_worker_is_named(abort_others, done, caplog):
    job = trial(300, 3, Platform(Worker(poison={105})), abortOthers=abort_others).run()
    failed = next(run for run in job.platform.workers() if run.status == 'FAILED')
    assert job.summary['status'] == 'FAILED'
    assert job.summary['items'] == {'total': 300, 'done': done, 'failed': 100, 'running': 0, 'waiting': 200 - done}
    assert (
        f'(items 100 to 199) ended FAILED with exit code 1: https://console.apify.com/view/runs/{failed.id}'
        in caplog.text
    )
    assert f'{failed.id}\n    boom' in caplog.text
    [entry] = job.platform.record('FAILURES')['ranges']
    assert (entry['runId'], entry['log'], entry['urls'][0]) == (failed.id, ['ERROR: boom'], 'https://shop.test/100')
    assert len(job.listed()) == 300 - done


@pytest.mark.parametrize('mode', ['shared', 'exactlyOnce'])
def test_a_worker_that_writes_to_its_own_dataset_is_noticed(mode):
    job = trial(10, 2, outputMode=mode)

    def misdirect(run):
        run.output.writers.remove(run)
        run.output = run.default_dataset
        run.output.writers.append(run)

    job.platform.on_start = misdirect
    warnings = ' '.join(job.run().summary['warnings'])
    assert 'own default dataset' in warnings
    assert 'The output did not grow' in warnings


def test_rows_that_fall_short_and_failed_requests_are_told():
    job = trial(200, 2, Platform(Worker(row_every=5, talks=False)))
    statistics = b'{"requestsFinished": 97, "requestsFailed": 3}'
    job.platform.on_start = lambda run: job.platform.records.update(
        {(run.store_id, '__CRAWLER_STATISTICS_0'): statistics}
    )
    warnings = ' '.join(job.run().summary['warnings'])
    assert job.summary['failedRequests'] == 6
    assert 'gave up on 6 requests' in warnings
    assert 'Set outputMode to exactlyOnce to have the missing items named' in warnings
    assert '200 items gave only 40 rows.' in warnings


def test_the_status_shows_progress_time_and_projected_cost():
    job = trial(4000, 2, Platform(Worker(Profile((0, 0.05)))), batchSize=500).run()
    wanted = r'of 4,000 items done, [\d,]+ left, 2 workers running, [\d.]+/s, about .* to go, .* projected'
    assert any(re.search(wanted, each) for each in job.messages)


def test_a_single_item_that_fails_is_logged_by_its_url(caplog):
    trial(3, 3, Platform(Worker(poison={1}))).run()
    assert 'Range 2 ("https://shop.test/1", item 1) ended FAILED' in caplog.text
