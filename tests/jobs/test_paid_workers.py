"""Prices, budgets, and the limits that an Actor sets for itself."""

import pytest
from outcomes import ISOLATE, RECOMMENDED, SAFE, all_but, is_whole, naming, warned
from simulation.driver import trial
from simulation.platform import Platform
from simulation.wire import Refusal
from simulation.world import Profile, Worker, url_row

from spawn_workers.ranges.planning.prices import read_prices

TIERS = {'FREE': {'tieredEventPriceUsd': 0.005}, 'GOLD': {'tieredEventPriceUsd': 0.002}}
INLINE = {'itemsField': 'startUrls'}


def taking(rules, **behaviour):
    return Platform(Worker(inline='startUrls', fields={'startUrls': rules}, **behaviour))


@pytest.mark.parametrize(('tier', 'row_usd'), [('GOLD', 0.002), ('FREE', 0.005), (None, 0.005)])
@pytest.mark.parametrize(('start', 'start_usd'), [('actor-start', 0.1), ('apify-actor-start', 0.4)])
def test_a_start_fee_is_told_from_the_tiered_price_of_a_row(start, start_usd, tier, row_usd):
    events = {start: {'eventPriceUsd': 0.1}, 'place': {'eventTieredPricingUsd': TIERS}}
    now = {'pricingModel': 'PAY_PER_EVENT', 'pricingPerEvent': {'actorChargeEvents': events}}
    later = {'pricingModel': 'FREE', 'startedAt': '2999-01-01T00:00:00Z'}
    prices = read_prices({'pricingInfos': [now, later]}, 4096, tier)
    assert (prices.start_usd, prices.row_usd, prices.is_upper_bound) == (start_usd, row_usd, tier is None)


def test_a_forecast_at_the_highest_tier_is_called_an_upper_bound():
    info = {
        'pricingModel': 'PAY_PER_EVENT',
        'pricingPerEvent': {'actorChargeEvents': {'a': {'eventTieredPricingUsd': TIERS}}},
    }
    job = trial(2000, 2, Platform(Worker(names=True), actor={'pricingInfos': [info]}), **SAFE, batchSize=200).run()
    assert any('projected in all (an upper bound)' in message for message in job.messages)
    assert job.summary['cost']['isProjectionUpperBound']


@pytest.mark.parametrize('fee', [{'actor-start': {'isOneTimeEvent': False}}, {'actorStart': {}}, {'setup': {}}])
def test_a_start_fee_that_is_not_marked_is_never_the_price_of_a_row(fee):
    events = {name: event | {'eventPriceUsd': 0.1} for name, event in fee.items()} | {'place': {'eventPriceUsd': 0.004}}
    info = {'pricingModel': 'PAY_PER_EVENT', 'pricingPerEvent': {'actorChargeEvents': events}}
    assert read_prices({'pricingInfos': [info]}, 1024, None).row_usd == 0.004


@pytest.mark.parametrize('lag_secs', [0, 30, 100])
@pytest.mark.parametrize('names', [True, False])
@pytest.mark.parametrize('whose', ['user', 'apify'])
@pytest.mark.parametrize('more', [{}, {'tells_events': False}, {'tells_cost': False}, {'start_event': 'setup'}])
def test_a_run_that_cannot_pay_for_both_events_of_a_row_is_not_done(more, whose, names, lag_secs):
    prices = {'row_usd': 0.004, 'item_usd': 0.001, 'start_usd': 0.05, 'gb_sec_usd': 0, 'cost_lag_secs': lag_secs}
    platform = Platform(Worker(inline='startUrls', names=names), **prices, **more)
    platform.own_cap_usd = 0.404 if whose == 'apify' else None
    options = {'maxTotalChargeUsd': 0.404} if whose == 'user' else {}
    assert is_whole(trial(400, 2, platform, **SAFE, **INLINE, workerOptions=options).run(), 400)


@pytest.mark.parametrize('given', [{}, SAFE, RECOMMENDED])
def test_a_run_that_cannot_pay_for_its_first_row_is_not_done(given):
    platform = Platform(Worker(names=True), start_usd=0.005, row_usd=0.002, item_usd=0.003, gb_sec_usd=0)
    platform.item_event, platform.own_cap_usd = 'details', 0.009
    job = trial(400, 4, platform, **given).run()
    assert (job.summary['status'], len(platform.runs) < 60) == ('FAILED', True)
    assert 'cost limit of $0.009' in job.summary['message']


