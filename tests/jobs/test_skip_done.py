"""`skipDone` on a dataset works out which field names the items, and asks when that is ambiguous."""

import json

import pytest
from outcomes import SAFE, all_but, naming
from simulation.driver import trial
from simulation.world import url_of


def run_after(rows, **inputs):
    """Run items 0 to 19 into a dataset that has these rows."""
    job = trial(20, 2, naming(), **SAFE, outputDatasetId='all', skipDone=True, **inputs)
    job.platform.dataset('all').add([json.dumps(row).encode() for row in rows], 0)
    return job.run()


def never_run(job):
    return sorted(set(range(20)) - {number for run in job.platform.workers() for number in run.items})


@pytest.mark.parametrize(
    ('rows', 'skipped'),
    [
        ([{'url': url_of(n), 'related': url_of(4 - n)} for n in range(5)], range(5)),
        ([{'link': url_of(n), 'image': {'url': f'https://cdn.test/{n}'}} for n in range(8)], range(8)),
        ([{'url': f'{url_of(n)}/moved', 'inputUrl': url_of(n)} for n in range(2000, 16, -1)], range(17, 20)),
        ([{'url': url_of(n)} for n in range(100, 110)], ()),
    ],
)
def test_a_field_that_nothing_speaks_against_is_taken(rows, skipped):
    assert never_run(run_after(rows)) == list(skipped)


@pytest.mark.parametrize(
    'rows',
    [
        [{'url': url_of(n), 'related': url_of(n - 15)} for n in range(20, 35)],
        [{'url': url_of(n), 'next': url_of(n + 1)} for n in range(10)],
        [{'link': url_of(n), 'next': url_of(n + 1)} for n in range(10)],
        [{'link': url_of(n), 'related': url_of(n - 10)} for n in range(20, 120)],
    ],
)
def test_a_link_to_another_item_is_refused_before_any_start(rows):
    job = run_after(rows)
    assert 'Set matchField' in job.summary['message']
    assert not job.platform.runs


def test_match_field_resolves_the_ambiguity():
    rows = [{'url': url_of(n), 'next': url_of(n + 1)} for n in range(10)]
    assert never_run(run_after(rows, matchField='url')) == list(range(10))


def run_list(items, rows):
    job = trial(None, 1, naming(), **SAFE, inputUrls=items, outputDatasetId='all', skipDone=True)
    job.platform.dataset('all').add([json.dumps({'url': url}).encode() for url in rows], 0)
    return job.run().summary


def test_a_row_of_one_route_does_not_stand_for_another():
    page = url_of(1)
    summary = run_list([f'{page}#/a', f'{page}#/b', f'{url_of(2)}#top'], [f'{page}#/a', f'{url_of(2)}/'])
    assert (summary['itemsSkipped'], summary['items']['total']) == (2, 1)


def test_requests_that_share_the_url_of_a_row_are_skipped_without_a_claim_to_be_complete():
    summary = run_list([{'url': url_of(1), 'method': 'POST', 'payload': each} for each in 'ab'], [url_of(1)])
    assert (summary['itemsSkipped'], summary['isComplete']) == (2, None)


def test_a_last_item_that_kills_its_runs_does_not_fail_a_job_whose_other_items_are_done():
    job = trial(6, 1, naming(poison={5}), **SAFE, isolateFailures=True, outputDatasetId='all', skipDone=True)
    job.platform.dataset('all').add([json.dumps({'url': url_of(n)}).encode() for n in range(5)], 0)
    assert job.run().summary['status'] == 'PARTIAL'


@pytest.mark.parametrize('receipts', [None, 'actor', 'runner'])
@pytest.mark.parametrize('last_checkpoint', range(5))
def test_a_row_that_names_no_item_is_not_added_again(receipts, last_checkpoint):
    rows = []
    for total, duplicates in ((20, 0), (20, 2), (30, 2), (30, 3)):
        platform = naming(redirected={3, 4, 25}, receipts=receipts)
        (dataset := platform.dataset('all')).add(rows, 0)
        job = trial(total, 2, platform, **SAFE, outputDatasetId='all', skipDone=True)
        job.dies_after_checkpoint = last_checkpoint
        summary, rows = job.run().summary, dataset.rows
        assert job.delivered() == all_but(total)
        assert (summary['status'], summary['duplicateRows']) == ('SUCCEEDED', duplicates)
