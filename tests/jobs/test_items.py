"""Each item gives rows, or is named with a reason."""

import json
import random
import statistics

import pytest
from outcomes import ISOLATE, RECOMMENDED, SAFE, all_but, is_whole, naming, output, tries, warned
from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Worker, url_of


def rewrite_rows(job, change):
    """Pass each row of the worker through a function."""

    def on_start(run):
        add = run.output.add
        run.output.add = lambda rows, when: add([json.dumps(change(json.loads(row))).encode() for row in rows], when)

    job.platform.on_start = on_start
    return job


def dead(*numbers):
    return lambda run, number: number in numbers


# Matching


@pytest.mark.parametrize(
    ('field', 'change'),
    [
        ('url', lambda row: row),
        ('inputUrl', lambda row: row | {'inputUrl': row['url'], 'url': 'https://cdn.test/logo'}),
        ('#debug.url', lambda row: {'n': row['n'], '#debug': {'url': row['url']}}),
        ('url', lambda row: row | {'url': row['url'].replace('https://', 'http://www.') + '/'}),
        ('url', lambda row: row | {'url': row['url'].replace('/1', '/%31')}),
    ],
)
def test_the_field_that_names_the_items_is_found(field, change, caplog):
    job = rewrite_rows(trial(30, 2, naming(gives_up=dead(7)), **SAFE), change).run()
    assert (job.summary['matchField'], job.without_rows(), job.delivered()) == (field, [7], all_but(30, {7}))
    assert f'"{field}"' in caplog.text


@pytest.mark.parametrize(('given', 'field', 'without_rows'), [('from', 'from', 1), ('none', None, None)])
def test_match_field_chooses_a_field_or_turns_matching_off(given, field, without_rows):
    job = trial(30, 2, naming(gives_up=dead(7)), **SAFE, matchField=given)
    summary = rewrite_rows(job, lambda row: row | {'from': row['url']}).run().summary
    assert (summary['matchField'], summary['itemsWithoutRows']) == (field, without_rows)


def test_a_redirected_item_is_unchecked_and_neither_run_again_nor_listed():
    job = trial(30, 2, naming(redirected={4}), **SAFE).run()
    assert (job.delivered(), job.without_rows(), tries(job, 4)) == (all_but(30), [], 1)
    assert (job.summary['itemsUnchecked'], job.summary['isComplete']) == (1, None)
    assert 'put its input item in every row' in job.summary['message']


def test_a_followed_link_is_not_delivered_again_by_a_later_try():
    job = trial(30, 1, naming(links=lambda number: [500], gives_up=dead(7)), **SAFE).run()
    assert (tries(job, 7), job.delivered()) == (3, all_but(30, {7}) | {500: 1})


def test_items_with_the_same_url_share_their_rows():
    job = trial(10, 1, naming(), **SAFE)
    job.platform.datasets[job.given['inputUrlsDatasetId']].add([b'{"url":"https://shop.test/3","payload":"x"}'], 0)
    assert (job.run().summary['items']['done'], job.summary['itemsWithoutRows'], len(job.platform.runs)) == (11, 0, 1)


# Items without a row


@pytest.mark.parametrize('writes_errors', [True, False])
def test_items_without_a_row_are_retried_together_and_then_named_with_their_reason(writes_errors):
    gone = [3, 47, 48, 120, 199]
    job = trial(200, 4, naming(gives_up=dead(*gone), writes_errors=writes_errors), **SAFE).run()
    summary, failures = job.summary, job.platform.record('FAILURES')
    assert (summary['status'], summary['items']['done'], summary['itemsWithoutRows']) == ('PARTIAL', 195, 5)
    assert summary['message'].startswith('Incomplete: 195 of 200 items gave rows, 5 failed')
    assert (job.without_rows(), job.listed(), len(output(job))) == (gone, gone, 195)
    assert all(
        '503' in json.loads(row)['#error'] for row in job.platform.datasets[summary['failedItemsDatasetId']].rows
    )
    assert [tries(job, number) for number in gone] == [3] * 5
    assert len(job.platform.runs) <= 4 + 3
    assert [(each['number'], each['url']) for each in failures['itemsWithoutRows']] == [(n, url_of(n)) for n in gone]
    assert [each['sentence'] for each in failures['causes']] == [
        '5 \N{MULTIPLICATION SIGN} status 503, all on shop.test'
    ]


def say_of_each(job, line):
    job.platform.on_start = lambda run: setattr(run, 'log', lambda: '\n'.join(line(url_of(n)) for n in run.items))
    return job


