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
import subprocess
import sys
from pathlib import Path

import pytest
from support.manual import PAGES, ROOT, Examples, blocks_of
from support.results import job_folder, rows_in, urls_in

from spawn_workers.settings import Settings

NOT_RUN = {
    ('README.md', 'Try it'): 'They install the project and start these tests, as CI does. The demo has its own test.',
    ('architecture.md', 'Tests'): 'They start the simulation, which is a test itself, and takes long on many seeds.',
    ('on-apify.md', 'A function on Apify'): 'It needs an API that builds, so `test_function_on_apify.py` runs it.',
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
def dead_link(urls, url_file):
    """A further line of `urls.txt`."""
    url_file([*urls, link := f'{urls[0]}/gone?status=404'])
    return link


@pytest.fixture
def scraper_on_apify(platform, tmp_path, monkeypatch):
    """An embedded platform stands in for Apify, and has an Actor `my-scraper` that takes `startUrls`."""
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


@runs_examples('README.md', 'A function', 'A command', 'An Actor')
@pytest.mark.external
async def test_the_three_kinds_of_worker(examples, scraper_on_apify, urls, site, tmp_path):
    await asyncio.to_thread(examples.run)
    assert {row['input']: row['title'] for row in rows_in(tmp_path / 'titles.csv')} == {u: site.title(u) for u in urls}
    assert [site.title(row['input']) in row['stdout'] for row in rows_in(tmp_path / 'pages.jsonl')] == [True] * 3
    assert urls_in(tmp_path / 'local.jsonl') == urls_in(tmp_path / 'remote.csv') == urls


@runs_examples('functions.md', 'A first job')
def test_a_function(examples, urls, site, tmp_path):
    _, printing, *_ = examples.run()
    assert site.hit_counts(urls) == [2] * 3
    assert inputs_in(tmp_path / 'sizes.csv') == urls
    assert sorted(json.loads(line)['input'] for line in printing.stdout.splitlines()) == urls


@runs_examples('functions.md', 'Going faster')
def test_finding_the_concurrency(examples, urls, record, tmp_path):
    (tmp_path / 'pages.py').write_text('def measure(url): return {}')
    examples.run()
    assert inputs_in(tmp_path / 'sizes.csv') == urls
    assert 'too short to find a limit' in record('SUMMARY')['concurrency']['message']


@runs_examples('made-actors.md', 'An Actor from a function')
def test_a_made_actor(examples, urls, tmp_path):
    (tmp_path / 'pages.py').write_text('def measure(url): return {}')
    examples.run()
    assert inputs_in(tmp_path / 'sizes.csv') == urls


@runs_examples('functions.md', 'Trying it out', 'The context', 'A browser or a client for each worker')
def test_trying_out_and_the_context(examples, urls, site, tmp_path):
    (tmp_path / 'pages.py').write_text("def measure(url): print('measuring', url)")
    site.files[f'{site.title(examples.base_url)}/orders'] = b'{"has_more": false, "results": [{"id": 7}]}'
    tried, limited, *_ = examples.run()
    assert (tried.stdout.count('measuring'), limited.stderr.count('measuring')) == (2, 2)
    assert [row['id'] for row in rows_in(tmp_path / 'orders.jsonl')] == [7]
    assert site.visits_to([f'{examples.base_url}/orders'])[0].headers['x-key'] == 'demo'
    assert inputs_in(tmp_path / 'shared.csv') == urls


@runs_examples('commands.md', 'One item at a time: `--each`')
def test_a_command_for_each_item(examples, urls, site, tmp_path):
    examples.run()
    assert site.title(urls[0]) in (tmp_path / '1.html').read_text()


@runs_examples('commands.md', 'Many items at a time: `--command`')
def test_a_script(examples, urls, dead_link, record, tmp_path):
    examples.run()
    assert (urls_in(tmp_path / 'rows.jsonl'), dead_links(record)) == (urls, [dead_link])


@runs_examples('commands.md', 'A Scrapy spider')
@pytest.mark.external
def test_a_scrapy_spider(scrapy, examples, urls, dead_link, record, site, tmp_path):
    examples.run()
    assert {row['url']: row['title'] for row in rows_in(tmp_path / 'titles.jsonl')} == {u: site.title(u) for u in urls}
    assert dead_links(record) == [dead_link]


@runs_examples('commands.md', 'A Crawlee script')
@pytest.mark.external
def test_a_crawlee_script(examples, urls, dead_link, record, tmp_path):
    examples.run()
    assert (urls_in(tmp_path / 'titles.jsonl'), dead_links(record)) == (urls, [dead_link])


@runs_examples('commands.md', 'A tool that exits 1 for a dead link')
def test_a_tool_that_exits_1(examples, urls, dead_link, shell, url_file, record, tmp_path, monkeypatch):
    (tmp_path / 'linkcheck').write_text(LINK_CHECKER)
    (tmp_path / 'linkcheck').chmod(0o755)
    monkeypatch.setenv('PATH', f'{tmp_path}{os.pathsep}{os.environ["PATH"]}')
    [done] = examples.run()
    assert (urls_in(tmp_path / 'links.jsonl'), record('SUMMARY')['runs']['failed']) == (sorted([*urls, dead_link]), 0)

    url_file([f'{urls[0]}/crash'])
    shell(f'{done.args} --max-retries 0')
    assert record('SUMMARY')['runs']['failed']


@runs_examples('actors.md', 'Use an Actor as it is')
async def test_an_actor_as_it_is(examples, scraper_on_apify, urls, tmp_path):
    await asyncio.to_thread(examples.run)
    assert urls_in(tmp_path / 'rows.csv') == urls


@runs_examples('actors.md', 'Write an Actor as a worker', 'Permissions')
def test_an_actor_that_is_written_as_a_worker(examples, urls, cli, tmp_path):
    examples.run()
    assert urls_in(tmp_path / 'rows.jsonl') == urls
    (tmp_path / 'my-worker/INPUT_SCHEMA.json').write_text(f'{{"properties": {examples.take("json")}}}')
    done = cli('run', '--worker', './my-worker', '--urls', 'urls.txt', '--dry-run')
    assert (done.returncode, 'Warning' in done.stderr) == (0, False)


@runs_examples('actors.md', 'Start a job from another Actor')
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


@runs_examples(
    'tasks.md',
    'Common tasks',
    'Redo what failed',
    'Run nightly',
    'Join results to a spreadsheet',
    'Crawl a sitemap',
    'Crawl a site from its home page',
    'Crawl politely',
    'Guard against captchas',
    'Run search terms',
)
def test_the_tasks(examples, urls, dead_link, site, tmp_path):
    base, terms = examples.base_url, ['007', 'tea & "cake"']
    (tmp_path / 'terms.txt').write_text('\n'.join(terms))
    (tmp_path / 'products.csv').write_text(f'sku,page\n01,{urls[0]}\n')
    sitemap = f'<urlset>{"".join(f"<url><loc>{url}</loc></url>" for url in urls)}</urlset>'
    home = '<a href="a.html#top">A</a> <a href="index.html">Home</a> <a href="//127.0.0.2:9/b.html">Away</a>'
    for name, content in (('urls.txt', '\n'.join(urls)), ('sitemap.xml', sitemap), ('index.html', home)):
        site.files[f'{site.title(base)}/{name}'] = content.encode()

    examples.run()

    for name in ('rows.jsonl', 'nightly.csv', 'pages.jsonl', 'polite.csv', 'gentle.jsonl', 'titles.csv'):
        assert inputs_in(tmp_path / name) == urls, name
    assert [(row['sku'], row['input']) for row in rows_in(tmp_path / 'joined.csv')] == [('01', urls[0])]
    assert inputs_in(tmp_path / 'site.csv') == [f'{base}/a.html', f'{base}/index.html']
    assert inputs_in(tmp_path / 'found.csv') == terms


@runs_examples('python-api.md', 'The Python API')
def test_the_python_api(examples, tmp_path):
    base, code = examples.base_url, examples.take('python')
    printed = subprocess.check_output([sys.executable, '-c', code], cwd=tmp_path, text=True, timeout=120)
    assert sorted(printed.split()) == ['SUCCEEDED', *[f'{base}/a'] * 2, *[f'{base}/b'] * 2]


@runs_examples('python-api.md', 'Tables')
def test_tables(examples, tmp_path):
    printed = subprocess.check_output([sys.executable, '-c', examples.take('python')], cwd=tmp_path, text=True)
    assert printed.split() == ['sku', 'link', 'length', 'error']


@runs_examples('local-runs.md', 'What became of one item')
def test_the_story_of_an_item(examples, cli, shell, tmp_path):
    line = examples.take('sh').strip()
    *_, folder, url = shlex.split(line)
    cli('run', '--each', 'echo', '--input-urls', url)
    job_folder(tmp_path).rename(tmp_path / folder)
    assert shell(line).stdout.strip().startswith('Done')


@runs_examples('local-runs.md', 'An Actor that calls spawn-workers')
@pytest.mark.external
def test_the_command_that_runs_a_parent(examples, tmp_path):
    shutil.copytree(ROOT / 'examples/parent', tmp_path / 'parent')
    shutil.copytree(ROOT / 'examples/python-worker', tmp_path / 'my-worker')
    given = {'startUrl': f'{examples.base_url}?links=2', 'workerCount': 1}
    given |= {'spawnWorkersActorId': 'you/spawn-workers', 'workerActorId': 'you/python-worker'}
    (tmp_path / 'input.json').write_text(json.dumps(given))
    examples.run()
    assert urls_in(tmp_path / 'rows.jsonl') == [f'{examples.base_url}/{index}' for index in range(2)]


@runs_examples('local-runs.md', '`apify run`')
@pytest.mark.external
def test_the_input_for_apify_run(examples, tmp_path):
    """`apify run` starts this module. `test_as_actor.py` goes through apify-cli itself."""
    storage, url = tmp_path / 'storage', examples.base_url
    files = {'key_value_stores/default/INPUT': examples.take('json'), 'datasets/urls/000000001': f'{{"url": "{url}"}}'}
    for name, text in files.items():
        (path := storage / f'{name}.json').parent.mkdir(parents=True)
        path.write_text(text)
    subprocess.run([sys.executable, '-m', 'spawn_workers'], cwd=tmp_path, check=True, timeout=120)
    assert [json.loads(path.read_text())['url'] for path in storage.glob('datasets/results/0*.json')] == [url]


@runs_examples('lists.md', 'Sources')
def test_an_inline_list(examples, cli, site, tmp_path):
    base = examples.base_url
    site.files[f'{site.title(base)}/urls.txt'] = f'{base}/b'.encode()
    (tmp_path / 'input.json').write_text(examples.take('json'))
    cli('run', '--input', 'input.json', '--each', 'echo', '--out', 'rows.jsonl')
    assert inputs_in(tmp_path / 'rows.jsonl') == [f'{base}/a', f'{base}/b']


@runs_examples('lists.md', 'Other columns')
def test_the_columns_of_a_list(examples, cli, tmp_path):
    (tmp_path / 'list.csv').write_text(examples.take('csv'))
    (tmp_path / 'w.py').write_text('def f(url, context): return {}')
    cli('run', '--worker', 'w.py:f', '--urls', 'list.csv', '--attach-item-as', 'item', '--out', 'rows.jsonl')
    assert [row['item'] for row in rows_in(tmp_path / 'rows.jsonl')] == [json.loads(examples.take('json'))]


@runs_examples('deploying.md', 'A first trial')
def test_the_input_of_the_first_trial(examples):
    """It needs Apify's own scraper, so it is only parsed. `test_input_form.py` gives it to Apify's validator."""
    assert not list(Settings.parse(json.loads(examples.take('json'))).warnings())


@runs_examples('worker-api.md', 'A complete worker', '`MemoryProbe`')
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

    pipeline = [sys.executable, ROOT / 'tests/memory/queue_pipeline.py', '0']
    warning = subprocess.run(pipeline, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert without_numbers(examples.take('text')) in without_numbers(warning)


def without_numbers(text):
    return re.sub(r'\d[\d,.]*', 'N', text)
