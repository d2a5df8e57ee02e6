"""Which items are called again after an error, and which never are."""

import re
import shlex
import signal
import sys
import textwrap
from collections import Counter

import pytest
from function_jobs import HEAD, called, calls, delivered, function_job, list_flags, reasons
from support.waiting import wait_until

FETCH = """
    from urllib.request import ProxyHandler, build_opener
    def fetch(query, timeout=60):
        build_opener(ProxyHandler({})).open(f'{os.environ["SITE"]}/?{query}', timeout=timeout)
"""
WRAPPING = """
    def f(url):
        note(url)
        try:
            fetch('status=429' if is_first_call(url) else '')
        except OSError as error:
            if 'group' not in url:
                raise RuntimeError('no page')
            refusal = error
        else:
            return {}
        raise ExceptionGroup('tasks', [KeyError('price'), refusal])
"""


@pytest.fixture(autouse=True)
def _site_address(site, monkeypatch):
    monkeypatch.setenv('SITE', site.url)


@pytest.fixture(params=['function', 'each'])
def job(request, tmp_path):
    """The job of a function, or of a script that calls it under --each."""

    def write(code, urls):
        if request.param == 'function':
            return function_job(tmp_path, FETCH + code, urls)
        (tmp_path / 'w.py').write_text(f'{HEAD}{textwrap.dedent(FETCH + code)}print(json.dumps(f(sys.argv[1])))')
        return 'run', '--each', f'{shlex.quote(sys.executable)} w.py {{}}', *list_flags(tmp_path, urls)

    return write


@pytest.mark.parametrize('error', ['ConnectionError', 'KeyError'])
def test_a_finished_item_is_not_called_again_to_test_the_worker(error, cli, tmp_path):
    code = f"""
        def f(url):
            note(url)
            if 'bad' in url:
                raise {error}('no')
            return {{}}
    """
    urls = [f'http://shop.test/{"bad" if 40 <= number < 65 else "good"}/{number}' for number in range(200)]
    good = sorted(url for url in urls if 'good' in url)
    done = cli(*function_job(tmp_path, code, urls), '--max-retries', 0, '--max-outage-secs', 5, '--workers', 1)
    assert sorted(url for url in called(tmp_path) if 'good' in url) == good
    assert (done.returncode, delivered(tmp_path)) == (0, good)


def test_a_function_that_always_raises_stops_early_with_its_traceback(cli, record, tmp_path):
    code = """
        def price_in(page):
            return page['price']
        def f(url):
            note(url)
            return price_in({})
    """
    urls = [f'http://shop.test/{number}' for number in range(3000)]
    done = cli(*function_job(tmp_path, code, urls))
    assert (done.returncode, record('SUMMARY')['status']) == (1, 'FAILED')
    assert len(calls(tmp_path)) < 200
    assert {urls.index(url) // 500 for url in called(tmp_path)} == set(range(6))
    assert all(each in done.stdout for each in ('File "w.py"', 'in price_in', "return page['price']", 'KeyError'))


def test_only_an_items_own_404_or_410_makes_it_final(job, cli, record, tmp_path):
    code = """
    def f(url):
        note(url)
        if url.endswith('/gone'):
            fetch('status=404')
        if url.endswith('/410'):
            try:
                fetch('delay=1', timeout=0.05)
            except OSError as error:
                raise TimeoutError(f'no answer from {url}') from error
        if url.endswith('/fallback'):
            try:
                fetch('status=404')
            except OSError:
                return {}['cached']
        return {}
    """
    fine, gone, slow, fallback = urls = [
        f'http://shop.test/{path}' for path in ('fine', 'gone', 'order-status/410', 'fallback')
    ]
    cli(*job(code, urls), '--max-retries', 1)
    assert Counter(called(tmp_path)) == {fine: 1, gone: 1, slow: 2, fallback: 2}
    causes = {url: cause['reason'] for cause in record('FAILURES')['causes'] for url in cause['examples']}
    assert causes[gone] == 'status 404'
    assert 'TimeoutError' in causes[slow] and 'KeyError' in causes[fallback]


def test_a_wrapped_429_pauses_the_host_and_uses_no_retry(job, cli, record, tmp_path):
    urls = ['http://context.test/', 'http://group.test/']
    cli(*job(WRAPPING, urls), '--max-retries', 0)
    assert (reasons(record), delivered(tmp_path)) == ({}, urls)
    for url in urls:
        refused, served = (call.at for call in calls(tmp_path) if call.item == url)
        assert served - refused >= 0.45


def test_a_stopped_job_does_not_call_items_failed_that_wait_for_a_retry(spawn, tmp_path):
    code = """
        def f(item):
            note(item)
            if item == 'b':
                raise KeyError('price')
            return {}
    """
    process = spawn(*function_job(tmp_path, code, ['a', 'b']), '--workers', 1, '--max-retries', 9)
    wait_until(lambda: len(called(tmp_path)) > 2)
    process.send_signal(signal.SIGINT)
    said = ''.join(process.communicate(timeout=120))
    assert re.search(r'Error +1 . KeyError.*\(1 to be tried again\)', said)
    assert 'Failed' not in said
