"""The questions that a user brings to the report, asked of simulated jobs."""

import json
import logging
import tracemalloc
from dataclasses import replace

import pytest
from parsel import Selector
from simulated_pages import CAREFUL, LOCAL, job, many_runs, page_with, rewrite, run, text_of
from simulation import world
from simulation.platform import OWN_STORE
from simulation.world import Profile, Worker, url_of
from support.stores import new_store

from spawn_workers.ranges.job_list import JobList
from spawn_workers.ranges.reporting import missing_items
from spawn_workers.ranges.reporting.log_monitor import errors_in
from spawn_workers.reports.masking import mask_text
from spawn_workers.reports.missing import Missing
from spawn_workers.reports.page import missing
from spawn_workers.reports.worker_count import worker_count_advice
from spawn_workers.runner.errors import Error
from spawn_workers.sources import SkippedRow
from spawn_workers.store.on_ranges.ids import Ids

TIMES = '\N{MULTIPLICATION SIGN}'


def every_fourth(**fields):
    return Worker(**{'names': True, 'gives_up': lambda run, number: number % 4 == 0} | fields)


def table_of(html, css):
    rows = Selector(html).css(f'{css} tbody tr')
    return [[' '.join(cell.xpath('string()').get().split()) for cell in row.css('td')] for row in rows]


def log_reads(made):
    return sum(count for call, count in made.platform.calls.items() if call[-1] == 'log')


# What is going wrong right now?


@pytest.mark.parametrize('receipts', [None, 'script', 'runner'])
def test_causes_appear_long_before_a_run_ends(receipts):
    made = run(job(2000, 2, every_fourth(profile=Profile((0, 1)), receipts=receipts), **CAREFUL))
    first = next(message for message in made.messages if 'Main cause: status 503' in message)
    assert int(first.split()[0]) < 100
    page = next(page for page, summary in made.pages if summary.items_finished > 100)
    assert f'{TIMES} status 503 so far' in text_of(page, '.cause h3')
    assert text_of(made.page, '.cause h3') == f'500 {TIMES} status 503'
    assert not made.failures['causes'][0]['isProvisional']


def test_the_status_on_apify_does_not_wait_for_the_page():
    worker = every_fourth(profile=Profile((0, 2)), receipts='runner', gives_up=lambda run, number: number == 1500)
    made = run(job(2000, 1, worker, **CAREFUL))
    assert 'Main cause: status 503' in next(message for message in made.messages if 'to retry' in message)


@pytest.mark.parametrize(('worker', 'most'), [(every_fourth(), 5), (Worker(names=True), 5)])
def test_a_live_log_is_read_rarely_on_apify(worker, most, monkeypatch):
    given = CAREFUL | {'maxRetries': 0}
    with_monitor = run(job(1000, 1, replace(worker, profile=Profile((0, 3))), **given))
    monkeypatch.setattr('spawn_workers.ranges.reporting.log_monitor.FIRST_READ_PAUSES', 10**6)
    without = run(job(1000, 1, replace(worker, profile=Profile((0, 3))), **given))
    assert log_reads(with_monitor) - log_reads(without) == most


def test_a_url_counts_once_in_a_log_even_if_it_will_be_retried():
    lines = [f'http://a.test/{number % 3}: HTTP Error 403: Forbidden' for number in range(6)]
    error, retried = errors_in(
        [*lines, 'WARN Retrying http://a.test/9 after status code 500', 'INFO Crawled 3/9 pages']
    )
    assert error == ('status 403', 3, [f'http://a.test/{number}' for number in range(3)])
    assert retried == ('status 500', 1, ['http://a.test/9'])


# Which sites are failing?


def test_a_blocked_host_is_told_from_a_flaky_one(monkeypatch):
    monkeypatch.setattr(world, 'host_of', lambda number: f'shop{number % 4}.test')
    monkeypatch.setattr(world, 'HOSTS', 4)
    worker = Worker(names=True, gives_up=lambda run, number: number % 4 == 1 or (number % 4 == 2 and number < 240))
    made = run(job(600, 3, worker, splitStrategy='balanced', **CAREFUL))
    assert table_of(made.page, '#hosts')[:3] == [
        ['shop1.test', 'all 150 of 150', 'status 503'],
        ['shop2.test', '60 of 150', 'status 503'],
        ['shop0.test', '0 of 150', ''],
    ]
    host = {
        'host': 'shop2.test',
        'items': 150,
        'missing': 60,
        'errors': 0,
        'mainCause': 'status 503',
        'isSlowed': False,
    }
    assert made.failures['hosts'][1] == host