def test_a_cost_limit_that_pays_for_no_row_is_refused():
    job = trial(40, 2, Platform(start_usd=0.005, row_usd=0.002), workerOptions={'maxTotalChargeUsd': 0.006}).run()
    assert '$0.007 for a start and one row: raise workerOptions.maxTotalChargeUsd' in job.summary['message']
    assert not job.platform.runs


def test_a_shared_job_whose_runs_met_apifys_cost_limit_fails_and_names_it():
    summary = trial(400, 2, Platform(row_usd=0.004, item_usd=0.001, own_cap_usd=0.354)).run().summary
    assert (summary['status'], summary['isComplete']) == ('FAILED', False)
    assert 'cost limit of $0.354 (raise workerOptions.maxTotalChargeUsd' in summary['message']


@pytest.mark.parametrize('row_every', [1, 10])
def test_a_run_that_stays_below_its_cost_limit_is_done_whatever_its_start_fee_is_called(row_every):
    platform = Platform(Worker(row_every=row_every), row_usd=0.004, start_usd=0.3, start_event='setup', own_cap_usd=0.8)
    assert trial(200, 2, platform, **SAFE).run().summary['status'] == 'SUCCEEDED'
    assert len(platform.runs) == 2


@pytest.mark.parametrize('names', [True, False])
@pytest.mark.parametrize('prices', [{}, {'row_usd': 0.004}, {'row_usd': 0.004, 'start_usd': 0.1}])
def test_balanced_costs_at_most_a_twentieth_more_than_even(prices, names):
    def spent_usd(strategy):
        job = trial(1000, 4, Platform(Worker(names=names), **prices), **SAFE, splitStrategy=strategy).run()
        assert is_whole(job, 1000)
        return job.platform.spent_usd()

    assert spent_usd('balanced') <= 1.05 * spent_usd('even')


@pytest.mark.parametrize('lag_secs', [30, 110])
@pytest.mark.parametrize('given', [{}, RECOMMENDED])
def test_late_charges_are_reported_in_full(given, lag_secs):
    job = trial(200, 2, Platform(row_usd=0.005, start_usd=0.1, cost_lag_secs=lag_secs), **given).run()
    assert job.summary['cost']['usd'] == pytest.approx(job.platform.spent_usd(), rel=0.01)


@pytest.mark.parametrize('strategy', ['even', 'balanced'])
def test_a_budget_begins_with_small_runs_and_its_limits_never_add_up_to_more(strategy):
    platform, committed = Platform(Worker(names=True), gb_sec_usd=0.01, cost_lag_secs=8), []
    platform.on_start = lambda _: committed.append(
        sum(run.cost_usd() if run.ended else float(run.options['maxTotalChargeUsd']) for run in platform.workers())
    )
    job = trial(2000, 8, platform, **SAFE, splitStrategy=strategy, maxCostUsd=1.5).run()
    runs = platform.workers()
    pilots = [run for run in runs if run.began < runs[0].ended + 8]
    assert len(pilots) == 4
    assert max(len(run.items) for run in pilots) <= 20 < max(len(run.items) for run in runs)
    assert (job.summary['stoppedBy'], {run.status for run in runs}) == ('budget', {'SUCCEEDED'})
    assert max(committed) <= 1.5 + 1e-4


@pytest.mark.parametrize(('given', 'timeout_secs'), [({'maxCostUsd': 1}, None), ({}, 40)])
def test_a_shuffled_job_that_is_cut_short_has_done_the_head_of_the_list(given, timeout_secs):
    job = trial(4000, 4, Platform(Worker(names=True), gb_sec_usd=0.01), **RECOMMENDED, **given)
    job.timeout_secs = timeout_secs
    done = sorted(job.run().delivered())
    assert job.summary['status'] == 'ABORTED'
    assert len(done) > 400
    assert done[-1] <= 1.5 * len(done)


def test_under_a_budget_no_run_is_stopped_for_being_slow():
    platform = naming(slowdown=lambda run: 10 if run.ordinal == 6 else 1)
    assert is_whole(trial(1000, 4, platform, **RECOMMENDED, maxCostUsd=50).run(), 1000)
    assert {run.status for run in platform.workers()} == {'SUCCEEDED'}


