"""A made Actor that no job drives: as the Console starts it, and under `apify run`."""

import asyncio
import base64
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from apify import Configuration, ProxyConfiguration
from apify._crypto import public_encrypt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from function_jobs import HEAD, called
from support.results import rows_in
from support.waiting import eventually

from spawn_workers.made_actor.input_schema import input_schema

PASSWORD = 'pr0xyPassw0rd5f3a9c1e7b'


class Gateway(BaseHTTPRequestHandler):
    """Fronts the platform. `intercept` gets each request and a function that passes it on, and returns any reply."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get('Content-Length', 0)))

        def forward():
            connection = HTTPConnection(self.server.platform_url.removeprefix('http://'))
            connection.request(self.command, self.path, body, dict(self.headers))
            reply = connection.getresponse()
            return reply.status, reply.read()

        if reply := self.server.intercept(self, forward):
            self.send_response(reply[0])
            self.end_headers()
            self.wfile.write(reply[1])

    def do_PUT(self):
        self.do_GET()

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class Run:
    """One run's storages, and the processes that it has on one machine after another."""

    def __init__(self, folder, cli, client, gateway, token):
        self._cli, self._client, self.gateway = cli, client, gateway
        self.folder, self.code_folder, self.processes = folder / 'actor', folder / 'actor/function', []
        self.intercept = lambda request, forward: forward()
        gateway.intercept = self._intercept
        self.variables = {
            'APIFY_API_BASE_URL': f'http://127.0.0.1:{gateway.server_port}',
            'APIFY_TOKEN': token,
            'ACTOR_RUN_ID': 'run',
            'APIFY_PROXY_HOSTNAME': '127.0.0.1',
            'APIFY_PROXY_PORT': str(gateway.server_port),
            'APIFY_PROXY_STATUS_URL': f'http://127.0.0.1:{gateway.server_port}/status',
        }
        self.proxy_status = {'connected': True}

    def _intercept(self, request, forward):
        if request.command == 'POST':
            (self.code_folder / 'pushed').touch()
        if '/status/' in request.path:
            return 200, json.dumps(self.proxy_status).encode()
        return self.intercept(request, forward)

    def make(self, code):
        (self.folder.parent / 'w.py').write_text(HEAD + textwrap.dedent(code))
        assert self._cli('make-actor', 'w.py:f', 'actor').returncode == 0

    async def prepare(self, code, **given):
        self.make(code)
        await self.give(**given)

    async def give(self, **given):
        """Begin a new run with this input."""
        dataset, store = (
            await self._client.datasets().get_or_create(),
            await self._client.key_value_stores().get_or_create(),
        )
        self.dataset, self.store = self._client.dataset(dataset.id), self._client.key_value_store(store.id)
        self.variables |= {'ACTOR_DEFAULT_DATASET_ID': dataset.id, 'ACTOR_DEFAULT_KEY_VALUE_STORE_ID': store.id}
        await self.store.set_record('INPUT', given)

    def start(self):
        options = {'cwd': self.folder, 'env': self.variables, 'stdout': subprocess.PIPE, 'stderr': subprocess.STDOUT}
        self.processes.append(subprocess.Popen([sys.executable, '-m', 'src'], text=True, **options))

    async def exit_code(self):
        self.log = (await asyncio.to_thread(self.processes[-1].communicate, timeout=120))[0]
        return self.processes[-1].returncode

    async def run(self):
        self.start()
        return await self.exit_code()

    async def rows(self):
        return (await self.dataset.list_items()).items

    async def inputs(self):
        return sorted(row['input'] for row in await self.rows())

    async def record(self, key):
        return (await self.store.get_record(key))['value']

    async def all_that_it_wrote(self):
        keys = [each.key for each in (await self.store.list_keys()).items if each.key != 'INPUT']
        return json.dumps([self.log, await self.rows(), [await self.record(key) for key in keys]])


