"""The memory of real worker processes."""

import re

from function_jobs import delivered, function_job


def test_a_leaking_function_is_replaced_before_it_is_killed(cli, record, tmp_path):
    code = """
        kept = []
        def f(item):
            time.sleep(0.015)
            kept.append(os.urandom(500_000))
            return {}
    """
    cli(*function_job(tmp_path, code, range(2400)), '--worker-options', '{"memoryMbytes": 512}')
    summary = record('SUMMARY')
    assert delivered(tmp_path) == sorted(map(str, range(2400)))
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
