"""Mistakes end in one message, before any run."""

import json

import pytest
from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Worker

LIMITED = {'actorPermissionLevel': 'LIMITED_PERMISSIONS'}
STORE = {'isPublic': True, 'userId': 'somebody'}
PAID = {'pricingInfos': [{'pricingModel': 'PAY_PER_EVENT', 'minimalMaxTotalChargeUsd': 2}]}


def store_actor(**more):
    return Worker(inline='startUrls', **more)


@pytest.mark.parametrize(
    ('platform', 'given', 'told'),
    [
        ({}, {'workerCount': 0}, 'workerCount: Input should be greater than or equal to 1'),
        ({}, {'workerActorId': 'me/nobody'}, 'workerActorId "me/nobody" was not found'),
        ({}, {'workerTaskId': 'nothing'}, 'workerTaskId "nothing" was not found'),
        ({}, {'workerActorId': './my-actor'}, 'is a path'),
        ({}, {'inputUrlsDatasetId': 'typo'}, 'inputUrlsDatasetId "typo" was not found'),
        ({}, {'outputDatasetId': 'two words'}, 'outputDatasetId "two words" was not found'),
        ({}, {'outputDatasetId': 'aBcDeFgHiJkLmNoPq'}, 'was not found'),
        ({}, {'workerOptions': {'build': 'beta'}}, 'no build tagged "beta". Set workerOptions.build to one of: latest'),
        ({}, {'fireAndForget': True, 'batchSize': 1}, 'nobody is left to start'),
        ({'forbidden': ('GET actor-tasks/.*',)}, {'workerTaskId': 'task'}, 'needs full permissions'),
        ({'account_mbytes': 1024}, {}, 'A worker of 1024 MB can never start'),
        ({'account_runs': 1}, {}, 'allows one concurrent run'),
        ({'actor': LIMITED}, {}, '"resourcePermissions": ["READ", "WRITE"]'),
        ({'actor': PAID}, {'maxCostUsd': 1}, 'needs a budget of $2'),
        ({'actor': STORE}, {}, 'Set itemsField to the field of worker that takes the URLs: none was found'),
        ({}, {'isolateFailures': True}, 'set outputMode to exactlyOnce'),
        ({}, {'workerOptions': {'token': 's3cret'}}, 'Put that in the field token'),
        ({'actor': STORE, 'worker': store_actor()}, {'fireAndForget': True, 'outputDatasetId': 'a'}, 'nobody copies'),
        ({'worker': store_actor()}, {'itemsField': 'urls'}, 'Its fields for lists of URLs: startUrls'),
        ({'worker': store_actor(strict=True)}, {}, 'or set itemsField (startUrls)'),
        (
            {'worker': Worker(fields={'depth': {'type': 'integer'}})},
            {'workerInput': {'depth': 'x'}},
            'input.depth must',
        ),
    ],
)
def test_a_mistake_is_refused_before_any_run(platform, given, told):
    job = trial(10, 2, Platform(**platform), **given).run()
    assert job.summary['status'] == 'FAILED'
    assert told in job.summary['message']
    assert job.platform.record('SUMMARY').items() <= job.summary.items()
    assert not job.platform.runs
    assert len(job.platform.datasets) == 2


def test_the_lines_that_a_limited_worker_is_told_to_add_are_enough():
    message = trial(4, 2, Platform(actor=LIMITED)).run().summary['message']
    fields = json.loads('{' + message.partition('\n')[2] + '}')
    assert trial(4, 2, Platform(Worker(fields=fields), actor=LIMITED)).run().summary['status'] == 'SUCCEEDED'