@pytest.fixture
def run(tmp_path, cli, platform, client):
    with ThreadingHTTPServer(('127.0.0.1', 0), Gateway) as gateway:
        gateway.platform_url = platform.url
        threading.Thread(target=gateway.serve_forever, args=[0.05], daemon=True).start()
        yield (made := Run(tmp_path, cli, client, gateway, platform.token))
        gateway.shutdown()
    for process in made.processes:
        process.kill()
        process.communicate()


def start_urls(*urls):
    return [{'url': url} for url in urls]


# Input and output


async def test_the_prefilled_form_gives_a_plain_row(run, platform, client):
    run.make('def f(url): return {"n": 1}')
    fields = json.loads((run.folder / '.actor/input_schema.json').read_text())['properties']
    prefill = {name: field['prefill'] for name, field in fields.items() if 'prefill' in field}
    ended = await client.actor(platform.add_actor(run.folder)).call(run_input=prefill, logger=None)
    assert (ended.status, ended.status_message) == ('SUCCEEDED', 'Complete: 1 of 1 item done. The dataset has 1 row.')
    rows = (await client.dataset(ended.default_dataset_id).list_items()).items
    assert rows == [{'input': 'https://example.com', 'n': 1}]


def test_the_form_hides_what_a_job_sets():
    fields = input_schema('title')['properties']
    hidden = {name for name, field in fields.items() if field.get('editor') == 'hidden'}
    assert hidden >= {'inputDatasetId', 'outputDatasetId', 'offset', 'limit', 'workerId', 'wantsReceipts'}
    assert ['sectionCaption' in field for field in fields.values()].index(True) <= 6


def test_apify_run_writes_rows_and_purges_those_of_the_run_before(run, apify_cli):
    run.make('def f(url, context): return note(url) or {"n": 1 // (url[-1] != "0"), **context.params}')

    def apify_run(*flags):
        env = os.environ | {'VIRTUAL_ENV': sys.prefix}
        options = {'stdin': subprocess.DEVNULL, 'capture_output': True, 'text': True, 'timeout': 120}
        done = subprocess.run([apify_cli, 'run', *flags], cwd=run.folder, env=env, check=False, **options)
        paths = sorted(run.folder.glob('storage/datasets/default/*'))
        return done.returncode, [json.loads(path.read_text()) for path in paths], done.stdout + done.stderr

    code, rows, told = apify_run()
    assert (code, rows) == (1, []) and 'The input has no startUrls' in told
    urls = [f'http://127.0.0.1/{number}' for number in range(3)]
    given = {'startUrls': start_urls(*urls), 'params': {'a': 1}, 'secretParams': {'b': 2}, 'maxRetries': 0}
    expected = [{'input': url, 'n': 1, 'a': 1, 'b': 2} for url in urls[1:]]
    assert apify_run('--input', json.dumps(given))[:2] == (0, expected)
    (records := run.folder / 'storage/key_value_stores/default').joinpath('INPUT.json').write_text(json.dumps(given))
    assert apify_run()[:2] == apify_run('--resurrect')[:2] == (0, expected)
    assert called(run.code_folder) == [*urls, *urls, urls[0]]
    assert 'ZeroDivisionError' in json.loads((records / 'FAILED-ITEMS.json').read_text())[0]['#error']


