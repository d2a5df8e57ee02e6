"""Runs every example of the manual. The examples are taken from the pages, so they cannot go stale.

A test names the sections whose examples it runs with `@runs_examples`, and fails if it leaves one of their blocks
unused. `test_every_example_has_a_test` fails for a block in any other section.
"""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from support.manual import PAGES, ROOT, Examples, blocks_of
from support.results import job_folder, rows_in, urls_in

from spawn_workers.settings import Settings

NOT_RUN = {
    ('README.md', 'Install and test'): 'They install the project and start these tests, as CI does.',
    ('run-on-apify.md', 'In one command'): 'It needs an API that builds, so `test_function_on_apify.py` runs it.',
}
"""The sections whose examples no test runs, each with the reason."""

TESTED = set()
"""The sections whose examples a test runs. A section is a page's name and a heading."""

STARTS_FROM_URLS = """
import asyncio
from apify import Actor

async def main():
    async with Actor:
        await Actor.push_data([{'url': each['url']} for each in (await Actor.get_input())['startUrls']])

asyncio.run(main())
"""
LINK_CHECKER = """#!/bin/sh
code=0
while read -r url; do
    case $url in *crash) exit 2 ;; *404) code=1 ;; esac
    echo "{\\"url\\": \\"$url\\"}"
done
exit $code
"""


def runs_examples(page, *headings):
    """Give a test the fixture `examples`, which has the blocks under these headings."""
    TESTED.update((page, heading) for heading in headings)
    return pytest.mark.parametrize('examples', [(page, *headings)], indirect=True, ids=[page])


@pytest.fixture
def examples(request, site, shell, tmp_path, monkeypatch):
    monkeypatch.setenv('PATH', f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}')
    (tmp_path / 'examples').symlink_to(ROOT / 'examples')
    made = Examples(request.param, site.urls(1)[0], tmp_path, shell)
    yield made
    assert not made.unused, 'The test has not used all the examples that it names.'


@pytest.fixture
def urls(site, url_file):
    """The pages in `urls.txt`."""
    url_file(listed := site.urls(3))
    return listed


@pytest.fixture
def shop(tmp_path):
    """The function of the first job, which other pages use too."""
    (tmp_path / 'shop.py').write_text(blocks_of('first-job.md')[0].text)


@pytest.fixture
def dead_link(urls, url_file):
    """A further line of `urls.txt`."""
    url_file([*urls, link := f'{urls[0]}/gone?status=404'])
    return link


@pytest.fixture
def scraper_on_apify(platform, tmp_path, monkeypatch):
    """An emulator stands in for Apify, and has an Actor `my-scraper` that takes `startUrls`."""
    (folder := tmp_path / 'my-scraper').mkdir()
    (folder / 'main.py').write_text(STARTS_FROM_URLS)
    field = {'title': 'URLs', 'description': 'URLs.', 'type': 'array', 'editor': 'requestListSources'}
    schema = {'title': 'Input', 'type': 'object', 'schemaVersion': 1, 'properties': {'startUrls': field}}
    (folder / 'INPUT_SCHEMA.json').write_text(json.dumps(schema))
    platform.add_actor(folder)
    monkeypatch.setenv('APIFY_TOKEN', platform.token)
    monkeypatch.setenv('APIFY_API_BASE_URL', platform.url)


@pytest.fixture
def scrapy():
    """Without Scrapy the test is skipped, except in CI."""
    if not (Path(sys.executable).with_name('scrapy').exists() or shutil.which('scrapy')):
        (pytest.fail if os.environ.get('CI') else pytest.skip)('This test needs Scrapy.')


def inputs_in(path):
    return sorted(row['input'] for row in rows_in(path))


def dead_links(record):
    return [each['url'] for each in record('FAILURES')['itemsWithoutRows'] if '404' in each['reason']]


def test_every_example_has_a_test():
    sections = {(page, block.heading) for page in PAGES for block in blocks_of(page)}
    assert sections - TESTED == NOT_RUN.keys()


