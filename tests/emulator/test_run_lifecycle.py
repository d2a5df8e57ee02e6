"""How runs start, end and come back, and that none of their processes is left."""

import asyncio
import json
import os
import signal
import sqlite3
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, closing
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import psutil
import pytest
from apify_client import ApifyClientAsync
from apify_client.errors import ApifyApiError
from support.waiting import alive, eventually

from spawn_workers.emulator import Emulator
from spawn_workers.emulator.runs import live_run, run_log
from spawn_workers.errors import JobError
from spawn_workers.machine.processes import machine_memory_mbytes

linux_only = pytest.mark.skipif(sys.platform != 'linux', reason='needs Linux')

WITH_CHILDREN = {'children': True, 'stay': True}


@pytest.fixture
def puppet(platform, client, puppet_worker):
    return client.actor(platform.add_actor(puppet_worker))


def connect(platform) -> ApifyClientAsync:
    return ApifyClientAsync(platform.token, api_url=platform.url, max_retries=0)


async def ready(client, run) -> dict:
    """The puppet's process ids and environment, once it has started its children."""
    store = client.key_value_store(run.default_key_value_store_id)
    return (await eventually(lambda: store.get_record('READY')))['value']


@pytest.mark.parametrize(('exit_code', 'status'), [(0, 'SUCCEEDED'), (91, 'FAILED')])
async def test_the_exit_code_decides_the_status_and_children_do_not_stay(client, puppet, exit_code, status):
    run = await puppet.start(run_input={'children': True, 'exitCode': exit_code}, wait_for_finish=30)

    assert (run.status, run.exit_code, run.usage_total_usd) == (status, exit_code, 0)
    assert run.finished_at > run.started_at
    assert run.stats.compute_units == pytest.approx(run.stats.run_time_secs / 3600, abs=1e-6)
    assert alive((await ready(client, run))['pids']) == []


async def test_abort_kills_every_process(client, puppet):
    started = await puppet.start(run_input=WITH_CHILDREN)
    pids = (await ready(client, started))['pids']
    run = client.run(started.id)
    assert sorted(pids) == alive(pids)
    assert (await run.wait_for_finish(wait_duration=timedelta(0))).status == 'RUNNING'

    await run.abort()

    assert (await run.wait_for_finish()).status == 'ABORTED'
    assert alive(pids) == []


async def test_a_run_can_be_aborted_before_its_process_exists(client, puppet):
    run = client.run((await puppet.start(run_input={'stay': True})).id)
    await run.abort()

    assert (await run.wait_for_finish()).status == 'ABORTED'


async def test_a_graceful_abort_warns_and_then_kills(client, puppet, monkeypatch):
    monkeypatch.setattr(live_run, 'GRACE_SECS', 0.2)
    started = await puppet.start(run_input={'stay': True})
    events_url = (await ready(client, started))['environment']['ACTOR_EVENTS_WEBSOCKET_URL']

    async with aiohttp.ClientSession() as session, session.ws_connect(events_url) as events:
        while not (info := (await events.receive_json())['data'])['memCurrentBytes']:
            pass
        await client.run(started.id).abort(gracefully=True)
        while (event := await events.receive_json())['name'] == 'systemInfo':
            pass

    assert info['memCurrentBytes'] <= info['memMaxBytes']
    assert event['name'] == 'aborting'
    run = await client.run(started.id).wait_for_finish()
    assert (run.status, run.exit_code) == ('ABORTED', 137)


async def test_timeout(client, puppet):
    run = await puppet.start(run_input={'stay': True}, run_timeout=timedelta(seconds=1), wait_for_finish=30)

    assert run.status == 'TIMED-OUT'
    assert 'timeout of 1 s' in await client.log(run.id).get()


async def test_memory_is_limited_over_the_whole_tree(client, puppet):
    started = await puppet.start(run_input={'childHoldsMb': 150, 'stay': True}, memory_mbytes=128)

    run = await client.run(started.id).wait_for_finish()

    assert (run.status, run.exit_code, run.stats.mem_max_bytes) == ('FAILED', 137, 128 * 2**20)
    assert '128 MB of memory' in run.status_message


