"""Which pages a crawl fetches: its hosts, slashes, redirects, traps and robots.txt."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from function_jobs import called, delivered, function_job, reasons
from support.results import job_folder, rows_in, said

HOME = 'https://www.shop.test'
CRAWLER = """
def look(url):
    '''A page is its links, None if it is dead, or the address that it redirects to.'''
    note(url)
    pages, path = json.load(open('site.json')), url.removeprefix('https://www.shop.test')
    final = pages[path] if isinstance(pages.get(path), str) else path
    return final, pages.get(final, [])

def f(url, context):
    final, links = look(url)
    if links is None:
        context.fail('status 404')
    context.redirected_to(final), context.follow(links)
    return None if links == [None] else {'page': final}

def unaware(url):
    final, links = look(url)
    return {'url': f'https://www.shop.test{final}', '#follow': links}

if __name__ == '__main__':
    for url in sys.stdin.read().split():
        final, links = look(url)
        if links is None:
            print(json.dumps({'#error': True, 'input': url, 'error': 'status 404'}))
        else:
            print(json.dumps({'#follow': links} | ({} if links == [None] else {'input': url, 'page': final})))
            print(json.dumps({'#done': url}))
"""
FUNCTION, COMMAND = ('--worker', 'w.py:f'), ('--command', f'{sys.executable} w.py')
on_both_executors = pytest.mark.parametrize('worker', [FUNCTION, COMMAND], ids=['pool', 'ranges'])


@pytest.fixture
def crawl(cli, tmp_path):
    def run(pages, *flags, start=('/',), worker=FUNCTION):
        (tmp_path / 'site.json').write_text(json.dumps(pages))
        _, _, _, *job = function_job(tmp_path, CRAWLER, [HOME + each if each[0] == '/' else each for each in start])
        return cli('run', *worker, *job, '--workers', 1, *flags)

    return run


def fetched(folder):
    return sorted(url.removeprefix(HOME) for url in called(folder))


def pages_in(folder):
    return sorted(row['page'] for row in rows_in(folder / 'out.jsonl'))


@on_both_executors
def test_a_crawl_stays_on_the_lists_hosts_until_told_otherwise(worker, crawl, cli, record, tmp_path):
    near, far = ['http://shop.test:81/', 'https://blog.shop.test/'], ['https://myshop.test/', 'https://shop.test.x/']
    done = crawl({'/': near + far}, worker=worker)
    assert fetched(tmp_path) == ['/', *near] and '--allowed-hosts' in done.stdout
    summary = record('SUMMARY')
    assert (summary['isComplete'], summary['linksNotFollowed'], summary['leftOut']['otherHosts']) == (True, 2, 2)
    assert [(each['url'], each['foundOn']) for each in record('FAILURES')['leftOut']] == [
        (url, f'{HOME}/') for url in far
    ]
    assert [row['url'] for row in rows_in(job_folder(tmp_path) / 'left-out.jsonl')] == far
    assert far[0] in (job_folder(tmp_path) / 'REPORT.html').read_text()
    assert cli('item', job_folder(tmp_path), far[0]).stdout.strip().startswith('Left out')

    crawl({}, '--skip-done', '--allowed-hosts', 'https://www.MyShop.test/,*.other.test', worker=worker)
    assert fetched(tmp_path) == ['/', *near, far[0]]


def test_a_redo_may_follow_links_to_all_hosts_of_the_first_list(crawl, shell, tmp_path):
    done = crawl({'/': ['/dead'], '/dead': None}, start=['/', 'https://other.test/'])
    (tmp_path / 'site.json').write_text(json.dumps({'/dead': ['https://other.test/new', 'https://third.test/']}))
    shell(said('Redo', done.stdout))
    assert fetched(tmp_path) == ['/', '/dead', '/dead', 'https://other.test/', 'https://other.test/new']


@on_both_executors
@pytest.mark.parametrize(
    ('docs', 'wanted'),
    [
        (['/', '/docs/'], ['/', '/docs']),
        (None, ['/', '/docs', '/docs/', '/docs/a']),
        ([None], ['/', '/docs', '/docs/', '/docs/a']),
        (['/docs/'], ['/', '/docs', '/docs/', '/docs/a']),
    ],
    ids=['serves', 'is dead', 'gives nothing', 'redirects'],
)
def test_the_other_slash_is_fetched_only_if_the_first_loses_something(worker, docs, wanted, crawl, tmp_path):
    crawl({'/': ['/docs', '/docs/'], '/docs': docs, '/docs/': ['a', '/docs']}, worker=worker)
    assert fetched(tmp_path) == wanted


def test_the_other_slash_is_fetched_even_if_it_is_found_late(crawl, tmp_path):
    crawl({'/': ['/docs/', '/a'], '/docs/': None, '/a': ['/b'], '/b': ['/docs']})
    assert pages_in(tmp_path) == ['/', '/a', '/b', '/docs']


@pytest.mark.parametrize(
    'links', [['/old', '/new/'], ['/new/', '/old'], ['/old', '/older', '/late'], ['/new', '/new/']]
)
def test_a_page_gives_its_rows_once_whatever_its_addresses(links, crawl, record, tmp_path):
    site = {'/': links, '/late': ['/new/', '/'], '/new/': ['a'], **dict.fromkeys(['/old', '/older', '/new'], '/new/')}
    crawl(site)
    assert [page for page in pages_in(tmp_path) if page != '/late'] == ['/', '/new/', '/new/a']
    assert record('SUMMARY')['isComplete'] and not record('SUMMARY')['warnings']


def test_a_redo_gives_no_second_row_of_a_page_that_it_is_redirected_to(crawl, shell, tmp_path):
    done = crawl({'/': ['/new', '/old', '/docs', '/docs/'], '/old': None, '/docs': None, '/docs/': None})
    (tmp_path / 'site.json').write_text(json.dumps({'/old': '/new', '/docs': '/docs/'}))
    shell(said('Redo', done.stdout))
    assert pages_in(tmp_path) == ['/', '/docs/', '/new']


def test_a_redirect_that_only_adds_a_session_id_is_followed_once(cli, tmp_path):
    code = """
        def f(url, context):
            note(url.partition('=')[0])
            context.follow(f'?PHPSESSID={time.time()}')
            return {} if url.endswith('/row') or '/a?' in url else None
    """
    cli(*function_job(tmp_path, code, [f'{HOME}/a', f'{HOME}/b', f'{HOME}/row']))
    assert fetched(tmp_path) == ['/a', '/a?PHPSESSID', '/b', '/b?PHPSESSID', '/row']


def test_a_listing_is_not_fetched_in_both_spellings(cli, tmp_path):
    code = "def f(url, context): note(url); context.follow(['/docs', '/docs/', '/docs/a'][: 2 + ('docs' in url)])"
    cli(*function_job(tmp_path, code, [f'{HOME}/']))
    assert fetched(tmp_path) == ['/', '/docs', '/docs/a']


def test_a_page_that_a_redirect_has_reached_is_not_beyond_a_limit(crawl, record):
    crawl({'/': ['/old', '/new'], '/old': '/new'}, '--max-total-items', 2)
    assert (record('SUMMARY')['isComplete'], record('SUMMARY')['rows']) == (True, 2)


def test_the_views_of_an_app_stay_apart_through_a_redirect(crawl, tmp_path):
    crawl({'/': ['/app#/a', '/app#/b'], '/app#/a': '/v2', '/app#/b': '/v2'})
    assert pages_in(tmp_path) == ['/', '/v2', '/v2']


def test_a_crawl_that_resumes_with_more_hosts_takes_up_their_links(crawl, tmp_path):
    site = {'/': ['https://other.test/', '/a', '/b']}
    crawl(site, '--max-total-items', 2)
    assert 'Resuming' in crawl(site, '--max-total-items', 9, '--allowed-hosts', 'other.test').stderr
    assert fetched(tmp_path) == ['/', '/a', '/b', 'https://other.test/']


def test_a_later_crawl_knows_both_addresses(crawl, tmp_path):
    site = {'/old': '/new', '/older': '/new', '/one': ['/old'], '/two': ['/new', '/older']}
    crawl(site, '--skip-done', start=['/one'])
    crawl(site, '--skip-done', start=['/two'])
    assert (pages_in(tmp_path), '/new' in fetched(tmp_path)) == (['/new', '/one', '/two'], False)


def test_entries_of_the_list_keep_their_rows_and_so_does_a_page_whose_target_has_failed(crawl, tmp_path):
    crawl({'/a': '/new', '/b': '/new'}, start=['/a', '/b', '/new'])
    assert pages_in(tmp_path) == ['/new'] * 3
    code = """
        def f(url, context):
            url.endswith('/new') and context.fail('status 500')
            context.follow(['/new', '/old']), context.redirected_to('/new' if url.endswith('/old') else url)
            return {}
    """
    (tmp_path / 'other.py').write_text(code.replace('\n        ', '\n'))
    crawl({}, worker=('--worker', 'other.py:f'))
    assert delivered(tmp_path) == [f'{HOME}/', f'{HOME}/old']


def test_rows_that_repeat_an_address_get_a_warning(crawl):
    done = crawl({'/': ['/old', '/new'], '/old': '/new'}, worker=('--worker', 'w.py:unaware'))
    assert 'Warning: 1 row had the same "url"' in done.stderr and 'context.redirected_to' in done.stderr


@on_both_executors
def test_a_dropped_cursor_gets_a_warning(worker, crawl):
    assert 'context.next_page' in crawl({'/': [{'url': '/', 'userData': {'cursor': 2}}]}, worker=worker).stderr


def test_a_trap_is_left_out(cli, record, tmp_path):
    code = "def f(url, context): context.follow(['en/', 'de/']); return {}"
    done = cli(*function_job(tmp_path, code, [f'{HOME}/']))
    assert (record('SUMMARY')['leftOut']['traps'], len(delivered(tmp_path))) == (70, 69) and 'trap' in done.stderr


class Robots(ThreadingHTTPServer):
    """Gives its answers to /robots.txt in turn, and then repeats the last."""

    def __init__(self, *answers):
        super().__init__(('127.0.0.1', 0), _Answer)
        self.answers, self.agents, self.url = list(answers), [], f'http://127.0.0.1:{self.server_port}'
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        answers = self.server.answers
        status, text = answers.pop(0) if len(answers) > 1 else answers[0]
        self.server.agents.append(self.headers['User-Agent'])
        self.send_response(status)
        self.send_header('Location', '/moved.txt')
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        """Keep the test output clean."""


RULES = '\ufeffUser-agent: *\nDisallow: /a\n\nUser-agent: shop-bot\nDisallow: /\nAllow: /a$\n'


@pytest.mark.parametrize(
    ('answers', 'flags', 'allowed'),
    [
        ([(200, RULES)], (), 'bc'),
        ([(301, ''), (200, RULES)], ('--robots-user-agent', 'Shop-Bot/1.0'), 'a'),
        ([(403, RULES)], (), 'abc'),
        ([(302, '')], (), 'abc'),
        ([(503, ''), (500, ''), (200, RULES)], (), 'bc'),
    ],
    ids=['rules', 'own rules', 'forbidden', 'endless redirect', 'passing errors'],
)
def test_robots_txt_is_obeyed(answers, flags, allowed, cli, record, tmp_path):
    with Robots(*answers) as site:
        job = function_job(tmp_path, 'def f(url): note(url); return {}', [f'{site.url}/{each}' for each in 'abc'])
        done = cli(*job, '--respect-robots-txt', *flags)
    assert ''.join(sorted(url[-1] for url in called(tmp_path))) == allowed
    summary = record('SUMMARY')
    assert (summary['status'], summary['isComplete'], summary['itemsFound']) == ('SUCCEEDED', True, 0)
    assert summary['leftOut']['robotsTxt'] == len(record('FAILURES')['leftOut']) == 3 - len(allowed)
    assert set(site.agents) == {flags[1] if flags else 'spawn-workers'} and ('robots.txt' in done.stdout) == (
        allowed != 'abc'
    )


def test_a_site_whose_robots_txt_cannot_be_read_is_missing_and_not_left_out(cli, record, tmp_path):
    with Robots((500, '')) as site:
        job = function_job(tmp_path, 'def f(url): note(url)', [f'{site.url}/a'])
        cli(*job, '--respect-robots-txt', '--max-retries', 0)
    assert (called(tmp_path), record('SUMMARY')['isComplete']) == ([], False)
    assert reasons(record) == {f'{site.url}/a': 'its robots.txt could not be read: status 500'}


def test_a_job_that_may_fetch_nothing_leaves_the_old_result(cli, tmp_path):
    (tmp_path / 'out.jsonl').write_text('{"input": "old"}\n')
    with Robots((200, RULES)) as site:
        done = cli(*function_job(tmp_path, 'def f(url): return {}', [f'{site.url}/a']), '--respect-robots-txt')
    assert delivered(tmp_path) == ['old'] and 'robots.txt disallows 1 page' in done.stdout


def test_a_worker_that_cannot_obey_is_refused(crawl, tmp_path):
    done = crawl({}, '--respect-robots-txt', worker=COMMAND)
    assert done.returncode == 1 and '--respect-robots-txt works only for' in done.stderr and not called(tmp_path)
