"""Speed, limits, memory and money. All times are virtual."""

import itertools
import json
import random
import re

import pytest
from outcomes import age, is_whole
from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Profile, Worker

FAST = {'outputMode': 'exactlyOnce', 'maxRetries': 2, 'splitStrategy': 'balanced'}
PER_EVENT = {'pricingInfos': [{'pricingModel': 'PAY_PER_EVENT', 'startedAt': '2020-01-01T00:00:00Z'}]}


def peak(runs):
    return max(sum(other.began <= run.began < other.ended for other in runs) for run in runs)


@pytest.mark.parametrize('talks', [True, False])
@pytest.mark.parametrize(
    ('worker', 'goal'),
    [
        ({}, 1.15),
        ({'profile': Profile((400, 1), (0, 0.1))}, 1.3),
        ({'profile': Profile((1700, 0.1), (400, 1), (0, 0.1))}, 1.3),
        ({'slowdown': lambda run: 10 if run.ordinal == 12 else 1}, 1.3),
        ({'hangs_after': lambda run: 5 if run.ordinal == 12 else None}, 1.3),
    ],
)
def test_balanced_comes_close_to_the_least_time(worker, goal, talks):
    worker = Worker(**worker, startup_secs=lambda run: 0.7, talks=talks)
    job = trial(4000, 8, Platform(worker, count_lag_secs=0.5, read_lag_secs=0.2, abort_secs=0.3), **FAST).run()
    runs, least_secs = job.platform.workers(), 0.7 + worker.profile.secs_until(4000) / 8
    assert is_whole(job, 4000)
    assert job.platform.own_dataset.times[-1] - runs[0].began <= goal * least_secs
    assert sum(run.secs() for run in runs) <= 1.35 * 8 * least_secs
    assert (job.summary['cost']['discardedUsd'] > 0) == (job.summary['runs']['discarded'] > 0)


@pytest.mark.parametrize('given', [{'outputMode': 'shared'}, {}])
def test_nothing_is_raced_where_discarded_work_would_be_doubled_or_paid_for(given):
    worker = Worker(slowdown=lambda run: 10 if run.ordinal == 6 else 1)
    job = trial(4000, 4, Platform(worker, actor={} if given else PER_EVENT), **FAST | given).run()
    assert is_whole(job, 4000)
    assert {run.status for run in job.platform.workers()} == {'SUCCEEDED'}


@pytest.mark.parametrize('seed', range(8))
@pytest.mark.parametrize('lag_secs', [1, 5])
def test_no_run_is_stopped_because_its_count_moves_from_its_rows_to_its_status(lag_secs, seed):
    dice = random.Random(seed)
    pages = Profile(*[(1, dice.uniform(0.5, 0.7)) for _ in range(1000)])
    worker = Worker(pages, names=True, status_secs=10, startup_secs=lambda run: dice.uniform(1, 1.5))
    job = trial(1000, 4, Platform(worker, count_lag_secs=lag_secs), **FAST).run(seed)
    assert (job.summary['isComplete'], len(job.platform.runs)) == (True, 4)


def test_the_time_left_includes_the_start_ups_to_come():
    job, shown = trial(1000, 2, Platform(Worker(startup_secs=lambda run: 10)), **FAST, batchSize=10), []
    job.meanwhile = lambda job, loop: loop.call_later(100, lambda: shown.append(job.messages[-1]))
    left_secs = job.run().summary['time']['secs'] - 100
    assert 60 * int(re.search(r'about (\d+) min', shown[0])[1]) == pytest.approx(left_secs, rel=0.25)


def test_ranges_are_sized_to_end_before_the_workers_timeout():
    job = trial(4000, 4, Platform(Worker(Profile((0, 0.2))), worker_timeout_secs=60), **FAST | {'maxRetries': 0}).run()
    assert is_whole(job, 4000)
    assert all(run.status != 'TIMED-OUT' for run in job.platform.workers())


@pytest.mark.parametrize('tells_limits', [True, False])
def test_workers_wait_for_capacity_without_hammering(tells_limits):
    job = trial(2400, 12, Platform(account_mbytes=4096, tells_limits=tells_limits)).run()
    assert is_whole(job, 2400)
    assert peak(job.platform.workers()) == 3
    assert job.platform.refused_starts <= (0 if tells_limits else 30)
    assert any('Others wait' in message for message in job.messages)


