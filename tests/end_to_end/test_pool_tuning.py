"""`maxConcurrency` with real threads, tasks and commands."""

import pytest
from function_jobs import called, delivered, function_job, list_flags, run_patched
from support.results import report_text, rows_in

ITEMS = sorted(map(str, range(300)))
PLAIN = """
    busy = set()
    def f(item, context):
        busy.add(item)
        time.sleep(0.1)
        at_once = len(busy)
        busy.remove(item)
        return {'at_once': at_once, 'is_own': context.resource == threading.get_ident()}
    def setup():
        if len(threading.enumerate()) > int(open('threads').read()) + 1:
            raise ConnectionError('too many clients')
        yield threading.get_ident()
        note('closed')
"""


def most_at_once(folder):
    return max(row['at_once'] for row in rows_in(folder / 'out.jsonl'))


def test_threads_are_added_each_with_its_own_setup_and_teardown(cli, record, tmp_path):
    (tmp_path / 'threads').write_text('100')
    done = cli(*function_job(tmp_path, PLAIN, ITEMS), '--setup', 'w.py:setup', '--workers', 1, '--max-concurrency', 8)
    assert (delivered(tmp_path), most_at_once(tmp_path), called(tmp_path)) == (ITEMS, 8, ['closed'] * 8)
    assert all(row['is_own'] for row in rows_in(tmp_path / 'out.jsonl'))
    message = record('SUMMARY')['concurrency']['message']
    assert message.startswith('Settled on')
    assert message in done.stdout
    assert message in report_text(tmp_path, '#concurrency')


def test_a_worker_does_without_the_threads_whose_setup_fails(cli, record, tmp_path):
    (tmp_path / 'threads').write_text('4')
    flags = '--setup', 'w.py:setup', '--workers', 1, '--concurrency', 4, '--max-concurrency', 50, '--max-retries', 0
    done = cli(*function_job(tmp_path, PLAIN, ITEMS[:100]), *flags)
    assert (delivered(tmp_path), record('SUMMARY')['runs']['started']) == (ITEMS[:100], 1)
    assert 'could not start or set up all the threads' in done.stderr


@pytest.mark.parametrize('most', [6, 30])
def test_tasks_are_added_up_to_the_most(cli, tmp_path, most):
    code = PLAIN.replace('def f', 'async def f').replace('time.sleep', 'await asyncio.sleep')
    cli(*function_job(tmp_path, code, ITEMS[: 10 * most]), '--workers', 1, '--max-concurrency', most)
    assert (delivered(tmp_path), most_at_once(tmp_path)) == (ITEMS[: 10 * most], most)


def test_commands_are_added(cli, record, tmp_path):
    cli('run', '--each', 'sleep 0.3; echo {}', *list_flags(tmp_path, ITEMS[:40]), '--max-concurrency', 4)
    assert (delivered(tmp_path), record('SUMMARY')['concurrency']['perWorker'] > 1) == (ITEMS[:40], True)


def test_a_most_below_the_start_is_refused(cli, tmp_path):
    done = cli(*function_job(tmp_path, PLAIN, ITEMS), '--concurrency', 9, '--max-concurrency', 8)
    assert (done.returncode, '--max-concurrency is below --concurrency' in done.stderr) == (1, True)


@pytest.mark.parametrize(('flags', 'is_suggested'), [((), True), (('--max-requests-per-minute', 3000), False)])
def test_a_job_that_mostly_waited_is_told_of_the_flag(record, tmp_path, flags, is_suggested):
    patch = 'from spawn_workers.reports import worker_count; worker_count.SECS_MIN = 0'
    job = function_job(tmp_path, 'def f(item): return time.sleep(0.5) or {}', range(16))
    done = run_patched(tmp_path, patch, *job, *flags)
    assert ('set --max-concurrency to 50' in done.stdout) == bool(record('SUMMARY')['concurrency']) == is_suggested