def test_the_line_that_names_an_item_without_a_row_is_its_reason_in_any_language():
    job = say_of_each(trial(20, 1, naming(row_every=10), **SAFE), lambda url: f'{url} ist ausverkauft').run()
    assert {each['reason'] for each in job.platform.record('FAILURES')['itemsWithoutRows']} == {'ist ausverkauft'}


def test_last_items_of_which_the_log_has_its_own_words_were_reached():
    job = trial(60, 1, naming(), **SAFE)

    def on_start(run):
        add = run.output.add
        run.output.add = lambda rows, when: add([row for row in rows if json.loads(row)['n'] < 30], when)
        run.log = lambda: '\n'.join(f'{url_of(n)} {"geladen" if n < 30 else "gesperrt"}' for n in run.items)

    job.platform.on_start, job.platform.worker.talks = on_start, False
    assert [each['reason'] for each in job.run().platform.record('FAILURES')['causes']] == ['gesperrt']
    assert tries(job, 59) == 3


def test_followed_links_that_the_crawler_gave_up_on_make_the_result_incomplete():
    summary = trial(20, 1, naming(links=lambda n: [100 + n], gives_up=dead(103, 104)), **SAFE).run().summary
    assert (summary['isComplete'], summary['itemsWithoutRows']) == (False, 0)
    assert 'gave up on 2 followed links' in summary['message']


def test_where_rows_name_nothing_a_line_that_is_no_error_fails_no_item():
    job = say_of_each(trial(20, 1, **SAFE), lambda url: f'fetching {url}').run()
    assert (job.summary['status'], job.summary['itemsWithoutRows']) == ('SUCCEEDED', None)


def test_a_404_is_not_tried_again():
    job = trial(20, 1, naming(row_every=2), **SAFE)
    say_of_each(job, lambda url: f'{url} HTTP Error {404 if url.endswith("1") else 500}').run()
    assert (tries(job, 11), tries(job, 13)) == (1, 3)


def test_a_sample_of_one_cause_says_nothing_of_another_cause():
    platform = naming(0.01, row_every=2, gives_up=lambda run, number: run.ordinal == 1 and number % 200 == 100)
    assert trial(1000, 1, platform, **SAFE).run().delivered() == all_but(1000, range(1, 1000, 2))


def test_samples_whose_items_swap_their_causes_do_not_wait_for_each_other():
    job = trial(600, 1, naming(0.01, row_every=3), **SAFE)
    words = ('sold out', 'hidden')
    job.platform.on_start = lambda run: setattr(
        run, 'log', lambda: '\n'.join(f'{url_of(n)} {words[(n + (run.ordinal > 1)) % 2]}' for n in run.items)
    )
    assert job.run().summary['itemsWithoutRows'] == 400


def test_an_item_that_works_on_its_second_try_is_delivered():
    job = trial(60, 2, naming(gives_up=lambda run, number: run.ordinal <= 2 and number % 9 == 0), **SAFE).run()
    assert is_whole(job, 60)
    assert job.summary['itemsWithoutRows'] == 0


def test_a_worker_that_filters_costs_little_extra():
    job = trial(2000, 4, naming(0.02, row_every=4), **SAFE).run()
    assert (job.summary['status'], job.summary['itemsWithoutRows']) == ('SUCCEEDED', 1500)
    assert job.work() <= 1.1 * 2000


def test_the_rest_follows_a_sample_that_gives_rows():
    job = trial(600, 2, naming(gives_up=lambda run, number: run.ordinal <= 2 and number % 3 == 0), **SAFE).run()
    assert is_whole(job, 600)


@pytest.mark.parametrize(('tolerated', 'status'), [(1, 'FAILED'), (2, 'PARTIAL')])
def test_with_require_rows_items_without_a_row_are_failed_items(tolerated, status):
    job = trial(40, 2, naming(gives_up=dead(5, 30)), **SAFE, requireRows=True, toleratedFailedItems=tolerated).run()
    assert (job.summary['status'], job.summary['items']['failed'], job.listed()) == (status, 2, [5, 30])


@pytest.mark.parametrize(
    ('bad', 'given', 'status'),
    [
        (1, {}, 'PARTIAL'),
        (25, {}, 'PARTIAL'),
        (26, {}, 'FAILED'),
        (49, {}, 'FAILED'),
        (1, {'requireRows': True}, 'FAILED'),
        (49, {'toleratedFailedPercent': 98}, 'PARTIAL'),
        (6, {'toleratedFailedPercent': 10}, 'FAILED'),
    ],
)
@pytest.mark.parametrize('how', ['gives_up', 'poison'])
def test_the_tolerance_decides_the_status_however_the_items_fail(how, bad, given, status):
    numbers = frozenset(range(50 - bad, 50))
    platform = naming(**{how: numbers if how == 'poison' else dead(*numbers)})
    summary = trial(50, 2, platform, **ISOLATE, **given).run().summary
    assert (summary['status'], summary['items']['done'], summary['items']['failed']) == (status, 50 - bad, bad)