async def test_requests_and_linked_lists_reach_the_function(run, site):
    lines, table = site.urls(2)
    site.files[site.title(lines)] = b'\xef\xbb\xbf# Shops\r\nhttp://a.test/1,2\r\n\r\nhttp://a.test/3\r\n'
    site.files[site.title(table)] = b'name,url\nx,http://b.test/1\ny,"http://b.test/2,3"\n'
    post = {'url': 'http://a.test/3', 'method': 'POST', 'payload': 'q=1', 'headers': {'X': 'y'}, 'userData': {'n': 1}}
    entries = [post, post, {'requestsFromUrl': lines}, {'requestsFromUrl': table, 'userData': {'n': 2}}]
    code = 'def f(url, context): return {"all": [*context.request, context.user_data]}'
    await run.prepare(code, startUrls=entries, startItems=['red shoes'])
    assert await run.run() == 0
    assert [row['all'] for row in await run.rows()] == [
        ['http://a.test/3', 'POST', {'X': 'y'}, 'q=1', {'n': 1}],
        ['http://a.test/1,2', 'GET', {}, None, {}],
        ['http://a.test/3', 'GET', {}, None, {}],
        ['http://b.test/1', 'GET', {}, None, {'n': 2}],
        ['http://b.test/2,3', 'GET', {}, None, {'n': 2}],
        ['red shoes', 'GET', {}, None, {}],
    ]


async def test_input_that_cannot_be_used_is_refused_before_any_item_runs(run, site):
    run.make('def f(url): note(url)')
    page, bare = site.urls(2)
    site.files[site.title(bare)] = b'http://a.test/1\na.test/2\n'
    good = {'startUrls': start_urls('http://a.test/')}
    for given, told in [
        ({'startUrls': start_urls('http://a.test/', 'a.test')}, 'Entry 2 of startUrls has no URL'),
        ({'startUrls': [{'url': 'http://a.test/', 'headers': 'X: y'}]}, 'headers must be a JSON object'),
        ({'startUrls': [{'url': 'http://a.test/', 'method': 'POST'}]}, 'Start URL 1 has the method POST'),
        ({'startUrls': [{'requestsFromUrl': f'{page}?status=404'}]}, 'cannot be downloaded (status 404)'),
        ({'startUrls': [{'requestsFromUrl': page}]}, 'is a web page'),
        ({'startUrls': [{'requestsFromUrl': bare}]}, 'on line 2'),
        (good | {'params': 'a=1'}, 'params must be a JSON object'),
        (good | {'secretParams': 'ENCRYPTED_JSON:YQ==:YQ=='}, 'Enter its value again'),
        (good | {'proxyConfiguration': {'proxyUrls': ['me:secret@host']}}, 'proxyUrls must list addresses'),
        (good | {'proxyConfiguration': {'useApifyProxy': True, 'apifyProxyCountry': 'usa'}}, 'a code such as "US"'),
        (good | {'proxyConfiguration': {'useApifyProxy': True}}, 'The function cannot see proxyConfiguration'),
    ]:
        await run.give(**given)
        assert await run.run() == 1 and told in run.log and 'Traceback' not in run.log, run.log
    assert called(run.code_folder) == []


# Failures and links


async def test_it_retries_and_names_what_still_fails(run):
    code = """
        def f(item, context):
            note(item)
            if item == 'crash':
                os._exit(3)
            if item == 'gone':
                context.fail('delisted')
            return {'attempt': context.attempt // (item != 'flaky' or context.attempt > 1)}
    """
    await run.prepare(code, startItems=['good', 'flaky', 'crash', 'gone'], maxRetries=1)
    assert await run.run() == 0
    assert await run.rows() == [{'input': 'good', 'attempt': 1}, {'input': 'flaky', 'attempt': 2}]
    assert sorted(called(run.code_folder)) == ['crash', 'crash', 'flaky', 'flaky', 'gone', 'good']
    failed = {each['url']: each['#error'].partition(' (')[0] for each in await run.record('FAILED-ITEMS')}
    assert failed == {'crash': 'it ended its process', 'gone': 'delisted'}
    summary = await run.record('SUMMARY')
    assert (summary['status'], summary['items']) == ('PARTIAL', {'total': 4, 'done': 2, 'failed': 2})
    assert 'Missing: gone: delisted' in run.log and 'Partial: 2 of 4 items done, and 2 failed.' in run.log

    await run.give(startItems=['good', 'gone'], toleratedFailedPercent=49)
    assert await run.run() == 1
    assert 'beyond toleratedFailedPercent (49%)' in run.log and await run.inputs() == ['good']