@runs_examples('README.md', '', 'Three ways to use the Actor')
def test_the_readme(examples, apify_cli, shell, tmp_path):
    """Its commands are pasted into a copy of the project, whose example site is on a free port."""
    with socket.create_server(('127.0.0.1', 0)) as listener:
        port = str(listener.getsockname()[1])
    copy, ignored = tmp_path / 'project', shutil.ignore_patterns('node_modules', '__pycache__', '*.egg-info')
    for name in ('src', 'examples', '.actor'):
        shutil.copytree(ROOT / name, copy / name, ignore=ignored)
    shutil.copy(ROOT / 'INPUT_SCHEMA.json', copy)
    (copy / '.venv').symlink_to(sys.prefix)
    for path in filter(Path.is_file, (copy / 'examples').iterdir()):
        path.write_text(path.read_text().replace('8765', port))
    assert examples.take('python') == (ROOT / 'examples/titles.py').read_text()
    serve, first = examples.take('sh').replace('8765', port).splitlines()
    with subprocess.Popen(f'exec {serve.removesuffix("&")}', shell=True, cwd=copy) as server:
        try:
            assert without_ids(shell(first, cwd=copy).stdout.strip()) == without_ids(examples.take('text').strip())
            assert shell(examples.take('sh'), cwd=copy).returncode == 0
            subprocess.run(
                examples.take('sh').replace('npx --yes apify-cli', str(apify_cli)), shell=True, cwd=copy, check=True
            )
        finally:
            server.terminate()
    stored = [json.loads(path.read_text()) for path in copy.glob('storage/datasets/default/0*.json')]
    for rows in (rows_in(copy / 'titles.csv'), rows_in(copy / 'rows.jsonl'), stored):
        assert sorted(row['title'] for row in rows) == ['Copper kettle', 'Oak lamp']


def without_ids(text):
    """Leave out what differs from job to job: the port, the time, the folder's name and the way to the program."""
    return re.sub(r':\d+/|in [\d.]+ s|\d{8}-\d{6}-\w+|\S*\.venv/bin/', '', text)


@runs_examples('first-job.md', 'Write the worker', 'Try it, then run it', 'Use a spreadsheet as the list')
def test_the_first_job(examples, urls, site, tmp_path):
    (tmp_path / 'products.csv').write_text(f'sku,page\n01,{urls[0]}\n')
    tried, *_ = examples.run()
    assert (tried.stdout.count('Row: '), site.hit_counts(urls)) == (2, [3, 2, 1])
    assert {row['input']: row['title'] for row in rows_in(tmp_path / 'titles.csv')} == {u: site.title(u) for u in urls}
    header, row = openpyxl.load_workbook(tmp_path / 'joined.xlsx').active.values
    assert (dict(zip(header, row, strict=True))['sku'], row[header.index('input')]) == ('01', urls[0])


@runs_examples('set-the-pace.md', 'Go faster', 'Limit the rate')
def test_the_pace(examples, shop, urls, site, tmp_path):
    fast, _ = examples.run()
    assert inputs_in(tmp_path / 'fast.csv') == inputs_in(tmp_path / 'polite.csv') == urls
    assert 'too short to find a limit' in fast.stdout and site.hits['/robots.txt']


@runs_examples('run-on-apify.md', 'As an Actor of your own')
def test_a_made_actor(examples, shop, urls, tmp_path):
    examples.run()
    assert inputs_in(tmp_path / 'made.csv') == urls


@runs_examples('write-a-function.md', 'The context', 'A browser or a client for each worker')
def test_the_context_and_a_setup(examples, urls, site, tmp_path):
    site.files[f'{site.title(examples.base_url)}/orders'] = b'{"has_more": false, "results": [{"id": 7}]}'
    examples.run()
    assert [row['id'] for row in rows_in(tmp_path / 'orders.jsonl')] == [7]
    assert site.visits_to([f'{examples.base_url}/orders'])[0].headers['x-key'] == 'demo'
    assert inputs_in(tmp_path / 'shared.csv') == urls


@runs_examples('use-a-command.md', 'Once for each item')
def test_a_command_for_each_item(examples, urls, site, tmp_path):
    examples.run()
    assert site.title(urls[0]) in (tmp_path / '1.html').read_text()


