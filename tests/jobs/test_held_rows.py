"""No scraped row is thrown away: what becomes of the rows of runs that died or were stopped."""

import json

import pytest
from outcomes import ISOLATE, SAFE, all_but, is_whole, naming, output, tries
from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Worker


def first_run_dies_after(pages):
    return lambda run: pages if run.ordinal == 1 else None


def test_held_rows_stand_if_the_later_run_gives_nothing():
    platform = naming(crashes_after=first_run_dies_after(30), gives_up=lambda run, number: run.ordinal > 1)
    job = trial(100, 1, platform, **SAFE, maxOutageSecs=30).run()
    assert (job.delivered(), job.summary['isComplete']) == (all_but(30), False)


def test_an_item_whose_second_page_was_cut_off_is_run_again():
    """Other runs show one row an item. The run dies between the two pages of a rare item."""
    job = trial(200, 2, naming(rare={40}, crashes_after=first_run_dies_after(41)), **SAFE).run()
    assert job.delivered() == all_but(200) | {40: 2}


def test_a_stop_delivers_held_rows_as_unchecked_and_going_on_skips_as_many():
    job = trial(100, 1, naming(pages=2), **SAFE)
    job.abort_after_secs = 16
    summary, rows = job.run().summary, job.delivered()
    assert (summary['status'], summary['itemsUnchecked'], summary['isComplete']) == ('ABORTED', 100, None)
    assert (len(rows), set(rows.values())) == (100, {1, 2})
    job.abort_after_secs = None
    assert job.run().summary['isComplete']
    assert sorted((row['n'], row['page']) for row in output(job)) == [(n, p) for n in range(100) for p in (0, 1)]


def test_held_rows_that_name_nothing_are_counted_and_kept_beside_the_output():
    job = trial(200, 1, Platform(Worker()), **SAFE)
    job.abort_after_secs = 12
    summary, [run] = job.run().summary, job.platform.workers()
    assert (summary['rows'], summary['heldRows'], summary['heldRowsDatasetIds']) == (0, run.rows, [run.output.id])
    assert len(job.platform.datasets[run.output.id].rows) == run.rows > 50
    assert summary['message'].startswith('No rows')
    job.abort_after_secs = None
    assert is_whole(job.run(), 200)
    assert (job.summary['heldRows'], run.output.id in job.platform.datasets) == (0, False)


def test_an_item_that_always_dies_on_its_second_page_fails_and_its_first_row_is_delivered():
    def dies_at(run):
        return list(run.items).index(70) + 1 if 70 in run.items else None

    job = trial(200, 2, naming(rare={70}, crashes_after=dies_at), **ISOLATE, toleratedFailedItems=1).run()
    assert (job.listed(), job.delivered()) == ([70], all_but(200))


@pytest.mark.parametrize('names', [True, False])
def test_a_dataset_that_vanishes_in_mid_delivery_doubles_no_row_when_the_job_goes_on(names):
    job = trial(3000, 1, Platform(Worker(names=names)), **SAFE)
    platform, push = job.platform, job.platform._push
    platform._push = lambda *rows: (push(*rows), platform.datasets.pop(platform.workers()[0].output.id, None))
    assert 0 < job.run().summary['rows'] < 3000
    assert job.summary['status'] == 'FAILED'
    copied = job.delivered()
    assert job.run().delivered() == (all_but(3000) if names else copied)


def test_an_error_row_that_names_no_item_is_delivered_once_however_many_tries_write_it():
    job, row = trial(30, 1, naming(gives_up=lambda run, number: number == 7), **SAFE), {'#error': True, 'error': 'odd'}
    job.platform.on_start = lambda run: run.output.add([json.dumps(row).encode()], run.began)
    assert (output(job.run()).count(row), tries(job, 7)) == (1, 3)
