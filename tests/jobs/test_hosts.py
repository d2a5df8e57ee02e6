"""Limits for each host, and required fields, on the simulated platform."""

from collections import Counter

import pytest
from outcomes import ISOLATE, all_but, is_whole, naming, output, tries, warned
from simulation import world
from simulation.driver import trial

from spawn_workers.apify_api.bodies import to_json
from spawn_workers.ranges.header import Fields
from spawn_workers.rows.fields import record_rows

PRICE = ISOLATE | {'requiredFields': ['price']}


@pytest.fixture
def hosts(monkeypatch):
    monkeypatch.setattr(world, 'HOSTS', 30)


@pytest.mark.usefixtures('hosts')
def test_host_partitions_are_even_and_hold_through_crashes_and_restarts():
    job = trial(2100, 6, platform := naming(poison=frozenset({50, 900})), maxWorkersPerHost=2, **ISOLATE)
    most = []
    platform.on_start = lambda _: most.extend(
        Counter(host for run in platform.live for host in set(map(world.host_of, run.items))).values()
    )
    job.kills = [800, 1500]
    job.run()
    assert (job.delivered(), job.listed(), max(most)) == (all_but(2100, {50, 900}), [50, 900], 2)
    assert all(340 <= len(run.items) <= 360 for run in platform.workers()[:6])
    assert sorted(each['offset'] for each in platform.record('FAILURES')['ranges']) == [50, 900]


@pytest.mark.usefixtures('hosts')
@pytest.mark.parametrize('per_host', [1, 2])
def test_a_dry_run_says_when_one_host_decides_the_time(per_host):
    job = trial(2100, 6, naming(), maxWorkersPerHost=per_host, dryRun=True).run()
    assert ('shop0.test has 700 of the 2,100 items' in warned(job)) == (per_host == 1)


def test_a_rate_per_host_is_refused_with_what_the_worker_can_use():
    message = trial(9, 2, naming(), maxRequestsPerMinutePerHost=60).run().summary['message']
    assert 'It can keep maxRequestsPerMinute' in message and 'maxWorkersPerHost' in message


def test_a_hosts_rate_is_shared_out_and_a_last_run_gets_all_of_it():
    platform = naming(receipts='runner', talks=False, gives_up=lambda run, number: number == 7)
    trial(400, 4, platform, maxRequestsPerMinutePerHost=60, **ISOLATE).run()
    assert [run.input['maxRequestsPerMinutePerHost'] for run in platform.workers()[:5]] == [15, 15, 15, 15, 60]


@pytest.mark.parametrize('receipts', [None, 'actor', 'runner'])
def test_an_item_whose_rows_lack_a_field_is_tried_again_and_named(receipts):
    platform = naming(receipts=receipts, captcha=lambda run, n: n == 7 or (n == 8 and run.ordinal == 1))
    platform.has_prices = True
    job = trial(100, 1, platform, **PRICE).run()
    [item] = platform.record('FAILURES')['itemsWithoutRows']
    assert (job.delivered(), tries(job, 7), item['reason']) == (
        all_but(100, {7}),
        3,
        'its rows lack the required field "price"',
    )
    assert job.delivered(platform.datasets[job.summary['rejectedRowsDatasetId']]) == {7: 3, 8: 1}
    assert job.summary['rejectedRows'] == 4


@pytest.mark.parametrize('receipts', [None, 'actor'])
def test_a_captcha_starts_a_pause(receipts):
    platform = naming(1, receipts=receipts)
    platform.has_prices, platform.outage = True, (200, 1500, 'captcha')
    job = trial(2000, 2, platform, **PRICE).run()
    assert is_whole(job, 2000) and any('Waiting up to' in message for message in job.messages)
    assert job.work() < (2250 if receipts else 3700)


def test_skip_done_does_not_count_a_row_that_lacks_a_field():
    platform = naming(captcha=lambda run, n: run.ordinal == 1 and n < 10)
    platform.has_prices = True
    trial(50, 1, platform, outputDatasetId='results', **ISOLATE).run()
    platform.records.clear()
    job = trial(50, 1, platform, outputDatasetId='results', skipDone=True, uniqueBy=['url'], **PRICE).run()
    assert sorted(row['n'] for row in output(job) if row['price']) == list(range(50))
    assert job.summary['itemsSkipped'] == 40


@pytest.mark.parametrize(('captcha', 'is_warned'), [(lambda run, n: n >= 500, True), (lambda run, n: n % 2, False)])
def test_a_field_that_goes_empty_gets_a_warning_and_an_optional_one_none(captcha, is_warned):
    platform = naming(captcha=captcha)
    platform.has_prices = True
    job = trial(1000, 2, platform, splitStrategy='balanced', **ISOLATE).run()
    assert is_whole(job, 1000) and job.summary['fields']['url'] == 1
    assert job.summary['fields']['price'] == pytest.approx(0.5, abs=0.08)
    assert ('"price"' in warned(job) and 'requiredFields' in warned(job)) == is_warned


def test_a_field_that_is_rare_or_comes_late_has_not_gone_empty():
    record_rows(fields := Fields(), [to_json({'rare': n % 90 == 0 or None, 'late': n > 150 or ''}) for n in range(300)])
    assert not any(count.has_gone_empty for count in fields.counts.values())