def test_hosts_that_do_not_fit_are_counted_and_linked(monkeypatch):
    monkeypatch.setattr(world, 'host_of', 'shop{}.test'.format)
    monkeypatch.setattr(world, 'HOSTS', 2)
    made = run(job(2400, 2, every_fourth(), **CAREFUL))
    assert (len(table_of(made.page, '#hosts')), made.failures['hostsLeftOut']) == (500, 1900)
    assert 'And 1,900 more hosts, with 100 missing items' in text_of(made.page, '#hosts')
    assert Selector(made.page).css('#hosts a').attrib['href'].endswith(made.summary['failedItemsDatasetId'])
    assert 'and 595 more' in text_of(made.page, '.cause .note')


@pytest.mark.parametrize(('worker', 'items_read'), [(Worker(names=True), 0), (every_fourth(), 900)])
def test_a_long_list_is_read_once_for_its_hosts_and_only_after_a_failure(worker, items_read, monkeypatch):
    read, count = [], JobList.read_hosts

    async def counting(counter, ids):
        read.extend(ids)
        await count(counter, ids)

    monkeypatch.setattr(missing_items, 'SHORT_LIST_ITEMS', 100)
    monkeypatch.setattr(missing_items, 'HOSTS_READ_AT_ONCE', 100)
    monkeypatch.setattr(JobList, 'read_hosts', counting)
    run(job(900, 2, worker, batchSize=100, **CAREFUL))
    assert read == [*range(items_read)]


def test_many_items_on_many_hosts_are_counted_in_little_memory():
    store = new_store(200_000)
    store.cache((None, f'shop{id_ % 40_000}.test', id_, id_) for id_ in range(200_000))
    store.lease(blocked := Ids.span(0, 60_000))
    store.finish(blocked, 1, Error('gave_up', 'status 403'))
    tracemalloc.start()
    try:
        table = Missing(store.reader, str).hosts(is_stopped=False)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (table.rows[0].items, table.rows[0].missing) == (5, 2)
    assert (table.left_out, table.missing_left_out) == (39_500, 59_000)
    assert peak_bytes < 1_000_000


# What became of this URL?


@pytest.fixture(scope='module')
def crawl():
    worker = Worker(
        names=True,
        receipts='runner',
        finds=lambda number: [2 * number + 1, 2 * number + 2],
        gives_up=lambda run, number: number == 20,
    )
    return run(job(1, 2, worker, host=LOCAL, maxDepth=5, **CAREFUL))


def test_a_crawl_shows_what_it_found_and_where(crawl):
    assert text_of(crawl.page, '#links') == 'Found as links60 60 links not followed'
    assert f'{url_of(20)} found on {url_of(9)}' in text_of(crawl.page, '.cause')
    assert LOCAL['item_command'] in text_of(crawl.page, '#missing')
    assert any('the list is still growing' in text_of(page, '.legend') for page, _ in crawl.pages)
    assert 'growing' not in text_of(crawl.page, '.legend')
    assert crawl.failures['hosts'][0]['items'] == 61


def test_items_with_receipts_are_done_and_need_not_have_given_rows(crawl):
    assert text_of(crawl.page, '#verdict .legend').startswith('✓60 done')


def test_a_bad_link_is_not_called_a_line_of_the_list():
    made = run(job(2, 1, host=LOCAL))
    made.store.skip(SkippedRow(url_of(1), 0, 'mailto:x', 'not a web address'))
    text = text_of(page_with(made, made.view.runs), '#missing')
    assert '1 link skipped' in text
    assert f'A link on {url_of(1)}: not a web address. mailto:x' in text


def test_the_list_of_missing_items_is_bounded_and_says_what_it_leaves_out():
    made = run(job(3000, 1, every_fourth(), host=LOCAL, **CAREFUL))
    assert len(Selector(made.page).css('#missing-list li')) == 750
    rewrite(made, Ids.span(0, 3000), '&' * 500, Error('silent', 'gone'))
    page = page_with(made, made.view.runs)
    assert len(page) < 1.05 * missing.LIST_CHARS_MAX
    left_out = 3000 - len(Selector(page).css('#missing-list li'))
    assert f'{left_out:,} more do not fit on this page: all are in missing-items.jsonl' in text_of(page, '#missing')


