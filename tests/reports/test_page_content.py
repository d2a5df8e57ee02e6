"""What the page says, for jobs of every size and with any part of their data missing."""

import itertools
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from made_up_jobs import BEGAN_AT, made_up_job
from parsel import Selector

from spawn_workers.core.events import Outcome
from spawn_workers.memory.leaks import Point
from spawn_workers.reports.page_axes import ticks, time_ticks
from spawn_workers.reports.page_memory import memory_chart
from spawn_workers.reports.page_timeline import BARS_MAX, timeline
from spawn_workers.reports.records import Summary

OUTCOMES = (*get_args(Outcome), None)


def text_of(page, css):
    return ' '.join(' '.join(Selector(page).css(css).xpath('string()').getall()).split())


@pytest.mark.parametrize(
    ('status', 'warnings', 'tone', 'headline'),
    [
        ('SUCCEEDED', [], 'good', 'The job succeeded'),
        ('SUCCEEDED', ['The output did not grow.'], 'warn', 'The job succeeded, with 1 warning'),
        ('PARTIAL', [], 'warn', 'The job finished, with some failures'),
        ('FAILED', [], 'bad', 'The job failed'),
        ('ABORTED', [], 'bad', 'The job was stopped early'),
        ('STARTED', [], 'live', 'The workers were started'),
        ('PLANNED', [], 'idle', 'The job was planned'),
    ],
)
def test_the_verdict_follows_the_status(status, warnings, tone, headline):
    job = made_up_job(0, 1)
    job.summary = Summary(status=status, message='So it went.', warnings=warnings).as_json()
    page = job.page()
    assert text_of(page, f'#verdict.{tone} h1') == headline
    assert 'So it went.' in text_of(page, '#verdict')
    assert not Selector(page).css('meta[http-equiv=refresh]')


def test_a_running_job_says_when_it_was_written_and_reloads():
    job = made_up_job(2, 2, [None])
    job.summary['status'], job.summary['time']['secs'] = 'RUNNING', 90
    page = job.page()
    assert 'Written at 2027-01-15 08:01:30 UTC' in text_of(page, '#verdict')
    assert Selector(page).css('meta[http-equiv=refresh]::attr(content)').get() == '30'
    assert [bar.width for bar in timeline(job.attempts, BEGAN_AT, 90).bars] == [100, 100]


def test_every_outcome_has_its_own_sign_and_words():
    legend = Selector(made_up_job(len(OUTCOMES), 3, OUTCOMES).page()).css('#timeline .legend li')
    assert len(set(legend.css('i::text').getall())) == len(set(legend.xpath('text()').getall())) == len(OUTCOMES)


@pytest.mark.parametrize(
    ('usd', 'unknown', 'shown'),
    [
        (1.5, 0, '$1.50'),
        (1.5, 1, 'at least $1.50'),
        (0, 0, '0.15 compute units'),
        (0, 1, 'Unknown'),
        (None, 3, 'Unknown'),
    ],
)
def test_the_cost_is_never_a_false_zero(usd, unknown, shown):
    job = made_up_job(3, 3)
    job.summary['cost'] |= {'usd': usd, 'runsOfUnknownCost': unknown}
    assert text_of(job.page(), '#cost .big') == shown


def test_a_local_job_links_to_logs_and_shows_no_dollars():
    job = made_up_job(3, 3)
    job.summary['cost']['usd'] = 0
    page = job.page(lambda run_id: f'file:///logs/{run_id}.log')
    assert '$' not in text_of(page, 'main')
    assert 'nothing is charged' in text_of(page, '#cost')
    assert Selector(page).css('#runs a::attr(href)').get() == 'file:///logs/Run00000000000000.log'


def test_a_leak_is_advised_on_once_with_its_source_lines():
    job = made_up_job(3, 3)
    allocations = [{'line': 'main.py:12', 'grewMb': 80.25}, {'grewMb': 'lots'}]
    job.summary['memory'] |= {'verdict': 'leak', 'advice': 'Set batchSize to 400.', 'allocations': allocations}
    job.summary['warnings'] = ['The worker has a memory leak. Set batchSize to 400.', 'Few rows came.']
    advice = text_of(job.page(), '#advice')
    assert advice.count('Set batchSize to 400.') == 1
    assert 'main.py:12+80.2 MB' in advice
    assert 'Few rows came.' in advice


