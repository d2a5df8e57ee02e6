"""No scraped row is thrown away: what becomes of the rows of runs that died or were stopped."""

import json

import pytest
from outcomes import ISOLATE, SAFE, all_but, is_whole, naming, output, tries
from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Worker, url_of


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


def test_a_stop_delivers_held_rows_as_unchecked_and_resuming_skips_as_many():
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


def test_an_item_that_a_stop_has_counted_as_done_stays_so_and_is_named_if_its_next_runs_die():
    job = trial(200, 1, naming(), **ISOLATE)
    job.abort_after_secs = 12
    assert job.run().delivered()[20] == 1
    job.abort_after_secs, job.platform.worker.poison = None, {20}
    summary = job.run().summary
    assert (summary['items']['done'], summary['itemsUnchecked'], summary['isComplete']) == (200, 1, False)
    assert f'Among them: {url_of(20)}.' in summary['message']
    assert job.delivered() == all_but(200)


@pytest.mark.parametrize('names', [True, False])
def test_a_dataset_that_vanishes_in_mid_delivery_doubles_no_row_when_the_job_resumes(names):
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


def rows_by_script(job, pages_of, *, is_timed=False, status=503):
    """Let each run write these pages of each item, in this order. None stands for an error row."""

    def on_start(run):
        def rows_of(number):
            for page in pages_of(run, number):
                row = {'#error': True, 'error': f'status {status}'} if page is None else {'n': number, 'page': page}
                yield json.dumps(row | {'url': url_of(number)} | {'at': run.ordinal * is_timed}).encode()

        add = run.output.add
        run.output.add = lambda rows, when: add([new for row in rows for new in rows_of(json.loads(row)['n'])], when)

    job.platform.on_start = on_start
    return job


def pages_in(job):
    return sorted((row['n'], row['page']) for row in output(job))


def every_page(items, pages):
    return [(number, page) for number in range(items) for page in range(pages)]


@pytest.mark.parametrize('is_timed', [True, False])
def test_a_later_run_with_fewer_rows_does_not_replace_the_others(is_timed):
    job = trial(30, 1, naming(crashes_after=first_run_dies_after(20)), **SAFE)
    rows_by_script(job, lambda run, number: range(1 if run.ordinal > 1 and number < 5 else 3), is_timed=is_timed)
    assert pages_in(job.run()) == every_page(30, 3)


def test_an_item_that_is_run_again_may_give_its_rows_in_another_order():
    job = trial(200, 1, naming(), **SAFE)
    job.abort_after_secs, job.resurrections = 12, 1
    assert pages_in(rows_by_script(job, lambda run, number: [2, 0] if run.ordinal == 1 else [0, 1, 2]).run()) == (
        every_page(200, 3)
    )


@pytest.mark.parametrize('by_log', [True, False])
def test_an_item_of_which_the_worker_lost_a_page_and_said_so_is_tried_again(by_log):
    def pages_of(run, number):
        if number != 7 or run.ordinal > 1:
            return [0, 1, 2]
        run.errors += [f'ERROR failed on {url_of(7)}'] * by_log
        return [0, 2] if by_log else [0, None, 2]

    job = rows_by_script(trial(30, 1, naming(), **SAFE), pages_of).run()
    assert (pages_in(job), job.summary['isComplete'], job.work()) == (every_page(30, 3), True, 31)


@pytest.mark.parametrize('status', [503, 404])
def test_an_item_that_always_ends_in_an_error_row_keeps_its_rows_and_has_failed(status):
    job = trial(30, 1, naming(), **SAFE)
    rows_by_script(job, lambda run, number: [0, None] if number == 7 else [0], status=status).run()
    assert f'status {status}' in job.platform.record('FAILURES')['itemsWithoutRows'][0]['reason']
    assert (job.delivered(), job.listed(), job.summary['itemsUnchecked']) == (all_but(30), [7], 0)
    assert (job.summary['status'], job.summary['items']['done']) == ('PARTIAL', 29)


@pytest.mark.parametrize('recovers', [True, False])
def test_a_stop_counts_no_item_as_done_that_has_an_error_row(recovers):
    def pages_of(run, number):
        return [0, None] if number == 7 and (run.ordinal == 1 or not recovers) else [1, 0] if number == 7 else [0]

    job = rows_by_script(trial(200, 1, naming(), **SAFE), pages_of, is_timed=True)
    job.abort_after_secs = 12
    assert 7 in job.run().listed() and 7 not in job.delivered() and 8 in job.delivered()
    job.abort_after_secs = None
    assert job.run().listed() == [7] * (not recovers)
    assert pages_in(job) == sorted(every_page(200, 1) + [(7, 1)] * recovers)


