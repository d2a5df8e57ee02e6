"""The report of real jobs on this machine, as a browser shows it while they run and when they have ended."""

import re
import sys
from pathlib import Path

import pytest
from function_jobs import function_job
from playwright.sync_api import expect, sync_playwright
from support.browser import QUIET, chromium_path
from support.results import job_folder, rows_in
from support.waiting import wait_until

pytestmark = pytest.mark.external

FETCH = """
    from urllib.request import urlopen
    def f(url):
        return {'size': len(urlopen(url).read())}
"""
CRAWLER = """
import asyncio, os, sys
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler

crawler = ParselCrawler(concurrency_settings=ConcurrencySettings(max_concurrency=1, desired_concurrency=1))

@crawler.router.default_handler
async def handle(context):
    while context.request.url.endswith('last') and os.path.exists('hold'):
        await asyncio.sleep(0.05)
    await context.push_data({'url': context.request.url})

asyncio.run(crawler.run(sys.stdin.read().splitlines()))
"""


@pytest.fixture
def report(tmp_path):
    """Opens the page of the latest job. A running one reloads itself."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium_path(), args=QUIET).new_page()
        expect.set_options(timeout=60_000)

        def show():
            wait_until(lambda: list(tmp_path.glob('storage/*/*/REPORT.html')))
            tab.goto((job_folder(tmp_path) / 'REPORT.html').as_uri())
            return tab

        yield show


def table(tab, css):
    return [row.split('\t') for row in tab.locator(f'{css} tbody tr').all_inner_texts()]


def bar_counts(tab):
    return {
        words: int(count)
        for count, words in re.findall(
            r'(\d+)\s+(.*)', '\n'.join(tab.locator('#verdict .legend li:not(.note)').all_inner_texts())
        )
    }


def test_a_running_job_names_the_host_that_it_waits_for(spawn, site, report, tmp_path):
    blocked = [f'{url}?status=503' for url in site.urls(150)]
    spawn(*function_job(tmp_path, FETCH, blocked + [url.replace('127.0.0.1', 'localhost') for url in site.urls(20)]))
    tab = report()
    wait = r'Waiting up to \d+ s for 127\.0\.0\.1 \(status 503\)\. --max-outage-secs limits the wait\.'
    expect(tab.locator('#wait')).to_have_text(re.compile(wait))
    tab.evaluate('getSelection().selectAllChildren(document.body)')  # That holds the page still.
    assert sum(bar_counts(tab).values()) == 170
    assert [(row[0], row[-1].split(' asked')[0]) for row in table(tab, '#hosts')] == [
        ('127.0.0.1', 'status 503'),
        ('localhost', ''),
    ]


def test_a_crawlers_errors_show_before_its_retries(spawn, site, url_file, report, tmp_path):
    (tmp_path / 'crawler.py').write_text(CRAWLER)
    (tmp_path / 'hold').touch()
    urls = url_file([*(f'{url}?status=500' for url in site.urls(18)), f'{site.url}/last'])
    flags = '--workers', 1, '--split-strategy', 'even', '--max-retries', 0
    process = spawn('run', '--command', f'{Path(sys.executable)} crawler.py', '--urls', urls, *flags)
    tab = report()
    expect(tab.locator('.cause h3')).to_have_text(re.compile('18 . status 500 so far'))
    (tmp_path / 'hold').unlink()
    process.communicate(timeout=120)
    tab = report()
    assert 'Gave up on 18 requests' in tab.inner_text('#runs')
    tab.fill('#search', 'status 500')
    assert tab.inner_text('#matches') == '18 of the 18 listed match'


def test_empty_and_nested_fields_come_first(cli, report, tmp_path):
    code = """
        def f(item):
            is_even = int(item) % 2 == 0
            others = {f'field{number}': number for number in range(30)}
            return others | {'tags': ['a'] * is_even, 'offer': {'price': int(item) % 4 or None}, 'specs': {}}
    """
    job = function_job(tmp_path, code, range(40))
    cli(*job)
    tab = report()
    filled = [(name, ' '.join(share.split())) for name, share, *_ in table(tab, '#fields')[:4]]
    assert filled == [
        ('specs', '0% always empty'),
        ('tags', '50% often empty'),
        ('offer.price', '75% often empty'),
        ('input', '100%'),
    ]
    cli(*job, '--required-fields', 'tags', '--max-retries', 0)
    assert len(rows_in(tmp_path / 'out.jsonl')) == 20


def test_exceptions_are_grouped_by_type_and_line_and_found_by_their_heading(cli, report, tmp_path):
    code = """
        def f(url):
            time.sleep(0.03)
            word = 'abcdefghij'[int(url[-1])]
            return {} if word in 'abc' else {}[word * 3]
    """
    cli(*function_job(tmp_path, code, [f'https://shop.test/{number}' for number in range(100)]), '--max-retries', 0)
    tab = report()
    [heading] = tab.locator('.cause h3').all_inner_texts()
    assert re.fullmatch(r'70 . KeyError: … \(w\.py, line \d+\)', heading)
    tab.fill('#search', heading[5:])
    assert tab.inner_text('#matches') == '70 of the 70 listed match'
    assert f'item {job_folder(tmp_path)} URL' in tab.inner_text('#item-command')
    assert table(tab, '#hosts')[0][2] == '70'
    assert (tab.locator('#throughput polyline').count(), tab.locator('#timeline').count()) == (2, 0)

    tab.set_viewport_size({'width': 340, 'height': 600})
    assert tab.locator('.flag').evaluate_all('flags => flags.map(each => each.getClientRects().length)') == [1]


@pytest.mark.parametrize('flag', ['--each', '--command'])
def test_a_run_whose_items_all_failed_is_no_success(flag, cli, url_file, report):
    error_rows = """while read u; do echo "{\\"#error\\": true, \\"url\\": \\"$u\\", \\"error\\": \\"no\\"}"; done"""
    urls = url_file([f'https://shop.test/{number}' for number in range(6)])
    cli('run', flag, 'false' if flag == '--each' else error_rows, '--urls', urls, '--max-retries', 0, '--workers', 1)
    tab = report()
    assert tab.locator('#runs td.bad').inner_text().startswith('✕ Every item failed')
    assert not tab.locator('#runs .good, #timeline .good').count()


def test_the_bar_of_a_crawl_that_was_cut_is_not_full(cli, report, tmp_path):
    code = "def f(url, context): context.follow(f'/{number}' for number in range(500)); return {}"
    cli(*function_job(tmp_path, code, ['https://shop.test/0']), '--max-total-items', 100)
    tab = report()
    assert bar_counts(tab) == {'done': 100, 'found, but beyond a limit': 400}
    assert tab.locator('.shares .good').bounding_box()['width'] < tab.locator('.shares').bounding_box()['width'] / 4