async def test_a_run_ends_when_its_reaper_is_killed(client, puppet):
    started = await puppet.start(run_input=WITH_CHILDREN)
    pids = (await ready(client, started))['pids']

    psutil.Process(pids[0]).parent().kill()

    assert (await client.run(started.id).wait_for_finish()).status == 'FAILED'
    await eventually(lambda: not alive(pids))


async def test_a_reboot_starts_new_processes_on_the_same_storages(client, puppet):
    started = await puppet.start(run_input={'stay': True})
    run, before = client.run(started.id), await ready(client, started)
    await run.key_value_store().delete_record('READY')

    await run.reboot()

    after = await ready(client, started)
    assert alive(before['pids'] + after['pids']) == after['pids']
    assert ((now := await run.get()).status, now.stats.reboot_count) == ('RUNNING', 1)
    await run.abort()
    with pytest.raises(ApifyApiError, match='can be rebooted'):
        await run.reboot()


async def test_the_last_run_and_a_runs_own_storages_are_found(client, puppet):
    assert await puppet.last_run().get() is None
    good = await puppet.start(run_input={'say': ['first']}, wait_for_finish=30)
    bad = await puppet.start(run_input={'exitCode': 1}, wait_for_finish=30)
    last_good = puppet.last_run(status='SUCCEEDED')

    await last_good.dataset().push_items({'n': 1})

    assert [(await run.get()).id for run in (puppet.last_run(), last_good)] == [bad.id, good.id]
    assert await puppet.last_run(origin='WEB').get() is None
    assert 'first' in await last_good.log().get()
    assert (await client.run(good.id).dataset().list_items()).items == [{'n': 1}]
    assert (await client.run(bad.id).key_value_store().get_record('INPUT'))['value'] == {'exitCode': 1}
    assert (await client.run(bad.id).request_queue().get()).id == bad.default_request_queue_id


async def test_a_program_answers_to_any_users_name_and_may_add_a_webhook(platform, client, puppet_worker, warnings):
    platform.add_program('*/spawn-workers', [sys.executable, str(puppet_worker / 'main.py')])
    worker_id = platform.add_actor(puppet_worker)

    run = await client.actor('pocesar/spawn-workers').start(run_input={'stay': True})

    as_run = ApifyClientAsync((await ready(client, run))['environment']['APIFY_TOKEN'], api_url=platform.url)
    assert (await as_run.actor(worker_id).get()).actor_permission_level == 'FULL_PERMISSIONS'
    webhook = await as_run.webhooks().create(
        event_types=['ACTOR.RUN.ABORTED'], request_url=platform.url, actor_run_id=run.id, is_ad_hoc=True
    )
    await as_run.webhook(webhook.id).delete()
    assert (await as_run.webhook(webhook.id).get(), warnings) == (None, [])


async def test_a_start_that_does_not_fit_is_refused_until_a_run_ends(client, puppet):
    big = await puppet.start(run_input={'stay': True}, memory_mbytes=8192)
    limits = await client.user().limits()
    assert (limits.limits.max_actor_memory_gbytes, limits.current.actor_memory_gbytes) == (8, 8)
    assert limits.current.active_actor_job_count == 1

    with pytest.raises(ApifyApiError) as caught:
        await puppet.start(run_input={}, memory_mbytes=128)
    assert (caught.value.status_code, caught.value.type) == (402, 'actor-memory-limit-exceeded')

    await client.run(big.id).abort()
    await client.run(big.id).wait_for_finish()
    assert (await puppet.start(run_input={}, memory_mbytes=128, wait_for_finish=30)).status == 'SUCCEEDED'


@pytest.mark.parametrize(
    ('free_gb', 'container_gb', 'capacity_gb'), [(12, None, 12), (0.25, None, 8), (12, 4, 2), (12, 0.5, 1)]
)
def test_memory_capacity_on_an_idle_machine_a_busy_one_and_in_a_container(
    monkeypatch, free_gb, container_gb, capacity_gb
):
    container = container_gb and SimpleNamespace(limit=container_gb * 2**30, available=0)
    monkeypatch.setattr('psutil.virtual_memory', lambda: SimpleNamespace(total=16 * 2**30, available=free_gb * 2**30))
    monkeypatch.setattr('proclimits.get_memory_budget', lambda: container)

    assert machine_memory_mbytes() == capacity_gb * 1024


