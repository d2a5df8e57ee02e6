"""A job that is stopped, in whatever way, loses nothing, and the same command goes on with it."""

import hashlib
import html
import json
import os
import pty
import re
import resource
import signal
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from support.results import items, job_folder, said, urls_in, visits
from support.waiting import alive, wait_until

URLS = items(0, 1, 2, 3, 'slow', 5)
ONE_BY_ONE = '--workers', 1, '--split-strategy', 'even', '--batch-size', 2


@pytest.fixture
def command(script, url_file):
    return 'run', *script, '--urls', url_file(URLS), '--out', 'rows.jsonl', *ONE_BY_ONE


@pytest.fixture
def held(spawn, tmp_path):
    """Starts a job, and returns its process once four rows are in `results.jsonl` and the worker hangs."""

    def start(*command, given='', **options):
        (tmp_path / 'hold').touch()
        process = spawn(*command, **options)
        if given:
            process.stdin.write(given)
            process.stdin.close()
            process.stdin = None
        wait_until(lambda: URLS[4] in visits(tmp_path))
        results = job_folder(tmp_path) / 'results.jsonl'
        wait_until(lambda: results.exists() and results.read_text().count('\n') == 4)
        return process

    return start


def stop(process, how, folder):
    children = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(how)
    stdout, stderr = process.communicate(timeout=60)
    assert process.returncode and 'Traceback' not in (stderr or '')
    wait_until(lambda: not alive(children))
    (folder / 'hold').unlink()
    return stdout


def assert_finished(done, folder):
    assert done.returncode == 0, done.stderr
    assert urls_in(folder / 'rows.jsonl') == sorted(URLS)
    assert [visits(folder).count(url) for url in URLS[:4]] == [1] * 4


def test_after_a_kill_it_resumes_with_other_limits_and_tells_of_new_code(command, held, cli, tmp_path):
    stop(held(*command), signal.SIGKILL, tmp_path)
    temporary = tmp_path / f'.spawn-workers-{job_folder(tmp_path).name.rpartition("-")[2]}.tmp'
    temporary.touch()
    with (tmp_path / 'scrape.py').open('a') as file:
        file.write('# Mended.\n')
    done = cli(*command, '--workers', 6, '--worker-options', '{"memoryMbytes": 256}', '--max-failed-runs', 9)
    assert_finished(done, tmp_path)
    assert 'code has changed' in done.stderr
    assert not [path.name for path in tmp_path.rglob('.*')]


def test_ctrl_c_keeps_the_replaced_file_and_prints_a_command_without_secrets(script, held, shell, record, tmp_path):
    (tmp_path / 'rows.jsonl').write_text('{"url": "from before"}\n')
    flags = '--urls', '-', '--out', 'rows.jsonl', '--worker-input', '{"password": "hush1"}', '--token', 'hush2'
    output = stop(held('run', *script, *flags, *ONE_BY_ONE, given='\n'.join(URLS)), signal.SIGINT, tmp_path)
    assert (output.split()[0], record('SUMMARY')['status']) == ('Incomplete:', 'ABORTED')
    assert urls_in(tmp_path / 'rows.jsonl') == URLS[:4]
    kept = tmp_path / said('Replaced', output).removeprefix('The new result is partial.').split()[-1]
    report = html.unescape((job_folder(tmp_path) / 'REPORT.html').read_text())
    assert f'spawn-workers resume {job_folder(tmp_path)}' in report
    assert 'hush' not in output + report
    assert not any(b'hush2' in path.read_bytes() for path in tmp_path.rglob('*') if path.is_file())

    done = shell(said('Resume', output))
    assert_finished(done, tmp_path)
    assert urls_in(kept) == ['from before']
    assert 'code has changed' not in done.stderr


def on_hangup(action):
    """Sets what a new process does on SIGHUP, which it would otherwise inherit from whatever started the tests."""
    return lambda: signal.signal(signal.SIGHUP, action)


def test_under_nohup_the_job_outlives_its_terminal(command, held, tmp_path):
    process = held(*command, preexec_fn=on_hangup(signal.SIG_IGN))
    process.send_signal(signal.SIGHUP)
    (tmp_path / 'hold').unlink()
    process.communicate(timeout=60)
    assert (process.returncode, urls_in(tmp_path / 'rows.jsonl')) == (0, sorted(URLS))


def test_a_closed_terminal_stops_the_job_in_good_order(command, held, cli, record, tmp_path):
    screen, terminal = pty.openpty()
    process = held(*command, stdout=terminal, stderr=terminal, preexec_fn=on_hangup(signal.SIG_DFL))
    os.close(terminal)
    os.close(screen)
    process.send_signal(signal.SIGHUP)
    stop(process, signal.SIGHUP, tmp_path)
    assert (record('SUMMARY')['status'], urls_in(tmp_path / 'rows.jsonl')) == ('ABORTED', URLS[:4])
    assert_finished(cli(*command), tmp_path)


def test_a_second_start_other_settings_and_a_damaged_checkpoint_name_the_folder(command, held, cli, tmp_path):
    process, folder = held(*command), job_folder(tmp_path)
    assert 'running already' in cli(*command).stderr
    stop(process, signal.SIGKILL, tmp_path)
    assert f'{folder.name} differs in --unique-by' in cli(*command, '--unique-by', 'url').stderr
    for path in folder.glob('state/job.sqlite*'):
        path.write_text('not a database')
    done = cli(*command)
    assert (done.returncode, done.stderr.split()[-2:]) == (1, ['delete', str(folder.relative_to(tmp_path))])


