"""Workers that give receipts, on the simulated platform."""

import json
from collections import Counter

import pytest
from outcomes import ISOLATE, after_start, age, all_but, is_whole, output, tries, warned
from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Profile, Worker, url_of

from spawn_workers import clock
from spawn_workers.ranges.delivery.receipts import ReceiptScanner
from spawn_workers.rows.index import ItemIndex
from spawn_workers.store.on_ranges.ids import Ids
from spawn_workers.store.policy import Policy

KINDS = ('script', 'actor', 'runner')


def giving(kind, item_secs=0.1, **behaviour):
    return Platform(Worker(Profile((0, item_secs)), receipts=kind, talks=False, **behaviour))


@pytest.mark.parametrize('kind', KINDS)
def test_a_crash_costs_only_the_item_in_progress(kind):
    platform = giving(kind, pages=3, crashes_after=lambda run: 301 if run.ordinal == 1 else None)
    job = trial(400, 2, platform, **ISOLATE).run()
    assert (job.delivered(), job.summary['isComplete'], job.work()) == (all_but(400, rows=3), True, 1201)


@pytest.mark.parametrize('kind', KINDS)
def test_rows_reach_the_output_every_half_minute(kind):
    job = trial(2400, 4, giving(kind, 1), **ISOLATE).run()
    pushes = sorted(set(map(age, job.platform.own_dataset.times)))
    assert is_whole(job, 2400) and pushes[0] < 40
    assert 18 <= len(pushes) <= 28


def test_an_item_without_rows_is_run_once_unless_rows_are_required():
    job = trial(100, 2, giving('actor', row_every=2), **ISOLATE).run()
    assert (job.work(), job.without_rows(), job.summary['isComplete']) == (100, [], True)
    job = trial(100, 2, giving('actor', row_every=2), requireRows=True, **ISOLATE).run()
    assert (job.listed(), tries(job, 1)) == (list(range(1, 100, 2)), 3)


def test_an_actor_is_told_to_write_none_into_a_shared_output():
    job = trial(20, 2, giving('actor')).run()
    assert len(job.platform.own_dataset.rows) == 20


def test_an_actor_that_asks_for_the_field_but_writes_none_loses_no_row():
    platform = Platform(Worker(names=True, fields={'wantsReceipts': {}, 'offset': {}}))
    assert is_whole(trial(50, 2, platform, **ISOLATE).run(), 50)


def test_the_runner_implies_exactly_once():
    job = trial(20, 2, giving('runner')).run()
    assert (len(job.platform.own_dataset.rows), job.summary['isComplete']) == (20, True)


def test_a_run_that_stops_short_uses_no_retry():
    job = trial(100, 2, giving('script', pages=3, page_limit=31), outputMode='exactlyOnce').run()
    assert job.delivered() == all_but(100, rows=3)


def test_an_item_that_is_passed_over_is_named_with_its_line_of_the_log():
    job = trial(100, 2, giving('script', gives_up=lambda run, number: number == 7), **ISOLATE).run()
    [item] = job.platform.record('FAILURES')['itemsWithoutRows']
    assert (item['number'], '503' in item['reason'], tries(job, 7)) == (7, True, 3)


def test_a_push_that_is_sent_twice_doubles_nothing():
    job = trial(100, 2, giving('actor', sends_twice=frozenset({3, 60})), **ISOLATE).run()
    assert is_whole(job, 100) and 'a second receipt' in warned(job)


def test_an_outage_stops_the_live_runs_and_fails_no_item():
    platform = giving('runner', 1)
    platform.outage = (100, 700, 'block')
    job = trial(2000, 2, platform, outputMode='exactlyOnce').run()
    assert is_whole(job, 2000)
    assert job.work() < 2250


def test_a_long_series_of_bad_items_stops_few_runs():
    job = trial(6000, 1, giving('runner', 1, gives_up=lambda run, number: 100 <= number < 5000), **ISOLATE).run()
    assert job.delivered() == all_but(6000, range(100, 5000))
    assert job.summary['runs']['aborted'] <= 8


