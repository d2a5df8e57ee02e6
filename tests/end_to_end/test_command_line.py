import asyncio
import csv
import json
import re
import signal
import time

import psutil
import pytest

from spawn_workers.inputs import Settings


def urls_in(path):
    return sorted(json.loads(line)['url'] for line in path.read_text().splitlines())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize('worker', ['python_worker', 'js_worker', 'legacy_worker'])
def test_unmodified_workers_crawl_every_page_once(worker, request, cli, url_file, site, tmp_path, record):
    urls, folder = site.urls(40), request.getfixturevalue(worker)
    done = cli('run', '--worker', folder, '--urls', url_file(urls), '--split-strategy', 'even', '--out', 'rows.jsonl')
    assert done.returncode == 0, done.stderr
    assert urls_in(tmp_path / 'rows.jsonl') == sorted(urls)
    assert site.hit_counts(urls) == [1] * 40
    assert done.stdout.split()[:2] == ['SUCCEEDED', '40']
    assert 'workers running' in done.stderr
    assert 'workers running' not in done.stdout
    assert record('memory/MEMORY-REPORT-2')['peakMb'] > 30
    assert ('"resourcePermissions"' in done.stderr) == (worker == 'legacy_worker')


def test_a_list_on_standard_input_becomes_a_csv(cli, python_worker, site, tmp_path, record):
    urls = [*site.urls(2), f'{site.url}/gone?status=404']
    table = 'Name;Link\n' + ''.join(f'x;{url}\n' for url in [*urls, 'soon'])
    flags = '--workers', 1, '--split-strategy', 'even', '--out', 'rows.csv'
    done = cli('run', '--worker', python_worker, '--urls', '-', *flags, stdin=table)
    with (tmp_path / 'rows.csv').open(encoding='utf-8-sig') as file:
        assert sorted(row['url'] for row in csv.DictReader(file)) == urls[:2]
    assert 'line 5 of standard input' in done.stderr
    assert record('SUMMARY')['failedRequests'] == 1


@pytest.mark.parametrize('how', [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_job_leaves_no_worker_and_resumes(how, spawn, cli, url_file, python_worker, site, tmp_path, record):
    urls = [f'{url}?delay=0.3' for url in site.urls(60)]
    flags = '--workers', 1, '--split-strategy', 'even', '--batch-size', 20, '--max-retries', 0, '--no-isolate-failures'
    command = 'run', '--worker', python_worker, '--urls', url_file(urls), '--out', 'rows.jsonl', *flags
    first = spawn(*command)
    wait_until(lambda: any(site.hit_counts(urls[20:])))
    children = psutil.Process(first.pid).children(recursive=True)
    first.send_signal(how)
    assert first.wait(60) != 0
    wait_until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    if how == signal.SIGINT:
        assert record('SUMMARY')['status'] == 'ABORTED'
        assert urls_in(tmp_path / 'rows.jsonl') == sorted(urls[:20])

    again = cli(*command)
    assert again.returncode == 0, again.stderr
    assert urls_in(tmp_path / 'rows.jsonl') == sorted(urls)
    assert site.hit_counts(urls[:20]) == [1] * 20


def test_a_finished_or_different_job_is_not_resumed(cli, url_file, python_worker, site, tmp_path):
    first, second = site.urls(1), site.urls(1)
    for urls in (first, first, second):
        assert cli('run', '--worker', python_worker, '--urls', url_file(urls), '--out', 'rows.jsonl').returncode == 0
        assert urls_in(tmp_path / 'rows.jsonl') == urls
    assert site.hit_counts(first + second) == [2, 1]


async def test_an_actor_name_and_a_token_drive_the_api(cli, url_file, platform, client, python_worker, site, tmp_path):
    """An embedded platform stands in for Apify."""
    platform.add_actor(python_worker)
    output = await client.datasets().get_or_create(name='results')
    await client.dataset(output.id).push_items([{'url': 'from before'}])
    urls, env = site.urls(6), {'APIFY_TOKEN': platform.token, 'APIFY_API_BASE_URL': platform.url}
    flags = '--split-strategy', 'even', '--output-dataset-id', 'results', '--out', 'rows.jsonl'
    done = await asyncio.to_thread(
        cli, 'run', '--worker', 'me/python-worker', '--urls', url_file(urls), *flags, env=env
    )
    assert done.returncode == 0, done.stderr
    assert urls_in(tmp_path / 'rows.jsonl') == sorted(urls)
    assert (await client.dataset(output.id).get()).item_count == 7
    written = b''.join(path.read_bytes() for path in (tmp_path / 'storage').rglob('*') if path.is_file())
    assert platform.token.encode() not in written + (done.stdout + done.stderr).encode()


@pytest.mark.parametrize(
    ('flags', 'told'),
    [
        (['--worker', 'me/actor'], 'needs a token'),
        (['--worker', './nowhere'], 'nowhere'),
        (['--urls', 'missing.csv'], 'missing.csv'),
        (['--out', 'rows.xml'], '.jsonl'),
        (['--workers', '0'], 'workerCount'),
        (['--fire-and-forget'], 'fireAndForget cannot work'),
        (['--input', 'urls.txt'], 'not valid JSON'),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(flags, told, cli, url_file, python_worker, tmp_path):
    done = cli('run', '--worker', python_worker, '--urls', url_file(['http://127.0.0.1/']), *flags)
    assert (done.returncode, done.stdout) == (1, '')
    assert told in done.stderr.splitlines()[-1]
    assert not list(tmp_path.glob('storage/spawn-workers/*'))


def test_an_input_file_means_what_it_would_on_apify(cli, python_worker, tmp_path, record):
    given = {
        'inputUrls': [{'url': f'http://127.0.0.1/{index}'} for index in range(9)],
        'workerActorId': str(python_worker),
    }
    (tmp_path / 'INPUT.json').write_text(json.dumps(given))
    done = cli('run', '--input', 'INPUT.json', '--workers', 3, '--dry-run')
    assert (done.returncode, done.stdout.split()[0], record('SUMMARY')['plan']['ranges']) == (0, 'PLANNED', 3)


def test_help_has_a_flag_for_every_input(cli):
    flags = set(re.findall(r'--[a-z1-]+', cli('run', '--help').stdout))
    assert {f'--{name.replace("_", "-")}' for name in Settings.model_fields} <= flags


def test_the_demo_isolates_its_page_and_finds_its_leak(cli, tmp_path, record):
    done = cli('demo')
    summary = record('SUMMARY')
    assert (done.returncode, summary['status'], summary['rows']) == (0, 'PARTIAL', 299), done.stderr
    assert summary['memory']['verdict'] == 'leak'
    assert '/products/61' in done.stdout
    assert (tmp_path / re.search(r'Report +(\S+)', done.stdout)[1]).read_text().startswith('<!')
