"""What the page says of whole jobs."""

import itertools
import json
import subprocess
import sys
from array import array
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
from parsel import Selector
from simulated_pages import CAREFUL, LOCAL, job, many_runs, page_with, run, text_of
from simulation.driver import Trial
from simulation.platform import OWN_STORE
from simulation.world import Profile, Worker, url_of

from spawn_workers.job_folder import MISSING_ITEMS
from spawn_workers.memory.leaks import Point
from spawn_workers.ranges.core.work import Outcome
from spawn_workers.reports.page.axes import ticks, time_ticks
from spawn_workers.reports.page.memory_chart import memory_chart
from spawn_workers.reports.page.timeline import BARS_MAX, timeline
from spawn_workers.sources import SkippedRow
from spawn_workers.sources.rows import Item
from spawn_workers.store.on_ranges.attempts import AttemptRecord

OUTCOMES = (*get_args(Outcome), None)
DEAD = range(5, 100, 10)


def failing_worker(**fields):
    return Worker(names=True, poison=frozenset({42}), gives_up=lambda run, number: number in DEAD, **fields)


def bar_of(html):
    parts = Selector(html).css('.shares i')
    return [(part.attrib['class'].split()[1], int(part.attrib['style'].split(':')[1])) for part in parts]


def inputs_in(html):
    return [json.loads(text) for text in Selector(html).css('#next pre').xpath('string()').getall()]


@pytest.fixture(scope='module')
def clean():
    return run(job(40, 2, host=LOCAL, **CAREFUL))


# The headline


def test_a_clean_job_says_where_its_rows_are_and_has_nothing_empty(clean):
    found = Selector(clean.page)
    assert text_of(clean.page, '#verdict.good h1') == 'The result is complete'
    assert bar_of(clean.page) == [('good', 40)]
    assert text_of(clean.page, '#rows') == 'The rows are in /home/ann/rows.csv.'
    assert found.css('section::attr(id)').getall() == ['verdict', 'result', 'timeline', 'runs']
    assert all(cell.xpath('string()').get().strip() for cell in found.css('td, dd'))
    assert not found.css('#cost, #by-cost, #freshness, noscript')
    links = [link for link in found.css('a::attr(href)').getall() if not link.startswith('platform/logs/')]
    assert links == ['file:///home/ann/rows.csv', 'SUMMARY.json', 'FAILURES.json']


def test_what_was_not_measured_has_no_card_or_column(clean):
    page = page_with(clean, many_runs(clean, 1, 1, peak_mb=None, rows=None))
    assert not Selector(page).css('#memory, #timeline, #by-memory, #by-rows')


def test_items_without_rows_are_not_green():
    page = run(job(100, 2, Worker(names=True, row_every=2), **CAREFUL)).page
    assert text_of(page, '#verdict.warn h1') == 'The result is incomplete: 50 items gave no row'
    assert bar_of(page) == [('good', 50), ('warn', 50)]
    assert '50 gave rows !50 gave no row of 100 items' in text_of(page, '#verdict .legend')


@pytest.mark.parametrize('worker', [Worker(gives_up=lambda run, number: number == 7), Worker(row_every=5)])
def test_unchecked_items_are_not_green(worker):
    assert bar_of(run(job(40, 2, worker)).page) == [('warn', 40)]


@pytest.mark.parametrize(
    ('given', 'headline', 'sections'),
    [
        ({'dryRun': True}, 'The job was planned', ['verdict', 'plan']),
        ({'workerCount': 0}, 'The job could not begin', ['verdict']),
        ({'fireAndForget': True}, 'The workers were started', ['verdict', 'result', 'timeline', 'runs']),
    ],
)
def test_a_job_that_waits_for_nothing_shows_no_bar(given, headline, sections):
    page = run(job(10, 2, **given)).page
    assert (text_of(page, 'h1'), bar_of(page)) == (headline, [])
    assert Selector(page).css('section::attr(id)').getall() == sections


@pytest.mark.parametrize(
    ('costs', 'shown'), [((1, 0.5), '$1.50'), ((1, None), 'at least $1.00'), ((0, None), 'Unknown')]
)
def test_the_cost_is_never_a_false_zero(clean, costs, shown):
    records = [replace(record, cost_usd=usd) for record, usd in zip(clean.view.runs, costs, strict=True)]
    page = page_with(clean, records, cores=None)
    assert text_of(page, '#cost dt + dd') == shown


# The next step


@pytest.mark.parametrize(('more', 'inputs'), [({}, 2), ({'requireRows': True, 'toleratedFailedItems': 60}, 1)])
def test_the_inputs_on_the_page_add_exactly_what_is_missing(more, inputs):
    first = job(
        None,
        2,
        replace(failing_worker(), row_every=2),
        inputUrls=[*map(url_of, range(100))],
        deduplicate=True,
        **CAREFUL | more,
    )
    page, platform, summary = run(first).page, first.platform, first.summary
    links = Selector(page).css('#next a::attr(href), #rows a::attr(href)').getall()
    linked = {link.rpartition('/storage/datasets/')[2] for link in links}
    assert linked == {summary['outputDatasetId'], *(given['inputUrlsDatasetId'] for given in inputs_in(page))}
    assert len(inputs_in(page)) == inputs
    platform.worker = Worker(names=True)
    for given in inputs_in(page):
        platform.records.clear()
        for dataset in platform.datasets.values():  # Each trial's clock starts anew.
            dataset.times = array('d', [0] * len(dataset.rows))
        platform.own_dataset = platform.dataset()
        assert Trial(platform, given).run().summary['status'] == 'SUCCEEDED'
    assert first.delivered() == dict.fromkeys(range(100), 1)