def test_a_dry_run_shows_the_plan_and_changes_nothing(caplog):
    platform = Platform(Worker(fields={'login': {'isSecret': True}}), account_mbytes=4096)
    secrets = {'login': 'hunter1', 'proxy': {'urls': ['http://me:hunter2@proxy.test']}, 'apiKey': 'hunter3', 'depth': 2}
    job = trial(900, 6, platform, dryRun=True, deduplicate=True, outputDatasetId='new', workerInput=secrets)
    job.timeout_secs = 1000
    plan = job.run().summary['plan']
    assert (job.summary['status'], job.summary['items']['total']) == ('PLANNED', 900)
    assert (plan['ranges'], plan['workersAtOnce'], plan['workerInput']['limit']) == (6, 3, 150)
    assert plan['workerInput']['depth'] == 2
    assert 980 < plan['eachRun']['timeoutSecs'] < 1000
    assert b'hunter' not in b''.join(platform.records.values()) + caplog.text.encode()
    assert not platform.runs
    assert len(platform.datasets) == 2


def test_an_inline_list_is_deduplicated_and_its_bad_rows_are_listed():
    urls = [f'https://shop.test/{index}' for index in range(5)]
    job = trial(None, 2, inputUrls=[*urls, 'apify_api_oops', {'url': urls[1]}], deduplicate=True).run()
    assert (job.summary['status'], job.summary['items']['done'], job.summary['duplicates']) == ('SUCCEEDED', 5, 1)
    [skipped] = job.platform.record('FAILURES')['skippedRows']
    assert (skipped['line'], skipped['text']) == (6, '***')
    assert 'Skipped 1 row' in job.summary['warnings'][0]


def test_deduplication_leaves_the_dataset_alone():
    job = trial(50, 2, deduplicate=True)
    source = job.platform.datasets[job.given['inputUrlsDatasetId']]
    source.add([b'{"url":"https://SHOP.test/7"}'], 0)
    assert (job.run().summary['items']['total'], job.summary['duplicates'], len(source.rows)) == (50, 1, 1)


def test_any_actor_gets_the_items_and_none_of_the_worker_keys():
    platform = Platform(store_actor(strict=True, fields={'limit': {}}), actor=STORE | LIMITED)
    job = trial(0, 2, platform, itemsField='startUrls', workerInput={'limit': 7}, splitStrategy='even')
    rows = [b'{"link":"https://shop.test/%d","name":"n"}' % index for index in range(4)]
    platform.datasets[job.given['inputUrlsDatasetId']].add(rows, 0)
    assert job.run().delivered() == dict.fromkeys(range(4), 1)
    first = min(platform.workers(), key=lambda run: run.items[0]).input
    assert first == {
        'limit': 7,
        'startUrls': [{'url': f'https://shop.test/{index}', 'userData': {'name': 'n'}} for index in (0, 1)],
    }


def test_an_item_too_large_for_any_input_fails_alone():
    job = trial(3, 1, Platform(store_actor()), itemsField='startUrls', toleratedFailedItems=1)
    rows = [b'{"url":"https://shop.test/3","payload":"%s"}' % (b'x' * 8_100_000), b'{"url":"https://shop.test/4"}']
    job.platform.datasets[job.given['inputUrlsDatasetId']].add(rows, 0)
    assert (job.run().summary['status'], job.listed(), sorted(job.delivered())) == ('PARTIAL', [3], [0, 1, 2, 4])
    assert 'too large' in job.platform.record('FAILURES')['ranges'][0]['reason']


def test_inputs_stay_under_the_size_limit_in_bytes():
    job = trial(0, 1, Platform(store_actor()), itemsField='startUrls')
    rows = [('{"url":"https://shop.test/%s/%d"}' % ('ü' * 5000, index)).encode() for index in range(1200)]  # noqa: UP031
    job.platform.datasets[job.given['inputUrlsDatasetId']].add(rows, 0)
    assert job.run().delivered() == dict.fromkeys(range(1200), 1)
    assert len(job.platform.runs) == 2


def test_a_token_in_the_wrong_field_reaches_no_record():
    job = trial(10, 2, workerActorId='apify_api_pasted123').run()
    assert 'workerActorId "***" was not found' in job.summary['message']
    assert not [record for record in job.platform.records.values() if b'pasted123' in record]
