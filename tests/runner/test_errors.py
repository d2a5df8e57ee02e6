"""What is read from the errors of real HTTP clients, as a function raises them and as a script prints them."""

import asyncio
import traceback
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import aiohttp
import pytest

from spawn_workers.runner.errors import command_error, error_of


def fetch(url, timeout=60):
    build_opener(ProxyHandler({})).open(url, timeout=timeout).close()


def with_requests(url):
    pytest.importorskip('requests').get(url, timeout=60).raise_for_status()


def with_aiohttp(url):
    async def get():
        async with aiohttp.request('GET', url, raise_for_status=True):
            pass

    asyncio.run(get())


def in_cause(url):
    try:
        fetch(url)
    except OSError as error:
        raise RuntimeError('no page') from error


def in_context(url):
    try:
        fetch(url)
    except OSError:
        raise RuntimeError('no page')  # noqa: B904


def in_hidden_context(url):
    try:
        fetch(url)
    except OSError:
        raise RuntimeError('no page') from None


def in_task_group(url):
    async def get():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(asyncio.to_thread(fetch, url))

    asyncio.run(get())


def in_nested_group(url):
    raise ExceptionGroup('all', [KeyError('price'), ExceptionGroup('pages', [raised_by(in_context, url)])])


def in_urllib3_retries(url):
    urllib3 = pytest.importorskip('urllib3')
    with urllib3.PoolManager(retries=urllib3.Retry(1, status_forcelist=[429, 503])) as pool:
        pool.request('GET', url)


def in_requests_retries(url):
    requests = pytest.importorskip('requests')
    retries = requests.adapters.Retry(1, status_forcelist=[429, 503])
    with requests.Session() as session:
        session.mount('http://', requests.adapters.HTTPAdapter(max_retries=retries))
        session.get(url)


def raised_by(call, *args):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        call(*args)
    return caught.value


def printed(exception):
    """The error of a Python script that ends with this exception."""
    return command_error(1, ''.join(traceback.format_exception(exception)))


CLIENTS = [fetch, with_requests, with_aiohttp]
WRAPPERS = [in_cause, in_context, in_task_group, in_nested_group, in_urllib3_retries, in_requests_retries]
both_ways = pytest.mark.parametrize('describe', [error_of, printed])


@both_ways
@pytest.mark.parametrize('status', [429, 503])
@pytest.mark.parametrize('call', [*CLIENTS, *WRAPPERS])
def test_throttling_is_seen_however_it_is_wrapped(call, status, describe, site):
    error = describe(raised_by(call, f'{site.url}/page?status={status}'))
    assert (error.http_status, error.is_throttled, error.is_final) == (status, True, False)


def test_throttling_is_seen_in_a_context_that_tracebacks_leave_out(site):
    assert error_of(raised_by(in_hidden_context, f'{site.url}/page?status=429')).is_throttled


@both_ways
@pytest.mark.parametrize('call', CLIENTS)
def test_a_page_that_is_gone_is_final(call, describe, site):
    error = describe(raised_by(call, f'{site.url}/page?status=410'))
    assert (error.http_status, error.is_final) == (410, True)


@pytest.mark.parametrize('call', [in_cause, in_task_group])
def test_a_page_that_is_gone_is_final_as_the_cause_of_an_error(call, site):
    assert error_of(raised_by(call, f'{site.url}/page?status=404')).is_final


@both_ways
@pytest.mark.parametrize('call', [in_context, in_nested_group])
def test_a_404_that_was_only_being_handled_is_not_final(call, describe, site):
    assert not describe(raised_by(call, f'{site.url}/page?status=404')).is_final


@both_ways
def test_a_404_beside_another_error_in_a_group_is_not_final(describe, site):
    errors = [TimeoutError(), raised_by(fetch, f'{site.url}/page?status=404')]
    assert not describe(ExceptionGroup('pages', errors)).is_final


@both_ways
@pytest.mark.parametrize('path', ['/order-status/410', '/http/404', '/error/429'])
def test_a_number_in_the_address_of_a_timeout_is_no_status(path, describe, site):
    urllib3 = pytest.importorskip('urllib3')
    with urllib3.PoolManager(retries=urllib3.Retry(0), timeout=0.01) as pool:
        real = raised_by(pool.request, 'GET', f'{site.url}{path}?delay=1')
    assert path in str(real)
    for exception in (real, TimeoutError(f'Timeout 30000ms exceeded, navigating to "{site.url}{path}"')):
        error = describe(exception)
        assert (error.http_status, error.is_throttled) == (None, False)


def test_a_status_in_a_line_of_source_is_not_throttling():
    def check(page):
        return page['status'] == 429 or page['HTTP 429 Too Many Requests']

    assert printed(raised_by(check, {})).http_status is None


def test_retry_after_is_found_among_headers_in_lower_case():
    error = RuntimeError()
    error.response = SimpleNamespace(status=429, headers={'retry-after': '4'})
    assert error_of(error).retry_after == 4
