"""Runs the scrapers in `examples/functions` with the commands of their README, and asks the servers what they did."""

import os
import re
import shlex
import shutil
import signal
import socket
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from example_sites import Proxy, Reply, Server, as_json, listing, product, redirect, rendered, throttled
from function_jobs import reasons
from support.manual import ROOT
from support.results import rows_in
from support.waiting import alive, wait_until

EXAMPLES = ROOT / 'examples/functions'
QUIET = (
    '--disable-background-networking --disable-component-update --disable-sync --no-first-run --disable-quic '
    '"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"'
)


@pytest.fixture
def readme(shell, tmp_path, monkeypatch):
    """Runs the README's command for a file in a copy of the folder, with loopback servers in place of example.com."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv('PATH', f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}')
    text = (EXAMPLES / 'README.md').read_text().replace('\\\n', '')

    def run(verb, file, site, *, proxies=(), flags=(), exit_code=0):
        [line] = re.findall(rf'^spawn-workers {verb} (?:--worker )?{file}:.*', text, re.MULTILINE)
        line = line.replace('https://example.com', site.url)
        for number, proxy in enumerate(proxies, 1):
            line = line.replace(f'http://proxy{number}.example.com:8080', proxy.url)
        assert 'example.com' not in line
        done = shell(f'{line} {shlex.join(flags)}')
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def reasons_by_path(record, site):
    return {url.removeprefix(site.url): reason for url, reason in reasons(record).items()}


# The shop


@pytest.fixture
def shop():
    pages = {
        '/': [listing()],
        '/shoes/': [listing('/p/1', '/p/2', '/p/old', next_page='2')],
        '/shoes/2': [listing('/p/2', '/p/3', '/p/delisted', '/p/gone')],
        '/caps': [redirect('/hats/')],
        '/hats/': [listing('/p/1', '/p/4', next_page='2')],  # Only the final address resolves this link.
        '/hats/2': [listing('/p/5', '/p/redesigned')],
        '/p/old': [redirect('/p/3')],
        '/p/delisted': [Reply('<p class="delisted">No longer sold</p>')],
        '/p/redesigned': [Reply('<h1>No price</h1>')],
    }
    pages |= {f'/p/{number}': [product(number)] for number in range(1, 6)}
    pages['/p/4'].insert(0, Reply('Try again', 500))
    with Server(pages) as server:
        yield server


def test_the_shop_is_tried(readme, shop):
    shop.pages['/p/4'] = [product(4)]
    shop.pages['/shoes/'] = [listing('/p/1', '/p/2')]
    assert 'Café 1' in readme('try', 'shop.py', shop)


def test_the_shop_is_crawled(readme, shop, tmp_path, record):
    readme('run', 'shop.py', shop)

    rows = sorted((row['url'], row['sku'], row['name'], row['price']) for row in rows_in(tmp_path / 'products.csv'))
    assert rows == [(f'{shop.url}/p/{each}', f'S{each}', f'Café {each}', f'{each}.50') for each in range(1, 6)]
    hits = shop.hits
    assert hits.pop('/p/3') in (1, 2), 'its own link may begin before the job knows where the old one leads'
    assert hits == dict.fromkeys(shop.pages.keys() - {'/p/3'}, 1) | {'/p/gone': 1, '/p/4': 2, '/p/redesigned': 3}
    failed = reasons_by_path(record, shop)
    assert failed.keys() == {'/p/delisted', '/p/gone', '/p/redesigned'}
    assert failed['/p/delisted'].startswith('delisted (shop.py, line ')
    assert '404' in failed['/p/gone']
    assert re.fullmatch(r"KeyError: 'content' \(shop\.py, line \d+\)", failed['/p/redesigned'])


# The browser


@pytest.fixture
def chromium(tmp_path):
    """The flags for a Chromium that reaches only loopback, and that notes each start in `browsers.txt`."""
    if not (path := shutil.which('chromium')):
        (pytest.fail if os.environ.get('CI') else pytest.skip)('chromium is not on PATH')
    wrapper, starts = tmp_path / 'chromium.sh', shlex.quote(str(tmp_path / 'browsers.txt'))
    wrapper.write_text(f'#!/bin/sh\necho $$ >> {starts}\nexec {shlex.quote(path)} {QUIET} "$@"\n')
    wrapper.chmod(0o755)
    return '--param', f'executable_path={wrapper}'


def ended_browsers(folder):
    """Wait until the browsers have gone, with the processes in their groups, and return how many there were."""
    pids = [int(pid) for pid in (folder / 'browsers.txt').read_text().split()]

    def is_of_a_browser(pid):
        try:
            return pid in pids or os.getpgid(pid) in pids
        except ProcessLookupError:
            return False

    wait_until(lambda: not alive(list(filter(is_of_a_browser, psutil.pids()))))
    return len(pids)


@pytest.mark.external
def test_the_browser_is_tried(readme, chromium, tmp_path):
    with Server({'/': [rendered('home')], '/data/home': [as_json(name='Boots', price='9.50')]}) as site:
        assert 'Boots' in readme('try', 'browser.py', site, flags=chromium)
    assert site.hits == {'/': 1, '/data/home': 1}
    assert ended_browsers(tmp_path) == 1


@pytest.mark.external
def test_the_browser_renders_pages_and_tells_statuses(readme, chromium, url_file, tmp_path, record):
    names = ['a', 'b', 'c', 'busy', 'blank-busy']
    pages = {f'/{name}': [rendered(name)] for name in names}
    pages['/busy'].insert(0, throttled())
    pages['/blank-busy'].insert(0, throttled(body=''))
    pages |= {'/gone': [Reply('<h1>Gone</h1><p class="price">0</p>', 404)], '/blank-gone': [Reply('', 404)]}
    data = {f'/data/{name}': [as_json(name=name, price='9.50')] for name in names}
    with Server(pages | data) as site:
        url_file([site.url + path for path in pages])
        # Without retries, a page gets its second request only if its 429 was understood.
        output = readme('run', 'browser.py', site, flags=[*chromium, '--max-retries', '0'])

    rows = sorted(rows_in(tmp_path / 'pages.jsonl'), key=lambda row: row['name'])
    assert rows == [{'input': f'{site.url}/{name}', 'name': name, 'price': '9.50'} for name in sorted(names)]
    assert site.hits == dict.fromkeys(pages | data, 1) | {'/busy': 2, '/blank-busy': 2}
    assert not [visit for visit in site.visits if visit.path in pages and 'cookie' in visit.headers]
    failed = reasons_by_path(record, site)
    assert failed.keys() == {'/gone', '/blank-gone'}
    assert all('status 404' in reason for reason in failed.values())
    assert ended_browsers(tmp_path) == record('SUMMARY')['runs']['started'] <= 2
    assert 'teardown' not in output


@pytest.mark.external
def test_a_page_that_hangs_is_reported_with_the_examples_own_line(readme, chromium, url_file, record):
    pages = {'/a': [rendered('a')], '/data/a': [as_json(name='a', price='9.50')]}
    with socket.create_server(('127.0.0.1', 0)) as silent, Server(pages) as site:
        url_file([f'{site.url}/a', f'http://127.0.0.1:{silent.getsockname()[1]}/'])
        readme('run', 'browser.py', site, flags=[*chromium, '--item-timeout-secs', '10', '--max-retries', '0'])
    [hung] = record('FAILURES')['itemsWithoutRows']
    assert 'timed out after 10 s (browser.py, line' in hung['reason']


@pytest.mark.external
def test_a_browser_that_crashes_is_replaced(readme, chromium, url_file, tmp_path):
    class Crashing(Server):
        def answer(self, visit):
            if visit.path == '/b' and self.hits['/b'] == 1:
                os.killpg(int((tmp_path / 'browsers.txt').read_text()), signal.SIGKILL)
            return super().answer(visit)

        def handle_error(self, request, client_address):
            """The killed browser takes no reply."""

    pages = {f'/{name}': [rendered(name)] for name in 'abc'}
    data = {f'/data/{name}': [as_json(name=name, price='9.50')] for name in 'abc'}
    with Crashing(pages | data) as site:
        url_file([site.url + path for path in pages])
        readme('run', 'browser.py', site, flags=[*chromium, '--workers', '1', '--item-timeout-secs', '30'])

    assert sorted(row['name'] for row in rows_in(tmp_path / 'pages.jsonl')) == ['a', 'b', 'c']
    assert site.hits == dict.fromkeys(pages | data, 1) | {'/b': 2}
    assert ended_browsers(tmp_path) == 2


# The API


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv('API_TOKEN', 'token-of-the-test')
    paths = ['/orders', *(f'/orders?cursor=c{page}' for page in (1, 2, 3))]
    pages = {
        path: [as_json(results=[{'id': 2 * page}, {'id': 2 * page + 1}], next_cursor=cursor)]
        for page, (path, cursor) in enumerate(zip(paths, ['c1', 'c2', 'c3', None], strict=True))
    }
    with Server(pages) as server:
        yield server


def test_the_api_is_tried(readme, api):
    with Proxy(api) as proxy:
        readme('try', 'api.py', api, proxies=[proxy])
    assert api.hits == proxy.hits == {'/orders': 1, '/orders?cursor=c1': 1}


def test_the_api_is_paged_past_a_blocked_proxy_and_throttling(readme, api, tmp_path, record):
    busy = '/orders?cursor=c2'
    api.pages[busy].insert(0, throttled())
    with Proxy(api, is_blocked=True) as blocked, Proxy(api) as working:
        output = readme('run', 'api.py', api, proxies=[blocked, working])

    assert sorted(row['id'] for row in rows_in(tmp_path / 'orders.jsonl')) == list(range(8))
    assert not reasons(record)
    assert api.hits == Counter(api.pages.keys()) + Counter([busy])
    senders = {(visit.headers['via'], visit.headers['authorization']) for visit in api.visits}
    assert senders == {(working.url, 'Bearer token-of-the-test')}
    assert blocked.hits[busy], 'the attempt after the 429 has taken the other proxy'
    attempts = sorted((visit.path, visit.at, proxy.url) for proxy in (blocked, working) for visit in proxy.visits)
    assert all(one[2] != following[2] for one, following in pairwise(attempts) if one[0] == following[0])
    assert 'token-of-the-test' not in output


def test_a_refused_cursor_is_named_and_the_earlier_pages_are_kept(readme, api, tmp_path, record):
    api.pages['/orders?cursor=c3'] = [Reply('This cursor has expired', 410)]
    with Proxy(api) as first, Proxy(api) as second:
        readme('run', 'api.py', api, proxies=[first, second])

    assert sorted(row['id'] for row in rows_in(tmp_path / 'orders.jsonl')) == list(range(6))
    assert api.hits == dict.fromkeys(api.pages, 1)
    [reason] = reasons(record).values()
    assert '410' in reason