def test_skipped_rows_and_a_range_that_never_had_a_run_are_explained():
    job = made_up_job(1, 1)
    job.attempts.append({'runId': 'unstarted-1', 'workerId': 2, 'offset': 100, 'limit': 1, 'outcome': 'failed'})
    job.failures = {
        'ranges': [{'offset': 100, 'limit': 1, 'reason': 'It is too large.', 'runId': None, 'log': None, 'urls': []}],
        'skippedRows': [{'source': 'urls.csv', 'line': 7, 'text': 'n/a', 'reason': 'not a URL'}],
        'skippedRowsLeftOut': 4,
    }
    page = job.page()
    failures = text_of(page, '#failures')
    assert 'Item 100 It is too large. 5 rows of the list skipped' in failures
    assert 'Line 7 of urls.csv: not a URL. n/a 4 rows left out' in failures
    assert 'unstarted' not in page


@pytest.mark.parametrize('absent', [True, False])
def test_any_one_field_may_be_missing(absent):
    job = made_up_job(2, 2, ['failed', 'kept'])
    job.curves = {run_id: curve[:3] for run_id, curve in job.curves.items()}
    parts = [job.summary[key] for key in ('items', 'time', 'cost', 'memory')]
    for part in [job.summary, job.failures, job.failures['ranges'][0], job.attempts[0], *parts]:
        for key in part.keys() - {'runId', *(['status'] if part is job.summary else [])}:
            value = part.pop(key)
            part.update({} if absent else {key: None})
            assert 'None' not in job.page(), key
            part[key] = value


def test_runs_share_as_few_lanes_as_ran_at_once_and_never_overlap():
    chart = timeline(made_up_job(1000, 25, OUTCOMES[:-1]).attempts, BEGAN_AT, 0)
    assert (chart.lanes, len(chart.bars)) == (25, 1000)
    for before, after in itertools.pairwise(sorted(chart.bars)):
        assert before.lane != after.lane or before.left + before.width <= after.left


def test_a_huge_job_keeps_its_failures_in_view():
    page = made_up_job(20_000, 50, ['kept'] * 999 + ['failed']).page()
    found = Selector(page)
    assert len(found.css('.bar.bad')) == len(found.css('#runs td.bad')) == 20
    assert 'share a bar' in text_of(page, '#timeline .note')
    assert 'left out' not in text_of(page, '#timeline .note')
    assert 'Only the first 2,000 are listed' in text_of(page, '#runs .note')


def test_the_worst_huge_job_stays_small_and_says_what_is_left_out():
    job = made_up_job(50_000, 10, ['failed', 'retried'])
    for each in job.attempts:
        each['message'] = '"' * 300
    for each in job.failures['ranges']:
        each['log'] = ['<' * 300] * 10
    page = job.page()
    assert len(page.encode()) < 5_000_000
    assert f'{50_000 - BARS_MAX:,} runs left out' in page
    assert '24,950 failures left out' in page


@pytest.mark.parametrize(('items_until', 'has_limit'), [(None, True), (300, True), (9000, False)])
def test_the_limit_leaves_the_chart_only_where_it_would_hide_growth(items_until, has_limit):
    runs, curves = [{'runId': 'a', 'memoryMbytes': 1024}], {'a': [Point(0, 0, 50), Point(9, 100, 90)]}
    findings = {'limitMbytes': 1024, 'itemsUntilLimit': items_until}
    assert bool(memory_chart(runs, curves, findings).limits) == has_limit


def test_a_trend_ends_on_the_limit():
    job = made_up_job(1, 1)
    findings = {'limitMbytes': 1024, 'itemsUntilLimit': 300, 'growthMbPer1kItems': 2700}
    chart = memory_chart(job.attempts, job.curves, findings)
    assert chart.trend.points[-1][1] == pytest.approx(100 - chart.limits[0].percent, abs=0.01)


def test_axes_have_round_labels():
    assert [tick.label for tick in ticks(4500)] == ['0', '1,000', '2,000', '3,000', '4,000']
    assert [tick.label for tick in time_ticks(0.35)] == ['0', '0.1 s', '0.2 s', '0.3 s']
    assert time_ticks(3600)[-1] == (100, '60 min')


def test_the_templates_load_under_the_name_that_apify_run_uses():
    code = 'from src.spawn_workers.reports.page import render_page\n'
    code += "print(ascii(render_page({'status': 'FAILED'}, {}, [], {}, str)))"
    ran = subprocess.run([sys.executable, '-c', code], cwd=Path(__file__).parents[2], capture_output=True, check=True)
    assert b'The job failed' in ran.stdout