def test_a_job_on_the_failed_items_gives_the_worker_no_error_field():
    first, platform = trial(40, 2, naming(gives_up=dead(5, 30)), **SAFE).run(), naming()
    (failed := platform.dataset()).add(first.platform.datasets[first.summary['failedItemsDatasetId']].rows, 0)
    job = trial(None, 1, platform, inputUrlsDatasetId=failed.id, attachItemAs='item', **SAFE).run()
    assert [row['item'] for row in output(job)] == [{'url': url_of(5)}, {'url': url_of(30)}]


@pytest.mark.parametrize(('given', 'writes_errors'), [(SAFE, True), (SAFE, False), ({}, False)])
def test_a_job_whose_requests_all_fail_is_failed_with_the_workers_error(given, writes_errors):
    job = trial(20, 2, naming(gives_up=lambda *_: True, writes_errors=writes_errors), **given).run()
    assert (job.summary['status'], output(job)) == ('FAILED', [])
    assert '503' in job.summary['message']


def test_a_shuffled_job_names_items_by_their_index_in_the_users_list():
    platform = naming(poison={123}, gives_up=dead(7, 250))
    job = trial(400, 4, platform, **RECOMMENDED, toleratedFailedItems=1).run()
    failures = platform.record('FAILURES')
    assert max(platform.workers()[0].items) > 300
    assert [(each['offset'], each['limit'], each['urls']) for each in failures['ranges']] == [(123, 1, [url_of(123)])]
    assert [each['number'] for each in failures['itemsWithoutRows']] == job.without_rows() == [7, 250]


# A run that stopped short


@pytest.mark.parametrize('talks', [True, False])
def test_what_a_page_limit_left_goes_to_further_runs_without_a_retry(talks):
    job = trial(200, 2, naming(page_limit=30, talks=talks), outputMode='exactlyOnce').run()
    assert is_whole(job, 200)
    assert len(job.platform.workers()[-1].items) <= 30
    assert 'Runs stop at a limit' in warned(job)


@pytest.mark.parametrize('names', [True, False])
@pytest.mark.parametrize(
    ('given', 'task_options'),
    [
        ({'maxCostUsd': 1.2}, {}),
        ({'workerOptions': {'maxTotalChargeUsd': 0.2}}, {}),
        ({'workerTaskId': 'task'}, {'maxTotalChargeUsd': 0.2}),
        ({'workerOptions': {'maxItems': 40}}, {}),
    ],
)
def test_a_run_that_succeeds_at_a_limit_of_cost_or_rows_loses_nothing(given, task_options, names):
    platform = Platform(Worker(names=names), row_usd=0.004, cost_lag_secs=30, task_options=task_options)
    job = trial(200, 2, platform, outputMode='exactlyOnce', **given).run()
    assert is_whole(job, 200)


def test_an_item_that_a_cost_cap_cut_in_two_is_not_kept():
    platform = Platform(Worker(names=True, rare={49}), row_usd=0.004)
    job = trial(200, 2, platform, outputMode='exactlyOnce', workerOptions={'maxTotalChargeUsd': 0.2}).run()
    assert platform.workers()[0].rows == 50
    assert job.delivered() == all_but(200) | {49: 2}


def test_a_run_that_succeeds_at_its_share_of_the_budget_is_not_done():
    platform = Platform(Worker(pages=3), row_usd=0.004)
    job = trial(200, 2, platform, outputMode='exactlyOnce', maxCostUsd=1).run()
    assert any(run.status == 'SUCCEEDED' and run.rows < 3 * len(run.items) for run in platform.workers())
    assert (job.summary['stoppedBy'], job.delivered()) == ('budget', all_but(200, job.listed(), rows=3))
    assert platform.spent_usd() <= 1


def test_nameless_rows_leave_it_unknown_which_items_gave_none():
    summary = trial(40, 2, Platform(Worker(row_every=2)), **SAFE).run().summary
    assert (summary['itemsWithoutRows'], summary['itemsUnchecked'], summary['isComplete']) == (None, 40, None)
    assert summary['message'].startswith('Not fully checked')


def test_with_nameless_rows_an_item_with_a_logged_error_is_missing_and_not_tried_again():
    job = trial(40, 2, Platform(Worker(gives_up=dead(5, 30))), **SAFE).run()
    assert (job.without_rows(), tries(job, 5), job.summary['isComplete']) == ([5, 30], 1, False)