def test_a_host_that_begins_to_block_does_not_hold_up_the_rest_of_the_list():
    platform = giving('runner', 1, gives_up=lambda run, number: number < 800 and age(clock.now()) > 200)
    job = trial(2000, 2, platform, splitStrategy='balanced', **ISOLATE).run()
    assert job.summary['status'] == 'PARTIAL' and job.delivered().keys() >= set(range(800, 2000))


def test_the_cause_is_shown_while_the_runs_are_alive():
    job = trial(1000, 2, giving('runner', 1, gives_up=lambda run, number: number % 4 == 1), **ISOLATE).run()
    first = next(message for message in job.messages if 'Main cause: status 503' in message)
    assert int(first.split()[0]) < 500


@pytest.mark.parametrize(
    ('error', 'runs'),
    [
        ({'message': 'HTTPError: status 404', 'isFinal': True}, 1),
        ({'message': 'not tried, since its host kept failing', 'isFinal': True}, 1),
        ({'message': 'timed out on /order, status 410', 'isFinal': False}, 3),
        ('HTTPError: status 404', 1),  # These are of version 1.
        ('refused again and again: status 429', 1),
        ('status 500', 3),
    ],
)
def test_a_final_error_in_a_batch_of_receipts_is_not_retried(error, runs):
    platform = giving('runner', receipt_error=error, gives_up=lambda run, number: number == 7)
    job = trial(100, 2, platform, **ISOLATE).run()
    assert (job.delivered(), tries(job, 7)) == (all_but(100, {7}), runs)


def test_the_pause_with_which_an_actor_of_version_1_ends_its_run_is_kept():
    platform = giving('runner', page_limit=60)
    job = trial(100, 1, platform, **ISOLATE)
    pause_row = lambda: b'{"#receipts":[],"pausedUntil":%d,"refusedSince":1}' % (clock.wall() + 600)  # noqa: E731
    after_start(job, 1, 0.1, lambda run: run.output.add([pause_row()], clock.now()))
    assert is_whole(job.run(), 100)
    assert 599 <= platform.workers()[1].began - platform.workers()[0].began < 620


def test_a_leaking_run_is_replaced_before_it_dies():
    job = trial(3000, 2, giving('actor', 0.5, leak_mb=1), outputMode='exactlyOnce').run()
    assert is_whole(job, 3000)
    assert job.summary['runs']['failed'] == 0
    job = trial(600, 2, giving('actor', 0.5, leak_mb=1), workerOptions={'memoryMbytes': 256}, **ISOLATE).run()
    assert 'fills its memory' in warned(job)


def test_a_runner_that_waits_for_a_slow_item_has_not_stalled():
    platform = giving('runner')
    platform.worker.profile = Profile((50, 0.5), (1, 290), (0, 0.5))
    job = trial(100, 1, platform, splitStrategy='even').run()
    assert is_whole(job, 100) and len(platform.workers()) == 1


def test_a_job_that_is_stopped_still_names_the_cause_of_the_items_that_wait_for_a_retry():
    job = trial(1000, 2, giving('runner', 1, gives_up=lambda run, number: number % 4 == 1), **ISOLATE)
    job.abort_after_secs = 100
    [cause] = job.run().platform.record('FAILURES')['causes']
    assert (cause['reason'], cause['isProvisional'], job.summary['workerCountAdvice']) == ('status 503', True, None)


@pytest.mark.parametrize('always', [True, False])
@pytest.mark.parametrize('kills', [[], [150], [260]])
def test_the_rows_of_an_item_that_got_no_receipt_do_not_pass_for_the_next_items(always, kills):
    def on_start(run):
        add, skips = run.output.add, always or run.ordinal == 1
        skipped = (b'{"#done":"%s"}' % url_of(2).encode(), b'"n":2,')
        is_lost = lambda row: row == skipped[0] or (skipped[1] in row and b'"page":1' in row)  # noqa: E731
        run.output.add = lambda rows, when: add([row for row in rows if not (skips and is_lost(row))], when)

    job = trial(5, 1, giving('script', names=True, pages=2), attachItemAs='item', **ISOLATE)
    job.platform.on_start, job.kills = on_start, kills
    assert job.run().delivered() == all_but(5, {2} if always else (), rows=2)
    assert all(row['url'] == row['item']['url'] for row in output(job))
    assert (job.without_rows(), tries(job, 3)) == ([2] * always, 2)


