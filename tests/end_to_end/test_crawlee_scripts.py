"""A Crawlee script as the command, with real Crawlee."""

import sys

import pytest
from support.results import job_folder, rows_in

pytestmark = pytest.mark.external

PYTHON = """
import asyncio, json, sys
from crawlee.crawlers import ParselCrawler

async def main():
    crawler = ParselCrawler()

    @crawler.router.default_handler
    async def handle(context):
        await context.push_data({'url': context.request.url, 'title': context.selector.css('title::text').get()})

    await crawler.run(sys.stdin.read().split())
    if '--print' in sys.argv:
        print(json.dumps([row | {'title': 'printed'} for row in (await crawler.get_data()).items], indent=2))

asyncio.run(main())
"""
JAVASCRIPT = """
import { readFileSync } from 'node:fs';
import { CheerioCrawler } from '@crawlee/cheerio';

const requestHandler = ({ request, $, pushData }) => pushData({ url: request.url, title: $('title').text() });
await new CheerioCrawler({ requestHandler }).run(readFileSync(0, 'utf8').trim().split('\\n'));
"""


@pytest.mark.parametrize('command', [f'{sys.executable} crawl.py', 'node crawl.mjs'], ids=['python', 'javascript'])
def test_the_default_dataset_is_the_rows_and_the_users_storage_is_left_alone(
    command, request, cli, site, url_file, tmp_path
):
    (tmp_path / 'crawl.py').write_text(PYTHON)
    (tmp_path / 'crawl.mjs').write_text(JAVASCRIPT)
    if command.startswith('node'):
        (tmp_path / 'node_modules').symlink_to(request.getfixturevalue('js_worker') / 'node_modules')
    (own := tmp_path / 'storage/datasets/default/000000001.json').parent.mkdir(parents=True)
    own.write_text('{"url": "mine"}')
    urls, env = site.urls(12), dict.fromkeys(('CRAWLEE_STORAGE_DIR', 'APIFY_LOCAL_STORAGE_DIR'), 'storage')

    done = cli('run', '--command', command, '--urls', url_file(urls), '--out', 'rows.jsonl', env=env)

    assert done.returncode == 0, done.stdout + done.stderr
    rows = sorted((row['url'], row['title']) for row in rows_in(tmp_path / 'rows.jsonl'))
    assert rows == [(url, site.title(url)) for url in sorted(urls)]
    assert (site.hit_counts(urls), own.read_text()) == ([1] * 12, '{"url": "mine"}')
    assert 'not a JSON object' not in done.stderr
    assert not list(job_folder(tmp_path).glob('files/*/datasets/default/0*.json'))


def test_a_script_that_prints_its_rows_last_gives_only_those(cli, site, url_file, tmp_path):
    (tmp_path / 'crawl.py').write_text(PYTHON)
    cli('run', '--command', f'{sys.executable} crawl.py --print', '--urls', url_file(site.urls(4)), '--out', 'a.json')
    assert [row['title'] for row in rows_in(tmp_path / 'a.json')] == ['printed'] * 4
