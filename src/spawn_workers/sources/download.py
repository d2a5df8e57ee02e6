"""Opens a link as a stream of bytes."""

import re
import ssl
from base64 import b64encode
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import cache
from gzip import BadGzipFile, GzipFile
from http.client import HTTPException, HTTPResponse, IncompleteRead
from string import punctuation
from urllib import request
from urllib.parse import parse_qsl, quote, unquote, urlencode

import certifi
from ada_url import URL

from ..errors import JobError
from .limits import CHUNK_BYTES, READ_TIMEOUT_SECS, REDIRECTS_MAX, check_bytes
from .rows import excerpt
from .urls import full_url, join, parts_of, why_not_url

SHEETS_HOST = 'docs.google.com'

_SHEET_PATH = re.compile(r'/spreadsheets(?:/u/\d+)?/d/(e/)?([\w-]+)(?:/(?:edit|view|preview|htmlview|pubhtml|$).*)?')
_HEADERS = {'User-Agent': 'spawn-workers', 'Accept': '*/*', 'Accept-Encoding': 'identity'}


class Link:
    """A link to a list. Any part of it but the host and the file's name may be a secret, and is never shown."""

    def __init__(self, url: str) -> None:
        if not (parts := parts_of(full_url(url) or '')):
            raise JobError(f'The link to the list cannot be used ({why_not_url(url)}).')
        path = parts.pathname
        self.file_name = unquote(path.rpartition('/')[2].partition(';')[0])
        self.name = excerpt(f'{parts.hostname}/…/{self.file_name}')
        self._is_sheet = parts.hostname == SHEETS_HOST and path.startswith('/spreadsheets/')
        if self._is_sheet:
            self.file_name = 'sheet.csv'
            self.name = f'Google Sheet {path.partition("/d/")[2].removeprefix("e/")[:8]}…'
            _make_csv_link(parts)
        login = unquote(f'{parts.username}:{parts.password}')
        self._login = {'Authorization': f'Basic {b64encode(login.encode()).decode()}'} if login != ':' else {}
        parts.username = parts.password = ''
        self.url = parts.href

    def chunks(self, headers: Mapping[str, str]) -> Generator[bytes, None, None]:
        """Yield the body. A failure becomes a `JobError`, without the HTTP client's message, which quotes the link."""
        try:
            with closing(self._get({**self._login, **headers})) as reply:
                self._check(reply)
                body = GzipFile(fileobj=reply) if _content_encoding(reply) == 'gzip' else reply
                while chunk := body.read(CHUNK_BYTES):
                    yield chunk
                if reply.length:  # Bytes are still due, and a truncated list would lose items silently.
                    raise IncompleteRead(b'')
        except BadGzipFile:
            raise self._failure('its gzip data is damaged. Give the list as a file') from None
        except (OSError, HTTPException, ValueError) as error:
            if isinstance(reason := getattr(error, 'reason', error), TimeoutError):
                raise self._failure(f'the server was silent for {READ_TIMEOUT_SECS} s. Try again later') from None
            error_name = type(reason if isinstance(reason, OSError) else error).__name__
            cause = f'it was out of reach or cut short ({error_name})'
            raise self._failure(f'{cause}. Check the link and try again, or give the list as a file') from None

    def _get(self, headers: dict[str, str]) -> HTTPResponse:
        """Follow the redirects, without `headers`, which may hold a token or a password.

        The client is urllib, since impit unpacks gzip unasked, and only its first member.
        """
        if not all(value.isprintable() for value in headers.values()):
            raise self._failure('the token has a line break. Copy it again')
        client, url = request.OpenerDirector(), self.url  # The usual opener would take file: and ftp: links too.
        for handler in (request.ProxyHandler, request.HTTPCookieProcessor, request.HTTPHandler, request.UnknownHandler):
            client.add_handler(handler())
        client.add_handler(request.HTTPSHandler(context=_tls_context()))
        for _ in range(REDIRECTS_MAX + 1):
            get = request.Request(url, headers=_HEADERS | headers)  # noqa: S310
            reply: HTTPResponse = client.open(get, timeout=READ_TIMEOUT_SECS)
            if reply.status // 100 != 3 or 'location' not in reply.headers:
                break
            reply.close()
            url, headers = join(url, quote(reply.headers['location'], punctuation, 'latin-1')), {}
        return reply

    def _check(self, reply: HTTPResponse) -> None:
        status = reply.status
        is_web_page = status == 200 and reply.headers.get('content-type', '').startswith('text/html')
        if self._is_sheet and (is_web_page or status in {401, 403, 404}):
            raise JobError(
                f'{self.name} is private or does not exist. In Google Sheets, choose Share, '
                'set General access to "Anyone with the link", and copy the link again.'
            )
        if status >= 300:
            fix = 'Try again later' if status == 429 or status >= 500 else 'Give a direct link that is public'
            raise self._failure(f'the server answered {status}. {fix}')
        if _content_encoding(reply) in {'br', 'deflate', 'zstd'}:
            raise self._failure(f'its {_content_encoding(reply)} compression is not supported. Give the list as a file')
        if not reply.chunked and 'content-length' in reply.headers:  # A proxy may have repeated it.
            reply.length = int(reply.headers['content-length'].partition(',')[0])
        check_bytes(reply.length or 0, self.name)

    def _failure(self, cause: str) -> JobError:
        return JobError(f'{self.name} cannot be downloaded: {cause}.')


def _content_encoding(reply: HTTPResponse) -> str:
    return reply.headers.get('content-encoding', '').strip().lower()


@cache
def _tls_context() -> ssl.SSLContext:
    """Trust the system's authorities and Mozilla's, since Python on macOS may come with none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _make_csv_link(parts: URL) -> None:
    """Turn a link that opens a Google Sheet into the link that downloads the same tab as CSV."""
    if sheet := _SHEET_PATH.fullmatch(parts.pathname):
        is_published, sheet_id = sheet.groups()
        given = dict(parse_qsl(f'{parts.search[1:]}&{parts.hash[1:].replace("?", "&")}'))
        kept = {key: given[key] for key in ('gid', 'resourcekey') if key in given}
        parts.pathname = f'/spreadsheets/d/e/{sheet_id}/pub' if is_published else f'/spreadsheets/d/{sheet_id}/export'
        parts.search = urlencode({'output' if is_published else 'format': 'csv'} | kept)
