"""A job that is left alone: stalls, outages, runaway isolation, and the cost of its own records."""

import itertools
import math
import re
import time

import pytest
from outcomes import ISOLATE, RECOMMENDED, SAFE, age, all_but, is_whole, naming, tries, warned
from simulation.driver import trial
from simulation.platform import Platform
from simulation.wire import Refusal
from simulation.world import Profile, Worker, url_of

from spawn_workers import clock


@pytest.mark.parametrize('names', [True, False])
def test_a_page_that_never_answers_is_stopped_and_named(names):
    platform = Platform(Worker(names=names, hung={70}))
    job = trial(200, 2, platform, **ISOLATE, stallSecs=20, toleratedFailedItems=1).run()
    assert (job.summary['status'], job.listed(), job.delivered()) == ('PARTIAL', [70], all_but(200, {70}))
    assert 'stood still' in platform.record('FAILURES')['ranges'][0]['reason']
    assert all(20 < run.secs() < 60 for run in platform.workers() if 70 in run.items)
    assert not names or job.work() <= 200 + 70  # The items before it run again.


def test_a_stall_is_noticed_with_no_setting():
    job = trial(200, 2, naming(hangs_after=lambda run: 50 if run.ordinal == 1 else None), **SAFE).run()
    assert is_whole(job, 200)
    assert 180 < job.platform.workers()[0].secs() < 300


@pytest.mark.parametrize(
    ('worker', 'given', 'why'),
    [
        (Worker(hung={70}), {}, 'running it again would double its rows'),
        (Worker(hangs_after=lambda run: 0, talks=False), SAFE, 'the worker has never shown any'),
    ],
)
def test_a_still_run_that_may_not_be_stopped_gets_a_warning_and_no_time_left(worker, given, why, caplog):
    job = trial(200, 2, Platform(worker), **given, stallSecs=20)
    job.abort_after_secs = 120
    assert max(run.secs() for run in job.run().platform.workers()) > 115
    assert f'is left running because {why}' in caplog.text
    assert 'to go' not in [message for message in job.messages if 'running' in message][-1]


def outage_job(kind, until, names=True, **given):
    platform = Platform(Worker(Profile((0, 0.5)), names=names), outage=(30, until, kind))
    return trial(800, 4, platform, **RECOMMENDED | {'batchSize': 25} | given)


@pytest.mark.parametrize(('kind', 'names'), [('crash', True), ('crash', False), ('block', True)])
def test_a_job_pauses_for_an_outage_and_no_item_fails(kind, names):
    job = outage_job(kind, 400, names, maxRetries=0).run()
    assert is_whole(job, 800)
    assert any('Waiting up to' in message for message in job.messages)
    probes = [run for run in job.platform.workers() if 100 < age(run.began) < 400]
    pauses = [later.began - run.began for run, later in itertools.pairwise(probes)]
    assert {len(run.items) for run in probes} == {1}
    assert len(pauses) > 2
    assert pauses == sorted(pauses)
    assert pauses[-1] > 1.5 * pauses[0]
    _probe, *after = [run for run in job.platform.workers() if age(run.began) > 400]
    alive = [sum(other.began <= run.began + 0.5 < other.ended for other in after) for run in after]
    assert (alive[0], max(alive)) == (2, 4)


@pytest.mark.parametrize(('kind', 'names'), [('crash', False), ('block', True)])
def test_what_failed_for_good_in_an_outage_is_given_back(kind, names):
    platform = Platform(Worker(Profile((0, 0.5)), names=names), outage=(30, 100, kind))
    assert is_whole(trial(200, 2, platform, outputMode='exactlyOnce', batchSize=20).run(), 200)


def test_a_run_that_outlasts_an_outage_uses_up_no_retry_of_the_items_that_it_lost_to_it():
    job = outage_job('block', 400, maxRetries=0, splitStrategy='even', stallSecs=5000)
    job.platform.worker.slowdown = lambda run: 45 if run.ordinal == 1 else 1
    assert is_whole(job.run(), 800)
    assert age(job.platform.workers()[0].ended) > 550


@pytest.mark.parametrize('kind', ['crash', 'block'])
def test_a_job_stops_after_max_outage_secs_and_can_be_resumed(kind):
    job = outage_job(kind, 10_000, maxOutageSecs=100).run()
    assert (job.summary['status'], job.summary['stoppedBy'], job.summary['items']['failed']) == ('FAILED', 'outage', 0)
    assert 130 < age(job.ended_at) < 220
    job.platform.outage = None
    assert is_whole(job.run(), 800)


