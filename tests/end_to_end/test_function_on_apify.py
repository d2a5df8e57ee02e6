"""`--on-apify`, against a server that builds and runs the uploaded files."""

import asyncio
import hashlib
import json
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.building_api import BuildingApi
from support.manual import blocks_of
from support.results import items, job_folder, rows_in, said
from support.waiting import eventually

import spawn_workers
from spawn_workers.apify_api import builds
from spawn_workers.apify_api.client import Api, ApiError
from spawn_workers.emulator import Emulator

URLS = items(0, 1, 2)
SIMPLE = "def scrape(url):\n    return {'version': 1}\n"
HOLDING = """
import os, pathlib, time

def scrape(url):
    place = pathlib.Path({place!r})
    if url.endswith('slow'):
        (place / f'at-{{os.getpid()}}').touch()
        while (place / 'hold').exists():
            time.sleep(0.05)
    return {{'project': {project!r}, 'key': os.environ.get('SHOP_KEY', '')[-1:]}}
"""


@pytest.fixture
async def apify(tmp_path_factory, monkeypatch):
    """The account, whose files are outside the user's folder."""
    folder = tmp_path_factory.mktemp('apify')
    async with (
        Emulator(folder / 'state', memory_mbytes=65_536) as platform,
        BuildingApi(platform, folder / 'builds').open() as server,
    ):
        monkeypatch.setenv('APIFY_TOKEN', platform.token)
        monkeypatch.setenv('APIFY_API_BASE_URL', server.url)
        yield server


@pytest.fixture
def constants(constants):
    waits = 'apify_api.builds.POLL_SECS', 'local_job.on_ranges.connection.LAG_SECS'
    return constants | {f'spawn_workers.{name}': 0.05 for name in waits}


@pytest.fixture
def command(tmp_path, url_file):
    (tmp_path / 'scrape.py').write_text(SIMPLE)
    return 'run', '--worker', 'scrape.py:scrape', '--urls', url_file(URLS), '--on-apify', '--out', 'rows.jsonl'


@pytest.fixture
def run(apify, spawn, warm_process, constants, command):
    """Runs the command with more flags, and checks its exit status."""

    async def run(*flags, env=None, status=0):
        process = spawn(*command, *flags, env=env, program=warm_process.command(constants))
        stdout, stderr = await asyncio.to_thread(process.communicate, timeout=300)
        assert process.returncode == status, stdout + stderr
        assert 'spawn_workers/cli' not in stderr  # A traceback may be the function's, but not the product's.
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return run


@pytest.fixture
def held(tmp_path_factory):
    """A folder whose file `hold` keeps the slow items of `HOLDING` waiting."""
    (folder := tmp_path_factory.mktemp('held')).joinpath('hold').touch()
    return folder


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def column(path, name):
    return [row[name] for row in rows_in(path)]


async def ended(process):
    stdout, stderr = await asyncio.to_thread(process.communicate, timeout=120)
    assert 'Traceback' not in stderr, stderr
    return stdout + stderr


async def test_the_uploaded_files_run_without_the_originals(apify, run, tmp_path):
    code = """
import json, logging
from shop.prices import double

logging.basicConfig(filename='import.log')
BRAND = json.load(open('data/brand.json'))

def scrape(url):
    return {'brand': BRAND, 'price': double(2), 'logo': list(open('logo.bin', 'rb').read())}
"""
    files = {'scrape.py': code, 'shop/__init__.py': '', 'shop/prices.py': 'def double(n): return 2 * n'}
    data = {'data/brand.json': '"Škoda"', 'logo.bin': b'\xff\x00\r\n'}
    write(tmp_path, files | data | {'data/.env': 'A=1', '.env': 'A=1', 'other.py': '', 'notes.txt': ''})
    apify.before_build = lambda _: [(tmp_path / name).unlink() for name in files | data]
    done = await run('--include', 'data', 'logo.bin', '--max-cost-usd', 5)

    row = {'brand': 'Škoda', 'price': 4, 'logo': [255, 0, 13, 10]}
    assert rows_in(tmp_path / 'rows.jsonl') == [row | {'input': url} for url in URLS]
    assert 'Complete:' in done.stdout
    own = {name.removeprefix('function/') for name in apify.uploaded() if name.startswith('function/')}
    assert own == {*files, *data, 'README.md'}
    assert (set(apify.starts), sum(apify.cost_limits) <= 5) == ({'0.1.1'}, True)
    assert [actor['isPublic'] for actor in apify.actors.values()] == [False]


