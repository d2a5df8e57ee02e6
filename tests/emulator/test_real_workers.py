"""Unmodified workers on three SDKs, and a parent, on the emulator."""

import asyncio
import json
import subprocess
import textwrap

import pytest
from support.waiting import eventually

pytestmark = pytest.mark.external


@pytest.fixture
def worker(request):
    return request.getfixturevalue(f'{request.param}_worker')


def workers(*names):
    return pytest.mark.parametrize('worker', names, indirect=True)


async def prepare(client, items) -> dict:
    """The input that spawn-workers gives a worker whose range is the whole list."""
    source, output = await client.datasets().get_or_create(), await client.datasets().get_or_create()
    if items:
        await client.dataset(source.id).push_items(items)
    return {
        'inputDatasetId': source.id,
        'outputDatasetId': output.id,
        'offset': 0,
        'limit': len(items) or 1,
        'workerId': 1,
        'parentRunId': None,
        'isWorker': True,
        'emptyDataset': not items,
    }


async def succeed(platform, client, folder, run_input):
    started = await client.actor(platform.add_actor(folder)).start(run_input=run_input)
    run = await client.run(started.id).wait_for_finish()
    assert run.status == 'SUCCEEDED', platform.log_path(run.id).read_text()
    return run


@workers('python', 'js', 'legacy')
async def test_two_workers_crawl_each_page_of_their_ranges_once(platform, client, site, worker):
    urls = site.urls(62)
    items = [{'url': url} for url in urls]
    items.insert(10, {})
    run_input = await prepare(client, items)

    runs = await asyncio.gather(
        *(succeed(platform, client, worker, run_input | {'offset': offset, 'limit': 30}) for offset in (1, 31))
    )

    assert site.hit_counts(urls) == [0, *[1] * 59, 0, 0]
    rows = (await client.dataset(run_input['outputDatasetId']).list_items()).items
    assert sorted((row['url'], row['title']) for row in rows) == sorted((url, site.title(url)) for url in urls[1:60])
    for run in runs:
        assert 20 * 2**20 < run.stats.mem_max_bytes < run.options.memory_mbytes * 2**20
        assert run.stats.cpu_avg_usage > 0
        assert 'ERROR' not in platform.log_path(run.id).read_text()


@workers('python', 'js')
async def test_examples_send_requests_as_the_list_gives_them(platform, client, site, worker):
    search, plain = site.urls(2)
    post = {'url': search, 'method': 'POST', 'headers': {'X-Shop': 'north'}, 'userData': {'label': 'SEARCH'}}
    nulls = {'url': plain, 'method': None, 'payload': None, 'headers': None, 'userData': None, 'note': 'extra'}
    run_input = await prepare(client, [post | {'payload': 'q=1'}, post | {'payload': 'q=2'}, nulls])

    await succeed(platform, client, worker, run_input | {'maxRequestsPerMinute': 600})

    sent = sorted((visit.method, visit.body, visit.headers['x-shop']) for visit in site.visits_to([search]))
    assert sent == [('POST', b'q=1', 'north'), ('POST', b'q=2', 'north')]
    assert [visit.method for visit in site.visits_to([plain])] == ['GET']


@workers('python', 'js')
async def test_examples_accept_an_empty_dataset(platform, client, worker):
    run_input = await prepare(client, [])

    await succeed(platform, client, worker, run_input)

    assert (await client.dataset(run_input['outputDatasetId']).get()).item_count == 0


@workers('python', 'js')
async def test_examples_keep_to_their_request_rate(platform, client, site, worker):
    urls = site.urls(9)
    run_input = await prepare(client, [{'url': url} for url in urls])

    await client.actor(platform.add_actor(worker)).start(run_input=run_input | {'maxRequestsPerMinute': 1})
    await eventually(lambda: site.visits_to(urls))
    await asyncio.sleep(1)  # With no limit, all nine would arrive together.

    assert len(site.visits_to(urls)) == 1


async def test_javascript_worker_reports_status_and_obeys_a_graceful_abort(platform, client, site, js_worker):
    urls = site.urls(500)
    run_input = await prepare(client, [{'url': url} for url in urls]) | {'maxRequestsPerMinute': 600}
    run = client.run((await client.actor(platform.add_actor(js_worker)).start(run_input=run_input)).id)
    await eventually(lambda: site.visits_to(urls))

    assert (await run.get()).status_message == 'Starting the crawler.'
    assert (await run.abort(gracefully=True)).status == 'ABORTING'

    ended = await run.wait_for_finish()
    assert (ended.status, ended.exit_code) == ('ABORTED', 0)


STAND_IN = """
    import asyncio
    from apify import Actor

    async def main():
        async with Actor:
            given = await Actor.get_input()
            urls = await Actor.open_dataset(id=given['inputUrlsDatasetId'])
            output = await Actor.open_dataset(id=given['outputDatasetId'])
            await output.push_data([{'title': item['url']} async for item in urls.iterate_items()])
            await Actor.set_value('SUMMARY', {'message': 'All links are done.'})
            Actor.log.info('A line from the callee.')

    asyncio.run(main())
"""


async def test_parent_calls_an_actor_by_name_and_reads_its_result(platform, client, site, parent_actor, tmp_path):
    callee = tmp_path / 'spawn-workers'
    callee.mkdir()
    (callee / 'main.py').write_text(textwrap.dedent(STAND_IN))
    platform.add_actor(callee)
    [index] = site.urls(1)
    run_input = {'startUrl': f'{index}?links=3', 'spawnWorkersActorId': 'ada/spawn-workers', 'workerActorId': 'ada/w'}

    run = await succeed(platform, client, parent_actor, run_input)

    output = (await client.key_value_store(run.default_key_value_store_id).get_record('OUTPUT'))['value']
    assert output['titles'] == [f'{index}/{number}' for number in range(3)]
    job = client.run(output['jobRunId'])
    job_run = await job.get()
    assert job_run.meta.origin == 'ACTOR'
    given = (await client.key_value_store(job_run.default_key_value_store_id).get_record('INPUT'))['value']
    assert given.items() >= {'workerTaskId': None, 'workerCount': 2, 'parentRunId': run.id}.items()
    log = platform.log_path(run.id).read_text()
    assert 'A line from the callee.' in log
    assert 'All links are done.' in log


def test_example_workers_share_one_valid_schema(apify_cli, python_worker, js_worker):
    schemas = [json.loads((folder / '.actor/input_schema.json').read_text()) for folder in (python_worker, js_worker)]
    assert schemas[0]['properties'] == schemas[1]['properties']
    assert subprocess.call([apify_cli, 'validate-schema'], cwd=python_worker, stdin=subprocess.DEVNULL) == 0