def test_with_shared_output_a_block_counts_as_done_and_its_failed_requests_are_told():
    job = trial(400, 2, Platform(outage=(10, 15, 'block'))).run()
    assert job.summary['items']['done'] == 400
    assert job.summary['failedRequests'] == 400 - len(job.delivered()) > 0


def test_isolation_warns_early_of_its_cost_and_stops_at_max_failed_runs(caplog):
    platform = naming(poison=set(range(30, 1000, 20)))
    job = trial(1000, 2, platform, **ISOLATE, toleratedFailedItems=100, maxFailedRuns=50, batchSize=50).run()
    assert (job.summary['status'], job.summary['stoppedBy']) == ('FAILED', 'failedRuns')
    assert 50 <= job.summary['runs']['failed'] <= 51
    [warning] = [message for message in caplog.messages if 'made the worker fail so far' in message]
    assert re.search('[56] . crashed: boom, (many|all) on shop.test. At this rate the rest takes about', warning)
    assert job.delivered() == all_but(1000, job.listed())


@pytest.mark.parametrize('names', [True, False])
def test_a_page_that_exhausts_memory_costs_about_as_much_as_one_that_crashes(names):
    def runs(**behaviour):
        job = trial(1000, 4, Platform(Worker(names=names, **behaviour)), **RECOMMENDED, toleratedFailedItems=1).run()
        assert (job.listed(), job.delivered()) == ([600], all_but(1000, {600}))
        assert 'leak' not in warned(job)
        return len(job.platform.runs) - 4

    crashing = runs(poison={600})
    assert crashing <= (8 if names else 22)
    assert runs(bombs={600}) <= crashing + 3


def test_a_page_that_exhausts_memory_gets_more_for_itself_alone():
    given = ISOLATE | {'batchSize': 50, 'maxWorkerMemoryMbytes': 2048, 'toleratedFailedItems': 1}
    job = trial(600, 2, naming(bombs={230}), **given).run()
    raised = [run for run in job.platform.workers() if run.memory == 2048]
    assert any(230 in run.items for run in raised)
    assert {number for run in raised for number in run.items} <= set(range(200, 250))
    assert job.listed() == [230]


def test_a_first_page_that_exhausts_memory_takes_no_neighbour_with_it():
    job = trial(40, 2, Platform(Worker(Profile((0, 1)), bombs={0})), **ISOLATE | {'maxRetries': 0}, abortOthers=False)
    assert job.run().listed() == [0]


def fail_calls(platform, secs_from, secs_until):
    serve = platform._serve
    platform._serve = lambda *call: (
        Refusal(503, 'down', 'Down') if secs_from < age(clock.now()) < secs_until else serve(*call)
    )


def test_a_job_waits_out_the_api_without_using_a_retry():
    job = trial(200, 2, outputMode='exactlyOnce', batchSize=50)
    fail_calls(job.platform, 4, 600)
    assert is_whole(job.run(), 200)
    assert {tries(job, number) for number in range(200)} == {1}


def test_a_call_that_fails_for_an_hour_ends_the_job():
    job = trial(200, 2, outputMode='exactlyOnce', batchSize=50)
    job.env_fields = {'progress_secs': 60}
    fail_calls(job.platform, 4, 3900)
    assert (job.run().summary['status'], job.summary['stoppedBy']) == ('FAILED', 'error')
    assert age(job.ended_at) > 3600


def test_time_that_the_machine_sleeps_does_not_count(monkeypatch):
    before, woken = clock.now(), time.time() + 8 * 3600
    monkeypatch.setattr(time, 'time', lambda: woken)
    assert clock.wall() == woken
    assert 0 <= clock.now() - before < 3600


def test_an_old_job_writes_its_records_more_rarely():
    job, writes = trial(100, 1, Platform(Worker(Profile((0, 12))))), []
    stores = job.platform._key_value_stores

    def record_write(request, *path):
        if request.method == 'PUT' and path[-1] in ('SUMMARY', 'REPORT', 'OUTPUT', 'FAILURES'):
            writes.append(age(clock.now()))
        return stores(request, *path)

    job.platform._key_value_stores = record_write
    job.run()
    assert 0 < 4 * sum(750 < secs < 1150 for secs in writes) < sum(secs < 400 for secs in writes)


