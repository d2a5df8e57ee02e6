"""A function, or a command for each item, as the worker."""

import json
import subprocess
import sys
import textwrap
import venv
from collections import Counter

import psutil
import pytest
from support.results import job_folder, rows_in, said, visits
from support.waiting import alive, wait_until

HEAD = """import asyncio, ctypes, os, re, time
def visit(item):
    with open('visits', 'a') as file:
        file.write(f'{item}\\n')
"""


@pytest.fixture
def flags(tmp_path, url_file):
    """Writes `w.py` and a list of plain items, and returns the flags of their job."""

    def write(code, items):
        (tmp_path / 'w.py').write_text(HEAD + textwrap.dedent(code))
        return 'run', '--worker', 'w.py:f', '--plain-items', '--urls', url_file(map(str, items)), '--out', 'out.jsonl'

    return write


@pytest.fixture
def reasons(record):
    return lambda: {each['url']: each['reason'] for each in record('FAILURES')['itemsWithoutRows']}


def inputs(tmp_path):
    return Counter(row['input'] for row in rows_in(tmp_path / 'out.jsonl'))


@pytest.mark.parametrize(('kind', 'concurrency'), [('', 1), ('', 4), ('async ', 12)])
def test_each_item_that_fails_is_named_with_its_own_reason(kind, concurrency, cli, flags, reasons, tmp_path):
    code = f"""
        {kind}def f(item):
            yield {{'page': 1}}
            if item == 'raises':
                raise KeyError('price')
            if item == 'hangs':
                {'await asyncio' if kind else 'time'}.sleep(1000)
            if item == 'freezes':
                re.match('(a+)+$', 'a' * 99 + 'b')
            if item == 'crashes':
                ctypes.string_at(0)
            yield {{'page': 2}}
    """
    good = [f'item {number}' for number in range(40)]
    items = [*good[:10], 'raises', 'hangs', *good[10:20], 'crashes', *good[20:30], 'freezes', *good[30:]]
    options = '--concurrency', concurrency, '--item-timeout-secs', 1, '--max-retries', 1
    done = cli(*flags(code, items), *options)
    assert done.returncode == 0
    assert inputs(tmp_path) == dict.fromkeys(good, 2)
    found = reasons()
    assert found.keys() == {'raises', 'hangs', 'freezes', 'crashes'}
    assert found['raises'] == "KeyError: 'price' (w.py, line 9)"
    assert found['hangs'].startswith('it timed out after 1 s') and 'timed out' in found['freezes']
    assert 'signal 11' in found['crashes']


def test_an_item_without_a_row_is_finished_and_one_that_fails_once_is_tried_again(cli, flags, record, tmp_path):
    code = """
        def f(item):
            visit(item)
            print('working on', item)
            if item == 'shaky' and open('visits').read().count('shaky') == 1:
                raise OSError('reset')
            return {} if item == 'a' else None
    """
    job = flags(code, ['a', 'b', 'shaky'])
    assert cli(*job).stdout.startswith('\nComplete')
    assert sorted(visits(tmp_path)) == ['a', 'b', 'shaky', 'shaky']
    assert not record('SUMMARY')['warnings']
    assert any('working on a' in log.read_text() for log in job_folder(tmp_path).glob('platform/logs/*.log'))
    assert 'nothing was left to run' in cli(*job, '--skip-done').stdout
    assert cli(*job, '--require-rows', '--max-retries', 0).returncode == 1
    assert 'not what it prints' in cli(*flags(code, ['b'])).stderr


def test_adding_goes_by_the_lines_of_the_list_whatever_the_rows_hold(cli, shell, tmp_path):
    code = """
        def f(url, data):
            assert data['sku'] != os.environ.get('BAD')
            return {'input': '230 V', 'sku': data['sku']}
    """
    (tmp_path / 'w.py').write_text(HEAD + textwrap.dedent(code))
    job = 'run', '--worker', 'w.py:f', '--urls', 'list.csv', '--out', 'out.jsonl', '--skip-done'
    for lines in (4, 6, 6):
        (tmp_path / 'list.csv').write_text(
            'url,sku\n' + ''.join(f'http://127.0.0.1/{n % 2},s{n}\n' for n in range(lines))
        )
        done = cli(*job, env={'BAD': f's{lines - 1}'})
    shell(said('Redo', done.stdout))
    assert sorted(row['sku'] for row in rows_in(tmp_path / 'out.jsonl')) == [f's{n}' for n in range(6)]


