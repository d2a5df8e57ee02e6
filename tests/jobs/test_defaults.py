"""What a job does with only a list and a worker, and what the original's own call keeps."""

import json
from pathlib import Path

import pytest
from outcomes import all_but, is_whole, naming, warned
from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Worker, url_of

from spawn_workers.apify_api.input_schema import url_list_fields

FORM = json.loads((Path(__file__).parents[2] / 'INPUT_SCHEMA.json').read_text())['properties']
STORE = {'isPublic': True, 'userId': 'somebody'}
TEXTS = {'type': 'array', 'editor': 'stringList'}


def listed(count, platform, **given):
    return trial(None, 2, platform, inputUrls=[{'url': url_of(number)} for number in range(count)], **given)


def prefilled(platform, **changes):
    given = {name: field[key] for key in ('default', 'prefill') for name, field in FORM.items() if key in field}
    given |= {'inputUrls': [{'url': url_of(number)} for number in range(20)], 'workerActorId': 'worker'}
    return trial(None, 2, platform, **given | changes).run()


@pytest.mark.parametrize('inline', [None, 'startUrls'])
def test_with_a_list_and_a_scraper_one_crash_costs_one_item(inline):
    job = listed(80, naming(inline=inline, poison={9})).run()
    assert (job.summary['status'], job.listed(), job.delivered()) == ('PARTIAL', [9], all_but(80, {9}))


def test_with_a_dataset_and_a_public_actor_one_crash_costs_one_item():
    job = trial(80, 2, Platform(Worker(inline='startUrls', poison={9}), actor=STORE)).run()
    assert (job.summary['status'], job.delivered()) == ('PARTIAL', all_but(80, {9}))


@pytest.mark.parametrize('worker', [{}, {'workerTaskId': 'task'}])
def test_the_originals_call_gets_equal_ranges_of_its_dataset_and_no_retry(worker):
    job = trial(80, 2, Platform(Worker(fields={'startUrls': TEXTS}, poison={9})), **worker).run()
    inputs = [run.input for run in job.platform.workers()]
    assert sorted((each['offset'], each['limit']) for each in inputs) == [(0, 40), (40, 40)]
    datasets = {(each['inputDatasetId'], each['outputDatasetId']) for each in inputs}
    assert datasets == {(job.given['inputUrlsDatasetId'], job.platform.own_dataset.id)}
    assert job.summary['status'] == 'FAILED' and 'has no offset' in warned(job)


@pytest.mark.parametrize(
    ('fields', 'given'), [({'offset': {}}, {}), ({'isWorker': {}}, {}), ({'moreUrls': TEXTS}, {'itemsField': 'None'})]
)
def test_a_worker_with_a_field_for_urls_can_still_get_ranges(fields, given):
    assert is_whole(listed(20, Platform(Worker(fields=fields | {'startUrls': TEXTS}), actor=STORE), **given).run(), 20)


def test_the_job_asks_which_of_two_fields_takes_the_urls():
    job = listed(20, naming(inline='startUrls', fields={'profileUrls': TEXTS})).run()
    assert 'takes the URLs: profileUrls, startUrls' in job.summary['message'] and not job.platform.runs


def test_only_fields_for_the_pages_to_scrape_count():
    wanted = ['startUrls', 'start_urls', 'productURLs', 'links', 'urlList', 'urlsToScrape']
    others = ['pseudoUrls', 'proxyUrls', 'excludeUrls', 'includeUrlGlobs', 'linkedinIds', 'urlPatterns', 'webhookUrls']
    assert url_list_fields({'properties': dict.fromkeys(wanted + others, TEXTS)}) == wanted


def test_search_terms_go_only_to_the_field_that_is_named():
    def job(**given):
        worker = Worker(inline='queries', fields={'queries': TEXTS, 'startUrls': {'editor': 'requestListSources'}})
        return trial(None, 1, Platform(worker), inputItems=['tea 0', 'tea 1'], **given).run()

    assert 'takes the items: queries' in job().summary['message']
    assert [run.input for run in job(itemsField='queries').platform.workers()] == [{'queries': ['tea 0', 'tea 1']}]


def test_shared_output_is_not_retried_unless_that_is_asked_for():
    job = listed(20, naming(poison={9}), outputMode='shared').run()
    assert job.summary['status'] == 'FAILED' and max(job.delivered().values()) == 1


def test_what_was_found_holds_after_a_migration_although_the_actor_has_changed():
    job = listed(400, naming(inline='startUrls', poison={9}))
    job.dies_after_checkpoint = 2
    job.meanwhile = lambda job, loop: loop.call_later(1, job.platform.worker.fields.update, {'moreUrls': TEXTS})
    assert (job.run().lives, job.delivered()) == (2, all_but(400, {9}))


@pytest.mark.parametrize(
    'behaviour', [{}, {'inline': 'urls', 'strict': True}, {'inline': 'startUrls', 'fields': {'pageFunction': {}}}]
)
def test_the_prefilled_form_works_with_another_actor_which_gets_the_example_only_if_it_takes_one(behaviour):
    job = prefilled(naming(**behaviour))
    assert is_whole(job, 20) and not job.summary['warnings']
    assert {'pageFunction' in run.input for run in job.platform.workers()} == {'fields' in behaviour}


@pytest.mark.parametrize('inline', [None, 'startUrls'])
def test_the_prefilled_form_works_without_waiting(inline):
    job = prefilled(naming(inline=inline), fireAndForget=True)
    assert (job.summary['status'], len(job.left_alive)) == ('STARTED', 2)
    assert sorted(number for run in job.left_alive for number in run.items) == list(range(20))
    assert ("their own runs' datasets" in job.summary['message']) == bool(inline)
    assert len({run['defaultDatasetId'] for _, run in job.platform.record('OUTPUT')}) == 2


def test_without_waiting_a_list_that_is_too_long_for_the_inputs_still_reaches_the_workers():
    job = trial(0, 1, Platform(Worker(inline='startUrls')), itemsField='startUrls', fireAndForget=True)
    rows = [b'{"url":"https://shop.test/%s/%d"}' % (b'x' * 10_000, index) for index in range(1200)]
    job.platform.datasets[job.given['inputUrlsDatasetId']].add(rows, 0)
    assert job.run().summary['status'] == 'STARTED'
    assert sorted(number for run in job.platform.workers() for number in run.items) == list(range(1200))
