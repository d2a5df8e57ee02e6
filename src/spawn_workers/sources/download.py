"""Opens a link as a stream of bytes."""

import asyncio
import re
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.cookiejar import CookieJar
from urllib.parse import parse_qsl, unquote, urlencode

import impit
from ada_url import URL

from ..errors import JobError
from .limits import REDIRECTS_MAX, SILENCE_SECS_MAX, check_bytes
from .rows import excerpt
from .urls import full_url, join, parts_of, why_not_url

SHEETS_HOST = 'docs.google.com'

_SHEET_PATH = re.compile(r'/spreadsheets(?:/u/\d+)?/d/(e/)?([\w-]+)(?:/(?:edit|view|preview|htmlview|pubhtml|$).*)?')
_HEADERS = {'User-Agent': 'spawn-workers', 'Accept-Encoding': 'identity'}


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

    @contextmanager
    def open(self, headers: Mapping[str, str]) -> Iterator[Callable[[], bytes]]:
        """Yield a function that returns the next chunk of the body.

        A failure becomes a `JobError`. It leaves out the HTTP client's message, which quotes the link.
        """
        chunks = self._chunks({**self._login, **headers})
        try:
            with closing(asyncio.new_event_loop()) as loop:  # The blocking client has only a total timeout.
                yield lambda: loop.run_until_complete(asyncio.wait_for(anext(chunks, b''), SILENCE_SECS_MAX))
        except TimeoutError:
            raise self._failure(f'the server was silent for {SILENCE_SECS_MAX} s. Try again later') from None
        except (impit.HTTPError, impit.StreamError, impit.InvalidURL) as error:
            cause = f'it was out of reach or cut short ({type(error).__name__})'
            raise self._failure(f'{cause}. Check the link and try again, or give the list as a file') from None

    async def _chunks(self, headers: dict[str, str]) -> AsyncIterator[bytes]:
        if not all(value.isprintable() for value in headers.values()):
            raise self._failure('the token has a line break. Copy it again')
        client, url = impit.AsyncClient(headers=_HEADERS, cookie_jar=CookieJar(), timeout=None), self.url
        for _ in range(REDIRECTS_MAX + 1):  # The client's own redirects would leak the link as the Referer.
            reply = await client.request('GET', url, headers=headers, stream=True)
            if reply.status_code // 100 != 3 or 'location' not in reply.headers:
                break
            url, headers = join(url, reply.headers['location']), {}
        status = reply.status_code
        is_web_page = status == 200 and reply.headers.get('content-type', '').startswith('text/html')
        if self._is_sheet and (is_web_page or status in {401, 403, 404}):
            raise JobError(
                f'{self.name} is private or does not exist. In Google Sheets, choose Share, '
                'set General access to "Anyone with the link", and copy the link again.'
            )
        if status >= 300:
            fix = 'Try again later' if status == 429 or status >= 500 else 'Give a direct link that is public'
            raise self._failure(f'the server answered {status}. {fix}')
        check_bytes(int(reply.headers.get('content-length', '0').partition(',')[0]), self.name)
        async for chunk in reply.aiter_bytes():
            if chunk:
                yield chunk

    def _failure(self, cause: str) -> JobError:
        return JobError(f'{self.name} cannot be downloaded: {cause}.')


def _make_csv_link(parts: URL) -> None:
    """Turn a link that opens a Google Sheet into the link that downloads the same tab as CSV."""
    if sheet := _SHEET_PATH.fullmatch(parts.pathname):
        is_published, sheet_id = sheet.groups()
        given = dict(parse_qsl(f'{parts.search[1:]}&{parts.hash[1:].replace("?", "&")}'))
        kept = {key: given[key] for key in ('gid', 'resourcekey') if key in given}
        parts.pathname = f'/spreadsheets/d/e/{sheet_id}/pub' if is_published else f'/spreadsheets/d/{sheet_id}/export'
        parts.search = urlencode({'output' if is_published else 'format': 'csv'} | kept)
