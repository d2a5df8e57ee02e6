"""The Actor's own process, with the environment, the events and the webhooks of Apify."""

import asyncio
import base64
import json
import signal
from pathlib import Path

import pytest
from actor.served import RUN_TOKEN, Served
from apify._crypto import public_encrypt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from simulation.platform import Platform
from simulation.world import Profile, Run, Worker
from support.waiting import eventually

OTHER_TOKEN = 'token-of-another-account'


@pytest.fixture
async def apify():
    """A platform whose workers work for ever, unless their input has `quick`."""
    worker = Worker(startup_secs=lambda run: 0 if run.input.get('quick') else 1e6)
    platform = Platform(worker, count_lag_secs=0, read_lag_secs=0, list_lag_secs=0, abort_secs=0)
    async with Served(platform).open() as served:
        yield served


def job(apify, **more):
    return apify.add_run({'inputUrlsDatasetId': apify.platform.dataset(urls=4).id, 'workerActorId': 'worker'} | more)


def encrypt(apify, text):
    """Encrypt a secret input, and give the Actor's runs the key."""
    key = rsa.generate_private_key(65537, 2048)
    locked = serialization.BestAvailableEncryption(b'phrase')
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
    apify.variables['APIFY_INPUT_SECRETS_PRIVATE_KEY_FILE'] = base64.b64encode(pem).decode()
    apify.variables['APIFY_INPUT_SECRETS_PRIVATE_KEY_PASSPHRASE'] = 'phrase'
    return 'ENCRYPTED_VALUE:{encrypted_password}:{encrypted_value}'.format(
        **public_encrypt(text, public_key=key.public_key())
    )


async def start(apify, run, workers=2):
    sockets = len(run.sockets)
    await apify.start(run)
    await eventually(lambda: len(apify.platform.live) == workers and len(run.sockets) > sockets)
    return run


async def test_a_hard_abort_stops_the_workers_of_that_job_alone(apify):
    await start(apify, job(apify))
    others = list(apify.platform.live)
    output = apify.platform.dataset().id
    run = job(apify, token=encrypt(apify, OTHER_TOKEN), outputDatasetId=output, workerCount=1)
    hooks_at_start = []

    def kill_before_the_reply(_):
        hooks_at_start.append(len(apify.webhooks))
        run.process.kill()

    apify.platform.on_start = kill_before_the_reply
    await (await apify.start(run)).exit_code()
    assert hooks_at_start == [2], run.log
    run.status = 'ABORTED'
    [clean_up] = apify.fire(run)
    assert (await (await apify.start(clean_up)).exit_code(), clean_up.status) == (1, 'ABORTED')

    await eventually(lambda: apify.platform.live == others)
    assert clean_up.message == f'Sent an abort to 1 worker of the job {run.id}.'
    assert {token for _, path, token in apify.calls if path.endswith('/abort') and clean_up.id not in path} == {
        OTHER_TOKEN
    }
    assert len(apify.webhooks) == 2
    text = json.dumps(apify.webhooks) + run.log + clean_up.log
    assert not any(secret in text for secret in (RUN_TOKEN, OTHER_TOKEN, 'ENCRYPTED'))


async def test_one_webhook_lasts_through_migrations_and_resurrections_until_an_orderly_end(apify):
    run = await start(apify, job(apify))

    def asked():
        return sum(call[:2] == ('POST', 'webhooks') for call in apify.calls)

    await run.sockets[-1].close()
    await eventually(lambda: len(run.sockets) == 2)
    await run.emit('migrating')
    await run.sockets[-1].close()  # It answers once it has read the event.
    await eventually(lambda: len(run.sockets) == 3)
    run.process.terminate()
    assert await run.exit_code() == -signal.SIGTERM
    await start(apify, run)
    await eventually(lambda: asked() == 2)
    assert len(apify.webhooks) == 1

    await run.kill('TIMED-OUT')
    [too_late] = apify.fire(run)
    run.resurrections += 1
    await start(apify, run)
    assert await (await apify.start(too_late)).exit_code() == 1
    assert 'is running' in too_late.message
    await eventually(lambda: asked() == 3)
    assert [hook.get('fired') for hook in apify.webhooks.values()] == [True, None]
    assert [worker.status for worker in apify.platform.workers()] == ['RUNNING'] * 2

    await run.emit('aborting')
    assert await run.exit_code() == 1
    run.status = 'ABORTED'
    assert (apify.record(run, 'SUMMARY')['status'], apify.platform.live, apify.fire(run)) == ('ABORTED', [], [])


async def test_a_graceful_abort_counts_even_if_its_event_was_missed(apify):
    run = await apify.start(job(apify))
    run.status = 'ABORTING'
    assert await run.exit_code() == 1
    assert (apify.record(run, 'SUMMARY')['status'], apify.platform.live) == ('ABORTED', [])


async def test_limited_permissions_and_a_refused_webhook_are_warnings(apify):
    apify.refuses_webhooks, apify.variables = True, {'ACTOR_PERMISSION_LEVEL': 'LIMITED_PERMISSIONS'}
    run = await apify.start(job(apify, workerInput={'quick': True}))
    assert await run.exit_code() == 0
    summary = apify.record(run, 'SUMMARY')
    assert (summary['status'], run.message) == ('SUCCEEDED', summary['message'])
    for text in ('A hard abort', 'This run has limited permissions'):
        assert any(text in warning for warning in summary['warnings'])
        assert text in run.log


