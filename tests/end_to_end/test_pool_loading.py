"""The user's code as the workers load it: an import that hangs, edits during a job, and a dry run."""

import pytest
from function_jobs import calls, function_job, list_flags, run_patched
from support.results import rows_in
from support.waiting import alive


def test_an_import_that_hangs_is_reported_with_its_line(tmp_path):
    job = function_job(tmp_path, "note('import')\nthreading.Event().wait()\ndef f(item): pass", ['a'])
    sooner = 'from spawn_workers.pool import pool\npool.LOAD_NOTICE_SECS, pool.LOAD_SECS_MIN = 0.5, 3'
    done = run_patched(tmp_path, sooner, *job, '--item-timeout-secs', 1)
    assert done.returncode == 1
    told = 'still being imported', 'cannot be loaded', 'threading.Event().wait()', 'setup took over 3'
    assert all(each in done.stderr for each in told), done.stderr
    assert not alive([call.pid for call in calls(tmp_path)])


@pytest.mark.parametrize(
    ('edited', 'at_the_top', 'in_the_function'),
    [('w.py', 'VERSION = 1', ''), ('shop.py', 'from shop import *', ''), ('shop.py', '', 'from shop import VERSION')],
    ids=['its own file', 'a module', 'a module that is imported late'],
)
def test_rows_from_a_function_that_was_edited_come_with_a_warning(
    edited, at_the_top, in_the_function, cli, record, tmp_path
):
    code = f"""
        {at_the_top}
        def f(item):
            {in_the_function}
            note(item)
            if item == 'b' and is_first_call(item):
                with open({edited!r}, 'a') as file:
                    file.write('\\nVERSION = 2\\n')
                os._exit(1)  # The next worker loads the new code.
            return {{'version': VERSION}}
    """
    (tmp_path / 'shop.py').write_text('VERSION = 1')
    done = cli(*function_job(tmp_path, code, 'abc'), '--workers', 1)
    assert {row['version'] for row in rows_in(tmp_path / 'out.jsonl')} == {1, 2}
    assert f'{edited} has changed' in done.stderr
    assert any(f'{edited} has changed' in warning for warning in record('SUMMARY')['warnings'])


def test_rows_from_a_script_that_was_edited_come_with_a_warning(cli, record, tmp_path):
    (tmp_path / 'w.sh').write_text('echo old; echo "echo new" >next.sh; mv next.sh w.sh\n')
    done = cli('run', '--each', 'sh w.sh {}', *list_flags(tmp_path, 'ab'), '--workers', 1)
    assert [row['stdout'] for row in rows_in(tmp_path / 'out.jsonl')] == ['old\n', 'new\n']
    assert 'has changed' in done.stderr and 'has changed' in record('SUMMARY')['warnings'][0]


def test_a_dry_run_loads_the_function_and_calls_it_for_nothing(cli, record, tmp_path):
    job = function_job(tmp_path, 'def f(item): return note(item) or {}', 'abca')
    assert cli(*job, '--dry-run', '--deduplicate').returncode == 0
    summary = record('SUMMARY')
    assert (summary['status'], summary['items']['total'], summary['duplicates']) == ('PLANNED', 3, 1)
    assert (summary['plan']['worker'], summary['plan']['firstItems']) == ('w.py:f', ['a', 'b', 'c'])
    assert not calls(tmp_path) and not (tmp_path / 'out.jsonl').exists()
    (tmp_path / 'w.py').write_text('def g(item): pass')
    done = cli(*job, '--dry-run')
    assert done.returncode == 1 and 'has no "f"' in done.stderr