async def test_a_run_that_is_stopped_or_cannot_store_its_rows_does_not_succeed(run):
    await run.prepare('def f(item): return note(item) or item == "b" and wait_for("never") or {}', startItems=[*'abc'])
    run.start()
    await eventually(lambda: 'b' in called(run.code_folder))
    run.processes[-1].send_signal(signal.SIGTERM)
    assert await run.exit_code() == 1
    assert await run.inputs() == ['a'] and [each['url'] for each in await run.record('FAILED-ITEMS')] == ['b', 'c']

    await run.give(startItems=['b'])
    run.variables['ACTOR_TIMEOUT_AT'] = '2020-01-01T00:00:00.000Z'
    assert await run.run() == 1
    assert 'time was up' in run.log and [each['url'] for each in await run.record('FAILED-ITEMS')] == ['b']

    del run.variables['ACTOR_TIMEOUT_AT']
    await run.give(startItems=['a'])
    run.intercept = lambda request, forward: (403, b'{}') if request.command == 'POST' else forward()
    assert await run.run() == 1
    assert 'Rows could not be stored' in run.log and 'Complete' not in run.log


CRAWL = """
    def f(url, context):
        note(url)
        if url.endswith('/old'):
            context.redirected_to('/docs/')
            context.follow(['a#top', 'a', 'mailto:me@shop.test', '/old', '//blog.shop.test', 'http://other.test/'])
            return None
        page = context.user_data.get('page', 1)
        if url.endswith('/a') and page < 3:
            context.next_page(page=page + 1)
        return {'page': page, '#follow': []}
"""


async def test_it_follows_links_once_on_its_own_hosts_and_says_what_it_left_out(run):
    given = {'startUrls': start_urls('http://www.shop.test/old')}
    await run.prepare(CRAWL, **given)
    assert await run.run() == 0
    assert sorted(tuple(row.values()) for row in await run.rows()) == [
        ('http://blog.shop.test', 1),
        *(('http://www.shop.test/docs/a', page) for page in (1, 2, 3)),
    ]
    assert 'Complete: 5 of 5 items done. The dataset has 4 rows. 1 link to other sites not followed' in run.log

    await run.give(**given, allowedHosts=['other.test'], maxLinks=3)
    for _ in range(2):  # A resurrected run still knows of the link.
        assert await run.run() == 0
        assert await run.inputs() == ['http://blog.shop.test', 'http://other.test/', 'http://www.shop.test/docs/a']
        assert 'Partial: 4 of 4' in run.log and '1 link not followed, because of maxLinks' in run.log


SITE = """
    def f(url, context):
        note(url)
        pages, path = context.params['site'], url.removeprefix('http://shop.test')
        if path == '/late':
            wait_for('resumed')
        final = pages[path] if isinstance(pages.get(path), str) else path
        context.redirected_to(final), context.follow(pages.get(final, []))
        return {'page': final}
"""
REDIRECTS = [
    (['/'], {'/': ['/old', '/new'], '/old': '/new'}, ['/', '/new']),
    (['/'], {'/': ['/new', '/old'], '/old': '/new'}, ['/', '/new']),
    (['/'], {'/': ['/old', '/older', '/a'], '/a': ['/new'], '/old': '/new', '/older': '/new'}, ['/', '/a', '/new']),
    (['/'], {'/': ['/docs', '/docs/'], '/docs': '/docs/'}, ['/', '/docs/']),
    (['/'], {'/': ['/app#/a', '/app#/b'], '/app#/a': '/v2', '/app#/b': '/v2'}, ['/', '/v2', '/v2']),
    (['/a', '/b', '/new'], {'/a': '/new', '/b': '/new'}, ['/new'] * 3),
    (['/', '/a', '/b'], {'/': ['/new'], '/a': '/new', '/b': '/new'}, ['/', '/new', '/new']),
]


def shop_urls(paths):
    return [f'http://shop.test{path}' for path in paths]


