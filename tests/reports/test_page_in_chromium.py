"""The page as a real browser shows it."""

import json
import re
from dataclasses import replace

import pytest
from parsel import Selector
from playwright.async_api import async_playwright, expect
from pytest_asyncio import fixture
from simulated_pages import CAREFUL, LOCAL, job, many_runs, page_with, rewrite, run
from simulation.world import Worker
from support.browser import QUIET, chromium_path

from spawn_workers.reports.records import HostCount, HostTable, WorkerName
from spawn_workers.runner.errors import Error
from spawn_workers.sources import SkippedRow
from spawn_workers.store.on_ranges.ids import Ids

pytestmark = [pytest.mark.external, pytest.mark.asyncio(loop_scope='module')]

MARKUP = '</pre>"\'><img src="x.png"><script>document.title="taken"</script><a href="x.html">x</a>'
LONG_WORD = 'https://shop.test/' + 'x' * 400


@fixture(scope='module', loop_scope='module')
async def browser():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium_path(), args=QUIET)


@fixture(loop_scope='module')
async def show(browser, tmp_path):
    """Opens a page from a file. Afterwards, it must have asked for nothing else and broken no rule of its CSP."""
    file, problems, tabs = tmp_path / 'report.html', [], []

    async def show(html, *, age_secs=0, **options):
        tabs.append(tab := await browser.new_page(**options))
        tab.on('request', lambda request: request.url == file.as_uri() or problems.append(request.url))
        tab.on('console', lambda message: problems.append(message.text))
        tab.on('pageerror', problems.append)
        await tab.route(re.compile('^https?:'), lambda route: route.abort())
        if written_at := Selector(html).css('#freshness::attr(data-written-at)').get():
            await tab.clock.install(time=float(written_at))
            await tab.clock.pause_at(float(written_at) + 5 + age_secs)
        file.write_text(html, encoding='utf-8')
        await tab.goto(file.as_uri())
        return tab

    show.file = file
    yield show
    for tab in tabs:
        await tab.close()
    assert not problems


@pytest.fixture(scope='module')
def local():
    """A job of many short runs whose worker crashes on one item, late in the list, and gives up on another."""
    worker = Worker(names=True, poison=frozenset({700}), gives_up=lambda run, number: number == 5)
    return run(job(800, 4, worker, host=LOCAL, batchSize=20, **CAREFUL))


def running_page(made, runs):
    return next(page for page, summary in made.pages if summary.runs.started >= runs)


async def test_a_job_is_explained_in_order_without_the_script(show, local):
    tab = await show(local.page, java_script_enabled=False)
    expected = {
        'verdict': local.summary['message'],
        'next': LOCAL['redo_command'],
        'missing': 'https://shop.test/700',
        'result': '100%',
        'timeline': 'Failed permanently',
        'runs': 'The slowest: Range',
    }
    assert Selector(local.page).css('section::attr(id)').getall() == list(expected)
    for name, text in expected.items():
        assert text in await tab.inner_text(f'#{name}')
    assert await tab.locator('.bar').count() == await tab.locator('#runs tbody tr').count() == len(local.platform.runs)
    assert await tab.locator('button:visible').count() == 0


async def test_the_command_is_copied_as_it_stands(show, local):
    tab = await show(local.page, permissions=['clipboard-read'])
    await tab.get_by_role('button', name='Copy').click()
    assert (await tab.evaluate('navigator.clipboard.readText()')).strip() == LOCAL['redo_command']