def test_a_second_parameter_takes_the_columns_unless_it_is_a_setting(cli, tmp_path):
    (tmp_path / 'list.csv').write_text('url,sku\nhttp://127.0.0.1/a,7\n')
    (tmp_path / 'shop').mkdir()
    (tmp_path / 'shop/w.py').write_text('def f(url, data): return data\ndef g(url, secs=30): return secs')
    for name, row in (('shop.w:f', {'sku': '7'}), ('shop/w.py:g', {'value': 30})):
        done = cli('run', '--worker', name, '--urls', 'list.csv', '--out', '-')
        assert json.loads(done.stdout) == {'input': 'http://127.0.0.1/a'} | row


@pytest.mark.parametrize(
    ('worker', 'told'),
    [
        ('broken.py:f', ['line 1', "No module named 'absent'", sys.executable]),
        ('w.py', ['"w.py:f"', '--command']),
        ('w.py:g', ['has no "g"', 'f']),
        ('w.py:f()', ['"w.py:f"']),
        ('v.py:f', ['does not exist']),
        ('script.py:f', ["if __name__ == '__main__'"]),
    ],
)
def test_a_function_that_cannot_be_loaded_starts_nothing(worker, told, spawn, url_file, tmp_path):
    (tmp_path / 'w.py').write_text('def f(url): pass')
    (tmp_path / 'broken.py').write_text('import absent')
    (tmp_path / 'script.py').write_text('import spawn_workers\ndef f(u): pass\nspawn_workers.run(worker=f, urls=[])')
    process = spawn('run', '--worker', worker, '--urls', url_file(['a.test']), env={'VIRTUAL_ENV': ''})
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert all(each in errors for each in told), errors
    assert not (tmp_path / 'storage').exists()


def test_the_function_runs_in_the_users_python_and_environment(cli, flags, tmp_path):
    venv.create(tmp_path / '.venv')
    code = "import sys\ndef f(item): return {'prefix': sys.prefix, 'token': os.environ['APIFY_TOKEN']}"
    cli(*flags(code, ['a']), env={'VIRTUAL_ENV': '', 'CONDA_PREFIX': '', 'APIFY_TOKEN': 'mine'})
    assert rows_in(tmp_path / 'out.jsonl') == [{'input': 'a', 'prefix': str(tmp_path / '.venv'), 'token': 'mine'}]


def test_a_job_that_is_killed_keeps_what_its_runs_had_finished(spawn, cli, flags, tmp_path):
    code = """
        def f(item):
            visit(item)
            yield {'at': time.time()}
            while int(item) >= 100 and not os.path.exists('go'):
                time.sleep(0.05)
            yield {'at': time.time()}
    """
    process = spawn(*(job := flags(code, range(200))))
    wait_until(lambda: sum(len(path.read_bytes().splitlines()) for path in tmp_path.glob('*/*/*/results.jsonl')) == 200)
    children = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.kill()
    wait_until(lambda: not alive(children))
    (tmp_path / 'go').touch()
    assert cli(*job).returncode == 0
    assert inputs(tmp_path) == dict.fromkeys(map(str, range(200)), 2)
    assert len(visits(tmp_path)) <= 202


def test_a_reader_gets_rows_while_the_job_runs_and_stops_it_by_leaving(spawn, cli, flags, record, tmp_path):
    job = *flags("def f(item): return time.sleep(0 if os.path.exists('go') else 0.2) or {}", range(600)), '--out', '-'
    process = spawn(*job)
    assert 'input' in json.loads(process.stdout.readline())
    process.stdout.close()
    assert (process.wait(60), record('SUMMARY')['status']) == (1, 'ABORTED')
    assert 'Traceback' not in process.stderr.read()
    (tmp_path / 'go').touch()
    assert sorted(int(json.loads(line)['input']) for line in cli(*job).stdout.splitlines()) == list(range(600))