@pytest.mark.parametrize('names', [True, False])
def test_a_page_limit_that_is_met_among_followed_links_makes_the_result_incomplete(names):
    worker = Worker(names=names, page_limit=30, links=lambda number: range(100 + 10 * number, 110 + 10 * number))
    summary = trial(12, 1, Platform(worker), **SAFE).run().summary
    assert (summary['rows'], summary['itemsUnchecked'], summary['isComplete']) == (30, 12, False)
    assert "Raise the worker's page limit" in summary['message']


def test_crawlees_totals_show_that_a_nameless_run_stopped_short():
    assert is_whole(trial(200, 2, Platform(Worker(page_limit=30)), outputMode='exactlyOnce').run(), 200)


def test_a_shared_run_that_stopped_short_fails_rather_than_double_rows():
    job = trial(200, 2, Platform(Worker(page_limit=30))).run()
    assert (job.summary['status'], len(job.listed()), max(job.delivered().values())) == ('FAILED', 200, 1)
    assert 'stopped after 30 of 100 requests' in job.summary['message']


# A run that died


def test_a_crash_every_800_items_costs_a_tenth_more_work_at_most():
    job = trial(
        4000, 2, naming(0.02, crashes_after=lambda run: 800, window=4), **RECOMMENDED, keepPartialRuns=True
    ).run()
    assert is_whole(job, 4000)
    assert job.work() <= 1.1 * 4000


def test_a_dead_runs_finished_items_are_kept_and_the_rest_uses_no_retry():
    platform = naming(crashes_after=lambda run: 60 if run.ordinal == 1 else None)
    job = trial(200, 2, platform, outputMode='exactlyOnce', keepPartialRuns=True).run()
    assert is_whole(job, 200)
    assert job.work() == 200 + 4  # The items behind its last rows ran again.
    assert (job.summary['itemsFromPartialRuns'], job.summary['isComplete']) == (56, None)


def test_without_keep_partial_runs_all_items_of_a_dead_run_are_run_again():
    platform = naming(crashes_after=lambda run: 60 if run.ordinal == 1 else None)
    job = trial(200, 2, platform, **SAFE).run()
    assert is_whole(job, 200)
    assert (job.work(), job.summary['itemsFromPartialRuns'], job.summary['isComplete']) == (260, 0, True)
    assert '56 items had a row in a run that ended early' in warned(job) and 'keepPartialRuns' in warned(job)


def test_keep_partial_runs_is_neither_used_nor_suggested_where_a_run_shows_several_rows_for_an_item():
    for keeps in (True, False):
        platform = naming(pages=3, crashes_after=lambda run: 130 if run.ordinal == 1 else None)
        job = trial(200, 2, platform, **SAFE, keepPartialRuns=keeps).run()
        assert (job.delivered(), job.summary['isComplete'], warned(job)) == (all_but(200, rows=3), True, '')


def test_a_second_page_at_the_back_of_the_queue_is_not_lost_in_a_crash():
    def dies_at(run):
        return len(run.items) if run.ordinal == 1 else None

    platform = naming(links=lambda number: [500] * (number == 20), crashes_after=dies_at)
    job = rewrite_rows(trial(300, 3, platform, **ISOLATE), lambda row: row | {'url': url_of(row['n'] % 480)}).run()
    assert (job.delivered(), job.summary['isComplete']) == (all_but(300) | {500: 1}, True)


@pytest.mark.parametrize('keeps', [True, False])
@pytest.mark.parametrize('window', [1, 8])
def test_ten_crashing_items_in_two_thousand_cost_about_eight_runs_each(window, keeps):
    """The count moves by about five with the timing of the API's replies, so this takes the median of five jobs."""
    bad, runs = sorted(random.Random(window).sample(range(2000), 10)), []
    for seed in range(5):
        platform = naming(poison=set(bad), window=window)
        platform.dice = random.Random(seed)
        job = trial(2000, 4, platform, **RECOMMENDED, toleratedFailedItems=10, keepPartialRuns=keeps).run()
        assert (job.summary['status'], job.listed(), job.delivered()) == ('PARTIAL', bad, all_but(2000, bad))
        runs.append(len(platform.runs))
    assert statistics.median(runs) <= (80 if keeps else 90)


def test_an_item_with_several_rows_is_never_delivered_in_part():
    """The run dies before any second page, so its own rows look like one an item."""
    job = trial(100, 2, naming(pages=3, crashes_after=lambda run: 30 if run.ordinal == 1 else None), **SAFE).run()
    assert job.delivered() == all_but(100, rows=3)