@runs_examples('use-a-command.md', 'Once for many items')
def test_a_script(examples, urls, dead_link, record, tmp_path):
    examples.run()
    assert (urls_in(tmp_path / 'rows.jsonl'), dead_links(record)) == (urls, [dead_link])


@runs_examples('use-a-command.md', 'A Scrapy spider')
@pytest.mark.external
def test_a_scrapy_spider(scrapy, examples, urls, dead_link, record, site, tmp_path):
    examples.run()
    assert {row['url']: row['title'] for row in rows_in(tmp_path / 'titles.jsonl')} == {u: site.title(u) for u in urls}
    assert dead_links(record) == [dead_link]


@runs_examples('use-a-command.md', 'A Crawlee script')
@pytest.mark.external
def test_a_crawlee_script(examples, urls, dead_link, record, tmp_path):
    examples.run()
    assert (urls_in(tmp_path / 'titles.jsonl'), dead_links(record)) == (urls, [dead_link])


def test_a_tool_that_exits_1(urls, dead_link, cli, url_file, record, tmp_path):
    (tmp_path / 'linkcheck').write_text(LINK_CHECKER)
    [ending] = re.findall('append `(.*?)`', ' '.join(PAGES['use-a-command.md'].read_text().split()))
    command = 'run', '--command', f'sh linkcheck {ending}', '--urls', 'urls.txt', '--out', 'links.jsonl'
    cli(*command)
    assert (urls_in(tmp_path / 'links.jsonl'), record('SUMMARY')['runs']['failed']) == (sorted([*urls, dead_link]), 0)

    url_file([f'{urls[0]}/crash'])
    cli(*command, '--max-retries', 0)
    assert record('SUMMARY')['runs']['failed']


@runs_examples('use-an-actor.md', 'Any scraper, as it is')
async def test_an_actor_as_it_is(examples, scraper_on_apify, urls, tmp_path):
    await asyncio.to_thread(examples.run)
    assert urls_in(tmp_path / 'rows.csv') == urls


@runs_examples('use-an-actor.md', 'An Actor written as a worker')
def test_an_actor_that_is_written_as_a_worker(examples, urls, cli, tmp_path):
    examples.run()
    assert urls_in(tmp_path / 'rows.jsonl') == urls
    (tmp_path / 'my-worker/INPUT_SCHEMA.json').write_text(f'{{"properties": {examples.take("json")}}}')
    done = cli('run', '--worker', './my-worker', '--urls', 'urls.txt', '--dry-run')
    assert (done.returncode, 'Warning' in done.stderr) == (0, False)


@runs_examples('deploy.md', 'Call it from another Actor')
async def test_the_calls_from_another_actor(js_worker, examples, platform, client, tmp_path):
    for language, file in (('python', 'main.py'), ('js', 'main.js')):
        (parent := tmp_path / language).mkdir()
        (parent / file).write_text(examples.take(language))
        if language == 'js':
            (parent / 'package.json').write_text('{"type": "module"}')
            (parent / 'node_modules').symlink_to(js_worker / 'node_modules')
        assert await pages_printed_by(parent, examples.base_url, platform, client) == ['a', 'b']


async def pages_printed_by(parent, base_url, platform, client):
    parent_id, *_ = map(platform.add_actor, (parent, ROOT, ROOT / 'examples/python-worker'))
    run = await client.actor(parent_id).call(logger=None)
    log = platform.log_path(run.id).read_text()
    assert run.status == 'SUCCEEDED', log
    return sorted(re.findall(f'{base_url}/(.)$', log, re.MULTILINE))


@runs_examples('crawl.md', 'Crawl a site')
def test_a_crawl(examples, site, tmp_path):
    base = examples.base_url
    home = '<a href="a.html#top">A</a> <a href="index.html">Home</a> <a href="//127.0.0.2:9/b.html">Away</a>'
    site.files[f'{site.title(base)}/index.html'] = home.encode()
    examples.run()
    assert inputs_in(tmp_path / 'site.csv') == [f'{base}/a.html', f'{base}/index.html']


