"""A worker ends as a script does, and does not outlive its job."""

import signal
from contextlib import suppress

import psutil
import pytest
from function_jobs import called, calls, delivered, function_job, list_flags, reasons, rows_so_far, stop
from support.waiting import alive, wait_until

OWN_FILE = """
    import atexit
    own = open(f'own-{{os.getpid()}}.txt', 'w')
    atexit.register(lambda: open(f'exited-{{os.getpid()}}', 'w').close())
    lock = threading.Lock()
    {kind}def f(item):
        note(item)
        with lock:
            own.write(f'{{item}}\\n')
        if item == 'hangs':
            {sleep}(1000)
        {more}
        return {{}}
"""
ITEMS = [str(number) for number in range(30)]


@pytest.fixture(params=[('', 1), ('', 4), ('async ', 4)], ids=['alone', 'threads', 'async'])
def job(request, tmp_path):
    """The job of a function that writes each item to a file, which its module opens and never closes."""
    kind, concurrency = request.param

    def write(items, more=''):
        sleep = 'await asyncio.sleep' if kind else 'time.sleep'
        code = OWN_FILE.format(kind=kind, sleep=sleep, more=more.replace('SLEEP', sleep))
        return *function_job(tmp_path, code, items), '--concurrency', concurrency, '--workers', 1, '--max-retries', 0

    return write


def assert_ended_as_scripts(folder):
    lines = [line for path in folder.glob('own-*.txt') for line in path.read_text().splitlines()]
    assert sorted(lines) == sorted(called(folder))
    assert all((folder / f'exited-{call.pid}').exists() for call in calls(folder))


def test_at_the_end_threads_finish_and_a_modules_file_has_all_its_lines(job, cli, tmp_path):
    late = "threading.Timer(0.5, lambda: (note(f'late {item}'), own.write(f'late {item}\\n'))).start()"
    assert cli(*job(ITEMS, late)).returncode == 0
    assert sorted(called(tmp_path)) == sorted([*ITEMS, *(f'late {item}' for item in ITEMS)])
    assert_ended_as_scripts(tmp_path)


def test_after_ctrl_c_a_modules_file_has_all_its_lines(job, spawn, tmp_path):
    process = spawn(*job([*ITEMS, 'hangs']))
    wait_until(lambda: rows_so_far(tmp_path) == len(ITEMS) and 'hangs' in called(tmp_path))
    stop(process)
    assert_ended_as_scripts(tmp_path)


def test_after_a_timeout_a_modules_file_has_all_its_lines(job, cli, record, tmp_path):
    cli(*job([*ITEMS[:15], 'hangs', *ITEMS[15:]]), '--item-timeout-secs', 2)
    assert (list(reasons(record)), delivered(tmp_path)) == (['hangs'], sorted(ITEMS))
    assert_ended_as_scripts(tmp_path)


def test_after_a_timeout_a_modules_file_has_the_lines_that_come_last(job, cli, tmp_path):
    last = """
        if item == 'a':
            threading.Thread(target=lambda: (threading.main_thread().join(), own.write('thread\\n'))).start()
            atexit.register(lambda: own.write('atexit\\n'))
    """
    cli(*job(['a', 'hangs'], last), '--item-timeout-secs', 1)
    (own,) = tmp_path.glob('own-*.txt')
    assert sorted(own.read_text().split()) == ['a', 'atexit', 'hangs', 'thread']


def test_a_worker_that_is_replaced_for_its_memory_keeps_its_files_lines(job, cli, record, tmp_path):
    leak = """
        f.began_at = getattr(f, 'began_at', time.monotonic())
        if not os.path.exists('leaked') and time.monotonic() - f.began_at > 1:
            open('leaked', 'w').close()
            f.kept = b'x' * (195 << 20)
        SLEEP(0.1 if hasattr(f, 'kept') or not os.path.exists('leaked') else 0)
    """
    items = [str(number) for number in range(300)]
    cli(*job(items, leak), '--worker-options', '{"memoryMbytes": 256}', '--memory-sample-secs', 0.1)
    assert sorted(called(tmp_path)) == delivered(tmp_path) == sorted(items)
    assert (len({call.pid for call in calls(tmp_path)}), record('SUMMARY')['runs']['failed']) == (2, 0)
    assert_ended_as_scripts(tmp_path)


def test_the_exit_of_a_forked_helper_does_not_fail_the_item(job, cli, tmp_path):
    forking = """
        if not (pid := os.fork()):
            sys.exit(int(item))
        return {'code': os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}
    """
    assert cli(*job(['0', '3'], forking), '--item-timeout-secs', 20).stdout.startswith('\nComplete')
    assert sorted((tmp_path / 'out.jsonl').read_text().replace(' ', '').split()) == [
        '{"input":"0","code":0}',
        '{"input":"3","code":3}',
    ]


@pytest.mark.parametrize('worker', ['function', 'each'])
def test_nothing_outlives_a_job_that_is_killed(worker, spawn, tmp_path):
    code = """
        import ctypes
        def f(item):
            open('begun', 'w').close()
            ctypes.PyDLL(None).sleep(1000)  # It keeps the GIL, so no thread of the worker can notice anything.
    """
    each = 'run', '--each', 'trap "" TERM HUP; sleep 1000 & touch begun; wait # {}', *list_flags(tmp_path, ['a'])
    process = spawn(*(each if worker == 'each' else function_job(tmp_path, code, ['a'])))
    wait_until((tmp_path / 'begun').exists)
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    try:
        stop(process, signal.SIGKILL)
        wait_until(lambda: not alive([child.pid for child in children]))
    finally:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