def test_if_every_item_ends_in_an_error_row_their_rows_are_delivered_in_the_end():
    job = rows_by_script(trial(30, 2, naming(), **SAFE), lambda run, number: [0, None]).run()
    assert (job.delivered(), job.listed(), job.summary['status']) == (all_but(30), [*range(30)], 'FAILED')


def test_an_item_that_broke_off_has_failed_even_if_its_last_try_gives_only_the_error():
    def pages_of(run, number):
        return [0] if number != 7 else [0, None] if run.ordinal == 1 else [None]

    job = rows_by_script(trial(30, 1, naming(), **SAFE), pages_of).run()
    assert (job.delivered(), job.listed(), job.summary['items']['done']) == (all_but(30), [7], 29)


@pytest.mark.parametrize('last_checkpoint', range(4))
@pytest.mark.parametrize('skip_done', [False, True])
@pytest.mark.parametrize(('pages', 'is_timed'), [([0, 1], False), ([1, 0], False), ([0, 1], True)])
def test_a_redo_adds_only_the_rest_of_an_item_that_failed_halfway(pages, is_timed, skip_done, last_checkpoint):
    def run(rows, items, pages_of, output='all'):
        """Each job has a platform of its own, on which the dataset `all` has the same id."""
        (platform := naming()).dataset('all').add(rows, 0)
        (given := platform.dataset()).add(items, 0)
        job = trial(None, 1, platform, inputUrlsDatasetId=given.id, outputDatasetId=output, skipDone=skip_done, **SAFE)
        job.dies_after_checkpoint = last_checkpoint
        return rows_by_script(job, pages_of, is_timed=is_timed).run()

    def redo(job, pages_of, **more):
        rows, items = (job.platform.datasets[job.summary[f'{key}DatasetId']].rows for key in ('output', 'failedItems'))
        return run(rows, items, pages_of, **more)

    def breaks_off(run, number):
        return [0, None] if number == 7 else [0]

    job = run([], [json.dumps({'url': url_of(number)}).encode() for number in range(30)], breaks_off)
    assert (job := redo(job, breaks_off)).listed() == [7]
    assert pages_in(job) == every_page(30, 1)
    assert pages_in(redo(job, lambda *_: pages, output='other')) == [(7, 0), (7, 1)]
    assert (job := redo(job, lambda *_: pages)).summary['isComplete']
    assert pages_in(job) == sorted([*every_page(30, 1), (7, 1)])


@pytest.mark.parametrize('page', ['', '?page=2', '/reviews/2?sort=new&lang=en'])
@pytest.mark.parametrize('always', [False, True])
@pytest.mark.parametrize('status', ['500 Internal Server Error', '400 Bad Request'])
def test_a_second_page_that_the_log_says_is_lost_is_never_called_complete(page, always, status):
    """No item has a second row in the first run, so nothing but that line shows that one could."""

    def pages_of(run, number):
        is_lost = number == 7 and (always or run.ordinal == 1)
        run.errors += [f'Gave up retrying <GET {url_of(7)}{page}>: {status}'] * is_lost
        return [0, 1] if number == 7 and not is_lost else [0]

    job = rows_by_script(trial(30, 1, naming(talks=False), **SAFE), pages_of).run()
    assert pages_in(job) == sorted(every_page(30, 1) + [(7, 1)] * (not always))
    assert (job.summary['itemsUnchecked'], job.summary['isComplete'] is True) == (always, not always)


def test_with_keep_partial_runs_a_row_shows_that_a_logged_error_was_overcome():
    def pages_of(run, number):
        run.errors += [f'ERROR failed on {url_of(7)}'] * (number == 7)
        return [0]

    job = rows_by_script(trial(30, 1, naming(talks=False), keepPartialRuns=True, **SAFE), pages_of).run()
    assert (job.work(), job.summary['itemsUnchecked']) == (30, 0)


def test_the_item_in_which_a_script_met_its_own_limit_is_run_again():
    def pages_of(run, number):
        return range(3)[: max(0, 50 - 3 * list(run.items).index(number))]

    job = rows_by_script(trial(100, 1, naming(talks=False), **SAFE), pages_of).run()
    assert (pages_in(job), job.summary['isComplete']) == (every_page(100, 3), True)
