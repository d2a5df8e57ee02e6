"""Real workers on the emulator, watched from outside as the coordinator watches them."""

import asyncio
import re
import time
from pathlib import Path

import pytest

from spawn_workers.memory.leaks import Point, assess

HERE = Path(__file__).parent

pytestmark = pytest.mark.external


@pytest.fixture
def work(platform, client):
    """Runs a worker folder on some rows, and gives the run, its output and its memory curve."""

    async def run_worker(folder, rows, **run_input):
        source, output = [client.dataset((await client.datasets().get_or_create()).id) for _ in range(2)]
        await source.push_items(rows)
        ids = {'inputDatasetId': source.resource_id, 'outputDatasetId': output.resource_id}
        run_input = {'offset': 0, 'limit': len(rows)} | ids | run_input
        run = await client.actor(platform.add_actor(folder)).start(run_input=run_input, memory_mbytes=2048)
        started, curve = time.monotonic(), []
        while (run := await client.run(run.id).get()).status in ('READY', 'RUNNING'):
            items = (await output.get()).item_count
            curve.append(Point(time.monotonic() - started, items, (run.stats.mem_current_bytes or 0) / 2**20))
            await asyncio.sleep(0.25)
        assert run.status == 'SUCCEEDED', platform.log_path(run.id).read_text()
        return run, (await output.list_items()).items, curve

    return run_worker


@pytest.fixture
def documented_worker(tmp_path):
    page = (HERE.parents[1] / 'docs/reference/workers.md').read_text()
    (tmp_path / 'worker/src').mkdir(parents=True)
    (tmp_path / 'worker/src/__main__.py').write_text(re.search(r'```python\n(.*?)```', page, re.DOTALL)[1])
    return tmp_path / 'worker'


def live_verdicts(curve):
    return [assess([curve[:seen]], 50).verdict for seen in range(1, len(curve) + 1)]


async def test_the_documented_worker_crawls_its_range_and_feeds_the_report(work, documented_worker, site, client):
    *urls, form = site.urls(231)
    posts = [{'url': form, 'method': 'POST', 'payload': body, 'headers': {'X-Key': 'k'}} for body in ('a', 'b')]
    pages = [{'url': url} for url in urls]
    rows = [*pages[:20], {}, pages[19], *posts, *pages[20:]]

    run, output, _ = await work(documented_worker, rows, offset=10, limit=214, maxRequestsPerMinute=60_000)

    assert sorted(row['url'] for row in output) == sorted([*urls[10:220], urls[19], form, form])
    assert sorted((visit.method, visit.headers['x-key'], visit.body) for visit in site.visits_to([form])) == [
        ('POST', 'k', b'a'),
        ('POST', 'k', b'b'),
    ]
    record = (await client.key_value_store(run.default_key_value_store_id).get_record('MEMORY-PROBE'))['value']
    assert record['items'] == record['samples'][-1][1] == 213
    assert all(mb > 30 for _, _, mb in record['samples'])


async def test_the_documented_worker_takes_nothing_from_a_list_said_to_be_empty(work, documented_worker, site):
    _, output, _ = await work(documented_worker, [{'url': site.urls(1)[0]}], emptyDataset=True)
    assert output == []


@pytest.mark.parametrize('example', ['python_worker', 'js_worker'])
async def test_an_example_worker_crawls_urls_that_crawlee_would_merge(example, work, site, request):
    (page,) = site.urls(1)
    urls = [page + ending for ending in ('x', 'x', 'X', 'x#1', 'x#2', 'x/')]
    _, output, _ = await work(request.getfixturevalue(example), [{'url': url} for url in urls])
    assert sorted(row['url'] for row in output) == sorted(urls)


async def test_a_leaking_crawler_is_told_from_a_healthy_one(work, site):
    rows = [{'url': url} for url in site.urls(400)]
    (_, _, leaking), (_, _, healthy) = await asyncio.gather(
        work(HERE / 'workers/parsel', rows, leakKb=2000), work(HERE / 'workers/parsel', rows)
    )
    assert live_verdicts(leaking)[-1] == 'leak'
    assert 'leak' not in live_verdicts(healthy)


async def test_a_browser_that_is_warming_up_is_no_leak(work, site):
    _, output, curve = await work(HERE / 'workers/browser', [{'url': url} for url in site.urls(10)])
    assert len(output) == 10
    assert max(point.mb for point in curve) > 200
    assert 'leak' not in live_verdicts(curve)