def test_it_resumes_after_too_many_failed_runs(script, url_file, cli, tmp_path):
    urls = items(0, 1, 'crash', 3)
    command = 'run', *script, '--urls', url_file(urls), '--out', 'rows.jsonl', '--max-failed-runs', 1, *ONE_BY_ONE
    assert said('Resume', cli(*command).stdout).startswith('spawn-workers resume storage/')
    (tmp_path / 'mended').touch()
    assert cli(*command).returncode == 0
    assert (urls_in(tmp_path / 'rows.jsonl'), visits(tmp_path).count(urls[0])) == (sorted(urls), 1)


def test_it_resumes_after_an_outage(script, url_file, held, cli, record, tmp_path):
    urls = URLS + items(*range(6, 12))
    command = 'run', *script, '--urls', url_file(urls), '--out', 'rows.jsonl', *ONE_BY_ONE
    process = held(*command, '--max-outage-secs', 0.1)
    (tmp_path / 'hold').rename(tmp_path / 'outage')
    process.communicate(timeout=120)
    assert record('SUMMARY')['stoppedBy'] == 'outage'
    (tmp_path / 'outage').unlink()
    assert cli(*command).returncode == 0
    assert (urls_in(tmp_path / 'rows.jsonl'), len(list(tmp_path.glob('storage/*/*-*')))) == (sorted(urls), 1)


def test_a_store_that_cannot_be_written_ends_the_job_with_one_message(command, held, cli, tmp_path):
    process = held(*command)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))
    (tmp_path / 'hold').unlink()
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.count('run the same command'), 'Traceback' in errors) == (1, 1, False), errors
    assert_finished(cli(*command), tmp_path)


@pytest.mark.parametrize('full', ['results.jsonl', '.SUMMARY.json.part'])
def test_a_full_disk_ends_the_job_with_one_message(full, command, held, cli, tmp_path):
    process, path = held(*command), job_folder(tmp_path) / full
    (link := tmp_path / 'link').symlink_to('/dev/full')
    link.replace(path)
    (tmp_path / 'hold').unlink()
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.count('disk is full'), 'Traceback' in errors) == (1, 1, False)
    path.unlink(missing_ok=True)
    assert_finished(cli(*command), tmp_path)


def test_a_full_disk_of_the_result_names_that_file(command, held, cli, tmp_path):
    process = held(*command)
    (tmp_path / f'.spawn-workers-{job_folder(tmp_path).name.rpartition("-")[2]}.tmp').symlink_to('/dev/full')
    (tmp_path / 'hold').unlink()
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, 'rows.jsonl: the disk is full' in errors, 'Traceback' in errors) == (1, True, False), (
        errors
    )
    assert_finished(cli(*command), tmp_path)


@pytest.mark.parametrize('source', ['link', 'standard input'])
def test_ctrl_c_ends_the_wait_for_a_list_that_does_not_come(source, spawn, script, tmp_path):
    with socket.create_server(('127.0.0.1', 0)) as silent:
        silent.settimeout(120)
        link = f'http://127.0.0.1:{silent.getsockname()[1]}/urls.txt'
        process = spawn('run', *script, '--urls', link if source == 'link' else '-', env={'TMPDIR': str(tmp_path)})
        waiting = silent.accept()[0] if source == 'link' else process.stdin
        wait_until(lambda: source == 'link' or list(tmp_path.glob('*/standard input')))
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
        waiting.close()
    assert process.stderr.read().splitlines()[-1] == 'Error: The job was aborted before any worker had started.'
    assert not list(tmp_path.glob('storage/*/*'))


def test_a_job_that_version_0_1_was_killed_in_is_finished(cli, quick_actor, tmp_path):
    """The fixture was killed while it copied rows. Three names in it depend on the worker's path, by these rules."""
    fixture, worker = Path(__file__).parent / 'job_of_0.1', str(quick_actor.resolve())
    given = {'workerActorId': './worker', 'workerCount': 1, 'outputMode': 'exactlyOnce', 'maxRetries': 2}
    given |= {'isolateFailures': True, 'batchSize': 2}
    content = hashlib.sha256((fixture / 'urls.txt').read_bytes()).digest()
    digest = hashlib.sha256(json.dumps([given, worker], sort_keys=True).encode() + content).hexdigest()[:12]
    actor_id = hashlib.sha256(f'actor{worker}'.encode()).hexdigest()[:17]
    fixed = [['inputFile', digest], ['outputMode', 'exactlyOnce'], ['workerActorId', actor_id]]
    fingerprint = hashlib.sha256(json.dumps(fixed, separators=(',', ':')).encode()).hexdigest()[:16]

    def moved(name):
        text = (fixture / name).read_text()
        return text.replace('4d52eb26cc27a483b', actor_id).replace('f95e9e272e89c182', fingerprint)

    folder = tmp_path / f'storage/spawn-workers/20261226-071441-{digest}'
    for part in ('state', 'platform'):
        (folder / part).mkdir(parents=True)
    (folder / 'state/CHECKPOINT.json').write_text(moved('CHECKPOINT.json'))
    with closing(sqlite3.connect(folder / 'platform/platform.sqlite3')) as database:
        database.executescript(moved('platform.sql'))

    done = cli('run', '--worker', './worker', '--urls', fixture / 'urls.txt', '--out', 'rows.jsonl', *ONE_BY_ONE)
    urls = (fixture / 'urls.txt').read_text().split()
    assert done.returncode == 0, done.stderr
    assert urls_in(tmp_path / 'rows.jsonl') == urls_in(folder / 'results.jsonl') == sorted(urls)
    assert not set(visits(quick_actor)) & set(urls[:4])
    assert not re.search('Another writer|code has changed', done.stderr)
