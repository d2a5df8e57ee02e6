"""The report of real local jobs, while they run and when they have ended."""

import re
import sys
import time

import pytest
from support.results import report_text

FUNCTION = """
import os, time
from urllib.request import urlopen

def scrape(url):
    while url.endswith('last') and os.path.exists('hold'):
        time.sleep(0.05)
    return {'size': len(urlopen(url).read())}
"""
SCRIPT = f"""{FUNCTION}
import json, sys

for url in map(str.strip, sys.stdin):
    try:
        print(json.dumps(scrape(url) | {{'url': url}}), flush=True)
    except OSError as error:
        print(url, error, file=sys.stderr, flush=True)
"""


@pytest.mark.parametrize(
    ('code', 'flags', 'name'),
    [
        (FUNCTION, ['--worker', 'shop.py:scrape'], 'shop.py:scrape'),
        (SCRIPT, ['--command', f'{sys.executable} shop.py --password sesame'], 'shop.py'),
    ],
    ids=['function', 'command'],
)
def test_a_cause_shows_while_the_only_run_resumes(spawn, site, url_file, tmp_path, code, flags, name):
    (tmp_path / 'shop.py').write_text(code)
    (tmp_path / 'hold').touch()
    urls = [f'{url}?api_key=sesame&status={200 if at % 4 else 403}' for at, url in enumerate(site.urls(40))]
    urls = url_file([*urls, f'{site.url}/last'])
    process = spawn('run', *flags, '--urls', urls, '--workers', 1, '--split-strategy', 'even')
    deadline = time.monotonic() + 60
    while not re.fullmatch('10 . status 403 so far', report_text(tmp_path, '.cause h3')):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert f'{name} on urls.txt' in report_text(tmp_path, 'header')
    terminal = ''
    while 'Main cause: status 403' not in terminal:
        terminal += process.stderr.readline() or pytest.fail(terminal)
    (tmp_path / 'hold').unlink()
    terminal += ''.join(process.communicate(timeout=120))
    assert 'sesame' not in terminal + report_text(tmp_path, 'html')
    assert next(tmp_path.glob('storage/*/*/missing-items.jsonl')).read_text().count('api_key=sesame') == 10


def test_a_host_that_asks_for_fewer_requests_is_named(cli, url_file, tmp_path, record):
    (tmp_path / 'shop.py').write_text(
        'from urllib.error import HTTPError\n'
        'seen = set()\n'
        'def scrape(url):\n'
        "    if url.endswith('busy.test/3') and url not in seen:\n"
        '        seen.add(url)\n'
        "        raise HTTPError(url, 429, 'Too Many Requests', {}, None)\n"
        "    return {'size': 1}\n"
    )
    urls = [f'https://{host}.test/{number}' for host in ('calm', 'busy') for number in range(6)]
    assert cli('run', '--worker', 'shop.py:scrape', '--urls', url_file(urls), '--workers', 1).returncode == 0
    hosts = [(host['host'], host['isSlowed']) for host in record('FAILURES')['hosts']]
    assert hosts == [('busy.test', True), ('calm.test', False)]
    assert 'was slowed down' in report_text(tmp_path, '#hosts')


def test_an_import_that_fails_inside_a_function_is_the_workers_fault(cli, url_file, tmp_path):
    (tmp_path / 'shop.py').write_text('def scrape(url):\n    import no_such_module\n')
    urls = url_file([f'https://shop.test/{number}' for number in range(3)])
    assert cli('run', '--worker', 'shop.py:scrape', '--urls', urls, '--max-retries', 0).returncode == 1
    assert "No module named 'no_such_module'" in report_text(tmp_path, '#fix')
    assert 'Redo' not in report_text(tmp_path, '#next')


def test_a_broken_worker_is_not_offered_a_redo(cli, url_file, tmp_path):
    (tmp_path / 'broken.py').write_text('def scrape(url):\n    import no_such_package')
    done = cli('run', '--worker', 'broken.py:scrape', '--urls', url_file(['https://shop.test/1']), '--max-retries', 0)
    assert 'Fix the worker' in done.stdout and 'Redo' not in done.stdout
