"""Opens a link as a stream of bytes."""

import io
import re
import string
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import Any
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from ..errors import JobError
from .limits import check_bytes
from .rows import excerpt
from .urls import full_url, why_not_url

SHEETS_HOST = 'docs.google.com'
SILENCE_SECS_MAX = 60

_SHEET_PATH = re.compile(
    r'/spreadsheets(?:/u/\d+)?/d/(e/)?([\w-]+)(?:/(?:edit|view|preview|htmlview|pubhtml)?(?:/.*)?)?'
)
_HANDLERS = (  # Those for files and FTP are left out, so that not even a redirect reaches them.
    request.ProxyHandler,
    request.HTTPHandler,
    request.HTTPSHandler,
    request.HTTPCookieProcessor,
    request.HTTPRedirectHandler,
    request.HTTPDefaultErrorHandler,
    request.HTTPErrorProcessor,
    request.UnknownHandler,
)


class Link:
    """A link to a list. Any part of it but the host and the file's name may be a secret, and is never shown."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(full_url(url) or '')
        except ValueError:
            parts = urlsplit('')
        if not parts.hostname:
            raise JobError(f'The link to the list cannot be used ({why_not_url(url)}).')
        self._is_sheet = parts.hostname == SHEETS_HOST and parts.path.startswith('/spreadsheets/')
        if self._is_sheet and (sheet := _SHEET_PATH.fullmatch(parts.path)):
            given = dict(parse_qsl(f'{parts.query}&{parts.fragment.replace("?", "&")}'))
            kept = {key: given[key] for key in ('gid', 'resourcekey') if key in given}
            path = f'e/{sheet[2]}/pub' if sheet[1] else f'{sheet[2]}/export'
            query = urlencode({'output' if sheet[1] else 'format': 'csv'} | kept)
            parts = parts._replace(path=f'/spreadsheets/d/{path}', query=query)
        self._parts = parts
        file_name = unquote(parts.path.rpartition('/')[2].partition(';')[0])
        self.name = excerpt(f'{parts.hostname}/…/{file_name}')
        if self._is_sheet:
            self.name = f'Google Sheet {parts.path.partition("/d/")[2].removeprefix("e/")[:8]}…'
        self.file_name = 'sheet.csv' if self._is_sheet else file_name

    @contextmanager
    def open(self, headers: Mapping[str, str]) -> Iterator[io.BufferedIOBase]:
        """Stream the body. A failure while it is being read becomes a `JobError` too."""
        opener = request.OpenerDirector()
        for handler in _HANDLERS:
            opener.add_handler(handler())
        try:
            with opener.open(self._request(headers), timeout=SILENCE_SECS_MAX) as response:
                if self._is_sheet and response.headers.get_content_type() == 'text/html':
                    raise self._private_sheet()
                check_bytes(response.length or 0, self.name)
                yield io.BufferedReader(_WholeBody(response))
        except HTTPError as error:
            error.close()
            if self._is_sheet and error.code in {401, 403, 404}:
                raise self._private_sheet() from None
            fix = 'Try again later' if error.code == 429 or error.code >= 500 else 'Give a direct link that is public'
            raise JobError(f'{self.name} cannot be downloaded: the server answered {error.code}. {fix}.') from None
        except (IncompleteRead, ConnectionError):
            raise JobError(f'{self.name}: the download was cut short. Try again, or give the list as a file.') from None
        except (OSError, HTTPException, UnicodeError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            detail = cause if isinstance(cause, OSError) else 'not a usable http(s) address or answer'
            raise JobError(f'{self.name} cannot be downloaded: {detail}. Check the link and try again.') from None

    def _request(self, headers: Mapping[str, str]) -> request.Request:
        credentials, _, host = self._parts.netloc.rpartition('@')
        url = self._parts._replace(netloc=host.encode('idna').decode(), fragment='').geturl()
        prepared = request.Request(quote(url, safe=string.punctuation), headers={'User-Agent': 'spawn-workers'})  # noqa: S310
        if credentials:
            prepared.add_unredirected_header(
                'Authorization', f'Basic {b64encode(unquote(credentials).encode()).decode()}'
            )
        for name, value in headers.items():
            if not value.isprintable():  # The HTTP client's own refusal would quote it.
                raise JobError(f'{self.name} cannot be downloaded: the token has a line break. Copy it again.')
            prepared.add_unredirected_header(name, value)
        return prepared

    def _private_sheet(self) -> JobError:
        return JobError(
            f'{self.name} is private or does not exist. In Google Sheets, choose Share, '
            'set General access to "Anyone with the link", and copy the link again.'
        )


class _WholeBody(io.RawIOBase):
    """A response that raises when it ends before its Content-Length, where `HTTPResponse` would just end."""

    def __init__(self, response: HTTPResponse) -> None:
        self._response = response

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._response.readinto(buffer)
        if not count and self._response.length:
            raise IncompleteRead(b'')
        return count
