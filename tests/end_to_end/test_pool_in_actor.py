"""The pool inside an Actor from `make-actor`: single runs with their receipts, and whole jobs."""

import asyncio
import itertools
import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from function_jobs import called, calls, delivered, function_job, reasons
from support.waiting import alive, eventually

FETCH = 'from urllib.request import urlopen\ndef f(url): return {"status": urlopen(url).status}'


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.times.append(time.time())
        status, headers = self.server.answer(self.path, len(self.server.times))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def shop():
    """A site that notes when it is asked. `answer` gets the path and the request's number, from 1."""
    with ThreadingHTTPServer(('127.0.0.1', 0), Shop) as server:
        server.times, server.answer = [], lambda path, number: (200, {})
        server.urls = lambda count: [f'http://127.0.0.1:{server.server_port}/{number}' for number in range(count)]
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def job(cli, tmp_path):
    """Makes the Actor, and returns the arguments of a job with it."""

    def make(code, items):
        _, _, function, *flags = function_job(tmp_path, code, items)
        assert cli('make-actor', function, 'made').returncode == 0
        return 'run', '--worker', './made', *flags

    return make


class Range:
    """Runs of the Actor on one range and one output dataset, in a Python that has no installed packages."""

    def __init__(self, folder, platform, client):
        self._folder, self._platform, self._client = folder, platform, client
        self.processes = []

    async def prepare(self, urls, **given):
        source, output = [await self._client.datasets().get_or_create() for _ in range(2)]
        await self._client.dataset(source.id).push_items([{'url': url} if url else {} for url in urls])
        self._output, store = self._client.dataset(output.id), await self._client.key_value_stores().get_or_create()
        run_input = {'inputDatasetId': source.id, 'outputDatasetId': output.id, 'offset': 0, 'limit': len(urls)}
        await self._client.key_value_store(store.id).set_record('INPUT', run_input | {'wantsReceipts': True} | given)
        self._variables = {
            'ACTOR_DEFAULT_KEY_VALUE_STORE_ID': store.id,
            'APIFY_API_BASE_URL': self._platform.url,
            'APIFY_TOKEN': self._platform.token,
        }

    def start(self):
        command, options = [sys.executable, '-S', '-m', 'src'], {'stderr': subprocess.PIPE, 'text': True}
        self.processes.append(subprocess.Popen(command, cwd=self._folder, env=self._variables, **options))
        return self.processes[-1]

    async def run(self):
        process = self.start()
        self.log = (await asyncio.to_thread(process.communicate, timeout=120))[1]
        return process.returncode

    async def rows(self):
        return (await self._output.list_items()).items

    async def results(self):
        """Each item's result by its place, after a check that none has two."""
        receipts = [receipt for row in await self.rows() for receipt in row.get('#receipts', ())]
        assert len(dict(receipts)) == len(receipts)
        return dict(receipts)


@pytest.fixture
def range_of(job, tmp_path, platform, client):
    range_ = Range(tmp_path / 'made', platform, client)

    async def prepare(code, urls, **given):
        job(code, ['unused'])
        await range_.prepare(urls, **given)
        return range_

    yield prepare
    for process in range_.processes:
        process.kill()
        process.communicate()


def gaps(times):
    return [later - earlier for earlier, later in itertools.pairwise(sorted(times))]


async def test_receipts_follow_their_rows_and_say_which_errors_are_final(range_of, shop):
    replies = {'/1': (404, {}), '/2': (500, {}), '/3': (429, {'Retry-After': '9000'})}
    shop.answer = lambda path, _: replies.get(path, (200, {}))
    range_ = await range_of(FETCH, [*(urls := shop.urls(5)), None])
    assert await range_.run() == 0
    results = await range_.results()
    assert [results.pop(place) for place in (0, 4)] == [1, 1]
    assert {place: result['isFinal'] for place, result in results.items()} == {1: True, 2: False, 3: True}
    assert results[2]['message'].startswith('HTTPError: HTTP Error 500') and 'w.py, line' in results[2]['message']
    assert len(shop.times) == 5
    rows = []
    for row in await range_.rows():
        if '#receipts' in row:
            assert rows == [urls[place] for place, result in row['#receipts'] if result == 1]
        rows = [*rows, row['input']] if 'input' in row else []


async def test_without_receipts_rows_pass_unchanged_and_failures_are_logged(range_of):
    code = "def f(url): return os._exit(3) if url == 'b' else [{'#follow': ['/next']}, {'n': 1}]"
    range_ = await range_of(code, 'ab', wantsReceipts=False)
    assert await range_.run() == 0
    assert await range_.rows() == [{'#follow': ['/next']}, {'input': 'a', 'n': 1}]
    assert 'ERROR b: it ended its process (exit code 3)' in range_.log