@pytest.mark.parametrize('memory_mbytes', [64, 1000, 65536])
async def test_memory_must_be_a_size_that_apify_has(puppet, memory_mbytes):
    with pytest.raises(ApifyApiError, match='power of two'):
        await puppet.start(memory_mbytes=memory_mbytes)


@pytest.mark.filterwarnings('ignore:User-Agent')
async def test_runs_are_listed_with_their_options_and_user_agent(platform, client, puppet):
    first = await puppet.start(run_input={}, wait_for_finish=30)
    with_user_agent = ApifyClientAsync(platform.token, api_url=platform.url, headers={'User-Agent': 'attempt-7'})
    second = await with_user_agent.actor(first.act_id).start(run_input={'stay': True}, max_items=5, build='0.1.1')
    await client.run(second.id).update(status_message='Halfway')

    assert [run.id for run in (await puppet.runs().list(desc=True)).items] == [second.id, first.id]
    assert [run.id for run in (await puppet.runs().list(offset=1, limit=1)).items] == [second.id]
    assert [run.id for run in (await client.runs().list(status='SUCCEEDED')).items] == [first.id]
    [found] = (await puppet.runs().list(started_after=second.started_at)).items
    assert found.meta.user_agent == 'attempt-7'
    run = await client.run(second.id).get()
    assert (run.status_message, run.options.max_items, run.options.build) == ('Halfway', 5, '0.1.1')


async def test_a_worker_inherits_all_but_what_points_at_storage_or_the_api(client, puppet, monkeypatch):
    inherited = {'SHOP': 'north', 'APIFY_PROXY_PASSWORD': 'proxy-secret', 'APIFY_PROXY_PORT': '1'}
    inherited |= {'CRAWLEE_DEFAULT_BROWSER_PATH': '/chrome', 'APIFY_LOG_LEVEL': 'DEBUG', 'APIFY_HEADLESS': '0'}
    dropped = {'APIFY_LOCAL_STORAGE_DIR': 'storage', 'CRAWLEE_INPUT_KEY': 'other', 'ACTOR_TASK_ID': 'task'}
    dropped |= {'CRAWLEE_PURGE_ON_START': '1', 'ACTOR_STORAGES_JSON': '{}', 'ACTOR_TIMEOUT_AT': '2026'}
    for name, value in (inherited | dropped | {'APIFY_TOKEN': 'real', 'NO_PROXY': 'shop.test'}).items():
        monkeypatch.setenv(name, value)

    environment = (await ready(client, await puppet.start(run_input={})))['environment']

    assert environment.items() >= inherited.items()
    assert not environment.keys() & dropped.keys()
    assert environment['APIFY_TOKEN'] != 'real'
    assert {'shop.test', '127.0.0.1'} <= set(environment['no_proxy'].split(','))
    assert (await client.user().get()).proxy.password == 'proxy-secret'


async def test_the_log_can_be_followed_and_holds_no_secret(platform, client, puppet, monkeypatch):
    monkeypatch.setenv('APIFY_PROXY_PASSWORD', 'proxy-secret')
    say = ['\x1b[31mžluť\x1b[0m\x1b]0;title\x07\x08', '$APIFY_TOKEN and $APIFY_PROXY_PASSWORD']
    run = await puppet.start(run_input={'say': say, 'stay': True})

    async with client.run(run.id).log().stream() as stream:
        followed = b''
        async for chunk in stream.aiter_bytes():
            followed += chunk
            if b' and ' in chunk:
                await client.run(run.id).abort()

    lines = [line.split(' ', 1)[1] for line in followed.decode().splitlines()]
    assert lines == ['žluť', '********* and *********', 'ACTOR: The run was aborted.']
    assert followed == platform.log_path(run.id).read_bytes()


