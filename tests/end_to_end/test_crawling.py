"""Real workers that give links."""

import json
import re
import shlex
import sys

import pytest
from support.results import job_folder, rows_in

SHOP = """
from urllib.request import urlopen

def scrape(url, data=None):
    links = urlopen(url).read().decode().split()
    if data:
        return {'category': data['category'], '#follow': links}
    return {'#follow': [{'url': link, 'userData': {'category': url[-1]}} if 'p/' in link else link for link in links]}
"""
CRAWL = ('run', '--worker', 'shop.py:scrape', '--urls', 'urls.txt', '--out', 'rows.jsonl')


class Shop:
    """A home page, two categories that share a product, and products that link back."""

    def __init__(self, site):
        [self.url], self._site = site.urls(1), site
        self.put('', 'c/a c/b#top mailto:sales@shop.test')
        self.put('c/a', '../p/1 ../p/2')
        self.put('c/b', '../p/2/ ../p/3 mailto:sales@shop.test')
        for number in range(1, 9):
            self.put(f'p/{number}', '../')

    def put(self, path, text):
        self._site.files[f'{self._site.title(self.url)}/{path}'] = text.encode() if isinstance(text, str) else text

    def take_hits(self):
        prefix = f'{self._site.title(self.url)}/'
        paths = sorted(visit.path.removeprefix(prefix) for visit in self._site.visits if visit.path.startswith(prefix))
        self._site.visits[:] = [visit for visit in self._site.visits if not visit.path.startswith(prefix)]
        return [path.rstrip('/') for path in paths]


@pytest.fixture
def shop(site, url_file, tmp_path):
    made = Shop(site)
    made.put('p/2/', '../../')
    url_file([f'{made.url}/'])
    (tmp_path / 'shop.py').write_text(SHOP)
    return made


def products(tmp_path):
    return sorted(re.search(r'p/(\d)', row['input'])[1] for row in rows_in(tmp_path / 'rows.jsonl'))


def test_a_nightly_crawl_fetches_only_new_products(cli, shop, record, tmp_path):
    assert cli(*CRAWL, '--skip-done').returncode == 0
    assert shop.take_hits() == ['', 'c/a', 'c/b', 'p/1', 'p/2', 'p/3']
    assert {'input': f'{shop.url}/p/3', 'category': 'b'} in rows_in(tmp_path / 'rows.jsonl')
    [skipped] = record('FAILURES')['skippedRows']
    assert (skipped['source'], skipped['text']) == (f'{shop.url}/', 'mailto:sales@shop.test')

    shop.put('c/a', '../p/1?utm_source=news ../p/4')
    assert cli(*CRAWL, '--skip-done').returncode == 0
    assert (shop.take_hits(), products(tmp_path)) == (['', 'c/a', 'c/b', 'p/4'], ['1', '2', '3', '4'])
    assert record('SUMMARY')['isComplete'] is None and 'did not look at finished pages' in record('SUMMARY')['message']

    (tmp_path / 'rows.jsonl.spawn-workers').unlink()
    cli(*CRAWL, '--skip-done')
    assert (record('SUMMARY')['isComplete'], products(tmp_path)) == (None, ['1', '2', '3', '4'])


def test_a_redo_follows_links_and_fetches_nothing_again(cli, shell, shop, record, tmp_path):
    shop.put('c/b', b'\xff')
    [redo] = re.findall(r'Redo +(.*)', cli(*CRAWL).stdout)
    assert record('FAILURES')['itemsWithoutRows'][0]['foundOn'] == f'{shop.url}/'
    shop.take_hits()
    shop.put('c/b', '../p/2/ ../p/3')
    assert shell(redo).returncode == 0
    assert (shop.take_hits(), products(tmp_path)) == (['c/b', 'p/3'], ['1', '2', '3'])


def test_a_full_list_resumes_only_with_a_higher_limit(cli, shell, shop, record, tmp_path):
    for _ in range(2):
        done = cli(*CRAWL, '--max-total-items', 4)
        assert (done.returncode, len(shop.take_hits()), record('SUMMARY')['isComplete']) == (0, 4, False)
    [resume] = re.findall(r'Resume +(.*)', done.stdout)
    assert shell(resume).returncode == 0
    assert (len(shop.take_hits()), products(tmp_path), record('SUMMARY')['isComplete']) == (2, ['1', '2', '3'], True)


def test_a_row_of_links_alone_needs_full_urls_without_receipts(cli, script, url_file, record, tmp_path):
    rows = {'a': {'#follow': ['https://shop.test/c', 'd']}, 'b': {'url': 'https://shop.test/b', '#follow': 'e'}}
    row = f'{rows!r}.get(url[-1], dict(url=url))'
    code = f'import json, sys\nfor url in sys.stdin.read().split(): print(json.dumps({row}))'
    urls = url_file(['https://shop.test/a', 'https://shop.test/b'])
    cli('run', '--command', f'python -c {shlex.quote(code)}', '--urls', urls, '--workers', 1, '--out', 'rows.jsonl')
    assert sorted(row['url'][-1] for row in rows_in(tmp_path / 'rows.jsonl')) == ['b', 'c', 'e']
    assert 'relative' in json.dumps(record('FAILURES')['skippedRows'])
    assert (record('SUMMARY')['itemsUnchecked'], record('SUMMARY')['isComplete']) == (1, None)