# What did I get?


def test_the_fields_and_the_first_rows_are_shown_short_and_masked():
    made = job(100, 1, Worker(names=True, stamps=False, captcha=lambda run, number: number % 4 == 1), **CAREFUL)
    made.platform.has_prices = True
    assert table_of(run(made).page, '#fields')[:2] == [
        ['price', '75% often empty', '9', '', '9'],
        ['n', '100%', '0', '1', '2'],
    ]
    row = {'password': 'sesame', 'link': 'https://a.test/?api_key=sesame', 'text': 'x' * 999}
    page = page_with(made, made.view.runs, first_rows=[json.dumps(row).encode()])
    assert [row[-1] for row in table_of(page, '#fields')[1:4]] == ['***', 'https://a.test/?api_key=***', 'x' * 80 + '…']


# Would more workers help?


@pytest.fixture(scope='module')
def steady():
    return run(job(1200, 4, Worker(Profile((0, 1)), names=True), host=LOCAL, **CAREFUL))


@pytest.mark.parametrize(
    ('cpu_percent', 'slowed_hosts', 'rules', 'words'),
    [
        (5, [], {}, 'would probably help, if the sites can take it: the workers had items for'),
        (48, [], {}, "would not help: the workers used 1.9 of this machine's 2 cores."),
        (5, [], {'max_requests_per_minute': 240}, 'items a minute, and maxRequestsPerMinute is 240.'),
        (5, [], {'max_requests_per_minute_per_host': 240}, 'would not help: the busiest host got'),
        (5, [], {'max_requests_per_minute': 9000}, None),
        (5, ['other.test'], {}, None),
        (5, [], {'worker_count': 16}, None),
        (30, [], {}, None),
        (None, [], {}, None),
    ],
)
def test_advice_on_more_workers_follows_the_measurements(steady, cpu_percent, slowed_hosts, rules, words):
    view = steady.view
    for record in view.runs:
        record.cpu_percent = cpu_percent
    steady.store.db.execute('DELETE FROM slowed_hosts')
    steady.store.mark_slowed(slowed_hosts)
    advice = worker_count_advice(replace(view, cores=2, settings=view.settings.model_copy(update=rules)))
    assert words in advice if words else advice is None


def test_a_blocked_job_is_not_told_to_add_workers():
    made = run(job(600, 2, every_fourth(profile=Profile((0, 1))), **CAREFUL | {'maxRetries': 0}))
    assert made.summary['workerCountAdvice'] is None


# Can I send this to someone?


@pytest.mark.parametrize(
    ('text', 'shown'),
    [
        ('GET https://ann:p@ss@a.test/x failed', 'GET https://***@a.test/x failed'),
        ('with url: /x?page=2&api_key=abc (Caused', 'with url: /x?page=2&api_key=*** (Caused'),
        ('https://a.test/?key=abc&keyword=lamp', 'https://a.test/?key=***&keyword=lamp'),
        ("nonnumeric port: 'sesame@a.test'", "nonnumeric port: '***@a.test'"),
        ('cut at https://ann:sesa', 'cut at https://***'),
        ('http://ann:ses#ame@a.test/7', 'http://***@a.test/7'),
        ('ann:sesame@a.test/5', '***@a.test/5'),
        ('?to=http%3A%2F%2Fann%3Apw%40a.test%3Fkey%3Dabc', '?to=http%3A%2F%2F***%40a.test%3Fkey%3D***'),
        ('mailto:ann@a.test', 'mailto:ann@a.test'),
        ('https://a.test:8080', 'https://a.test:8080'),
        ('https://a.test/@ann', 'https://a.test/@ann'),
    ],
)
def test_what_is_masked(text, shown):
    assert mask_text(text) == shown