async def test_a_log_keeps_its_end_within_a_cap(platform, client, puppet, monkeypatch):
    monkeypatch.setattr(run_log, 'LOG_BYTES_MAX', 20_000)
    run = await puppet.start(run_input={'say': [f'line {n}' for n in range(5000)]})

    async with client.run(run.id).log().stream() as stream:
        followed = await stream.aread()

    lines = platform.log_path(run.id).read_text().splitlines()
    assert platform.log_path(run.id).stat().st_size <= 20_000
    assert 'its start was dropped' in lines[0]
    assert [line.split(' ', 1)[1] for line in lines[1:]] == [f'line {n}' for n in range(5001 - len(lines), 5000)]
    assert followed.endswith(b'line 4999\n')


async def test_a_runs_token_and_locks_end_with_it(platform, client, puppet):
    run = await puppet.start(run_input={'stay': True})
    as_run = ApifyClientAsync((await ready(client, run))['environment']['APIFY_TOKEN'], api_url=platform.url)
    queue_id, hour = (await client.request_queues().get_or_create(name='shared')).id, timedelta(hours=1)
    queue = client.request_queue(queue_id)
    await queue.add_request({'url': 'http://shop.test/', 'uniqueKey': 'home'})
    await as_run.request_queue(queue_id).list_and_lock_head(lock_duration=hour)
    assert (await queue.list_and_lock_head(lock_duration=hour)).items == []

    await client.run(run.id).abort()
    await client.run(run.id).wait_for_finish()

    assert len((await queue.list_and_lock_head(lock_duration=hour)).items) == 1
    with pytest.raises(ApifyApiError, match='token'):
        await as_run.user().get()


async def test_closing_aborts_live_runs_and_reopening_brings_everything_back(tmp_path, puppet_worker):
    async with Emulator(tmp_path) as first:
        client, actor_id = connect(first), first.add_actor(puppet_worker)
        done = await client.actor(actor_id).start(run_input={'say': ['hello']}, wait_for_finish=30)
        live = await client.actor(actor_id).start(run_input=WITH_CHILDREN)
        pids = (await ready(client, live))['pids']
    assert alive(pids) == []

    async with Emulator(tmp_path) as second:
        client = connect(second)
        assert second.token != first.token
        assert second.add_actor(puppet_worker) == actor_id
        assert await client.run(done.id).get() == done
        assert (await client.run(live.id).get()).status == 'ABORTED'
        assert (await ready(client, live))['pids'] == pids
        assert 'hello' in await client.log(done.id).get()


HOST = """
import asyncio, json, signal, sys
from pathlib import Path
from spawn_workers.emulator import Emulator

async def main():
    async with Emulator(Path(sys.argv[1])) as platform:
        print(json.dumps([platform.url, platform.token, platform.add_actor(Path(sys.argv[2]))]), flush=True)
        await asyncio.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job is born ignoring it.
asyncio.run(main())
"""