async def test_a_data_file_is_found_beside_a_module_in_another_folder(apify, run, tmp_path):
    code = """
from pathlib import Path
TEXTS = [Path(__file__).with_name('a.txt').read_text(), Path('jobs/a.txt').read_text()]
def scrape(url): return {'texts': TEXTS}
"""
    write(tmp_path, {'jobs/shop.py': code, 'jobs/a.txt': 'A'})
    error = (await run('--worker', 'jobs/shop.py:scrape', status=1)).stderr
    assert ('a.txt' in error, '--include' in error, apify.writes) == (True, True, [])
    await run('--worker', 'jobs/shop.py:scrape', '--include', 'jobs/a.txt', '--limit', 1)
    assert column(tmp_path / 'rows.jsonl', 'texts') == [['A', 'A']]


async def test_a_build_is_made_only_for_code_that_has_none(apify, run, tmp_path):
    for version, count in ((1, 1), (1, 1), (2, 2), (1, 2)):
        (tmp_path / 'scrape.py').write_text(SIMPLE.replace('1', str(version)))
        await run('--limit', 1)
        assert (column(tmp_path / 'rows.jsonl', 'version'), len(apify.builds)) == ([version], count)
    assert (len(apify.actors), apify.starts) == (1, ['0.1.1', '0.1.1', '0.1.2', '0.1.1'])


async def test_a_page_that_keeps_failing_has_no_finished_page_called_again(run, tmp_path):
    code = f"""
def scrape(url):
    with open({str(tmp_path / 'calls')!r}, 'a') as calls:
        calls.write(url[-1])
    return {{'inverse': 1 / (url[-1] != '1')}}
"""
    write(tmp_path, {'scrape.py': code})
    await run('--max-retries', 1)
    assert sorted((tmp_path / 'calls').read_text()) == list('0112')


async def test_only_named_variables_are_sent_and_their_values_are_shown_nowhere(apify, run, shell, tmp_path):
    code = """
import os, sys, urllib.parse

def scrape(url):
    key = os.environ.get('SHOP_KEY', '-')
    print('using', key, file=sys.stderr)
    if url.endswith('1') and key.endswith('old'):
        raise PermissionError(f'{urllib.parse.quote_plus(key)} has expired')
    return {'key': key[-3:], 'other': os.environ.get('OTHER_KEY')}
"""
    write(tmp_path, {'scrape.py': code})
    old, new = 'hunter/a =old', 'hunter-new'
    first = await run('--env', 'SHOP_KEY', '--max-retries', 0, env={'SHOP_KEY': old, 'OTHER_KEY': 'private'})
    version = apify.builds[0]['version']
    sent = {'SHOP_KEY': old, 'SPAWN_WORKERS_MASKED': 'SHOP_KEY'}
    assert version['envVars'] == [{'name': name, 'value': value, 'isSecret': True} for name, value in sent.items()]
    assert version['applyEnvVarsToBuild'] is False
    assert '*** has expired' in first.stdout
    logs = ''.join(path.read_text() for path in apify.folder.parent.rglob('*.log'))
    assert ('using ***' in logs, 'hunter' in logs) == (True, False)
    assert '--env sends them: OTHER_KEY\n' in first.stderr

    redo = await asyncio.to_thread(shell, f'SHOP_KEY={new} {said("Redo", first.stdout)}')
    assert redo.returncode == 0, redo.stderr
    assert [(row['key'], row['other']) for row in rows_in(tmp_path / 'rows.jsonl')] == [
        *[('old', None)] * 2,
        ('new', None),
    ]
    stored = b''.join(path.read_bytes() for path in (tmp_path / 'storage').rglob('*') if path.is_file())
    public = [[each['version'][key] for key in ('sourceFiles', 'buildTag')] for each in apify.builds], apify.calls
    shown = stored + (first.stdout + first.stderr + redo.stdout + redo.stderr + json.dumps(public)).encode()
    for secret in (old, new, os.environ['APIFY_TOKEN'], hashlib.sha256(old.encode()).hexdigest()[:12]):
        assert secret.encode() not in shown

    await run('--limit', 1, env={'SHOP_KEY': new})
    assert column(tmp_path / 'rows.jsonl', 'key') == ['-']