def test_a_column_is_named_again_only_if_the_missing_items_still_have_it():
    for plain, column in ((True, 'url'), (False, None)):
        made = job(50, 2, failing_worker(), plainItems=plain, urlColumn='url', **CAREFUL)
        assert inputs_in(run(made).page)[0].get('urlColumn') == column


def test_what_was_masked_or_left_out_is_pointed_out():
    made = job(
        50, 2, failing_worker(), workerInput={'logins': [{'password': 'sesame'}], 'depth': 2}, token='tok', **CAREFUL
    )
    page = run(made).page
    assert 'leaves out: workerInput.logins.password, token.' in text_of(page, '#redo-1')
    assert text_of(page, '#redo-1 mark') == '***'
    assert 'sesame' not in page


def test_a_local_job_gives_its_command_and_warns_of_duplicates_in_its_own_words():
    page = run(job(100, 2, failing_worker(), host=LOCAL, abortOthers=False)).page
    assert text_of(page, '#next pre') == LOCAL['redo_command']
    assert 'unless you set --skip-done' in text_of(page, '#next')
    assert 'console.apify.com' not in page


def test_a_local_job_without_a_command_links_the_missing_items():
    page = run(job(20, 2, failing_worker(), host=LOCAL | {'redo_command': None}, **CAREFUL)).page
    assert Selector(page).css('#next a::attr(href)').getall() == [MISSING_ITEMS]


@pytest.mark.parametrize(('host', 'way'), [(LOCAL, LOCAL['resume_command']), (None, 'choose Resurrect')])
def test_an_interrupted_job_says_how_to_resume(host, way):
    made = job(400, 2, host=host, batchSize=50, **CAREFUL)
    made.abort_after_secs = 12
    assert way in text_of(run(made).page, '#resume')
    assert [tone for tone, _ in bar_of(made.page)] == ['good', 'warn', 'idle']


def test_a_job_that_met_its_budget_says_to_raise_it_first():
    page = run(job(4000, 2, host=LOCAL, maxCostUsd=0.005, batchSize=200, **CAREFUL)).page
    assert 'First raise --max-cost-usd' in text_of(page, '#resume')


# What is missing


def test_missing_items_are_grouped_by_cause_and_named_with_their_lines():
    def read():
        yield SkippedRow('urls.csv', 2, 'n/a', 'not a URL')
        for number in range(100):
            yield Item({'url': url_of(number)}, 'urls.csv', number + 3)

    given = CAREFUL | {'inputFile': 'urls.csv', 'splitStrategy': 'even'}
    made = run(job(None, 2, failing_worker(), host=LOCAL | {'local_list': read}, **given))
    dead, crash = (' '.join(card.xpath('string()').get().split()) for card in Selector(made.page).css('.cause'))
    assert crash.startswith(
        '1 \N{MULTIPLICATION SIGN} crashed: boom Failed: 1 on shop.test https://shop.test/42 line 45'
    )
    assert dead.startswith('10 \N{MULTIPLICATION SIGN} status 503 Failed: 10 on shop.test https://shop.test/5 line 8')
    assert Selector(made.page).css('#missing-list code::text').getall() == [*map(url_of, [42, *DEAD])]
    assert 'Line 2 of urls.csv: not a URL. n/a' in text_of(made.page, '#skipped')
    assert 'platform/logs' not in text_of(made.page, 'main'), 'an address in a message is a link'
    assert 'gave no row' not in text_of(made.page, '#warnings'), 'the cards say it already'


# While the job runs


def test_a_running_job_shows_one_figure_before_any_run_has_ended():
    made = run(job(600, 2, host=LOCAL, **CAREFUL))
    page, summary = next(each for each in made.pages if each[1].items_finished)
    assert (summary.status, summary.items.done) == ('RUNNING', 0)
    assert text_of(page, '.headline.while-fresh p').startswith(f'{summary.items_finished} of 600 items tried (0 done)')
    assert text_of(page, '#verdict .legend').startswith(f'✓0 done ?{summary.items_finished} tried')
    assert 'Rows' not in text_of(page, '.tiles')
    assert LOCAL['resume_command'] in text_of(page, '#resume')
    assert Selector(page).css('noscript meta[http-equiv=refresh]')


def test_a_page_on_apify_is_rewritten_before_it_calls_itself_old():
    made = run(job(200, 1, Worker(Profile((0, 60))), memorySampleSecs=600))
    stamps = [Selector(page).css('#freshness').attrib for page, _ in made.pages[:-1]]
    assert len(stamps) > 15
    for stamp, later in itertools.pairwise(stamps):
        assert float(later['data-written-at']) - float(stamp['data-written-at']) < float(stamp['data-stale-secs']) - 60


