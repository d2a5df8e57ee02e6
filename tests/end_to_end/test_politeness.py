"""Refusals, rates and required fields, with real workers and real HTTP."""

import json
import textwrap

import pytest
from support.results import job_folder, rows_in

FETCHING = {
    'urllib': 'from urllib.request import urlopen\ndef f(url): return {"status": urlopen(url).status}',
    'aiohttp': """
        import aiohttp
        async def f(url):
            async with aiohttp.request('GET', url, raise_for_status=True) as page:
                return {'status': page.status}
    """,
}


@pytest.fixture
def job(tmp_path, url_file):
    def flags(code, urls):
        (tmp_path / 'w.py').write_text(textwrap.dedent(code))
        return 'run', '--worker', 'w.py:f', '--urls', url_file(urls), '--out', 'out.jsonl'

    return flags


@pytest.mark.parametrize('library', [*FETCHING, 'curl'])
def test_a_host_that_refuses_is_given_up_and_the_others_resume(library, cli, job, site, record):
    refusing = [f'{url}?status=429'.replace('127.0.0.1', 'localhost') for url in site.urls(200)]
    flags = job(FETCHING.get(library, ''), [*refusing, *site.urls(20)])
    if library == 'curl':
        flags = 'run', '--each', 'curl --noproxy "*" -fsS {}', *flags[3:]
    limits = '--max-outage-secs', 3, '--concurrency', 2, '--tolerated-failed-items', 200
    assert cli(*flags, *limits, env={'no_proxy': '*'}).returncode == 0
    assert (record('SUMMARY')['rows'], record('SUMMARY')['itemsWithoutRows']) == (20, 200)
    reasons = [cause['reason'] for cause in record('FAILURES')['causes']]
    assert reasons == ['not tried, since its host kept answering with status 429', 'status 429']
    assert sum(site.hit_counts(refusing)) < 60


@pytest.mark.parametrize('flag', ['--max-requests-per-minute-per-host', '--max-requests-per-minute'])
def test_a_rate_holds_over_several_workers(flag, cli, job, tmp_path):
    urls = [f'http://shop.test/{number}' for number in range(30)]
    cli(
        *job('import time\ndef f(url): return {"at": time.time()}', urls), flag, 300, '--workers', 3, '--concurrency', 5
    )
    moments = sorted(row['at'] for row in rows_in(tmp_path / 'out.jsonl'))
    assert len(moments) == 30 and moments[-1] - moments[0] > 5


def test_a_command_is_told_what_it_can_use_in_place_of_a_rate(cli, url_file):
    errors = cli('run', '--command', 'cat', '--urls', url_file(['a.test']), '--max-requests-per-minute', 60).stderr
    assert '--max-workers-per-host' in errors and 'schema' not in errors


def test_rows_that_lack_a_field_are_redone_and_kept_aside(cli, job, tmp_path, record):
    code = """
        import os
        def f(url):
            is_blocked = url[-1] in os.environ['BLOCKED']
            return {'offer': {'price': None if is_blocked else 9}, 'error': 'captcha' * is_blocked}
    """
    flags = *job(code, urls := [f'http://shop.test/{number}' for number in range(5)]), '--out', 'out.csv'
    assert '80% of the rows have an "error"' in cli(*flags, env={'BLOCKED': '0123'}).stderr
    flags = *flags, '--skip-done', '--required-fields', 'offer.price', '--max-retries', 0
    assert 'rejected-rows.jsonl' in cli(*flags, env={'BLOCKED': '0'}).stdout
    assert [row['input'] for row in rows_in(job_folder(tmp_path) / 'rejected-rows.jsonl')] == urls[:1]
    cli(*flags, env={'BLOCKED': ''})
    assert record('SUMMARY')['itemsSkipped'] == 4
    assert sorted(row['input'] for row in rows_in(tmp_path / 'out.csv') if json.loads(row['offer'])['price']) == urls