async def test_a_run_waits_out_a_retry_after_and_says_so(range_of, shop):
    shop.answer = lambda _, number: (429, {'Retry-After': '2'}) if number == 3 else (200, {})
    range_ = await range_of(FETCH, shop.urls(6))
    assert await range_.run() == 0
    assert await range_.results() == dict.fromkeys(range(6), 1)
    assert len(shop.times) == 7 and shop.times[3] - shop.times[2] >= 2
    notes = {key: value for row in await range_.rows() for key, value in row.items()}
    assert (notes['isWaiting'], notes['slowedHosts']) == (True, ['127.0.0.1'])


async def test_the_failures_that_reveal_an_outage_get_no_receipt_of_their_own(range_of, shop):
    shop.answer = lambda *_: (500 if len(shop.times) > 3 and time.time() < shop.times[3] + 2 else 200, {})
    range_ = await range_of(FETCH, shop.urls(40))
    assert await range_.run() == 0
    assert await range_.results() == dict.fromkeys(range(40), 1)
    assert len(shop.times) > 50


@pytest.mark.parametrize('served', [0, 1])
async def test_a_host_that_is_given_up_fails_its_items_for_good_only_if_the_run_has_had_a_success(
    range_of, shop, served
):
    shop.answer = lambda *_: (200 if len(shop.times) <= served else 429, {})
    range_ = await range_of(FETCH, shop.urls(2500), maxOutageSecs=1)
    assert await range_.run() == 0
    results = await range_.results()
    assert len(results) == 2500 and [each['isFinal'] for each in results.values() if each != 1] == [served] * (
        2500 - served
    )
    assert len(shop.times) < 10


async def test_a_function_that_fails_on_everything_or_cannot_be_loaded_fails_the_run(range_of, tmp_path):
    range_ = await range_of('def f(url): return 1 / 0', [f'item {number}' for number in range(500)])
    assert await range_.run() == 1
    assert range_.log.endswith('failed in the same way.\n')
    assert 100 <= len(await range_.results()) < 110
    (tmp_path / 'made/function/w.py').write_text('import absent')
    assert await range_.run() == 1
    assert "No module named 'absent'" in range_.log and 'w.py:f cannot be loaded' in range_.log


async def test_a_failure_is_told_while_the_run_lives_and_a_moved_run_repeats_nothing(range_of, tmp_path):
    code = """
        def f(item):
            note(item)
            if item == 'd':
                wait_for('moved')
            return {'n': 1 // (item != 'b')}
    """
    range_, folder = await range_of(code, 'abcde'), tmp_path / 'made/function'

    async def is_at_d():
        return len(await range_.results()) == 3 and 'd' in called(folder)

    process = range_.start()
    await eventually(is_at_d)
    process.kill()
    await eventually(lambda: not alive([process.pid, calls(folder)[-1].pid]))
    (folder / 'moved').touch()
    assert await range_.run() == 0
    assert sorted(await range_.results()) == [0, 1, 2, 3, 4]
    assert called(folder) == list('abcdde')
    assert [row['input'] for row in await range_.rows() if 'input' in row] == list('acde')


def test_a_hosts_rate_holds_across_many_short_runs(job, cli, shop, record):
    rate = '--max-requests-per-minute-per-host', 120
    assert cli(*job(FETCH, shop.urls(8)), *rate, '--workers', 1, '--batch-size', 1).returncode == 0
    assert record('SUMMARY')['runs']['started'] == len(shop.times) == 8
    assert min(gaps(shop.times)) > 0.45


def test_several_runs_share_a_hosts_rate_about_evenly(job, cli, shop):
    rate = '--max-requests-per-minute-per-host', 120
    assert cli(*job(FETCH, shop.urls(24)), *rate, '--workers', 3, '--concurrency', 5).returncode == 0
    times = sorted(shop.times)
    assert len(times) == 24 and 10 < times[-1] - times[0] < 17
    assert sorted(gaps(times))[2] > 0.15  # A worker's first request may be late on a busy machine.
    assert min(later - earlier for earlier, later in zip(times, times[6:], strict=False)) > 2.5


def test_an_item_that_kills_its_process_is_named_and_the_others_give_rows_once(job, cli, record, tmp_path):
    code = "def f(item): return time.sleep(0.02) or (os._exit(9) if item == 'item 17' else {})"
    items = [f'item {number}' for number in range(40)]
    cli(*job(code, items), '--concurrency', 8, '--max-retries', 0)
    assert delivered(tmp_path) == sorted(set(items) - {'item 17'})
    assert reasons(record) == {'item 17': 'it ended its process (exit code 9)'}


def test_the_job_follows_the_links_that_pass_through(job, cli, tmp_path):
    code = "def f(url): return {'#follow': [f'{url}{digit}' for digit in '01' if len(url) < 20], 'n': 1}"
    assert cli(*job(code, ['http://shop.test/1'])).returncode == 0
    assert delivered(tmp_path) == sorted(f'http://shop.test/{number:b}' for number in range(1, 8))
    assert '#follow' not in json.loads((tmp_path / 'out.jsonl').read_text().splitlines()[0])