def test_capacity_that_another_run_frees_is_taken():
    job = trial(8000, 4, Platform(account_mbytes=8192))
    given = {'inputDatasetId': job.given['inputUrlsDatasetId'], 'offset': 0, 'limit': 300}
    job.meanwhile = lambda *_: job.platform.add_run(given, {'memory': 7168}, foreign=True)
    assert is_whole(job.run(), 8000)
    assert peak(job.platform.workers()) == 4


def test_workers_are_added_as_long_runs_prove_healthy():
    runs = trial(80_000, 8, Platform(Worker(row_every=1000)), desiredWorkers=2).run().platform.workers()
    assert sum(run.began < runs[0].began + 5 for run in runs) == 2
    assert peak(runs) == 8


def test_starts_are_spread_and_the_rate_is_shared():
    runs = trial(4000, 4, maxStartsPerMinute=20, maxRequestsPerMinute=1000).run().platform.workers()
    assert all(2.95 < b.began - a.began < 3.5 for a, b in itertools.pairwise(runs))
    assert [run.input['maxRequestsPerMinute'] for run in runs] == [250] * 4


def test_calls_and_records_stay_bounded_with_many_runs(monkeypatch):
    monkeypatch.setattr('spawn_workers.store.on_ranges.attempts.RECORD_BYTES_MAX', 200_000)
    job = trial(
        700_000, 250, Platform(Worker(Profile((0, 1e-4)), lambda run: 0.5, row_every=10**9)), batchSize=1000
    ).run()
    output = job.platform.record('OUTPUT')
    assert job.platform.calls.total() <= 6 * 700
    assert [key for key, _ in output] == list(range(700))
    assert len(json.dumps(output, separators=',:')) <= 200_000
    assert all('finishedAt' in run and 'stats' not in run for _, run in output)


@pytest.mark.parametrize(('mode', 'talks'), [('shared', True), ('shared', False), ('exactlyOnce', False)])
@pytest.mark.parametrize(('leak_mb', 'verdict'), [(0, 'stable'), (0.1, 'leak')])
def test_memory_verdicts_need_no_help_from_the_worker(mode, talks, leak_mb, verdict, caplog):
    job = trial(10_000, 2, Platform(Worker(leak_mb=leak_mb, talks=talks)), outputMode=mode).run()
    report = job.platform.record('MEMORY-REPORT-1')
    assert report['verdict'] == job.summary['memory']['verdict'] == verdict
    assert report['growthMbPer1kItems'] == pytest.approx(leak_mb * 1000, abs=10)
    assert ('Memory leak' in caplog.text) == bool(leak_mb)
    assert report['itemsUntilLimit'] == (pytest.approx(9240, rel=0.1) if leak_mb else None)


def test_a_leak_is_logged_while_its_run_is_alive(caplog):
    job = trial(10_000, 2, Platform(Worker(leak_mb=0.1, talks=False)))
    job.abort_after_secs = 300
    job.meanwhile = lambda _, loop: loop.call_later(299, lambda: seen.append(caplog.text))
    seen = []
    job.run()
    assert 'Memory leak' in seen[0]


@pytest.mark.parametrize(('strategy', 'talks'), [('even', False), ('balanced', True), ('balanced', False)])
def test_a_leak_is_outlived_by_shorter_ranges(strategy, talks):
    given = FAST | {'splitStrategy': strategy, 'isolateFailures': True, 'maxWorkerMemoryMbytes': 4096}
    job = trial(12_000, 4, Platform(Worker(leak_mb=1.5, talks=talks)), **given).run()
    assert is_whole(job, 12_000)
    assert {run.memory for run in job.platform.workers()} == {1024}
    assert sum(run.exit_code == 137 for run in job.platform.workers()) <= 4
    assert job.summary['memory']['verdict'] == 'leak'


def test_a_leak_verdict_shortens_the_ranges_before_any_run_dies():
    """The first range is short by chance. At its speed, the timeout alone would allow ranges that the leak kills."""
    platform = Platform(Worker(Profile((0, 0.2)), leak_mb=1), worker_timeout_secs=1000)
    assert is_whole(trial(2500, 1, platform, splitStrategy='balanced').run(), 2500)