async def pages_of(run):
    return sorted(row['page'] for row in await run.rows())


async def test_a_redirected_page_gives_its_rows_once_but_start_urls_give_their_own(run):
    run.make(SITE)
    for start, site, pages in REDIRECTS:
        await run.give(startUrls=start_urls(*shop_urls(start)), params={'site': site})
        assert (await run.run(), await pages_of(run)) == (0, pages), site


@pytest.mark.parametrize('worker', ['./actor', 'w.py:f'])
def test_so_it_does_in_a_job(run, cli, url_file, tmp_path, worker):
    run.make(SITE)
    start, site, pages = [], {}, []
    for number, case in enumerate(REDIRECTS):  # Each case gets its own part of one site.
        own_start, own_site, own_pages = json.loads(json.dumps(case).replace('"/', f'"/{number}/'))
        start, site, pages = start + own_start, site | own_site, pages + own_pages
    job = 'run', '--worker', worker, '--urls', url_file(shop_urls(start)), '--workers', 1, '--out', 'out.jsonl'
    done = cli(*job, '--worker-input', json.dumps({'site': site}))
    assert sorted(row['page'] for row in rows_in(tmp_path / 'out.jsonl')) == sorted(pages)
    assert 'Complete' in done.stdout, done.stdout


async def test_a_resumed_run_knows_where_its_pages_were_redirected(run):
    site = {'/': ['/old', '/late', '/older'], '/late': ['/new'], '/old': '/new', '/older': '/new'}
    await run.prepare(SITE, startUrls=start_urls('http://shop.test/'), params={'site': site})
    run.start()
    await eventually(lambda: 'http://shop.test/late' in called(run.code_folder))
    run.processes[-1].send_signal(signal.SIGTERM)
    assert (await run.exit_code(), await pages_of(run)) == (1, ['/', '/new'])
    (run.code_folder / 'resumed').touch()
    assert (await run.run(), await pages_of(run)) == (0, ['/', '/late', '/new'])
    assert 'http://shop.test/new' not in called(run.code_folder)


async def test_session_ids_tracking_parameters_and_traps_do_not_keep_it_going(run):
    code = """
        def f(url, context):
            if url.endswith('/gate'):  # A redirect that the function has not followed.
                return context.follow(f'?PHPSESSID={time.time()}')
            context.follow([f'/a;jsessionid={time.time()}', f'http://shop.test:80/a?utm_source={time.time()}'])
            context.follow(['/gate', '/a/', '/x/', '/a?page=2'] if url.endswith('/a') else 'x/' * ('/x/' in url))
            return {}
    """
    await run.prepare(code, startUrls=start_urls('http://shop.test/a'))
    expected = shop_urls(['/a', '/a/', '/a?page', '/gate?PHPSESSID', '/x/', '/x/x/', '/x/x/x/'])
    for _ in range(2):
        assert await run.run() == 0
        assert [url.partition('=')[0] for url in await run.inputs()] == expected
        assert 'Complete: 8 of 8' in run.log and '1 link left out as a crawler trap' in run.log


# Migrations, and pushes without an answer

TREE = """
    def f(url, context):
        context.follow([f'{url}{digit}' for digit in '01' if len(url) < 22])
        if url.endswith('/1000'):
            wait_for('pushed')
        return [{'n': 1.0, 'at': time.time()}, {'n': 2, 'at': time.time()}]
"""
TREE_ROWS = sorted(2 * [f'http://shop.test/{number:b}' for number in range(1, 32)])


@pytest.mark.parametrize('method', ['PUT', 'POST'])
@pytest.mark.parametrize('has_arrived', [False, True])
async def test_a_run_that_is_moved_at_any_write_gives_each_row_once(run, method, has_arrived):
    await run.prepare(TREE, startUrls=start_urls('http://shop.test/1'))
    writes = []

    def kill_at_second_write(request, forward):
        if request.command != method or writes.append(request.path) or len(writes) != 2:
            return forward()
        if has_arrived:
            forward()
        return run.processes[-1].kill()

    run.intercept = kill_at_second_write
    assert await run.run() == -signal.SIGKILL
    assert await run.run() == 0
    assert await run.inputs() == TREE_ROWS
    assert await run.run() == 0
    assert await run.inputs() == TREE_ROWS and 'Complete: 31 of 31 items done. The dataset has 62 rows.' in run.log


