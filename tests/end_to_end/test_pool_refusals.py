"""A host or a page that refuses costs the rest of the job nothing."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler

import pytest
from function_jobs import delivered, function_job, reasons, rows_so_far, stop
from support.site import Site
from support.waiting import wait_until

FETCHING = """
    from urllib.request import ProxyHandler, build_opener
    def f(url):
        link = build_opener(ProxyHandler({})).open(f'{os.environ["SITE"]}/{url}').read().decode()
        return {'title': url} | ({'#follow': [link]} if link else {})
"""
CHAIN = [f'http://chain.test/{number}' for number in range(20)]


class Pages(BaseHTTPRequestHandler):
    """Stands in for every host: the path is the URL that is asked for, and the body is its link."""

    def do_GET(self):
        self.server.visits.append(url := self.path[1:])
        self.send_response(503 if '//down' in url else 429 if url.endswith('/busy') else 200)
        if url.endswith('/busy'):
            self.send_header('Retry-After', '3600')
        self.end_headers()
        with suppress(ValueError, IndexError):
            self.wfile.write(CHAIN[CHAIN.index(url) + 1].encode())

    def log_message(self, *arguments):
        """Keep the test output clean."""


@pytest.fixture
def web(monkeypatch):
    with Site() as server:
        server.RequestHandlerClass = Pages
        monkeypatch.setenv('SITE', server.url)
        yield server


def test_hosts_that_answer_503_hold_up_no_other_hosts_links(spawn, web, record, tmp_path):
    down = [f'http://down-{host}.test/{number}' for host in 'ab' for number in range(30)]
    process = spawn(*function_job(tmp_path, FETCHING, [*down, CHAIN[0]]))
    wait_until(lambda: rows_so_far(tmp_path) == len(CHAIN))
    stop(process)
    assert [url for url in web.visits if url in CHAIN] == CHAIN
    assert record('SUMMARY')['items'] == {'total': 80, 'done': 20, 'failed': 0, 'running': 0, 'waiting': 60}
    assert {url.split('/')[2] for url in web.visits} == {'down-a.test', 'down-b.test', 'chain.test'}


@pytest.mark.parametrize('place', [0, 50])
def test_a_page_that_asks_for_an_hour_costs_only_that_page(place, cli, web, record, tmp_path):
    good, busy = [f'http://shop.test/{number}' for number in range(99)], 'http://shop.test/busy'
    done = cli(*function_job(tmp_path, FETCHING, [*good[:place], busy, *good[place:]]))
    assert (done.returncode, delivered(tmp_path)) == (0, sorted(good))
    assert sorted(web.visits) == sorted([*good, busy])
    assert '429' in reasons(record)[busy]