async def test_a_running_page_reloads_itself_and_keeps_the_scroll_position(show, local):
    tab = await show(running_page(local, 30), viewport={'width': 1000, 'height': 500})
    assert 'died' not in await tab.inner_text('body')
    await tab.click('#resume summary')
    await tab.click('#by-worker button')
    await tab.click('#by-worker button')
    await tab.evaluate('document.getElementById("table").scrollTop = 90')
    await tab.evaluate('document.getElementById("runs").scrollIntoView()')
    position = (
        '[document.getElementById("runs").getBoundingClientRect().top, document.getElementById("table").scrollTop]'
    )
    before = await tab.evaluate(position)
    show.file.write_text(local.pages[-2][0], encoding='utf-8')

    await tab.evaluate('getSelection().selectAllChildren(document.querySelector("tbody tr"))')
    await tab.clock.run_for(10_000)
    await expect(tab.locator('#held')).to_be_in_viewport()
    assert 'The job is still running' in await tab.inner_text('#held')
    assert await tab.locator('.cause.bad').count() == 0

    await tab.evaluate('getSelection().removeAllRanges()')
    async with tab.expect_event('load'):
        await tab.clock.run_for(250)
    assert await tab.is_visible('.cause.bad'), 'a card has appeared above the reader'
    assert await tab.evaluate(position) == pytest.approx(before, abs=1)
    assert await tab.is_visible('#resume pre')
    workers = [int(text.split()[1]) for text in await tab.locator('#runs tbody a').all_inner_texts()]
    assert workers == sorted(workers, reverse=True)

    show.file.write_text(local.page, encoding='utf-8')
    await tab.clock.resume()
    await expect(tab.locator('h1:visible')).to_have_text('The result is incomplete: some items failed', timeout=30_000)


async def test_selected_text_holds_the_page_only_for_a_while(show, local):
    tab = await show(running_page(local, 8))
    await tab.evaluate('getSelection().selectAllChildren(document.querySelector("header"))')
    await tab.clock.run_for(29_000)
    show.file.write_text(local.page, encoding='utf-8')
    async with tab.expect_event('load'):
        await tab.clock.run_for(2000)
    assert 'incomplete' in await tab.inner_text('h1')


@pytest.fixture
def blocked():
    return run(job(1200, 2, Worker(names=True, gives_up=lambda run, number: number % 4 == 0), host=LOCAL, **CAREFUL))


async def test_the_search_finds_a_missing_item_and_survives_a_reload(show, blocked):
    plain = await show(blocked.page, java_script_enabled=False)
    assert (await plain.locator('#missing-list li:visible').count(), await plain.is_visible('#search')) == (300, False)
    tab = await show(blocked.page)
    await tab.fill('#search', 'SHOP.test/1196 503')
    for _ in range(2):
        assert await tab.locator('#missing-list li:visible code').all_inner_texts() == ['https://shop.test/1196']
        assert await tab.inner_text('#matches') == '1 of the 300 listed match'
        await tab.reload()


async def test_the_table_of_runs_keeps_its_last_column(show, local):
    fields = {'cause': 'ValueError: ' + 'no price ' * 30, 'limit': 100_000, 'is_scattered': True, 'cost_usd': 12.5}
    records = many_runs(local, 4, 2, ['resized', 'continued'], rows=1_000_000, **fields)
    page = page_with(local, records, cores=None)
    tab = await show(page, viewport={'width': 1280, 'height': 800})
    assert await tab.eval_on_selector('#table', 'table => table.scrollWidth <= table.clientWidth')
    assert await tab.is_visible('#by-cost')


@pytest.mark.parametrize(('age_secs', 'is_old'), [(0, False), (300, True)])
async def test_the_page_of_a_job_that_has_died_says_so_and_how_to_resume(show, local, age_secs, is_old):
    tab = await show(running_page(local, 8), age_secs=age_secs)
    text = await tab.inner_text('body')
    assert ('This page is old' in text, LOCAL['resume_command'] in text) == (is_old, is_old)
    assert ('The job is running' in text) != is_old