@asynccontextmanager
async def platform_in_a_process(state_dir, folder):
    host = await asyncio.create_subprocess_exec(
        sys.executable, '-c', HOST, state_dir, folder, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    try:
        url, token, actor_id = json.loads(await host.stdout.readline())
        yield host, ApifyClientAsync(token, api_url=url), actor_id
    finally:
        if host.returncode is None:
            host.kill()
        await host.wait()


@pytest.mark.parametrize('signal_number', [signal.SIGKILL, signal.SIGINT])
async def test_the_death_of_the_emulator_leaves_no_process_and_loses_no_write(tmp_path, puppet_worker, signal_number):
    async with platform_in_a_process(tmp_path, puppet_worker) as (host, client, actor_id):
        run = await client.actor(actor_id).start(run_input=WITH_CHILDREN)
        pids = (await ready(client, run))['pids']
        assert os.getsid(pids[0]) != os.getsid(host.pid)
        with pytest.raises(JobError, match='Another job is using'):
            await Emulator(tmp_path).__aenter__()
        await client.dataset(run.default_dataset_id).push_items([{'n': 1}, {'n': 2}])
        reaper_pid = psutil.Process(pids[0]).ppid()

        os.killpg(host.pid, signal_number)

        await host.wait()
        await eventually(lambda: not alive([*pids, reaper_pid]))

    async with Emulator(tmp_path) as reopened:
        client = connect(reopened)
        after = await client.run(run.id).get()
        assert after.status == 'ABORTED'
        assert after.finished_at >= after.started_at
        assert (await client.dataset(run.default_dataset_id).list_items()).items == [{'n': 1}, {'n': 2}]


@linux_only
async def test_workers_die_when_the_emulator_and_the_reaper_are_killed_at_once(tmp_path, puppet_worker):
    async with platform_in_a_process(tmp_path, puppet_worker) as (host, client, actor_id):
        pids = (await ready(client, await client.actor(actor_id).start(run_input=WITH_CHILDREN)))['pids']
        supervisors = [host.pid, psutil.Process(pids[0]).ppid()]

        for signal_number in (signal.SIGSTOP, signal.SIGKILL):  # Neither gets to see the other die.
            for pid in supervisors:
                os.kill(pid, signal_number)

        await eventually(lambda: not alive(pids[:2]))

    async with Emulator(tmp_path):  # Those that had left the process group end now.
        await eventually(lambda: not alive(pids))


@linux_only
@pytest.mark.parametrize('filled_by', ['rows', 'log'])
async def test_a_full_disk_is_one_error_that_is_not_retried_and_the_state_reopens(tmp_path, puppet_worker, filled_by):
    async with platform_in_a_process(tmp_path, puppet_worker) as (host, client, actor_id):
        run = await client.actor(actor_id).start(run_input={'stay': True})
        pids, dataset = (await ready(client, run))['pids'], client.dataset(run.default_dataset_id)
        await dataset.push_items({'n': 1})
        waiting = asyncio.create_task(client.run(run.id).wait_for_finish())
        psutil.Process(host.pid).rlimit(psutil.RLIMIT_FSIZE, (2**21, 2**21))

        if filled_by == 'rows':
            filling = dataset.push_items({'text': 'x' * 2**22})
        else:
            filling = client.actor(actor_id).call(run_input={'flood': 2**22}, logger=None)

        for outcome in await asyncio.gather(filling, waiting, return_exceptions=True):
            assert (outcome.status_code, outcome.type, outcome.attempt) == (424, 'disk-full', 1)
            assert 'The disk is full' in outcome.message
        await eventually(lambda: not alive(pids))
        with pytest.raises(ApifyApiError, match='The disk is full'):
            await dataset.push_items({'n': 2})
        assert (await dataset.list_items()).items == [{'n': 1}]
        host.terminate()
        assert await host.stderr.read() == b''

    async with Emulator(tmp_path) as reopened:
        run = connect(reopened).run(run.id)
        await run.dataset().push_items({'n': 3})
        assert ((await run.get()).status, (await run.dataset().list_items()).items) == ('ABORTED', [{'n': 1}, {'n': 3}])


async def test_state_of_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / 'platform.sqlite3')) as db:
        db.executescript(Path(__file__).with_name('format_1.sql').read_text())

    for rows in ([{'n': 1}, {'n': 2}], [{'n': 1}, {'n': 2}, {'n': 3}]):
        async with Emulator(tmp_path) as platform:
            client = connect(platform)
            [listed] = (await client.runs().list(status='SUCCEEDED')).items
            run = client.run(listed.id)
            assert (await run.key_value_store().get_record('INPUT'))['value'] == {'n': 1}
            assert [item.unique_key for item in (await run.request_queue().list_head()).items] == ['home']
            assert (await client.dataset('~rows').list_items()).items == rows
            await client.dataset('~rows').push_items({'n': 3})


async def test_state_of_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / 'platform.sqlite3')) as db:
        db.execute('PRAGMA user_version = 3')

    with pytest.raises(JobError, match='has format 3'):
        await Emulator(tmp_path).__aenter__()


async def test_damaged_state_is_refused(tmp_path):
    (tmp_path / 'platform.sqlite3').write_text('This is not a database. ' * 10)

    with pytest.raises(JobError, match='Cannot keep state in'):
        await Emulator(tmp_path).__aenter__()
