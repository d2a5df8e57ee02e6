"""Stands in for Apify Proxy when the user has no password for it, and sends requests straight from this machine."""

import asyncio
import base64
import json
import secrets
from contextlib import ExitStack, closing, suppress
from typing import Self
from urllib.parse import urlsplit

from ..protocol import Json, Warn

_CHUNK_BYTES = 64 * 1024
_HOP_HEADERS = ('proxy-authorization', 'proxy-connection', 'connection', 'keep-alive')
_STATUS = json.dumps({'connected': True, 'isManInTheMiddle': False})
_STATUS_PATH = '/status'
_WARNING = (
    "The worker asks for Apify Proxy, and APIFY_PROXY_PASSWORD is not set, so its requests come from this machine's "
    'own address. Set that variable to use the proxy.'
)


class DirectProxy:
    """An HTTP proxy on 127.0.0.1, for as long as the `async with` block lasts.

    The SDKs refuse to run on a platform without a proxy. They find this one's address in the environment and its
    password in `/users/me`, and ask it for its status as they would ask Apify's.
    """

    def __init__(self, warn: Warn) -> None:
        self.password = secrets.token_hex(16)
        self._warn = warn
        self._connections: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, '127.0.0.1', 0, backlog=1024)
        self._port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_exception: object) -> None:
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def variables(self) -> dict[str, str]:
        return {
            'APIFY_PROXY_HOSTNAME': '127.0.0.1',
            'APIFY_PROXY_PORT': str(self._port),
            'APIFY_PROXY_STATUS_URL': f'http://127.0.0.1:{self._port}{_STATUS_PATH}',
        }

    def switch_off(self, run_input: Json) -> Json:
        """Return the input with Apify Proxy turned off in each field that asks for it."""
        asking = [key for key, value in run_input.items() if isinstance(value, dict) and value.get('useApifyProxy')]
        if asking:
            self._warn(_WARNING)
        return run_input | {key: run_input[key] | {'useApifyProxy': False} for key in asking}

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            start_line, *headers = await _read_head(reader)
            if start_line.startswith(f'GET {_STATUS_PATH}'):  # The SDK's status check, sent directly or relayed by us.
                self._warn(_WARNING)
                writer.write(_reply('200 OK', _STATUS, 'Content-Type: application/json'))
            elif not any(map(self._has_password, headers)):
                text = 'This proxy stands in for Apify Proxy. To use a password of your own, set APIFY_PROXY_PASSWORD.'
                writer.write(
                    _reply('407 Proxy Authentication Required', text, 'Proxy-Authenticate: Basic realm="local"')
                )
            else:
                self._warn(_WARNING)
                await _relay(start_line, headers, reader, writer)

    def _has_password(self, header: str) -> bool:
        if _header_name(header) != 'proxy-authorization':
            return False
        given = base64.b64decode(header.rsplit(maxsplit=1)[-1]).partition(b':')[2]
        return secrets.compare_digest(given, self.password.encode())


async def _relay(
    start_line: str, headers: list[str], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Open a tunnel, or pass on one plain request. The next one may be for another host, so the connection ends."""
    method, target, version = start_line.split(' ')
    url = urlsplit(f'//{target}' if method == 'CONNECT' else target)
    try:
        site_reader, site_writer = await asyncio.open_connection(url.hostname, url.port or 80)
    except OSError as error:
        writer.write(
            _reply('502 Bad Gateway', f'Cannot connect to {url.hostname}: {error}', 'Content-Type: text/plain')
        )
        return
    with ExitStack() as stack:
        stack.callback(site_writer.close)
        upload = asyncio.create_task(_copy(reader, site_writer))
        stack.callback(upload.cancel)
        if method == 'CONNECT':
            writer.write(b'HTTP/1.1 200 Connection established\r\n\r\n')
        else:
            path = target.partition(url.netloc)[2]
            site_writer.write(_closing_head(f'{method} {"" if path.startswith("/") else "/"}{path} {version}', headers))
            start_line, *headers = await _read_head(site_reader)
            writer.write(_closing_head(start_line, headers))
        await _copy(site_reader, writer)


async def _read_head(reader: asyncio.StreamReader) -> list[str]:
    """Return the start line and the header lines of a request or reply."""
    head = await reader.readuntil(b'\r\n\r\n')
    return head.decode('latin-1').split('\r\n')[:-2]


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(_CHUNK_BYTES):
            writer.write(chunk)
            await writer.drain()


def _header_name(header: str) -> str:
    return header.partition(':')[0].lower()


def _closing_head(start_line: str, headers: list[str]) -> bytes:
    """Return the start line and headers of a request or reply, with `Connection: close`."""
    kept = [header for header in headers if _header_name(header) not in _HOP_HEADERS]
    return '\r\n'.join([start_line, *kept, 'Connection: close', '', '']).encode('latin-1')


def _reply(status: str, text: str, header: str) -> bytes:
    body = text.encode()
    return _closing_head(f'HTTP/1.1 {status}', [header, f'Content-Length: {len(body)}']) + body