def test_a_shared_job_stops_at_a_runs_cost_limit_rather_than_double_rows():
    job = trial(200, 1, Platform(Worker(Profile((0, 1))), gb_sec_usd=0.01), maxCostUsd=2).run()
    assert (job.summary['stoppedBy'], len(job.platform.runs), job.summary['items']['done']) == ('budget', 1, 0)


def test_a_run_whose_cost_is_hidden_counts_as_its_whole_limit():
    job = trial(400, 2, Platform(tells_cost=False), **SAFE, maxCostUsd=2, batchSize=50).run()
    assert sum(float(run.options['maxTotalChargeUsd']) for run in job.platform.workers()) <= 2 + 1e-4
    assert 'counts as the whole limit' in warned(job)


def test_an_actor_that_works_out_its_memory_does_so_for_each_run():
    platform = taking({}, names=True, poison={30})
    platform.definition = {'defaultMemoryMbytes': 'get(input, "startUrls.length", 1) * 64'}
    platform.own_memory = lambda run: 128 if len(run.items) < 5 else 4096
    job = trial(200, 2, platform, **RECOMMENDED, **INLINE, batchSize=20, toleratedFailedItems=1).run()
    assert job.delivered() == all_but(200, {30})
    assert {(run.options.get('memory'), run.memory) for run in platform.workers()} == {(None, 128), (None, 4096)}


def test_where_an_actor_works_out_its_memory_only_the_range_that_ran_out_gets_more():
    platform = taking({}, base_mb=200)
    platform.definition = {'defaultMemoryMbytes': 'get(input, "startUrls.length", 1) * 64'}
    platform.own_memory = lambda run: 128 if 0 in run.items else 4096
    job = trial(60, 1, platform, **INLINE, batchSize=20, maxWorkerMemoryMbytes=8192).run()
    assert is_whole(job, 60)
    assert [run.options.get('memory') for run in platform.workers()] == [None, 256, None, None]


def asking(mbytes_an_item, **more):
    platform = Platform(Worker(inline='startUrls', names=True), account_mbytes=8192, **more)
    platform.definition = {'defaultMemoryMbytes': f'get(input, "startUrls.length", 1) * {mbytes_an_item}'}
    platform.asked_memory = lambda given: min(32_768, max(128, mbytes_an_item * len(given['startUrls'])))
    platform.own_memory = lambda run: platform.asked_memory(run.input)
    return platform


@pytest.mark.parametrize('tells_limits', [True, False])
@pytest.mark.parametrize('given', [{}, RECOMMENDED])
def test_a_range_that_asks_for_more_memory_than_the_account_has_is_shortened(given, tells_limits):
    job = trial(400, 2, asking(512, tells_limits=tells_limits), **INLINE, **given).run()
    assert is_whole(job, 400)
    assert len(job.platform.runs) <= 2 * 400 / 15


@pytest.mark.parametrize(('tells_limits', 'secs_max'), [(True, 60), (False, 1900)])
def test_a_job_fails_if_even_one_item_asks_for_too_much_memory(tells_limits, secs_max):
    summary = trial(400, 2, asking(16_384, tells_limits=tells_limits), **INLINE).run().summary
    assert (summary['status'], summary['time']['secs'] < secs_max) == ('FAILED', True)
    assert 'Set workerOptions.memoryMbytes' in summary['message']


def test_ranges_grow_again_when_it_was_others_who_held_the_memory():
    job = trial(4000, 2, asking(2, tells_limits=False), **INLINE, **RECOMMENDED)
    job.platform.account_mbytes = 0
    job.meanwhile = lambda job, loop: loop.call_later(100, setattr, job.platform, 'account_mbytes', 8192)
    assert is_whole(job.run(), 4000)
    assert len(job.platform.runs) < 40


def test_more_memory_is_not_advised_at_the_actors_maximum():
    job = trial(40, 1, Platform(Worker(base_mb=3000), definition={'maxMemoryMbytes': 1024})).run()
    assert job.summary['memory']['recommendedMemoryMbytes'] == 1024
    assert 'the most that it can be given' in job.summary['message']
    assert not [record for record in job.platform.records.values() if b'workerOptions.memoryMbytes' in record]


