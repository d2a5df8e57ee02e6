"""An item that is stuck, or that ends its process, costs the other items of its worker nothing."""

from collections import Counter

import pytest
from function_jobs import called, calls, delivered, function_job, reasons, rows_so_far
from support.waiting import wait_until

QUICK = [str(number) for number in range(3000)]
WITH_STUCK = [*QUICK[:2000], 'stuck', *QUICK[2000:]]
"""By then a worker has shown itself quick, and is sent many items ahead."""


@pytest.mark.parametrize('kind', ['', 'async '], ids=['plain', 'async'])
def test_items_behind_a_stuck_one_are_done_by_the_other_worker(kind, spawn, tmp_path):
    code = f"""
        {kind}def f(item):
            note(item)
            time.sleep(0.0002)
            while item == 'stuck' and not os.path.exists('go'):
                {'await asyncio' if kind else 'time'}.sleep(0.02)
            return {{}}
    """
    options = '--workers', 2, '--concurrency', 1, '--item-timeout-secs', 1000
    process = spawn(*function_job(tmp_path, code, WITH_STUCK), *options)
    wait_until(lambda: rows_so_far(tmp_path) == len(QUICK))
    (tmp_path / 'go').touch()
    assert process.wait(120) == 0
    assert sorted(called(tmp_path)) == delivered(tmp_path) == sorted(WITH_STUCK)


def test_items_behind_one_that_freezes_its_process_use_no_retry(cli, record, tmp_path):
    code = """
        import ctypes
        def f(item):
            note(item)
            if item == 'stuck':
                ctypes.PyDLL(None).sleep(1000)  # It keeps the GIL, so the worker cannot give any item back.
            time.sleep(0.0002)
            return {}
    """
    cli(*function_job(tmp_path, code, WITH_STUCK), '--workers', 2, '--item-timeout-secs', 2, '--max-retries', 0)
    assert (list(reasons(record)), delivered(tmp_path)) == (['stuck'], sorted(QUICK))
    assert sorted(called(tmp_path)) == sorted(WITH_STUCK)


@pytest.mark.parametrize('kind', ['', 'async '], ids=['threads', 'async'])
def test_a_crash_among_twenty_items_fails_only_its_own(kind, cli, record, tmp_path):
    sleep = 'await asyncio.sleep' if kind else 'time.sleep'
    code = f"""
        is_first_worker = not os.path.exists('calls.jsonl')
        {kind}def f(item):
            note(item)
            while is_first_worker and (item != '13' or len(open('calls.jsonl').readlines()) < 20):
                {sleep}(0.02)
            if item == '13':
                os._exit(7)
            return {{}}
    """
    done = cli(*function_job(tmp_path, code, range(20)), '--workers', 1, '--concurrency', 20, '--max-retries', 0)
    assert Counter(call.pid for call in calls(tmp_path))[calls(tmp_path)[0].pid] == 20
    assert reasons(record) == {'13': 'it ended its process (exit code 7)'}
    assert (done.returncode, delivered(tmp_path)) == (0, sorted(set(QUICK[:20]) - {'13'}))