@pytest.fixture
def hostile_page(local):
    text = f'{MARKUP} platform/logs/unknown.log {LONG_WORD}'
    records = many_runs(local, 3, 3, ['failed'], status='FAILED', reason=text, cause=MARKUP, log=[MARKUP, LONG_WORD])
    made = run(job(8, 1, host=LOCAL | {'rows_location': text, 'worker_name': text, 'list_name': text}))
    made.view.job.header.warnings['host'] = text
    made.store.skip(SkippedRow(MARKUP, 1, text, MARKUP))
    rewrite(made, Ids.span(0, 5), text, Error('silent', text))
    rewrite(made, Ids.span(5, 6), text, Error('run_failed', text), records[0].key)
    hosts = HostTable([HostCount(host=text, items=2, missing=1, main_cause=text, is_slowed=True)])
    first_rows = [json.dumps({text: text}).encode()]
    return page_with(made, records, worker=WorkerName(name=text, build=''), host_table=hosts, first_rows=first_rows)


async def test_what_a_worker_or_a_list_wrote_stays_text(show, hostile_page):
    tab = await show(hostile_page, viewport={'width': 320, 'height': 700})
    await tab.eval_on_selector_all('details', 'all => all.forEach(each => each.open = true)')
    assert (await tab.inner_text('.cause details pre')).splitlines() == [MARKUP, LONG_WORD]
    assert await tab.locator('.detail').first.inner_text() == MARKUP
    assert await tab.locator('img, main script, #missing a[href*=unknown]').count() == 0
    links = await tab.eval_on_selector_all('a[href]', 'all => all.map(each => each.getAttribute("href"))')
    own = ('platform/logs/', '#', 'SUMMARY.json', 'FAILURES.json', '%3C/pre%3E')
    assert [link for link in links if not link.startswith(own)] == []
    assert await tab.evaluate('document.documentElement.scrollWidth') <= 320


async def test_a_thousand_runs_fit_the_window_and_the_slowest_stands_out(show, local):
    records = many_runs(local, 1000, 500, ['failed', 'retried', *['kept'] * 30])
    records[777] = replace(records[777], secs=200)
    tab = await show(page_with(local, records))
    for width in (1280, 320):
        await tab.set_viewport_size({'width': width, 'height': 700})
        assert await tab.evaluate('document.documentElement.scrollWidth') <= width
        rectangles = 'all => JSON.stringify(all.map(each => each.getBoundingClientRect()))'
        boxes = json.loads(await tab.eval_on_selector_all('.bar', rectangles))
        assert len(boxes) == await tab.locator('#runs tbody tr').count() == 1000
        assert all(box['width'] >= 2 and box['height'] >= 1 and box['right'] <= width for box in boxes)
        assert max(box['bottom'] for box in boxes) - min(box['top'] for box in boxes) < 700
    assert (await tab.get_attribute('.bar.slowest', 'title')).startswith('Range 778,')
    await tab.click('#by-time button')
    assert await tab.inner_text('#runs tbody a') == await tab.inner_text('#slowest a') == 'Range 778'


@pytest.mark.parametrize('scheme', ['light', 'dark'])
async def test_text_stands_out_in_either_scheme(show, local, scheme):
    tab = await show(page_with(local, many_runs(local, 5, 5, ['kept', 'failed', 'retried', 'stopped', None])))
    await tab.emulate_media(color_scheme=scheme)
    card = _luminance(await tab.eval_on_selector('#runs', 'card => getComputedStyle(card).backgroundColor'))
    assert (card < 0.1) == (scheme == 'dark')
    colours = 'all => all.map(each => getComputedStyle(each)).map(style => [style.color, style.backgroundColor])'
    on_card = await tab.eval_on_selector_all('h2, .note, td, td a', colours)
    pairs = [(_luminance(text), card) for text, _ in on_card]
    pairs += [tuple(map(_luminance, pair)) for pair in await tab.eval_on_selector_all('.bar, .badge, pre', colours)]
    assert min((max(pair) + 0.05) / (min(pair) + 0.05) for pair in pairs) >= 4.5


def _luminance(colour):
    """As WCAG defines it."""
    channels = [int(each) / 255 for each in re.findall(r'\d+', colour)[:3]]
    linear = [each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels]
    return sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), linear, strict=True))
