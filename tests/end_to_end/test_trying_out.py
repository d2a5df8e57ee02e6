"""`spawn-workers try`, `--limit` and `--verbose`."""

import pytest
from function_jobs import called, delivered, function_job, stop
from support.results import said
from support.waiting import wait_until

URLS = [f'http://127.0.0.1/{number}' for number in range(9)]
TRY = 'try', 'w.py:f', '--urls', 'list.txt'


def test_a_trial_shows_prints_rows_links_and_every_traceback_and_stores_nothing(spawn, tmp_path):
    code = """
        def f(item, context):
            note(item), print('looking at', item)
            context.follow(['next', '//127.0.0.2/'], {'kind': 'product'})
            if item.endswith('/0'):
                breakpoint()
                return {'price': 5}
            raise KeyError(item)
    """
    function_job(tmp_path, code, URLS)
    process = spawn(*TRY, '--limit', 3)
    shown = process.communicate('p 6 * 7000\nc\n', timeout=120)[0]
    assert (process.returncode, called(tmp_path)) == (1, URLS[:3])
    assert (shown.count('looking at http'), shown.count('    raise KeyError(item)')) == (3, 2)
    assert all(each in shown for each in ('42000', '"price": 5', 'Link: http://127.0.0.1/next', '--allowed-hosts'))
    assert not (tmp_path / 'storage').exists()


def test_a_trial_runs_links_on_request_and_tears_down(cli, tmp_path):
    code = "def setup(): yield; note('close')\ndef f(item, context): note(item); context.follow(item + '/x')"
    function_job(tmp_path, code, URLS[:1])
    assert cli(*TRY, '--max-depth', 9, '--limit', 2, '--setup', 'w.py:setup').returncode == 0
    assert called(tmp_path) == [URLS[0], f'{URLS[0]}/x', 'close']


def test_ctrl_c_ends_a_trial_with_its_teardown(spawn, tmp_path):
    function_job(tmp_path, "def setup(): yield; note('close')\ndef f(item): note(item); time.sleep(600)", URLS)
    process = spawn(*TRY, '--setup', 'w.py:setup')
    wait_until(lambda: called(tmp_path))
    stop(process)
    assert called(tmp_path) == [URLS[0], 'close']


def test_a_trial_tells_of_a_crash_and_tries_a_command(cli, tmp_path):
    function_job(tmp_path, 'def f(item): os._exit(3)', URLS)
    assert 'ended its process (exit code 3)' in cli(*TRY).stdout
    assert cli('try', '--each', 'echo {#}', '--urls', 'list.txt').stdout.count('"stdout"') == 5


@pytest.mark.parametrize('worker', [('--worker', 'w.py:f'), ('--command', 'sed "s/.*/at &/" >&2')])
def test_a_real_job_takes_the_first_items_and_shows_its_workers_output(worker, cli, record, tmp_path):
    _, _, _, *flags = function_job(tmp_path, "def f(item): print('at', item, os.environ['APIFY_TOKEN'])", URLS)
    done = cli('run', *worker, *flags, '--limit', 2, '--verbose', env={'APIFY_TOKEN': 'plain-secret'})
    assert record('SUMMARY')['items']['total'] == 2
    assert [f' at {url}' in done.stderr for url in URLS[:3]] == [
        True,
        True,
        False,
    ] and 'plain-secret' not in done.stderr


def test_a_stopped_job_with_a_limit_is_not_that_of_the_whole_list(cli, spawn, shell, tmp_path):
    job = function_job(tmp_path, "def f(item): note(item); wait_for('go'); return {}", URLS)
    process = spawn(*job, '--limit', 2)
    wait_until(lambda: called(tmp_path))
    process.terminate()
    resume = said('Resume', process.communicate(timeout=120)[0])
    (tmp_path / 'go').touch()
    cli(*job)
    assert delivered(tmp_path) == URLS
    assert 'Resuming' in shell(resume).stderr and delivered(tmp_path) == URLS[:2]


def test_an_item_keeps_its_number_in_a_redo(cli, shell, tmp_path):
    _, _, _, *flags = function_job(tmp_path, '', ['a', 'b', 'c'])
    redo = said(
        'Redo', cli('run', '--each', '[ {} != c -o -e go ] && echo {} > {#}.txt', *flags, '--max-retries', 0).stdout
    )
    (tmp_path / 'go').touch()
    shell(redo)
    assert [(tmp_path / f'{number}.txt').read_text() for number in (1, 2, 3)] == ['a\n', 'b\n', 'c\n']


@pytest.mark.parametrize(('command', 'failed_runs'), [('false | cat', 1), ('yes {"a":1} | head -1', 0)])
def test_a_pipe_of_many_items_fails_with_its_writer(command, failed_runs, cli, record):
    cli('run', '--command', command, '--input-urls', URLS[0], '--max-retries', 0)
    assert min(record('SUMMARY')['runs']['failed'], 1) == failed_runs
