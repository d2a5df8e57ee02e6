"""The memory of real worker processes."""

import re
import sys

import pytest
from function_jobs import delivered, function_job, list_flags


def test_a_leaking_function_is_replaced_before_it_is_killed(cli, record, tmp_path):
    code = """
        kept = []
        def f(item):
            time.sleep(0.01)
            kept.append(os.urandom(500_000))
            return {}
    """
    cli(*function_job(tmp_path, code, range(600)), '--worker-options', '{"memoryMbytes": 128}')
    summary = record('SUMMARY')
    assert delivered(tmp_path) == sorted(map(str, range(600)))
    assert (summary['memory']['verdict'], summary['runs']['failed']) == ('leak', 0)


def test_the_redo_raises_a_limit_of_the_user_that_an_item_has_failed_for(cli, shell, tmp_path):
    code = """
        def f(item):
            held = b'x' * (200 << 20 if item == '1' else 0)
            time.sleep(2 * bool(held))
            return {}
    """
    done = cli(*function_job(tmp_path, code, range(4)), '--worker-options', '{"memoryMbytes": 128}', '--max-retries', 0)
    redo = re.search(r'Redo +(.*)', done.stdout)[1]
    assert delivered(tmp_path) == ['0', '2', '3']
    assert '--max-worker-memory-mbytes' in next(tmp_path.glob('storage/*/*/REPORT.html')).read_text()
    shell(redo)
    assert delivered(tmp_path) == ['0', '1', '2', '3']


def test_a_short_job_speaks_of_memory_only_on_its_page(cli, tmp_path):
    done = cli(*function_job(tmp_path, 'def f(item): return time.sleep(0.3) or {}', range(6)))
    assert not re.search(r'(?i)\bmemory\b', done.stdout + done.stderr)
    assert 'For a verdict' in next(tmp_path.glob('storage/*/*/REPORT.html')).read_text()


def line_of(folder, text):
    return next(number for number, line in enumerate((folder / 'w.py').read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize(
    ('kind', 'wait', 'concurrency'), [('', 'time.sleep(0.004)', 1), ('async ', 'await asyncio.sleep(0.04)', 10)]
)
def test_the_line_that_leaks_is_named_and_not_a_full_cache_or_garbage(cli, record, tmp_path, kind, wait, concurrency):
    code = f"""
        import collections, copy
        kept, cache = [], collections.deque(maxlen=60)
        {kind}def f(item):
            page = [bytearray(b'x' * 100_000)]
            cache.append(b'x' * (300_000 + len(item)))
            {wait}
            kept.append(copy.deepcopy(page))
            return {{}}
    """
    done = cli(*function_job(tmp_path, code, range(700)), '--workers', 1, '--concurrency', concurrency)
    memory, line = record('SUMMARY')['memory'], line_of(tmp_path, 'kept.append')
    assert memory['leakSites'] == [{'file': 'w.py', 'line': line, 'kbPerItem': pytest.approx(98, abs=10)}]
    assert memory['verdict'] == record('memory/MEMORY-REPORT-1')['verdict'] == 'leak'
    assert memory['peakMb'] >= max(each['mb'] for each in record('memory/MEMORY-REPORT-1')['samples'])
    page = next(tmp_path.glob('storage/*/*/REPORT.html')).read_text()
    assert all(f'w.py, line {line} keeps' in text for text in (done.stdout, page))
    assert delivered(tmp_path) == sorted(map(str, range(700)))


@pytest.mark.parametrize(
    ('leak', 'cause'),
    [
        ('ctypes.memset(libc.malloc(200_000), 1, 200_000)', 'Native memory'),
        ("child.stdin.write(b'x' * 200_000)", 'The child process tail keeps'),
    ],
)
def test_memory_outside_the_heap_is_named(cli, record, tmp_path, leak, cause):
    code = f"""
        import ctypes, subprocess
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_size_t
        child = subprocess.Popen(['tail'], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        def f(item):
            time.sleep(0.004)
            {leak}
            return {{}}
    """
    cli(*function_job(tmp_path, code, range(500)), '--workers', 1)
    memory = record('SUMMARY')['memory']
    assert (memory['verdict'], memory['leakSites']) == ('leak', [])
    assert [each[: len(cause)] for each in memory['leakCauses']] == [cause]


SMALL_MACHINE = """import psutil
real = psutil.virtual_memory
psutil.virtual_memory = lambda: real()._replace(total=1280 << 20, available=1280 << 20)
"""
LATE_SCRIPT = """import json, os, sys, time
for line in sys.stdin:
    open(f'began-{line.strip()}', 'w').close()
    while sum(name.startswith('began-') for name in os.listdir()) < 5:
        time.sleep(0.05)
    held = b'x' * (300 << 20)
    time.sleep(4)
    print(json.dumps({'input': line.strip()}))
"""


def test_scripts_that_take_their_memory_late_are_stopped_and_run_again(spawn, record, tmp_path):
    (tmp_path / 'small').mkdir()
    (tmp_path / 'small' / 'sitecustomize.py').write_text(SMALL_MACHINE)
    (tmp_path / 'late.py').write_text(LATE_SCRIPT)
    flags = '--command', f'{sys.executable} -S late.py', '--workers', 5, '--max-retries', 0, '--batch-size', 1
    process = spawn('run', *flags, *list_flags(tmp_path, 'abcde'), env={'PYTHONPATH': str(tmp_path / 'small')})
    process.communicate(timeout=300)
    runs = record('SUMMARY')['runs']
    assert (process.returncode, delivered(tmp_path)) == (0, list('abcde'))
    assert runs['failed'] == 0 < runs['aborted']