# Memory


def test_a_leak_is_advised_on_once_and_its_peak_is_one_number():
    made = run(job(2400, 3, Worker(leak_mb=0.6, base_mb=100.4)))
    page, memory = made.page, made.summary['memory']
    assert text_of(page, 'main').count(memory['advice']) == 1
    peak = f'{memory["peakMb"]:,.0f}'
    assert f'Peak memory{peak} MB' in text_of(page, '.tiles')
    assert text_of(page, '.peak') == f'Peak: {peak} MB'
    assert f'{peak} of 1,024 MB' in text_of(page, '#runs')
    allocations = [{'line': 'main.py:12', 'grewMb': 80.25}, {'grewMb': 'lots'}]
    assert 'main.py:12+80.2 MB' in text_of(page_with(made, many_runs(made, 1, 1, allocations=allocations)), '#memory')


def test_a_local_job_is_advised_on_memory_without_a_word_of_cost():
    made = run(job(20, 1, Worker(base_mb=1000), host=LOCAL))
    for memory in (made.summary['memory'], json.loads(made.platform.records[OWN_STORE, 'MEMORY-REPORT-1'])):
        assert memory['advice'].endswith("""--worker-options '{"memoryMbytes": 2048}' to give it more.""")


def chart_of(**findings):
    record = AttemptRecord(run_id='a', worker_id=1, position=0, offset=0, limit=100, memory_mbytes=1024)
    return memory_chart([record], {'a': [Point(0, 0, 50), Point(9, 100, 90)]}, {'limitMbytes': 1024} | findings)


@pytest.mark.parametrize(('items_until', 'has_limit'), [(None, False), (300, True), (9000, False)])
def test_a_limit_far_above_the_curves_is_drawn_only_if_the_trend_meets_it(items_until, has_limit):
    assert bool(chart_of(itemsUntilLimit=items_until).limits) == has_limit


def test_a_trend_ends_on_the_limit():
    chart = chart_of(itemsUntilLimit=300, growthMbPer1kItems=2700)
    assert chart.trend.points[-1][1] == pytest.approx(100 - chart.limits[0].percent, abs=0.01)


# Runs


def test_every_outcome_has_its_own_sign_and_words(clean):
    legend = Selector(page_with(clean, many_runs(clean, len(OUTCOMES), 3, OUTCOMES))).css('#timeline .legend li')
    assert len(set(legend.css('i::text').getall())) == len(set(legend.xpath('text()').getall())) == len(OUTCOMES)


def test_a_shuffled_range_is_not_called_a_contiguous_range_of_the_list(clean):
    page = page_with(clean, many_runs(clean, 2, 2, is_scattered=True))
    assert '20 items from all over the list' in text_of(page, '#runs')
    assert ' to ' not in text_of(page, 'tbody, .bar')


def test_runs_share_as_few_rows_as_ran_at_once_and_never_overlap(clean):
    records = sorted(many_runs(clean, 1000, 25, OUTCOMES[:-1]), key=lambda record: record.began_at)
    chart = timeline(records, records[0].began_at, 0)
    assert (chart.row_count, len(chart.bars)) == (25, 1000)
    for before, after in itertools.pairwise(sorted(chart.bars)):
        assert before.row != after.row or before.left + before.width <= after.left + 0.002


def test_a_huge_job_keeps_its_failures_in_view(clean):
    page = page_with(clean, many_runs(clean, 20_000, 50, ['kept'] * 999 + ['failed']))
    found = Selector(page)
    assert len(found.css('.bar.bad')) == len(found.css('#runs td.bad')) == 20
    assert 'share a bar' in text_of(page, '#timeline .note')
    assert '2,000 of 20,000 runs are listed' in text_of(page, '#runs .note')


def test_the_worst_huge_job_stays_small_and_still_names_its_slowest_run(clean):
    records = many_runs(clean, 20_000, 10, ['failed', 'retried'], cause='"' * 300)
    records[-1] = replace(records[-1], outcome='kept', secs=900)
    page = page_with(clean, records)
    assert len(page.encode()) < 6_000_000
    assert f'{20_000 - BARS_MAX:,} runs left out' in page
    assert text_of(page, '#slowest').startswith('The slowest: Range 20000 (15 min)')
    assert 'Range 20000' in text_of(page, 'tbody')


def test_axes_have_round_labels():
    assert [tick.label for tick in ticks(4500)] == ['0', '1,000', '2,000', '3,000', '4,000']
    assert [tick.label for tick in time_ticks(0.35)] == ['0', '0.1 s', '0.2 s', '0.3 s']
    assert time_ticks(3600)[-1] == (100, '60 min')


def test_the_templates_load_under_the_name_that_apify_run_uses():
    code = 'from src.spawn_workers.reports import page, records as r\n'
    code += "print(ascii(page.plain_page(r.Summary(status='PLANNED', message=''), r.Failures())))"
    ran = subprocess.run([sys.executable, '-c', code], cwd=Path(__file__).parents[2], capture_output=True, check=True)
    assert b'The job was planned' in ran.stdout