@runs_examples('run-nightly.md', 'Run nightly')
def test_a_nightly_job(examples, shop, urls, shell, site, tmp_path):
    site.files[f'{site.title(examples.base_url)}/urls.txt'] = '\n'.join(urls).encode()
    [first] = examples.run()
    second = shell(first.args)
    assert first.stdout + first.stderr + second.stdout + second.stderr == ''
    assert (inputs_in(tmp_path / 'nightly.csv'), site.hit_counts(urls)) == (urls, [1] * 3)


@runs_examples('get-what-is-missing.md', 'Guard against captchas')
def test_a_captcha(examples, shop, urls, site, tmp_path):
    site.files[site.title(urls[2])] = b'Are you a robot?'
    examples.run()
    assert inputs_in(tmp_path / 'checked.csv') == urls[:2]


@runs_examples('use-from-python.md', 'Run a job from Python')
def test_the_python_api(examples, tmp_path):
    base, code = examples.base_url, examples.take('python')
    printed = subprocess.check_output([sys.executable, '-c', code], cwd=tmp_path, text=True, timeout=120)
    assert sorted(printed.split()) == ['SUCCEEDED', *[f'{base}/a'] * 2, *[f'{base}/b'] * 2]


@runs_examples('use-from-python.md', 'Tables')
def test_tables(examples, tmp_path):
    printed = subprocess.check_output([sys.executable, '-c', examples.take('python')], cwd=tmp_path, text=True)
    assert printed.split() == ['sku', 'link', 'length', 'error']


@runs_examples('get-what-is-missing.md', 'See why')
def test_the_story_of_an_item(examples, cli, shell, tmp_path):
    line = examples.take('sh').strip()
    *_, folder, url = shlex.split(line)
    cli('run', '--each', 'echo', '--input-urls', url)
    job_folder(tmp_path).rename(tmp_path / folder)
    assert shell(line).stdout.strip().startswith('Done')


@runs_examples('lists.md', 'Formats')
def test_an_inline_list(examples, cli, site, tmp_path):
    base = examples.base_url
    site.files[f'{site.title(base)}/urls.txt'] = f'{base}/b'.encode()
    (tmp_path / 'input.json').write_text(examples.take('json'))
    cli('run', '--input', 'input.json', '--each', 'echo', '--out', 'rows.jsonl')
    assert inputs_in(tmp_path / 'rows.jsonl') == [f'{base}/a', f'{base}/b']


@runs_examples('lists.md', 'Columns')
def test_the_columns_of_a_list(examples, cli, tmp_path):
    (tmp_path / 'list.csv').write_text(examples.take('csv'))
    (tmp_path / 'w.py').write_text('def f(url, context): return {}')
    cli('run', '--worker', 'w.py:f', '--urls', 'list.csv', '--attach-item-as', 'item', '--out', 'rows.jsonl')
    assert [row['item'] for row in rows_in(tmp_path / 'rows.jsonl')] == [json.loads(examples.take('json'))]


@runs_examples('deploy.md', 'A first trial')
def test_the_input_of_the_first_trial(examples):
    """It needs Apify's own scraper, so it is only parsed. `test_input_form.py` gives it to Apify's validator."""
    assert not list(Settings.parse(json.loads(examples.take('json'))).warnings())


@runs_examples('workers.md', 'Helpers for Python Actors')
@pytest.mark.external
async def test_the_helpers_for_python_actors(examples, platform, client, tmp_path):
    examples.save_files()
    source, output = [(await client.datasets().get_or_create()).id for _ in range(2)]
    await client.dataset(source).push_items([{'url': examples.base_url}])
    given = {'inputDatasetId': source, 'outputDatasetId': output, 'offset': 0, 'limit': 1}
    run = await client.actor(platform.add_actor(tmp_path / 'my-worker')).call(run_input=given, logger=None)
    assert [row['url'] for row in (await client.dataset(output).list_items()).items] == [examples.base_url]

    written = (await client.key_value_store(run.default_key_value_store_id).get_record('MEMORY-PROBE'))['value']
    shown = json.loads(examples.take('json'))
    assert (shown.keys(), shown['formatVersion']) == (written.keys(), written['formatVersion'])
    assert len(shown['samples'][0]) == len(written['samples'][0])