@pytest.mark.parametrize(
    ('more', 'status'),
    [({'dryRun': True}, 'PLANNED'), ({'fireAndForget': True}, 'STARTED'), ({'workerActorId': 'nobody'}, 'FAILED')],
)
async def test_a_job_that_watches_no_workers_makes_no_webhook_and_loads_nothing_local(apify, more, status):
    run = await apify.start(job(apify, **more), '-X', 'importtime')
    assert await run.exit_code() == (status == 'FAILED')
    assert apify.record(run, 'SUMMARY')['status'] == status
    assert not [path for _, path, _ in apify.calls if path.startswith('webhooks')]
    imported = {line.rpartition('|')[2].strip() for line in run.log.splitlines()}
    assert 'spawn_workers.ranges.job' in imported
    assert not imported & {'aiohttp', 'spawn_workers.emulator', 'spawn_workers.local_job.run'}
    assert apify.workflow_keys == {'flow'}


@pytest.mark.parametrize(
    ('given', 'text'),
    [(b'urls.txt', 'must be a JSON object'), ({'abortWorkersOf': {'runId': 'gone'}}, 'abortWorkersOf.runId names no')],
)
async def test_bad_input_fails_the_run_with_a_status_message(apify, given, text):
    run = await apify.start(apify.add_run(given))
    assert await run.exit_code() == 1
    assert text in run.message and text in run.log


async def test_a_job_that_is_resurrected_during_the_clean_up_keeps_its_workers(apify):
    run = await start(apify, job(apify))
    await run.kill('FAILED')
    send = apify.platform.send

    async def resurrect_meanwhile(request):
        if request.path.endswith('/CHECKPOINT'):
            run.status = 'RUNNING'
            await asyncio.wait([asyncio.create_task(clean_up.process.wait())], timeout=20)
        return await send(request)

    apify.platform.send = resurrect_meanwhile
    [clean_up] = apify.fire(run)
    assert await (await apify.start(clean_up)).exit_code() == 1
    assert ('is running' in clean_up.message, len(apify.platform.live)) == (True, 2)


@pytest.mark.parametrize(
    ('options', 'more', 'budget'),
    [({}, {}, 3), ({}, {'maxCostUsd': 7}, 7), ({'isMaxTotalChargeUsdSetByUser': False}, {}, None)],
)
async def test_a_cost_limit_that_the_user_has_set_on_the_run_is_the_default_budget(apify, options, more, budget):
    run = job(apify, dryRun=True, **more)
    apify.variables['ACTOR_MAX_TOTAL_CHARGE_USD'], run.options = '3', options
    assert await (await apify.start(run)).exit_code() == 0
    assert apify.record(run, 'SUMMARY')['plan']['maxCostUsd'] == budget


async def test_workers_that_nobody_waits_for_each_get_a_share_of_the_cost_limit(apify):
    run = job(apify, fireAndForget=True)
    run.options = {'maxTotalChargeUsd': 3}
    assert await (await apify.start(run)).exit_code() == 0
    assert [each['options']['maxTotalChargeUsd'] for _, each in apify.record(run, 'OUTPUT')] == [1.5, 1.5]


async def test_the_missing_items_are_in_their_table_and_a_resurrection_marks_the_old_ones(apify):
    table = apify.platform.dataset()
    apify.platform.worker.profile, apify.platform.worker.poison = Profile((0, 0)), {1}
    apify.variables['ACTOR_STORAGES_JSON'] = json.dumps({'datasets': {'missing': table.id}})
    run = job(apify, workerInput={'quick': True}, workerCount=4, abortOthers=False)
    assert await (await apify.start(run)).exit_code() == 1
    [row] = map(json.loads, table.rows)
    assert (row['item'], row['status'], row['error'].startswith('crashed: ')) == ('https://shop.test/1', 'failed', True)

    apify.platform.worker.poison, run.resurrections = set(), 1
    assert await (await apify.start(run)).exit_code() == 0
    assert [json.loads(each)['status'] for each in table.rows] == ['failed', 'note']


async def test_secrets_reach_the_workers_and_no_record_that_the_console_lists(apify, monkeypatch):
    def leaky_message(run):
        return f'Failed at https://me:pa55word@shop.test/1 with {json.dumps(run.input)}'

    monkeypatch.setattr(Run, 'status_message', leaky_message)
    secrets = {'mode': 'hunter"1', 'cookies': [{'name': 'sid', 'value': 'hunter2', 'domain': 'shop.test'}]}
    apify.platform.worker.profile, apify.platform.worker.poison = Profile((0, 0)), {1}
    apify.platform.worker.fields = {'cookies': {'isSecret': True}}
    run = job(apify, workerInput={'quick': True, 'mode': 1}, secretWorkerInput=secrets)
    assert await (await apify.start(run)).exit_code() == 1
    assert all(secrets.items() <= worker.input.items() for worker in apify.platform.workers())
    records = {key: body.decode() for (store, key), body in apify.platform.records.items() if store == run.id}
    assert 'https://***@shop.test/1' in records['OUTPUT'] and 'does not mark mode as secret' in run.log
    assert [key for key, text in records.items() if 'hunter' in text] == ['INPUT'] and 'hunter' not in run.log
    stores = json.loads((Path(__file__).parents[2] / '.actor/key_value_store_schema.json').read_text())
    listed = tuple(each.get('key') or each['keyPrefix'] for each in stores['collections'].values())
    assert not [key for key, text in records.items() if key.startswith(listed) and 'pa55word' in text]