def test_with_shared_output_and_no_retries_only_later_ranges_outlive_a_leak():
    job = trial(3000, 1, Platform(Worker(leak_mb=1.5)), batchSize=1000, abortOthers=False).run()
    assert (job.listed(), max(job.delivered().values())) == (list(range(1000)), 1)
    assert job.summary['runs']['failed'] == 1


def test_a_worker_that_needs_more_memory_gets_it_once_for_the_job():
    job = trial(400, 2, Platform(Worker(base_mb=3000)), **FAST, batchSize=50, maxWorkerMemoryMbytes=8192).run()
    assert is_whole(job, 400)
    assert max(run.memory for run in job.platform.workers()) == 4096
    assert sum(run.exit_code == 137 for run in job.platform.workers()) <= 4
    assert [each['memoryMbytes'] for each in job.platform.record('MEMORY-REPORT-1')['attempts']] == [1024, 2048, 4096]


def test_too_little_memory_is_not_taken_for_bad_urls():
    job = trial(400, 2, Platform(Worker(base_mb=3000)), **FAST, isolateFailures=True).run()
    assert 'maxWorkerMemoryMbytes' in job.summary['message']
    assert len(job.platform.runs) <= 12


@pytest.mark.parametrize(('cap', 'cost_lag'), [(2, 0), (10, 9)])
@pytest.mark.parametrize('given', [FAST, {'outputMode': 'exactlyOnce'}, {}])
def test_a_budget_is_mostly_used_and_never_overrun(given, cap, cost_lag):
    job = trial(4000, 4, Platform(gb_sec_usd=0.1, cost_lag_secs=cost_lag), **given, maxCostUsd=cap * 2.5 / 2).run()
    assert job.summary['status'] == 'ABORTED'
    assert 'maxCostUsd' in job.summary['message']
    assert job.platform.spent_usd() <= 1.1 * cap * 1.25
    assert job.delivered().keys() | set(job.listed()) == set(range(4000))
    if cap > 2:
        assert job.platform.spent_usd() >= 0.8 * cap * 1.25
        assert job.summary['items']['done'] >= 0.4 * cap * 125


@pytest.mark.parametrize('tells_cost', [True, False])
def test_a_budget_that_suffices_finishes_the_job(tells_cost):
    job = trial(4000, 4, Platform(gb_sec_usd=0.01, tells_cost=tells_cost), **FAST, maxCostUsd=9).run()
    assert is_whole(job, 4000)
    assert (job.summary['cost']['usd'] is None) == (not tells_cost)


def test_the_job_stops_before_the_monthly_usage_runs_out():
    job = trial(12_000, 4, Platform(gb_sec_usd=0.01, monthly_usd=10), **FAST).run()
    assert 'monthly usage' in job.summary['message']
    assert 8 < job.platform.spent_usd() < 10
    assert sorted([*job.delivered().elements(), *job.listed()]) == list(range(12_000))


def test_no_run_carries_hours_of_work_and_rows_arrive_as_the_job_goes():
    job = trial(600, 1, Platform(Worker(Profile((0, 20)))), **FAST, memorySampleSecs=120)
    job.env_fields = {'progress_secs': 60}
    assert is_whole(job.run(), 600)
    assert max(run.secs() for run in job.platform.workers()) < 2 * 3600
    assert age(job.platform.own_dataset.times[0]) < 2 * 3600


def test_the_first_worker_of_a_million_items_starts_within_ten_seconds():
    def leave():
        raise SystemExit

    job = trial(1_000_000, 32, Platform(latency_secs=0.1), **FAST)
    job.platform.on_start = lambda run: run.ordinal == 1 and job.platform.loop.call_soon(leave)
    with pytest.raises(SystemExit):  # The rest of the job would take long, and show nothing more.
        job.run()
    assert age(job.platform.workers()[0].began) <= 10


def test_the_second_run_of_a_range_that_hung_is_shared_out_once_the_others_are_idle():
    worker = Worker(Profile((0, 2)), names=True, hangs_after=lambda run: 500 if run.ordinal == 3 else None)
    job = trial(8000, 8, Platform(worker), splitStrategy='balanced', outputMode='exactlyOnce', maxRetries=2).run()
    assert is_whole(job, 8000)
    assert job.summary['time']['secs'] < 1.25 * 2000