@pytest.mark.parametrize('definition', [{'maxMemoryMbytes': 2048}, {}])
def test_memory_is_not_raised_for_ever_against_the_actors_maximum(definition):
    platform = Platform(Worker(base_mb=3000), definition=definition, memory_ceiling=2048)
    job = trial(40, 1, platform, **SAFE, maxWorkerMemoryMbytes=8192).run()
    assert (job.summary['status'], len(platform.runs) <= 5) == ('FAILED', True)
    assert not definition or max(run.options.get('memory') or 0 for run in platform.workers()) == 2048


def test_a_log_that_tells_of_a_full_heap_counts_as_out_of_memory():
    platform = Platform(Worker(crashes_after=lambda run: 0 if run.memory == 1024 else None))
    platform.on_start = lambda run: run.errors.extend(
        ['FATAL ERROR: JavaScript heap out of memory'] * (run.memory == 1024)
    )
    assert is_whole(trial(40, 2, platform, outputMode='exactlyOnce', maxWorkerMemoryMbytes=2048).run(), 40)


@pytest.mark.parametrize('strategy', ['even', 'balanced'])
def test_every_run_gets_as_many_items_as_the_list_field_allows(strategy):
    platform = taking({'minItems': 5, 'maxItems': 30}, names=True, poison={50}, gives_up=lambda run, n: n == 9)
    job = trial(103, 2, platform, **ISOLATE, **INLINE, splitStrategy=strategy, toleratedFailedItems=1).run()
    assert (job.listed(), job.without_rows(), job.delivered()) == ([9, 50], [9], all_but(103, {9, 50}))
    assert platform.calls['POST', 'actors', 'runs'] == len(platform.runs)


def test_a_list_field_with_unique_items_gets_no_repeats():
    job = trial(10, 1, taking({'uniqueItems': True}, names=True), **INLINE)
    job.platform.datasets[job.given['inputUrlsDatasetId']].add([url_row(3)], 0)
    assert is_whole(job.run(), 10)
    assert job.summary['items']['done'] == 11


@pytest.mark.parametrize(('field', 'stopped_by', 'failed'), [('startUrls', None, 1), ('proxy', 'error', 0)])
def test_a_refused_start_fails_items_only_if_it_names_their_field(field, stopped_by, failed):
    def check(given):
        if {'url': 'https://shop.test/25'} in given['startUrls']:
            raise Refusal(400, 'invalid-input', f'Field input.{field} is not valid')

    job = trial(40, 2, taking({}), **ISOLATE, **INLINE)
    job.platform._check_items = check
    summary = job.run().summary
    assert (summary['status'], summary['stoppedBy'], summary['items']['failed']) == (
        'FAILED' if stopped_by else 'PARTIAL',
        stopped_by,
        failed,
    )
    assert not job.left_alive


@pytest.mark.parametrize('key', ['datasetName', 'keyValueStoreName', 'requestQueueName'])
@pytest.mark.parametrize('in_task', [True, False])
def test_a_generic_scraper_with_a_named_storage_is_refused(key, in_task):
    platform = Platform(Worker(inline='startUrls', fields={'pageFunction': {}}), task_input={key: 'mine'})
    given = {'workerTaskId': 'task'} if in_task else {'workerInput': {key: 'mine'}}
    assert f'sets "{key}"' in trial(10, 2, platform, **INLINE, **given).run().summary['message']
    assert not platform.runs


def test_a_dry_run_shows_limit_like_defaults_the_first_items_and_the_copy():
    fields = {name: {'type': 'integer', 'default': 100} for name in ('maxRequestsPerCrawl', 'maxConcurrency')}
    job = trial(900, 3, Platform(Worker(fields=fields)), **RECOMMENDED, dryRun=True).run()
    plan = job.summary['plan']
    assert (plan['workerLimits'], plan['itemsCopied']) == ({'maxRequestsPerCrawl': 100}, 900)
    assert plan['firstItems'][0] == 'https://shop.test/0'
    assert '"maxRequestsPerCrawl": 100' in warned(job)
    assert 'costs 900 writes' in job.summary['message']
    assert len(job.platform.datasets) == 2