def test_secrets_are_in_no_report_but_stay_in_the_list_for_a_redo(monkeypatch, caplog):
    def with_secrets(number):
        return f'https://ann:sesame@shop.test/?api_key=sesame&n={number}'

    monkeypatch.setattr(world, 'url_of', with_secrets)
    caplog.set_level(logging.INFO, 'spawn_workers')
    made = job(None, 2, every_fourth(poison=frozenset({7})), inputUrls=[*map(with_secrets, range(40))], **CAREFUL)
    made.env_fields = LOCAL
    records = run(made).platform.records
    shown = [*(page for page, _ in made.pages), *made.messages, caplog.text]
    shown += [records[OWN_STORE, key].decode() for key in ('SUMMARY', 'FAILURES')]
    assert not [text for text in shown if 'sesame' in text]
    assert 'https://***@shop.test/?api_key=***&n=7' in text_of(made.page, '.cause.bad')
    for key in ('failedItemsDatasetId', 'itemsWithoutRowsDatasetId', 'outputDatasetId'):
        assert b'?api_key=sesame' in made.platform.datasets[made.summary[key]].rows[0]


@pytest.mark.parametrize('url', ['https://ann:open@sesame@shop.test/?n=', 'https://shop.test?to=ann@sesame.test&n='])
def test_a_cause_names_the_host_of_a_url_with_another_at_sign(url, monkeypatch):
    monkeypatch.setattr(world, 'url_of', lambda number: f'{url}{number}')
    made = job(None, 2, every_fourth(), inputUrlsDatasetId='list', **CAREFUL)
    made.platform.dataset('list').add([json.dumps({'url': f'{url}{number}'}).encode() for number in range(40)], 0)
    assert run(made).failures['causes'][0]['hosts'] == {'shop.test': 10}


# The headline


def test_runs_that_ran_out_of_memory_get_no_green_headline():
    made = run(job(40, 2, Worker(names=True, base_mb=1500), maxWorkerMemoryMbytes=2048, **CAREFUL))
    assert made.summary['isComplete']
    assert text_of(made.page, '#verdict.warn h1') == 'The result is complete, but 2 runs ran out of memory'
    assert made.summary['warnings'][0].startswith('2 runs ran out of memory.')


def test_runs_that_are_too_short_to_judge_get_one_line():
    page = run(job(20, 2, host=LOCAL, **CAREFUL)).page
    assert text_of(page, '#verdict p#memory').startswith('The runs are too short to judge how much memory the worker')
    assert 'For a verdict' in text_of(page, '#verdict p#memory')
    assert not Selector(page).css('section#memory, .curves')


@pytest.mark.parametrize('given', [CAREFUL, {}])
def test_a_broken_worker_is_to_be_fixed_and_no_item_is_suspected(given):
    made = run(job(200, 2, Worker(names=True, crashes_after=lambda run: 0), host=LOCAL, **given))
    assert text_of(made.page, 'h1') == 'The worker fails on everything'
    assert text_of(made.page, '#next h3') == 'Fix the worker, and then start the job again'
    assert 'boom' in text_of(made.page, '#fix pre')
    assert not Selector(made.page).css('#missing, #redo-1')
    assert (made.summary['workerError'], made.failures['causes'][0]['examples']) == ('boom', [])


# On Apify


def test_the_page_of_a_job_on_apify_has_its_costs_and_links_to_the_console():
    worker = Worker(Profile((0, 1)), names=True, gives_up=lambda run, number: number == 7)
    made = run(job(600, 2, worker, maxCostUsd=5, **CAREFUL | {'maxRetries': 0}))
    page, summary = made.page, made.summary
    assert f'worker · build {summary["worker"]["build"]} on dataset {made.given["inputUrlsDatasetId"]}' in text_of(
        page, 'header'
    )
    assert f'${summary["cost"]["usd"]:.4f} budget $5.00' in text_of(page, '#cost')
    assert all(row[-1].startswith('$') for row in table_of(page, '#runs'))
    links = {link for link in Selector(page).css('a::attr(href)').getall() if not link.startswith('#')}
    assert {link.removeprefix('https://console.apify.com/') for link in links} == {
        *(f'view/runs/{each.id}' for each in made.platform.workers()),
        *(f'storage/datasets/{summary[key]}' for key in ('outputDatasetId', 'failedItemsDatasetId')),
        f'storage/key-value-stores/{OWN_STORE}',
    }
    assert 'each further one brings its own CPU' in text_of(page, '#more-workers')
    assert 'spawn-workers item' not in page
    assert not Selector(page_with(made, many_runs(made, 1, 1))).css('#more-workers')
