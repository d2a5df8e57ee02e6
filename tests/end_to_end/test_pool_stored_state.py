"""A stopped job whose files have been cut, deleted or damaged before it goes on."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from function_jobs import called, delivered, function_job, list_flags, rows_so_far, run_patched, stop
from support.results import job_folder
from support.waiting import wait_until

ITEMS = [f'{number:02}' for number in range(30)]


@pytest.fixture
def stopped(spawn, tmp_path):
    """The arguments of a job that was stopped after 20 items, each of which has two rows."""
    code = """
        def f(item):
            if item >= '20':
                wait_for('go')
            note(item)
            return [{'page': 1}, {'page': 2}]
    """
    process = spawn(*(job := (*function_job(tmp_path, code, ITEMS), '--workers', 1)))
    wait_until(lambda: rows_so_far(tmp_path) == 40)
    stop(process)
    (tmp_path / 'go').touch()
    return job


@pytest.mark.parametrize(('lines', 'bytes_'), [(11, 5), (10, 0), (0, 0)], ids=['in a row', 'after an item', 'deleted'])
def test_rows_that_have_vanished_are_made_again(lines, bytes_, stopped, cli, record, tmp_path):
    results = job_folder(tmp_path) / 'results.jsonl'
    rows = results.read_bytes().splitlines(keepends=True)
    results.unlink()
    if lines:
        results.write_bytes(b''.join(rows[:lines]) + rows[lines][:bytes_])
    assert cli(*stopped).returncode == 0
    assert (delivered(tmp_path), record('SUMMARY')['rows']) == (sorted(ITEMS * 2), 60)
    assert Counter(called(tmp_path)) == Counter(ITEMS + ITEMS[lines // 2 : 20])


def test_a_damaged_store_is_reported_as_that(stopped, cli, tmp_path):
    store = job_folder(tmp_path) / 'state/job.sqlite'
    whole = store.read_bytes()
    for body in (b'', b'no database' * 500, whole[: len(whole) // 2], whole[:8192].ljust(len(whole), b'\xff')):
        store.write_bytes(body)
        done = cli(*stopped)
        assert done.returncode == 1 and 'damaged' in done.stderr
        assert done.stderr.split()[-2:] == ['delete', str(job_folder(tmp_path).relative_to(tmp_path))]
    assert (len(called(tmp_path)), rows_so_far(tmp_path)) == (20, 40)


def test_a_store_of_a_newer_format_is_refused_and_left_alone(stopped, cli, tmp_path):
    store = job_folder(tmp_path) / 'state/job.sqlite'
    with closing(sqlite3.connect(store)) as db:
        db.execute('PRAGMA user_version = 1000')
    before, done = store.read_bytes(), cli(*stopped)
    assert done.returncode == 1 and 'newer spawn-workers' in done.stderr and 'damaged' not in done.stderr
    assert (store.read_bytes(), len(called(tmp_path))) == (before, 20)


def assert_not_taken_for_damage(done):
    assert done.returncode and "'our own'" in done.stderr
    assert 'damaged' not in done.stderr and 'cannot be resumed' not in done.stderr


def test_a_fault_of_our_own_in_opening_a_store_is_no_damage(stopped, cli, tmp_path):
    fault = "from spawn_workers.store.store import Store\nStore._recover = lambda _: {}['our own']"
    assert_not_taken_for_damage(run_patched(tmp_path, fault, *stopped))
    assert cli(*stopped).returncode == 0
    assert sorted(called(tmp_path)) == ITEMS


def test_a_fault_of_our_own_in_loading_a_checkpoint_is_no_damage(spawn, tmp_path):
    job = 'run', '--command', 'touch begun; sleep 1000', *list_flags(tmp_path, ['a'])
    process = spawn(*job)
    wait_until((tmp_path / 'begun').exists)
    stop(process)
    fault = "from spawn_workers.ranges import checkpoint\ncheckpoint.State = lambda *_: {}['our own']"
    assert_not_taken_for_damage(run_patched(tmp_path, fault, *job))