def test_a_function_object_from_a_script_without_a_main_guard(tmp_path):
    script = """
        import dataclasses, threading, time
        import spawn_workers

        @dataclasses.dataclass
        class Row:
            n: int

        def times(item):
            return time.sleep(0.1) or Row(settings['factor'] * int(item))

        settings = {'factor': 2}
        job = {'urls': list(map(str, range(60))), 'plain_items': True}
        for row in spawn_workers.stream(worker=times, **job):
            break
        for settings['factor'] in (3, 2):
            print(sum(row['n'] for row in spawn_workers.stream(worker=times, concurrency=30, **job)))
        lock = threading.Lock()
        for worker in (lambda item: lock, lambda item: 1 / 0):
            try:
                list(spawn_workers.stream(worker=worker, **job))
            except spawn_workers.JobError as error:
                print(error)
    """
    (tmp_path / 'script.py').write_text(textwrap.dedent(script))
    printed = subprocess.check_output([sys.executable, 'script.py'], cwd=tmp_path, text=True, timeout=200).splitlines()
    assert printed[:2] == ['5310', '3540']
    assert 'cannot be sent' in printed[2] and 'ZeroDivisionError' in printed[3]
    assert len(list(tmp_path.glob('storage/spawn-workers/*-*'))) == 3


def test_a_command_for_each_item(cli, url_file, reasons, tmp_path):
    command = 'case {} in slow) sleep 999 & echo $! >pid; wait;; bad) echo no such page >&2; exit 2;; esac; echo "{}"'
    urls = url_file(['a; touch mark', 'slow', 'bad'])
    options = '--plain-items', '--item-timeout-secs', 1, '--max-retries', 0
    done = cli('run', '--each', command, '--urls', urls, '--out', '-', *options)
    assert json.loads(done.stdout) == {'input': 'a; touch mark', 'stdout': 'a; touch mark\n'}
    assert reasons() == {'slow': 'it timed out after 1 s', 'bad': 'exit code 2: no such page'}
    assert not (tmp_path / 'mark').exists() and not alive([int((tmp_path / 'pid').read_text())])


def test_the_two_kinds_of_command_are_told_apart(cli, url_file):
    urls = '--urls', url_file(['a.test'])
    assert 'use --each' in cli('run', '--command', 'cat {}', '--max-retries', 0, *urls).stderr
    assert 'inner shell' in cli('run', '--each', "bash -c 'echo {}'", *urls).stderr
    assert 'was ignored' in cli('run', '--command', 'cat', '--concurrency', 2, '--dry-run', *urls).stderr


def test_the_receipts_of_a_script(cli, url_file, record, tmp_path):
    script = """
        import json, sys
        for item in sys.stdin.read().split():
            print(json.dumps({'of': item.upper()}))
            error = {'#error': True, 'url': item, 'error': 'status 404'}
            told = {'gone': error, 'inline': {'#done': item, 'last': True}, 'moved': {'#done': 'elsewhere'}}
            print(json.dumps(told.get(item, {'#done': item})))
        print(json.dumps({'total': 4}))
    """
    (tmp_path / 'w.py').write_text(textwrap.dedent(script))
    urls = url_file(['a', 'gone', 'moved', 'inline'])
    done = cli(
        'run', '--command', f'{sys.executable} w.py', '--urls', urls, '--plain-items', '--workers', 1, '--out', '-'
    )
    rows = [{'of': 'A'}, {'of': 'MOVED'}, {'of': 'INLINE'}, {'last': True}, {'total': 4}]
    assert list(map(json.loads, done.stdout.splitlines())) == rows
    assert (record('SUMMARY')['itemsWithoutRows'], record('SUMMARY')['itemsUnchecked']) == (1, 1)