async def test_an_item_whose_rows_arrived_in_part_is_completed(run):
    await run.prepare(
        'def f(item): return [{"n": n // 2, "text": "x" * 1_500_000} for n in range(5)]', startItems=['a']
    )
    pushes = []

    def kill_at_second_push(request, forward):
        if request.command == 'POST' and (pushes.append(request.path) or len(pushes) == 2):
            return run.processes[-1].kill()
        return forward()

    run.intercept = kill_at_second_push
    assert await run.run() == -signal.SIGKILL
    assert len(await run.rows()) == 2
    assert await run.run() == 0
    assert [row['n'] for row in await run.rows()] == [0, 0, 1, 1, 2]


@pytest.mark.parametrize('has_arrived', [False, True])
async def test_a_push_without_an_answer_is_looked_for_before_it_is_sent_again(run, has_arrived):
    await run.prepare(TREE, startUrls=start_urls('http://shop.test/1'))
    pushes = []

    def fail_first_push(request, forward):
        if request.command == 'POST' and (pushes.append(request.path) or len(pushes) == 1):
            if has_arrived:
                forward()
            return 502, b''
        return forward()

    run.intercept = fail_first_push
    assert await run.run() == 0
    assert await run.inputs() == TREE_ROWS


async def test_rows_that_cannot_be_read_yet_are_waited_for(run):
    await run.prepare('def f(item): return {"at": time.time()}', startItems=['a'])
    run.variables['APIFY_API_BASE_URL'] = run.variables['APIFY_API_BASE_URL'].replace('127.0.0.1', 'localhost')
    blind_reads = []

    def lag(request, forward):
        if request.command == 'POST':
            blind_reads.extend([(200, b'')] * 2)
            forward()
            return None
        return blind_reads.pop() if blind_reads and '/items' in request.path else forward()

    run.intercept = lag
    assert await run.run() == 0
    assert await run.inputs() == ['a']


# Secrets and proxies


async def test_secret_params_are_decrypted_and_reach_no_log_or_record(run):
    key, secret = rsa.generate_private_key(65537, 2048), 's3cret/k3y+"9f2b"'
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    pem = key.private_bytes(*formats, serialization.BestAvailableEncryption(b'phrase'))
    run.variables['APIFY_INPUT_SECRETS_PRIVATE_KEY_FILE'] = base64.b64encode(pem).decode()
    run.variables['APIFY_INPUT_SECRETS_PRIVATE_KEY_PASSPHRASE'] = 'phrase'
    parts = public_encrypt(json.dumps({'key': secret}), public_key=key.public_key())
    code = """
        from urllib.parse import urlencode
        def f(item, context):
            print(context.params, json.dumps(context.params))
            assert item == 'good', urlencode(context.params)
            return {'reversed': context.params['key'][::-1], 'other': context.params['other']}
    """
    encrypted = f'ENCRYPTED_JSON:c2NoZW1h:{parts["encrypted_password"]}:{parts["encrypted_value"]}'
    given = {'params': {'key': 'plain', 'other': 1}, 'secretParams': encrypted, 'maxRetries': 0}
    await run.prepare(code, startItems=['good', 'bad'], **given)
    assert await run.run() == 0
    assert await run.rows() == [{'input': 'good', 'reversed': secret[::-1], 'other': 1}]
    assert 'key=***&other=1' in run.log and 's3cret' not in await run.all_that_it_wrote()


