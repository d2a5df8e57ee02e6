import gzip
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from spawn_workers.errors import JobError
from spawn_workers.sources import download, limits, read_inline, read_link

A, B = 'https://a.test/x', 'https://b.test/y'
LIST = f'{A}\n{B}\n'.encode()
REQUESTS = [{'url': A}, {'url': B}]


def fetch(url, **options):
    return list(read_link(url, url_column=None, **options))


def test_the_content_decides_and_not_its_type(server):
    server.answers = [(200, {'Content-Type': 'text/html', 'Content-Encoding': 'gzip'}, gzip.compress(LIST))]
    assert fetch(f'{server.url}/my é.json') == REQUESTS
    assert server.seen == [('/my%20%C3%A9.json', None)]


def test_credentials_do_not_follow_a_redirect(server):
    server.answers = [(302, {'Location': '/there'}, b''), (200, {}, LIST)] * 2
    assert fetch(f'{server.url}/here', headers={'Authorization': 'Bearer secret'}) == REQUESTS
    assert fetch(server.url.replace('//', '//a:b@') + '/here') == REQUESTS
    assert [credentials for _, credentials in server.seen] == ['Bearer secret', None, 'Basic YTpi', None]


def test_a_skipped_row_names_the_link_without_its_secrets(server):
    server.answers = [(200, {}, LIST + b'oops')]
    assert fetch(f'{server.url}/secret/urls.txt?signature=secret')[-1].source == '127.0.0.1/…/urls.txt'


@pytest.mark.parametrize(
    ('answer', 'message'),
    [
        ((200, {'Content-Length': '9999'}, LIST), 'cut short'),
        ((200, {'Transfer-Encoding': 'chunked'}, b'%x\r\n%s\r\n' % (len(LIST), LIST)), 'cut short'),
        ((200, {'Content-Encoding': 'gzip'}, gzip.compress(LIST)[:-9]), 'cut short'),
        ((200, {'Content-Encoding': 'gzip'}, (gzip.compress(LIST) * 2)[:-9]), 'cut short'),
        ((200, {'Content-Encoding': 'gzip', 'Content-Length': '9999'}, gzip.compress(LIST)), 'cut short'),
        ((200, {'Content-Encoding': 'gzip'}, gzip.compress(LIST) + LIST), 'damaged'),
        ((200, {'Content-Encoding': 'br'}, b'packed'), 'its br compression is not supported'),
        ((200, {'Content-Length': '9999, 9999'}, LIST), 'cut short'),
        ((200, {'Content-Length': str(limits.LIST_BYTES_MAX + 1)}, b''), 'larger than'),
        ((200, {}, b'\n<html><a href="https://a.test">'), 'web page'),
        ((403, {}, b''), 'answered 403'),
        ((503, {}, b''), 'Try again later'),
    ],
)
def test_failures_name_the_cause_and_no_secret(server, answer, message):
    server.answers = [answer]
    with pytest.raises(JobError, match=message) as raised:
        fetch(f'{server.url}/list?token=secret')
    assert 'secret' not in str(raised.value)


def test_a_download_of_unknown_size_stops_at_the_limit(server, monkeypatch):
    monkeypatch.setattr(limits, 'LIST_BYTES_MAX', 100)
    server.answers = [(200, {}, LIST * 10)]
    with pytest.raises(JobError, match='larger than'):
        fetch(server.url)


def test_only_http_is_followed(server, tmp_path):
    (path := tmp_path / 'list').write_bytes(LIST)
    with pytest.raises(JobError, match='not a valid http'):
        fetch(path.as_uri())
    for target in (path.as_uri(), server.url.replace('http', 'ftp')):
        server.answers = [(302, {'Location': target}, b'')]
        with pytest.raises(JobError, match='cannot be downloaded'):
            fetch(server.url)


@pytest.mark.parametrize(
    ('shared', 'export'),
    [
        ('d/K-1/edit?usp=sharing', 'd/K-1/export?format=csv'),
        ('u/1/d/K-1/edit#gid=42', 'd/K-1/export?format=csv&gid=42'),
        ('d/e/P/pubhtml?gid=7&single=true', 'd/e/P/pub?output=csv&gid=7'),
        ('d/K-1/export?format=xlsx', 'd/K-1/export?format=xlsx'),
    ],
)
def test_a_sheet_is_read_through_its_export(server, monkeypatch, shared, export):
    monkeypatch.setattr(download, 'SHEETS_HOST', '127.0.0.1')
    server.answers = [(200, {}, LIST)]
    assert fetch(f'{server.url}/spreadsheets/{shared}') == REQUESTS
    assert server.seen == [(f'/spreadsheets/{export}', None)]


