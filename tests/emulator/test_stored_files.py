"""What workers store: named storages that jobs share, and plain copies of it all."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import pytest
from apify_client import ApifyClientAsync
from apify_client.errors import ApifyApiError
from support.waiting import eventually

from spawn_workers.emulator import Emulator


@pytest.fixture
def job(tmp_path, puppet_worker):
    """Start an emulator with one live run, and give clients for that run and for the owner."""

    @asynccontextmanager
    async def job(name: str):
        async with Emulator(tmp_path / name, shared_dir=tmp_path / 'named') as platform:
            owner = ApifyClientAsync(platform.token, api_url=platform.url)
            run = await owner.actor(platform.add_actor(puppet_worker)).start(run_input={'stay': True})
            store = owner.key_value_store(run.default_key_value_store_id)
            token = (await eventually(lambda: store.get_record('READY')))['value']['environment']['APIFY_TOKEN']
            yield platform, run, ApifyClientAsync(token, api_url=platform.url), owner

    return job


async def test_what_a_run_names_lasts_into_the_next_job(job, tmp_path):
    async with job('first') as (platform, run, worker, owner):
        await owner.datasets().get_or_create(name='output')
        assert not (tmp_path / 'named').exists()
        await worker.key_value_stores().get_or_create(name='logins')
        await worker.key_value_store('~logins').set_record('cookie', {'id': 7})
        await worker.request_queues().get_or_create(name='pages')
        await worker.request_queue('~pages').add_request({'url': 'http://shop.test/', 'uniqueKey': 'home'})
        await worker.dataset(run.default_dataset_id).push_items({'n': 1})
        await worker.dataset(run.default_dataset_id).update(name='prices')

    async with job('second') as (platform, run, worker, owner):
        await worker.dataset('~prices').push_items({'n': 2})

        assert (await worker.key_value_store('~logins').get_record('cookie'))['value'] == {'id': 7}
        assert (await worker.request_queue('~pages').get()).pending_request_count == 1
        assert (await worker.dataset('~prices').list_items()).items == [{'n': 1}, {'n': 2}]
        assert await worker.dataset('~output').get() is None

    copy = tmp_path / 'named/datasets/prices.jsonl'
    assert platform.stored_in() == [tmp_path / 'second/files', copy]
    assert list(map(json.loads, copy.read_text().splitlines())) == [{'n': 1}, {'n': 2}]
    assert json.loads((tmp_path / 'named/key_value_stores/logins/cookie.json').read_text()) == {'id': 7}


async def test_a_runs_records_are_files(job, tmp_path):
    async with job('job') as (_, run, worker, _):
        store = worker.key_value_store(run.default_key_value_store_id)
        for key in ('shot', 'logo.png', 'shop.test-1', 'gone', 'SDK_SESSION_POOL_STATE', 'x' * 256):
            await store.set_record(key, key.encode(), content_type='image/png')
        await store.set_record('READY', 'now text', content_type='text/plain; charset=utf-8')
        await store.delete_record('gone')

    files = {path.read_text(): path.name for path in (tmp_path / 'job/files' / run.id).iterdir()}
    assert files.pop('x' * 256).endswith('.png')
    assert files == {
        'shot': 'shot.png',
        'logo.png': 'logo.png',
        'shop.test-1': 'shop.test-1.png',
        'now text': 'READY.txt',
    }


async def test_a_runs_row_may_have_9_mib(job):
    async with job('job') as (_, run, worker, _):
        dataset = worker.dataset(run.default_dataset_id)
        await dataset.push_items('[{"a":"%s"}]' % ('x' * (9 * 2**20 - 8)))

        with pytest.raises(ApifyApiError, match='An item may have'):
            await dataset.push_items('{"a":"%s"}' % ('x' * (9 * 2**20 - 7)))


WRITER = """
import asyncio, json, sys
from pathlib import Path
import aiohttp
from spawn_workers.emulator import Emulator

PUSHER = '''
import json, os, urllib.error, urllib.request as http
def post(path, row):
    url = f"{os.environ['APIFY_API_BASE_URL']}/v2/datasets{path}token={os.environ['APIFY_TOKEN']}"
    try:
        http.urlopen(url, json.dumps(row).encode()).read()
    except urllib.error.HTTPError as error:
        assert error.code == 429
        post(path, row)
post('?name=prices&', {})
for n in range(200):
    post('/~prices/items?', {'run': os.environ['ACTOR_RUN_ID'], 'n': n})
'''

async def main():
    async with Emulator(Path(sys.argv[1]), shared_dir=Path(sys.argv[2])) as platform:
        platform.add_program('pusher', [sys.executable, '-c', PUSHER])
        print(flush=True)
        input()
        async with aiohttp.ClientSession(platform.url) as http:
            reply = await http.post(f'/v2/acts/pusher/runs?waitForFinish=60&token={platform.token}')
            print((await reply.json())['data']['status'])

asyncio.run(main())
"""


async def test_two_jobs_at_once_add_to_one_named_dataset(tmp_path):
    pipes = {'stdin': asyncio.subprocess.PIPE, 'stdout': asyncio.subprocess.PIPE}
    jobs = [
        await asyncio.create_subprocess_exec(sys.executable, '-c', WRITER, tmp_path / name, tmp_path / 'named', **pipes)
        for name in ('first', 'second')
    ]
    await asyncio.gather(*(job.stdout.readline() for job in jobs))

    outputs = await asyncio.gather(*(job.communicate(b'\n') for job in jobs))

    assert [output.strip() for output, _ in outputs] == [b'SUCCEEDED'] * 2
    async with Emulator(tmp_path / 'third', shared_dir=tmp_path / 'named') as platform:
        rows = (await ApifyClientAsync(platform.token, api_url=platform.url).dataset('~prices').list_items()).items
    assert len({(row['run'], row['n']) for row in rows}) == len(rows) == 400
    assert list(map(json.loads, (tmp_path / 'named/datasets/prices.jsonl').read_text().splitlines())) == rows
