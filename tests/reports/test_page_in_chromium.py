"""The page as a real browser shows it."""

import json
import os
import re
import shutil

import pytest
from made_up_jobs import made_up_job
from playwright.async_api import async_playwright
from pytest_asyncio import fixture
from simulation.driver import trial
from simulation.platform import OWN_STORE, Platform
from simulation.world import Worker

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope='module')]

QUIET = '--disable-background-networking --disable-component-update --disable-sync --no-first-run --disable-quic'
MARKUP = '</pre>"\'><img src="x.png"><script>document.title="taken"</script><a href="x.html">x</a>'
SECRET = 'a-password-for-the-worker'


@fixture(scope='module', loop_scope='module')
async def browser():
    if not (path := shutil.which('chromium')):
        (pytest.fail if os.environ.get('CI') else pytest.skip)('chromium is not on PATH')
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=path, args=QUIET.split())


@fixture(loop_scope='module')
async def show(browser, tmp_path):
    """Opens a page from a file. Afterwards, it must have asked for nothing else and broken no rule of its CSP."""
    file, tab, complaints = tmp_path / 'report.html', await browser.new_page(), []
    tab.on('request', lambda request: request.url == file.as_uri() or complaints.append(request.url))
    tab.on('console', lambda message: complaints.append(message.text))
    await tab.route(re.compile('^https?:'), lambda route: route.abort())

    async def show(html):
        file.write_text(html, encoding='utf-8')
        await tab.goto(file.as_uri())
        return tab

    yield show
    await tab.close()
    assert not complaints


@pytest.fixture(scope='module')
def simulated():
    """A job whose worker leaks, and crashes on one item."""
    settings = {'outputMode': 'exactlyOnce', 'isolateFailures': True, 'toleratedFailedItems': 1}
    platform = Platform(Worker(leak_mb=0.6, poison=frozenset({77})))
    return trial(2400, 3, platform, workerInput={'password': SECRET}, **settings).run()


async def test_a_job_is_explained_in_order(show, simulated):
    html = simulated.platform.records[OWN_STORE, 'REPORT'].decode()
    tab = await show(html)
    expected = {
        'verdict': simulated.summary['message'],
        'failures': 'https://shop.test/77',
        'cost': f'${simulated.summary["cost"]["usd"]:.4f}',
        'advice': simulated.summary['failedItemsDatasetId'],
        'timeline': 'Failed for good',
        'memory': 'Limit: 1,024 MB',
        'runs': 'Exit code 1',
    }
    sections = await tab.eval_on_selector_all(
        'section', 'all => all.map(each => [each.offsetTop, each.offsetLeft, each.id, each.innerText])'
    )
    assert [name for _, _, name, _ in sorted(sections)] == list(expected)
    for _, _, name, text in sections:
        assert expected[name] in text
    assert await tab.get_by_text('ERROR: boom').is_visible()
    assert await tab.get_by_text('Fix the memory leak').is_visible()
    links = await tab.eval_on_selector_all('#runs a', 'all => all.map(each => each.href.split("/").pop())')
    assert sorted(links) == sorted(simulated.platform.runs)
    assert await tab.locator('.bar').count() == len(links)
    assert SECRET not in html


async def test_what_a_worker_or_a_list_wrote_stays_text(show):
    job, long_word = made_up_job(3, 3, ['failed']), 'https://shop.test/' + 'x' * 400
    job.summary |= {'message': MARKUP + long_word, 'warnings': [MARKUP], 'worker': {'name': MARKUP}}
    job.summary['memory'] |= {'verdict': 'leak', 'advice': 'Fix it.', 'allocations': [{'line': MARKUP, 'grewMb': 1}]}
    job.failures['skippedRows'] = [{'source': MARKUP, 'line': 1, 'text': MARKUP, 'reason': MARKUP}]
    job.failures['ranges'][0] |= {'log': [MARKUP, long_word], 'urls': [MARKUP, long_word], 'reason': MARKUP}
    job.failures['ranges'][1] |= {'limit': 1, 'urls': [long_word]}
    job.attempts[0]['message'] = MARKUP
    tab = await show(job.page())
    await tab.set_viewport_size({'width': 320, 'height': 700})
    assert (await tab.locator('pre').first.inner_text()).splitlines() == [MARKUP, long_word]
    assert await tab.locator('.detail').first.get_attribute('title') == MARKUP
    assert await tab.locator('img, script, a[href]:not([href^="https://console.apify.com/"])').count() == 0
    assert await tab.evaluate('document.documentElement.scrollWidth') <= 320


@pytest.mark.parametrize(('runs', 'workers'), [(3, 3), (1000, 500)])
async def test_every_run_is_drawn_inside_the_window(show, runs, workers):
    tab = await show(made_up_job(runs, workers, ['failed', 'retried', *['kept'] * 30]).page())
    for width in (1280, 320):
        await tab.set_viewport_size({'width': width, 'height': 700})
        assert await tab.evaluate('document.documentElement.scrollWidth') <= width
        rectangles = 'all => JSON.stringify(all.map(each => each.getBoundingClientRect()))'
        boxes = json.loads(await tab.eval_on_selector_all('.bar', rectangles))
        assert len(boxes) == await tab.locator('tbody tr').count() == runs
        assert all(box['width'] >= 2 and box['height'] >= 1 and box['right'] <= width for box in boxes)
        assert max(box['bottom'] for box in boxes) - min(box['top'] for box in boxes) < 700
        assert await tab.locator('.bar.bad b').first.is_visible()


@pytest.mark.parametrize('scheme', ['light', 'dark'])
async def test_text_stands_out_in_either_scheme(show, scheme):
    tab = await show(made_up_job(5, 5, ['kept', 'failed', 'retried', 'stopped', None]).page())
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