@pytest.mark.parametrize('answer', [(401, {}, b''), (200, {'Content-Type': 'text/html; charset=utf-8'}, b'Sign in')])
def test_a_private_sheet_gets_sharing_instructions(server, monkeypatch, answer):
    monkeypatch.setattr(download, 'SHEETS_HOST', '127.0.0.1')
    server.answers = [answer]
    with pytest.raises(JobError, match='Anyone with the link'):
        fetch(f'{server.url}/spreadsheets/d/K/edit')


def test_inline_entries_come_in_order_from_any_thread(server):
    server.answers = [(200, {}, f'site,logo\n{A},{B}\n'.encode())]
    link = {'requestsFromUrl': server.url, 'method': 'POST', 'userData': {'label': 'L', 'logo': None}}
    rows = read_inline([B, link, {'url': A, 'id': 1}, 'oops'], url_column='site')
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(lambda: [next(rows), next(rows)]).result()
    third, skipped = rows
    assert first == [{'url': B}, {'url': A, 'method': 'POST', 'userData': {'label': 'L', 'logo': B}}]
    assert third == {'url': A, 'userData': {'id': 1}}
    assert (skipped.source, skipped.line) == ('inputUrls', 4)


def test_a_gzip_file_may_be_compressed_again_on_the_way(server):
    server.answers = [(200, {'Content-Encoding': 'gzip'}, gzip.compress(gzip.compress(LIST)))]
    assert fetch(f'{server.url}/urls.txt.gz') == REQUESTS


def test_an_inline_list_needs_a_url():
    with pytest.raises(JobError, match='inputUrls has no URL'):
        list(read_inline([{'url': ''}], url_column=None))


def test_a_silent_server_is_given_up(monkeypatch):
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    monkeypatch.setattr(download, 'READ_TIMEOUT_SECS', 0.05)
    with socket.create_server(('127.0.0.1', 0)) as silent, pytest.raises(JobError, match='was silent'):
        fetch(f'http://127.0.0.1:{silent.getsockname()[1]}/list')


def test_a_redirect_gets_its_cookie_and_not_the_link(server):
    server.answers = [(302, {'Location': '/there', 'Set-Cookie': 'pass=1'}, b''), (200, {}, LIST)]
    assert fetch(f'{server.url}/here?token=secret') == REQUESTS
    assert server.last_headers['Cookie'] == 'pass=1'
    assert 'secret' not in str(server.last_headers)


def test_redirects_end(server):
    server.answers = [(302, {'Location': '/again'}, b'')] * 20
    with pytest.raises(JobError, match='answered 302'):
        fetch(server.url)
    assert len(server.seen) == 11


@pytest.mark.parametrize('coding', ['identity', 'gzip', 'GZIP', 'x-gzip'])
@pytest.mark.parametrize('framing', ['length', 'chunks', 'close'])
def test_every_member_of_a_gzip_body_is_read(server, coding, framing):
    members = [gzip.compress(part) for part in (LIST[:5], b'', LIST[5:], LIST * 5000)]
    body, headers = b''.join(members), {'Content-Encoding': coding}
    if framing == 'length':
        headers['Content-Length'] = str(len(body))
    elif framing == 'chunks':
        headers['Transfer-Encoding'] = 'chunked'
        body = b''.join(b'%x\r\n%s\r\n' % (len(part), part) for part in [*members, b''])
    server.answers = [(200, headers, body)]
    assert fetch(server.url) == REQUESTS * 5001


def test_a_redirect_may_have_letters_that_are_not_escaped(server):
    server.answers = [(302, {'Location': '/my é%2F?a=1'.encode().decode('latin-1')}, b''), (200, {}, LIST)]
    assert fetch(server.url) == REQUESTS
    assert server.seen[1][0] == '/my%20%C3%A9%2F?a=1'


def test_a_sheet_with_an_ambiguous_comma_is_asked_about(server, monkeypatch):
    monkeypatch.setattr(download, 'SHEETS_HOST', '127.0.0.1')
    server.answers = [(200, {}, f'{A},Ann\n{B},Bo\n'.encode())]
    with pytest.raises(JobError, match='may start a column'):
        fetch(f'{server.url}/spreadsheets/d/K/edit')
