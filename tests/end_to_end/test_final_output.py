"""What the terminal shows while a job runs and when it has ended, and the commands `redo` and `resume`."""

import fcntl
import json
import os
import pty
import re
import struct
import termios

import pytest
from function_jobs import called, delivered, function_job, stop
from support.results import job_folder, said
from support.waiting import wait_until

URLS = [f'https://shop.test/{number}' for number in range(100, 110)]
GOOD = 'def f(url): return {}'
FAILS_UNTIL_MENDED = """
    def price_of(url):
        return {}['S' + url[-3:]]
    def f(url):
        note(url)
        return {} if url[-1] not in '379' or os.path.exists('mended') else price_of(url)
"""


def labels(output):
    return re.findall(r'^  (\S+(?: \S+)?)  ', output, re.MULTILINE)


def test_a_good_job_ends_in_three_lines(cli, tmp_path):
    first, *others = cli(*function_job(tmp_path, GOOD, URLS)).stdout.strip().splitlines()
    assert re.fullmatch(r'Complete: 10 of 10 items done\. 10 rows in [\d.]+ s\.', first)
    assert [line.split()[0] for line in others] == ['Rows', 'Report']


def test_a_bad_job_gives_its_cause_once_with_an_example_and_the_users_frames(cli, tmp_path):
    output = cli(*function_job(tmp_path, FAILS_UNTIL_MENDED, URLS), '--max-retries', 0).stdout
    assert labels(output) == ['Failed', 'Rows', 'Missing', 'Report', 'Redo']
    assert re.fullmatch(r"3 . KeyError: '…' \(w\.py, line \d+\), all on shop\.test", said('Failed', output))
    assert f'such as {URLS[3]}\n' in output
    assert re.findall(r'File "(.*)", line \d+, in (\w+)', output) == [('w.py', 'f'), ('w.py', 'price_of')]
    assert re.search(r"KeyError: 'S10[379]'\n", output)


@pytest.mark.parametrize(
    'worker', [('--each', 'echo "Error: no good" >&2; false'), ('--command', 'echo "Error: no good" >&2; false')]
)
def test_a_job_without_rows_gives_its_cause_once_too(worker, cli, url_file):
    done = cli('run', *worker, '--urls', url_file(URLS[:2]), '--max-retries', 0)
    assert (done.returncode, done.stdout.count('no good')) == (1, 1)
    assert all(line.startswith('0 of 2') for line in done.stderr.splitlines() if 'no good' in line)


def test_quiet_prints_only_when_something_is_wrong(cli, tmp_path):
    done = cli(*function_job(tmp_path, 'def f(url): time.sleep(0.2); return {}', URLS), '--quiet')
    assert (done.returncode, done.stdout, done.stderr, delivered(tmp_path)) == (0, '', '', URLS)
    done = cli(*function_job(tmp_path, FAILS_UNTIL_MENDED, URLS), '--quiet', '--max-retries', 0)
    assert (done.stdout.split()[0], done.stderr) == ('Incomplete:', '')


def test_a_terminal_has_one_live_line_that_names_the_host_it_waits_for(spawn, tmp_path):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack('4H', 24, 80, 0, 0))
    job = function_job(tmp_path, 'def f(url, context): context.retry(after=60)', URLS)
    process, shown = spawn(*job, stderr=terminal, env={'TERM': 'xterm', 'COLUMNS': '80'}), ''
    while 'Waiting' not in shown:
        shown += os.read(screen, 10_000).decode()
    process.terminate()
    [line] = [each for each in re.split(r'[\r\n]|\x1b\[[\d;?]*\w', shown) if 'Waiting' in each][:1]
    assert re.match(r'0 done, 0 failed, 10 left\. Waiting \d+ s for shop\.test', line) and len(line) < 80
    os.close(terminal)
    os.close(screen)


def test_redo_works_from_any_folder_and_names_the_lines_of_the_users_list(cli, script, shell, record, tmp_path):
    cli(*function_job(tmp_path, FAILS_UNTIL_MENDED, URLS), '--max-retries', 0)
    (elsewhere := tmp_path / 'elsewhere').mkdir()
    for _ in range(2):
        assert '0 of 3 items done' in shell(f'spawn-workers redo {job_folder(tmp_path)}', cwd=elsewhere).stdout
        assert [each['line'] for each in record('FAILURES')['itemsWithoutRows']] == [4, 8, 10]
    (tmp_path / 'mended').touch()
    done = shell(f'spawn-workers redo {job_folder(tmp_path)} --workers 1', cwd=elsewhere)
    assert (said('Rows', done.stdout), delivered(tmp_path)) == ('../out.jsonl (3 added)', URLS)
    assert (len(called(tmp_path)), list(elsewhere.iterdir())) == (10 + 3 * 3, [])
    assert 'has no missing items' in cli('redo', job_folder(tmp_path)).stderr
    assert 'has ended, so there is nothing to resume' in cli('resume', job_folder(tmp_path)).stderr


def test_a_crawl_that_was_cut_is_resumed_before_it_is_redone(cli, tmp_path):
    code = """
        def f(url, context):
            if url.endswith('/101') and not os.path.exists('fixed'):
                context.fail('gone')
            context.follow('/more')
            return {}
    """
    cli(*function_job(tmp_path, code, URLS[:2]), '--max-total-items', 2)
    (tmp_path / 'fixed').touch()
    refused = cli('redo', folder := job_folder(tmp_path))
    assert refused.returncode == 1 and 'resume`, with a higher --max-total-items' in refused.stderr
    cli('resume', folder, '--max-total-items', 10)
    assert 'Complete' in cli('redo', folder, '--max-total-items', 10).stdout
    assert len(set(delivered(tmp_path))) == len(delivered(tmp_path)) == 3


@pytest.fixture
def killed(spawn, tmp_path):
    """The folder of a job that was killed at its first item."""
    process = spawn(*function_job(tmp_path, "def f(url): note(url); wait_for('go'); return {}", URLS))
    wait_until(lambda: called(tmp_path))
    stop(process, 9)
    (tmp_path / 'go').touch()
    return job_folder(tmp_path)


def test_resume_starts_no_other_job(killed, cli, tmp_path):
    assert 'has not ended' in cli('redo', killed).stderr
    assert 'began with another --worker-input' in cli('resume', killed, '--param', 'a=b').stderr
    (tmp_path / 'list.txt').write_text(URLS[0])
    assert 'began with another list' in cli('resume', killed).stderr
    (tmp_path / 'list.txt').write_text('\n'.join(URLS))
    assert (cli('resume', killed).returncode, delivered(tmp_path), job_folder(tmp_path)) == (0, URLS, killed)


def test_flags_of_the_first_format_still_resume_their_job(killed, cli, tmp_path):
    saved = {'formatVersion': 1, 'inputs': {'workerActorId': 'w.py:f'}, 'lists': ['list.txt'], 'command': None}
    (path := killed / 'state/flags.json').write_text(json.dumps(saved))
    assert 'start it again in the same way' in cli('resume', killed).stderr
    cli('run', '--saved-flags', path, '--out', 'out.jsonl')
    assert (delivered(tmp_path), job_folder(tmp_path)) == (URLS, killed)