def test_plain_items_are_followed_as_text(cli, url_file, tmp_path):
    (tmp_path / 'terms.py').write_text(
        'def more(term):\n    return {"n": len(term), "#follow": [term[1:] or "tea", 7]}'
    )
    cli('run', '--worker', 'terms.py:more', '--urls', url_file(['tea']), '--plain-items', '--out', 'rows.jsonl')
    assert sorted(row['input'] for row in rows_in(tmp_path / 'rows.jsonl')) == ['7', 'a', 'ea', 'tea']


EVERY_PAGE = """
import os

def scrape(url):
    number = int(url.rsplit('/', 1)[1])
    if os.path.exists(f'down-{number}'):
        raise OSError('down')
    return {'n': number, '#follow': [str(child) for child in (2 * number, 2 * number + 1) if child < 16]}
"""


@pytest.mark.parametrize(('limit', 'early_rows'), [((), 8), (('--max-total-items', 4), 6), (('--max-depth', 1), 2)])
def test_skip_done_takes_up_the_links_that_a_crawl_left_open(limit, early_rows, cli, url_file, record, tmp_path):
    (tmp_path / 'shop.py').write_text(EVERY_PAGE)
    url_file(['https://shop.test/1'])
    (tmp_path / 'down-3').touch()
    for _ in range(2):
        cli(*CRAWL, '--skip-done', '--max-retries', 0, *limit)
        assert record('SUMMARY')['isComplete'] is False
    assert len(rows_in(tmp_path / 'rows.jsonl')) == early_rows
    (tmp_path / 'down-3').unlink()
    cli(*CRAWL, '--skip-done')
    if '--max-total-items' in limit:  # That went on with the full job, which had given page 3 up.
        assert record('SUMMARY')['isComplete'] is False
        cli(*CRAWL, '--skip-done')
    assert sorted(row['n'] for row in rows_in(tmp_path / 'rows.jsonl')) == list(range(1, 16))
    assert (record('SUMMARY')['isComplete'], record('SUMMARY')['items']['failed']) == (None, 0)


def test_an_empty_list_of_links_is_no_row_and_a_malformed_one_is_told(cli, url_file, record, tmp_path):
    code = 'def scrape(url):\n    return {"#follow": [{"href": "/b"}] if url.endswith("a") else []}'
    (tmp_path / 'shop.py').write_text(code)
    url_file(['https://shop.test/a', 'https://shop.test/captcha1'])
    done = cli(*CRAWL, '--require-rows')
    assert [item['url'] for item in record('FAILURES')['itemsWithoutRows']] == ['https://shop.test/captcha1']
    assert 'Skipped 1 link' in done.stdout and 'a link must be a URL' in done.stderr


def test_a_redo_keeps_to_the_depth(cli, shell, url_file, tmp_path):
    (tmp_path / 'shop.py').write_text(EVERY_PAGE)
    url_file(['https://shop.test/1'])
    (tmp_path / 'down-3').touch()
    [redo] = re.findall(r'Redo +(.*)', cli(*CRAWL, '--max-depth', 2, '--max-retries', 0).stdout)
    (tmp_path / 'down-3').unlink()
    shell(redo)
    assert sorted(row['n'] for row in rows_in(tmp_path / 'rows.jsonl')) == list(range(1, 8))
    report = cli('item', job_folder(tmp_path), 'https://shop.test/1').stdout
    assert report.split()[0].startswith('Skipped')


def test_a_page_that_keeps_failing_holds_up_no_other_link(cli, url_file, tmp_path):
    (tmp_path / 'shop.py').write_text(EVERY_PAGE)
    url_file(['https://shop.test/1'])
    (tmp_path / 'down-2').touch()
    cli(*CRAWL, '--max-depth', 2, '--max-retries', 0)
    for _ in range(2):
        cli(*CRAWL, '--skip-done', '--max-total-items', 1, '--max-retries', 0)
    assert len(rows_in(tmp_path / 'rows.jsonl')) == 5


LINKS_TO_DEAD_PAGES = {
    'function': """
def scrape(url):
    if not url.endswith('/1'):
        raise ValueError('no price')
    return {'#follow': ['/2', '/3']}
""",
    'command': """
import json, sys
for url in sys.stdin.read().split():
    rows = [{'#follow': ['/2', '/3'], '#done': url}] if url.endswith('/1') else [{'url': url, '#error': True}]
    print(*map(json.dumps, rows), sep='\\n')
""",
}


@pytest.mark.parametrize('kind', LINKS_TO_DEAD_PAGES)
def test_a_crawl_whose_found_pages_all_fail_leaves_the_old_result_alone(kind, cli, url_file, record, tmp_path):
    (tmp_path / 'shop.py').write_text(LINKS_TO_DEAD_PAGES[kind])
    (tmp_path / 'rows.jsonl').write_text('{"n": "last night"}\n')
    worker = ('--worker', 'shop.py:scrape') if kind == 'function' else ('--command', f'{sys.executable} shop.py')
    urls = url_file(['https://shop.test/1'])
    cli('run', *worker, '--urls', urls, '--out', 'rows.jsonl', '--max-retries', 0, '--tolerated-failed-items', 2)
    assert (record('SUMMARY')['items']['failed'], rows_in(tmp_path / 'rows.jsonl')) == (2, [{'n': 'last night'}])