def test_terminal_escapes_of_a_worker_reach_no_log_record_or_status(caplog):
    said = 'a\x1b[2Jb\x1b]0;title\x07c\x9b1md\x1bce\x08f'
    job = trial(20, 2, Platform(Worker(poison={15}, gives_up=lambda run, number: number == 1)), abortOthers=False)

    def on_start(run):
        run.status_message, run.log = lambda: f'{said} {type(run).status_message(run)}', lambda: f'ERROR {said}'

    job.platform.on_start = on_start
    texts = [job.run().summary['message'], *job.summary['warnings'], *job.messages, *caplog.messages]
    assert 'said: "abcdef' in warned(job)
    assert job.platform.record('FAILURES')['ranges'][0]['log'] == ['ERROR abcdef']
    assert all(text.replace('\n', '').isprintable() for text in texts)
    assert b'\\u001b' not in b''.join(job.platform.records.values())


def test_log_lines_do_not_keep_a_run_alive_that_has_shown_progress():
    platform = naming(talks=False, hangs_after=lambda run: 50 if run.ordinal == 1 else None)
    platform.on_start = lambda run: setattr(run, 'log', lambda: f'still waiting at {clock.now()}')
    assert is_whole(trial(200, 2, platform, **SAFE, stallSecs=20).run(), 200)
    assert platform.workers()[0].secs() < 60


@pytest.mark.parametrize('begins', [8, 21])
def test_a_block_is_waited_out_however_late_in_the_runs_it_begins(begins):
    """All four runs end at once, so the later ones are delivered while the first probe is under way."""
    platform = Platform(Worker(names=True), outage=(begins, 100, 'block'))
    job = trial(800, 4, platform, **SAFE).run()
    assert is_whole(job, 800)
    assert job.work() < 800 + len(job.platform.runs) + (22 - begins) * 40 + 40


def test_a_block_for_good_keeps_the_rows_and_sends_few_more_requests():
    platform = Platform(Worker(names=True), outage=(15, math.inf, 'block'))
    job = trial(1500, 4, platform, **RECOMMENDED, maxOutageSecs=60).run()
    assert job.summary['rows'] == sum(run.rows for run in platform.workers()) > 400
    assert (job.summary['stoppedBy'], job.work() < 1520) == ('outage', True)


def test_a_worker_that_skips_what_it_has_seen_is_in_no_outage():
    job = trial(100, 1, naming(skips_seen=True, gives_up=lambda run, number: number >= 90), **SAFE).run()
    assert (job.summary['status'], job.without_rows()) == ('PARTIAL', list(range(90, 100)))
    assert not any('Waiting up to' in message for message in job.messages)


@pytest.mark.parametrize('first_dead', [0, 300])
@pytest.mark.parametrize('given', [{}, RECOMMENDED])
def test_progress_continues_while_crawlee_tells_of_problems_instead(given, first_dead):
    def is_dead(run, number):
        return number % 20 == 0 and number % 2000 >= first_dead

    worker = Worker(Profile((0, 0.5)), names=True, gives_up=is_dead, reports_problems=True)
    job, shown = trial(4000, 2, Platform(worker), **given), []
    job.meanwhile = lambda job, loop: loop.call_later(750, lambda: shown.append(job.messages[-1]))
    job.run()
    assert 2600 <= int(shown[0].split()[0].replace(',', '')) <= 3000, shown
    assert ' left' in shown[0]


@pytest.mark.parametrize('line', ['GET {url}, try {n}', 'WARNING timed out, sleeping {n} s', 'attempt {n}'])
@pytest.mark.parametrize('stuck_at', [0, 3])
def test_a_run_that_logs_try_after_try_has_stalled(line, stuck_at):
    platform = Platform(Worker(Profile((0, 0.001)), names=True, talks=False, hung={stuck_at}))
    log = lambda run: '\n'.join(line.format(url=url_of(stuck_at), n=n) for n in range(int(run.secs())))  # noqa: E731
    platform.on_start = lambda run: stuck_at in run.items and setattr(run, 'log', lambda: log(run))
    job = trial(6, 1, platform, **ISOLATE, stallSecs=20, toleratedFailedItems=1).run()
    assert (job.listed(), job.delivered()) == ([stuck_at], all_but(6, {stuck_at}))
    assert max(run.secs() for run in platform.workers()) < 45


def test_a_run_that_logs_its_work_and_keeps_its_rows_for_the_end_has_not_stalled():
    platform = Platform(Worker(names=True, talks=False, startup_secs=lambda run: 200))
    log = lambda run: '\n'.join(f'GET {url_of(n)}' for n in range(int(run.secs())))  # noqa: E731
    platform.on_start = lambda run: setattr(run, 'log', lambda: log(run))
    assert is_whole(trial(6, 1, platform, **ISOLATE, stallSecs=20).run(), 6) and len(platform.workers()) == 1