def test_the_tag_cannot_be_worked_out_without_the_token():
    from spawn_workers.local_job.on_apify.function_actor import _tag  # noqa: PLC0415

    assert _tag({'a': b''}, {'PIN': '1234'}, 'one token') != _tag({'a': b''}, {'PIN': '1234'}, 'another')


async def test_a_dry_run_lists_the_files_and_changes_nothing(apify, run, record, url_file):
    flags = '--env', 'SHOP_KEY', '--include', 'urls.txt'
    url_file(items(*range(200)))
    done = await run(*flags, '--dry-run', '--workers', 50, env={'SHOP_KEY': 'hunter-2'})
    plan = record('SUMMARY')['plan']
    assert (apify.writes, plan['workersAtOnce'], plan['environmentVariables']) == ([], 50, ['SHOP_KEY'])
    assert 'hunter' not in done.stdout + done.stderr
    assert all(f'  {name}\n' in done.stderr for name in plan['files'])

    await run(*flags, '--limit', 1, env={'SHOP_KEY': 'hunter-2'})
    assert plan['files'] == apify.uploaded()
    apify.calls.clear()
    await run(*flags, '--dry-run', env={'SHOP_KEY': 'hunter-2'})
    assert (apify.writes, record('SUMMARY')['plan']['build']) == ([], '0.1.1')


async def test_a_failed_build_shows_its_log_and_starts_nothing(apify, run, tmp_path):
    apify.failure_log = 'Step 2\n\x1b[31mERROR: No matching distribution found for lxmll\x1b[0m\n'
    done = await run(status=1)
    assert 'ended as FAILED' in done.stderr
    assert '\nERROR: No matching distribution found for lxmll\n' in done.stderr
    assert (len(apify.builds), apify.starts, (tmp_path / 'storage').exists()) == (1, [], False)
    apify.failure_log = None
    await run('--limit', 1)
    assert apify.starts == ['0.1.2']


@pytest.mark.parametrize('fields', [{}, {'description': 'Mine'}, {'isPublic': True}], ids=str)
async def test_an_actor_that_is_not_ours_is_left_alone(fields, apify, run, record):
    from spawn_workers.local_job.on_apify.building import MARK  # noqa: PLC0415

    await run('--dry-run')
    apify.add_actor({'name': record('SUMMARY')['plan']['worker'], 'description': MARK if fields else None} | fields)
    assert 'is not overwritten' in (await run(status=1)).stderr
    assert apify.writes == []