@pytest.mark.parametrize(('status', 'runs'), [(404, 1), (410, 1), (500, 3)])
def test_an_error_row_is_retried_unless_its_page_is_gone(status, runs):
    def on_start(run):
        add = run.output.add
        run.output.add = lambda rows, when: add([row.replace(b'code: 503', b'code: %d' % status) for row in rows], when)

    job = trial(100, 2, giving('script', writes_errors=True, gives_up=lambda run, number: number == 7), **ISOLATE)
    job.platform.on_start = on_start
    assert (job.run().delivered(), job.listed(), tries(job, 7)) == (all_but(100, {7}), [7], runs)


@pytest.mark.parametrize('kind', ['script', 'actor'])
def test_the_rows_that_an_item_gave_before_it_failed_are_not_delivered(kind):
    def gives_up(run, number):
        return number == 7 or (number == 60 and run.ordinal <= 2)

    job = trial(100, 2, giving(kind, pages=3, gives_up=gives_up), **ISOLATE).run()
    assert (job.delivered(), job.listed()) == (all_but(100, {7}, rows=3), [7])


@pytest.mark.parametrize('names', [True, False])
@pytest.mark.parametrize('batch', [1, 10])
@pytest.mark.parametrize('kind', ['script', 'actor'])
def test_a_failed_items_rows_are_not_delivered_if_the_first_runs_fail_before_any_receipt(kind, batch, names):
    platform = giving(kind, pages=3, names=names, gives_up=lambda run, number: number < 10)
    job = trial(40, 1, platform, **ISOLATE, batchSize=batch, splitStrategy='even').run()
    assert (job.delivered(), job.listed()) == (all_but(40, range(10), rows=3), [*range(10)])
    assert job.summary['heldRows'] == 0


def test_a_failed_items_rows_are_not_delivered_if_the_first_item_kills_its_runs_before_any_receipt():
    platform = giving('script', pages=3, names=True, crashes_after=lambda run: 2 if 0 in run.items else None)
    job = trial(
        6, 1, platform, **ISOLATE | {'maxRetries': 0}, batchSize=1, splitStrategy='even', matchField='url'
    ).run()
    assert (job.delivered(), job.listed()) == (all_but(6, {0}, rows=3), [0])


def test_an_outage_uses_up_none_of_an_items_retries():
    def gives_up(run, number):
        """Each item fails once after the outage, which its one retry must be left for."""
        return age(clock.now()) > 700 and tried.update([number]) is None and tried[number] == 1 and number % 5 == 0

    tried, platform = Counter(), giving('runner', 1)
    platform.worker.gives_up, platform.outage = gives_up, (100, 700, 'block')
    assert is_whole(trial(600, 2, platform, outputMode='exactlyOnce', maxRetries=1).run(), 600)


@pytest.mark.parametrize(
    ('rows', 'is_mixed'),
    [
        ([{'url': url_of(1)}], True),
        ([{'page': url_of(1)}, {'page': url_of(2)}], True),
        ([{'page': url_of(0)}, {'#done': url_of(0)}, {'page': url_of(1)}], True),
        ([{'category': url_of(1)}], False),
        ([{'price': 1}, {'#done': url_of(0)}, {'category': url_of(1)}], False),
    ],
)
@pytest.mark.parametrize('page_rows', [1, 10])
def test_a_row_that_only_links_to_an_item_in_progress_belongs_to_its_receipt(rows, is_mixed, page_rows):
    index, scanner = ItemIndex(), ReceiptScanner(3, Ids(), 0, Policy())
    index.add([url_of(number) for number in range(3)], ())
    bodies = [json.dumps(row).encode() for row in (*rows, {'#done': url_of(2)})]
    for first in range(0, len(bodies), page_rows):
        scanner.take(bodies[first : first + page_rows], index)
    assert (scanner.pending[-1].item, bool(scanner.pending[-1].error)) == (2, is_mixed)