PROXIED = """
    def f(item, context):
        note(context.proxy_url)
        if item == 'row':
            return {'error': f'no answer from {context.proxy_url}'}
        print(context.proxy_url, os.environ.get('APIFY_PROXY_PASSWORD'))
        cut_password = 'x' * 575 + ' ' + context.proxy_url.split(':')[2]
        raise ValueError(cut_password if item == 'long' else context.proxy_url)
"""


@pytest.mark.parametrize(
    'more', [{}, {'apifyProxyGroups': ['RESIDENTIAL', 'B'], 'apifyProxyCountry': 'US', 'apifyProxySubdivision': 'CA'}]
)
async def test_each_attempt_has_a_new_session_of_apify_proxy_as_the_sdk_spells_it(run, more):
    run.variables['APIFY_PROXY_PASSWORD'] = PASSWORD
    run.make(PROXIED)
    for _ in range(2):
        await run.give(startItems=['row', 'bad'], proxyConfiguration={'useApifyProxy': True} | more, maxRetries=1)
        assert await run.run() == 0
        assert PASSWORD[:6] not in await run.all_that_it_wrote()
    assert len(set(addresses := called(run.code_folder))) == 6
    sdk = ProxyConfiguration(
        password=PASSWORD,
        groups=more.get('apifyProxyGroups'),
        country_code=more.get('apifyProxyCountry'),
        subdivision_code=more.get('apifyProxySubdivision'),
        _actor_config=Configuration(proxy_hostname='127.0.0.1', proxy_port=run.gateway.server_port),
    )
    assert addresses == [await sdk.new_url(re.search(r'session-(\w+)', each)[1]) for each in addresses]


async def test_a_proxy_that_the_account_may_not_use_is_refused(run):
    run.proxy_status = {'connected': False, 'connectionError': 'No access to RESIDENTIAL.'}
    await run.prepare(PROXIED, startItems=['row'], proxyConfiguration={'useApifyProxy': True})
    assert await run.run() == 1
    assert 'No access to RESIDENTIAL.' in run.log and not called(run.code_folder)


async def test_a_retry_takes_another_of_the_users_own_proxies(run):
    proxies = [f'http://me:pw{number}@127.0.0.1:{number}' for number in (1, 2)]
    secrets = {'proxyConfiguration': {'useApifyProxy': False, 'proxyUrls': proxies}}
    await run.prepare(PROXIED, startItems=['bad', 'row'], secretParams=secrets, maxRetries=1)
    assert await run.run() == 0
    first, _, retry = called(run.code_folder)
    assert sorted([first, retry]) == proxies and ':pw' not in await run.all_that_it_wrote()


async def test_a_ranges_receipts_and_log_have_no_proxy_password(run, client):
    source, output = [await client.datasets().get_or_create() for _ in range(2)]
    await client.dataset(source.id).push_items(start_urls('row', 'bad', 'long'))
    range_ = {'inputDatasetId': source.id, 'outputDatasetId': output.id, 'offset': 0, 'limit': 3, 'wantsReceipts': True}
    run.variables['APIFY_PROXY_PASSWORD'] = PASSWORD
    await run.prepare(PROXIED, **range_, proxyConfiguration={'useApifyProxy': True})
    assert await run.run() == 0
    written = json.dumps((await client.dataset(output.id).list_items()).items)
    assert written.count('***') == 3 and PASSWORD[:6] not in written + run.log
    assert await run.rows() == []


def test_a_job_on_this_machine_fetches_through_the_stand_in_for_apify_proxy(run, cli, site, url_file, tmp_path):
    run.make("""
        import httpx
        def f(url, context): return httpx.get(url, proxy=context.proxy_url, trust_env=False).status_code
    """)
    given = json.dumps({'proxyConfiguration': {'useApifyProxy': True}})
    done = cli('run', '--worker', './actor', '--urls', url_file(site.urls(1)), '--worker-input', given, '--out', '-')
    assert json.loads(done.stdout)['value'] == 200 and 'asks for Apify Proxy' in done.stderr