@pytest.mark.parametrize(
    ('flags', 'message'),
    [
        (['--urls', 'bad.json'], 'bad.json'),
        (['--urls', 'posts.csv'], 'Line 2 of the list has the method POST'),
        (['--out', 'rows.txt'], 'the format of rows.txt'),
        (['--max-total-items', 1], '--max-total-items'),
        (['--output-dataset-id', 'no name'], '--output-dataset-id'),
        (['--respect-robots-txt'], 'drop --respect-robots-txt or --on-apify'),
        (['--items-field', 'startUrls'], 'drop --items-field'),
        (['--worker-options', '{"build": "beta"}'], 'drop build in --worker-options or --on-apify'),
        (['--worker', 'me/actor'], '--on-apify is for a function'),
        (['--worker', 'scrape.py:scrap'], 'has no "scrap"'),
        (['--worker', 'keyed.py:scrape'], 'only the environment variables that --env names'),
        (['--worker', 'loud.py:scrape', '--env', 'SHOP_KEY'], 'ValueError: ***'),
        (['--setup', 'nowhere.py:browser'], '--setup names the file'),
        (['--env', 'SHOP_KEY=hunter-2'], '--env takes only the name'),
        (['--env', 'NOT_SET'], 'NOT_SET, which is not set'),
        (['--env', 'APIFY_TOKEN'], 'drop APIFY_TOKEN from --env'),
        (['--include', 'nothing.csv'], '--include "nothing.csv" is not a file'),
        (['--include', __file__], 'is outside'),
        (['--include', 'large.bin'], 'function/large.bin (3,200,000)'),
        (['--include', '.env'], 'would store .env on Apify unencrypted'),
        (['--include', 'data'], 'Line 1 of data/coded.py seems to hold a key'),
        (['--worker', 'data/coded.py:scrape'], 'line 1 of coded.py'),
        (['--token', 'wrong'], 'The token is not valid'),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else '',
)
async def test_bad_input_is_refused_before_anything_is_paid_for(flags, message, apify, run, tmp_path):
    files = {
        'bad.json': '[{"url": "http://127.0.0.1/", ',
        'posts.csv': 'url,method\nhttp://127.0.0.1/,POST\n',
        'keyed.py': f"import os\nos.environ['SHOP_KEY']\n{SIMPLE}",
        'loud.py': "import os\nraise ValueError(os.environ['SHOP_KEY'])",
        '.env': 'SHOP_KEY=hunter-2',
        'data/coded.py': f"PASSWORD = 'hunter-2!'\n{SIMPLE}",
        'large.bin': b'\xff' * 2_400_000,
    }
    write(tmp_path, files)
    error = (await run(*flags, env={'SHOP_KEY': 'hunter-2'}, status=1)).stderr
    assert message in error
    assert ('hunter' in error, apify.writes) == (False, [])


@pytest.mark.parametrize(
    ('flags', 'message'),
    [
        (['--each', 'echo {}'], 'programs of --each'),
        (['--command', 'cat'], 'programs of --command'),
        (['--worker', 'scrape.py:scrape'], '--on-apify needs a token: set APIFY_TOKEN, or run `apify login`'),
    ],
)
def test_a_command_or_a_missing_token_is_refused(flags, message, cli, command):
    done = cli('run', *flags, *command[3:])
    assert (done.returncode, message in done.stderr) == (1, True)


@pytest.mark.parametrize('flag', ['--env', '--include'])
def test_what_only_apify_needs_is_refused_for_an_actor(flag, cli, url_file):
    done = cli('run', '--worker', 'me/actor', '--urls', url_file(URLS), flag, 'PATH')
    assert (done.returncode, f'{flag} works only with --on-apify' in done.stderr) == (1, True)


@pytest.mark.parametrize('faults', [['lost'], ['refused', 'lost'], ['refused'] * builds.SENDS_MAX], ids=' '.join)
async def test_a_create_or_a_build_is_looked_for_before_it_is_sent_again(faults, apify):
    api = Api(apify.url, os.environ['APIFY_TOKEN'], lag_secs=0)
    other = await builds.create_actor(api, 'other', {})
    await builds.start_build(api, other)
    apify.calls.clear()
    apify.faults = {'actors': [*faults], 'builds': [*faults]}
    made = await asyncio.gather(
        builds.create_actor(api, 'new', {}), builds.start_build(api, other), return_exceptions=True
    )
    assert len(apify.writes) == 2 * len(faults)
    if 'lost' in faults:
        assert (made[0]['name'], made[1]['buildNumber']) == ('new', '0.1.2')
    else:
        assert list(map(type, made)) == [ApiError, ApiError]
    assert len(apify.actors) == len(apify.builds) == 1 + ('lost' in faults)


async def test_an_actor_that_another_job_has_just_created_is_taken(apify):
    api = Api(apify.url, os.environ['APIFY_TOKEN'])
    first, second = await asyncio.gather(*(builds.create_actor(api, 'same', {}) for _ in range(2)))
    assert first['id'] == second['id']


async def test_code_that_another_job_uploads_at_the_same_time_is_not_run(apify, run, constants):
    constants['spawn_workers.apify_api.builds.TAG_LAG_SECS_MAX'] = 0.2
    apify.before_build = lambda version: version.update(buildTag='code-of-another-job')
    assert 'run this again' in (await run(status=1)).stderr
    assert apify.starts == []


async def test_a_build_that_was_left_by_ctrl_c_is_waited_for(apify, run, spawn, command, tmp_path):
    apify.may_finish.clear()
    process = spawn(*command)
    await eventually(lambda: any(path.startswith('actor-builds/') for _, path in apify.calls))
    process.send_signal(signal.SIGINT)
    assert 'the same command will use it' in await ended(process)

    apify.calls.clear()
    again = asyncio.create_task(run())
    await eventually(lambda: any(path.startswith('actor-builds/') for _, path in apify.calls))
    apify.may_finish.set()
    await again
    assert (len(apify.builds), column(tmp_path / 'rows.jsonl', 'input')) == (1, URLS)


@pytest.mark.parametrize('key', ['key-a', 'key-b'])
async def test_the_printed_command_resumes_the_job_with_todays_key(key, apify, spawn, shell, command, held, tmp_path):
    urls = items(0, 'slow', 2)
    write(tmp_path, {'scrape.py': HOLDING.format(place=str(held), project='a'), 'urls.txt': '\n'.join(urls)})
    flags = '--env', 'SHOP_KEY', '--include', 'urls.txt', '--workers', 1, '--split-strategy', 'even', '--batch-size', 1
    process = spawn(*command, *flags, env={'SHOP_KEY': 'key-a'})
    await eventually(lambda: list(held.glob('at-*')))
    process.send_signal(signal.SIGINT)
    output, folder = await ended(process), job_folder(tmp_path)

    (held / 'hold').unlink()
    done = await asyncio.to_thread(shell, f'SHOP_KEY={key} {said("Resume", output)}')
    assert 'Complete:' in done.stdout, done.stderr
    rows = [(row['input'], row['key']) for row in rows_in(tmp_path / 'rows.jsonl')]
    assert rows == list(zip(urls, ['a', key[-1], key[-1]], strict=True))
    assert job_folder(tmp_path) == folder
    assert len(apify.builds) - 1 == ('came from build 0.1.1' in done.stderr) == (key == 'key-b')


async def test_other_jobs_leave_a_running_job_its_code(apify, run, spawn, shell, command, held, tmp_path):
    code = {project: HOLDING.format(place=str(held), project=project) for project in ('a', 'b', 'edited')}
    write(tmp_path, {'scrape.py': code['a'], 'urls.txt': '\n'.join(items('slow', 1)), 'b/scrape.py': code['b']})
    process = spawn(*command, '--workers', 1, '--split-strategy', 'even', '--batch-size', 1)
    await eventually(lambda: list(held.glob('at-*')))

    write(tmp_path, {'scrape.py': code['edited']})
    line = f'{Path(sys.executable).with_name("spawn-workers")} run --worker scrape.py:scrape --on-apify --out -'
    for project, cwd in (('b', tmp_path / 'b'), ('edited', tmp_path)):
        done = await asyncio.to_thread(shell, f'{line} --input-urls {URLS[0]}', cwd)
        assert json.loads(done.stdout)['project'] == project
    (held / 'hold').unlink()
    await ended(process)
    assert (column(tmp_path / 'rows.jsonl', 'project'), len(apify.actors)) == (['a', 'a'], 2)


async def test_each_worker_is_a_run(apify, spawn, command, held, record, tmp_path):
    urls = items(*(f'{number}/slow' for number in range(4)))
    write(tmp_path, {'scrape.py': HOLDING.format(place=str(held), project='a'), 'urls.txt': '\n'.join(urls)})
    process = spawn(*command, '--workers', 4)
    await eventually(lambda: len(list(held.glob('at-*'))) == 4)
    assert len(apify.starts) == 4
    (held / 'hold').unlink()
    assert 'Complete:' in await ended(process)


async def test_a_setup_params_and_requests_reach_the_function(apify, run, tmp_path):
    code = """
def scrape(url, context):
    return {'seen': [context.resource, dict(context.params), context.request.method, context.user_data]}
"""
    write(tmp_path, {'scrape.py': code, 'tools.py': "def client():\n    yield 'a client'"})
    write(tmp_path, {'urls.txt': json.dumps({'url': URLS[0], 'method': 'POST', 'userData': {'sku': '7'}})})
    for day in ('monday', 'friday'):
        await run('--setup', 'tools.py:client', '--param', f'day={day}', '--param', 'limit=5')
        seen = ['a client', {'day': day, 'limit': '5'}, 'POST', {'sku': '7'}]
        assert column(tmp_path / 'rows.jsonl', 'seen') == [seen]
    assert len(apify.builds) == 1


async def test_adding_to_a_result_runs_only_what_it_lacks(apify, run, record, tmp_path):
    await run('--limit', 2)
    (path := tmp_path / 'rows.jsonl').write_text(path.read_text().splitlines(keepends=True)[0])
    await run('--skip-done')
    assert (column(path, 'input'), record('SUMMARY')['items']['total']) == (URLS, 2)


async def test_the_manuals_example(apify, shell, tmp_path, monkeypatch):
    monkeypatch.setenv('PATH', f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}')
    write(tmp_path, {'shop.py': SIMPLE, 'urls.txt': URLS[0]})
    [example] = (block for block in blocks_of('run-on-apify.md') if block.heading == 'In one command')
    done = await asyncio.to_thread(shell, example.text)
    assert (done.returncode, column(tmp_path / 'rows.csv', 'input')) == (0, URLS[:1])


async def test_links_rates_and_concurrency_work(apify, run, tmp_path):
    code = """
import threading

BOTH = threading.Barrier(2, timeout=60)

def scrape(url, context):
    if not url.endswith('next'):
        BOTH.wait()
        context.follow(f'{url}/next')
    return {}
"""
    write(tmp_path, {'scrape.py': code})
    rates = '--max-requests-per-minute', 6000, '--max-requests-per-minute-per-host', 6000
    await run('--limit', 2, '--workers', 1, '--split-strategy', 'even', '--concurrency', 2, *rates)
    assert sorted(column(tmp_path / 'rows.jsonl', 'input')) == items(0, '0/next', 1, '1/next')


async def test_a_function_of_a_module_goes_to_apify_from_python(apify, tmp_path, monkeypatch):
    write(
        tmp_path, {'shop_on_apify.py': "def scrape(url): return {'brand': open('brand.txt').read()}", 'brand.txt': 'B'}
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv('SHOP_KEY', 'hunter-2')
    function = __import__('shop_on_apify').scrape
    keywords = {'on_apify': True, 'include': Path('brand.txt'), 'env': 'SHOP_KEY'}
    result = await spawn_workers.run_async(worker=function, urls=URLS[:1], **keywords)
    assert (result.summary.is_complete, list(result.rows())) == (True, [{'input': URLS[0], 'brand': 'B'}])
    assert [each['name'] for each in apify.builds[0]['version']['envVars']] == ['SHOP_KEY', 'SPAWN_WORKERS_MASKED']


def test_python_values_that_cannot_be_uploaded_are_refused():
    notebook = {'__name__': '__main__'}
    exec(SIMPLE, notebook)
    for keywords, message in (
        ({'worker': notebook['scrape']}, 'worker must be a function at the top of a module'),
        ({'worker': lambda url: {}}, 'worker must be a function at the top of a module'),
        ({'worker': 'a.py:b', 'setup': lambda: iter([1])}, 'setup must be a function at the top of a module'),
        ({'worker': 'a.py:b', 'env': {'KEY': 'hunter-2'}}, 'env must be a list of names'),
    ):
        with pytest.raises(spawn_workers.JobError, match=message):
            spawn_workers.run(urls=URLS, on_apify=True, **keywords)