# Shaping the output


def test_a_workers_own_doubles_are_copied_with_a_warning():
    job = trial(30, 2, naming(doubled={3, 20}), **SAFE).run()
    assert job.delivered() == all_but(30) | {3: 2, 20: 2}
    assert '2 rows repeat an earlier one. Set uniqueBy to url' in warned(job)


def test_rows_of_links_that_several_runs_followed_get_a_warning():
    job = trial(30, 3, naming(links=lambda number: [500]), **SAFE).run()
    assert job.delivered()[500] == 3
    assert '2 rows repeat an earlier one' in warned(job)


def test_unique_by_goes_by_all_of_its_fields():
    job = trial(20, 2, naming(pages=2, doubled={3}), **SAFE, uniqueBy=['url', 'page']).run()
    assert job.delivered() == all_but(20, rows=2)


@pytest.mark.parametrize('kills', [[], [250, 150]])
def test_unique_by_keeps_the_first_row_also_through_kills(kills):
    job = trial(60, 2, naming(doubled={3}, links=lambda number: [0, 59]), **SAFE, uniqueBy=['url'], batchSize=10)
    job.kills = kills
    assert is_whole(job.run(), 60)
    assert (job.summary['duplicateRows'], job.summary['warnings'], job.lives) == (11, [], 1 + len(kills))


def test_each_row_gets_its_item_as_it_came_in():
    items = [{'url': url_of(number), 'sku': f'A-{number}x'} for number in range(20)]
    job = trial(0, 2, naming(inline='startUrls'), **RECOMMENDED, itemsField='startUrls', attachItemAs='source')
    job.platform.datasets[job.given['inputUrlsDatasetId']].add([json.dumps(item).encode() for item in items], 0)
    assert {row['n']: row['source'] for row in output(job.run())} == dict(enumerate(items))


def test_items_with_the_same_url_each_get_a_row_of_their_own():
    items = [{'url': url_of(number % 3), 'sku': f'A-{number}x'} for number in range(7)]
    job = trial(0, 1, naming(inline='startUrls'), **SAFE, itemsField='startUrls', attachItemAs='source')
    job.platform.datasets[job.given['inputUrlsDatasetId']].add([json.dumps(item).encode() for item in items], 0)
    assert [row['source'] for row in output(job.run())] == items


def test_skip_done_runs_only_what_is_new_and_unique_by_counts_the_earlier_rows():
    job = trial(20, 2, naming(links=lambda number: [0]), **SAFE, outputDatasetId='all', skipDone=True, uniqueBy=['url'])
    job.platform.dataset('all').add([json.dumps({'n': n, 'url': url_of(n)}).encode() for n in range(0, 20, 2)], 0)
    assert is_whole(job.run(), 20)
    assert sorted(number for run in job.platform.workers() for number in run.items) == list(range(1, 20, 2))
    assert job.summary['itemsSkipped'] == 10


def test_skip_done_is_refused_if_the_rows_name_no_items():
    job = trial(20, 2, **SAFE, outputDatasetId='all', skipDone=True)
    job.platform.dataset('all').add([b'{"title":"Shoe"}'], 0)
    assert 'skipDone cannot tell which items are done' in job.run().summary['message']
    assert not job.platform.runs


# Rows of the list that hold no item


def with_blanks(job, rows):
    source = job.platform.datasets[job.given['inputUrlsDatasetId']]
    source.add(rows, 0)
    job.platform.has_blanks.add(source.id)
    return job


def test_a_broken_worker_is_given_up_although_a_row_has_no_url():
    job = trial(30, 2, naming(inline='startUrls', crashes_after=lambda run: 0), **RECOMMENDED, itemsField='startUrls')
    summary = with_blanks(job, [b'{"name":"no link"}']).run().summary
    assert (summary['status'], summary['items']['done'], len(job.listed())) == ('FAILED', 0, 30)
    assert len(job.platform.runs) <= 2 + 36


@pytest.mark.parametrize('names', [True, False])
@pytest.mark.parametrize(('field', 'row'), [(None, b'{}'), ('startUrls', b'{"name":"no link"}')])
def test_skipped_and_empty_rows_are_no_done_items_and_no_shortfall(field, row, names):
    job = trial(20, 2, Platform(Worker(inline=field, names=names)), **SAFE, itemsField=field)
    assert is_whole(with_blanks(job, [row] * 50).run(), 20)
    assert job.summary['items']['done'] == 20
    assert [each for each in job.summary['warnings'] if not each.startswith('Skipped 50 rows')] == []
