"""The shop, the API and the proxies that the scrapers in `examples/functions` are run against, all on loopback."""

import json
import threading
import time
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit


class Reply(NamedTuple):
    body: str = ''
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()


class Visit(NamedTuple):
    path: str
    """With its query. A proxy notes only this part of the address too."""
    headers: dict[str, str]
    at: float


class Server(ThreadingHTTPServer):
    """Gives each path its replies in turn, and the last of them from then on. Any other path is not found."""

    request_queue_size = 64

    def __init__(self, pages: dict[str, list[Reply]]) -> None:
        super().__init__(('127.0.0.1', 0), _Handler)
        self.url, self.pages = f'http://127.0.0.1:{self.server_port}', pages
        self.visits: list[Visit] = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exception) -> None:
        self.shutdown()
        self.server_close()

    @property
    def hits(self) -> Counter[str]:
        return Counter(visit.path for visit in list(self.visits) if visit.path != '/favicon.ico')

    def answer(self, visit: Visit) -> Reply:
        replies = self.pages.get(visit.path, [Reply('Not found', 404)])
        return replies[min(self.hits[visit.path], len(replies)) - 1]


class Proxy(Server):
    """A forward proxy that reaches one site and no other. It names itself in `Via`."""

    def __init__(self, site: Server, *, is_blocked: bool = False) -> None:
        super().__init__({})
        self._site, self._is_blocked = site, is_blocked

    def answer(self, visit: Visit) -> Reply:
        if self._is_blocked:
            return Reply('Access denied', 403)
        with closing(HTTPConnection(*self._site.server_address, timeout=30)) as connection:
            connection.request('GET', visit.path, headers=visit.headers | {'via': self.url})
            reply = connection.getresponse()
            headers = tuple(header for header in reply.getheaders() if header[0] == 'Retry-After')
            return Reply(reply.read().decode(), reply.status, headers)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        path = urlsplit(self.path)._replace(scheme='', netloc='').geturl()
        visit = Visit(path, {name.lower(): value for name, value in self.headers.items()}, time.monotonic())
        self.server.visits.append(visit)
        reply = self.server.answer(visit)
        body = reply.body.encode()
        self.send_response(reply.status)
        kind = 'application/json' if body.startswith(b'{') else 'text/html; charset=utf-8'
        for name, value in [('Content-Type', kind), ('Content-Length', len(body)), *reply.headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments) -> None:
        """Keep the test output clean."""


def redirect(path: str) -> Reply:
    return Reply(status=301, headers=(('Location', path),))


def throttled(body: str = 'Slow down') -> Reply:
    return Reply(body, 429, (('Retry-After', '0'),))


def listing(*products: str, next_page: str | None = None) -> Reply:
    """Every listing has the shop's menu, and a link that is of neither kind."""
    links = ['<a class="category" href="/shoes/">', '<a class="category" href="/caps">', '<a href="/cart">']
    links += [f'<a class="product" href="{product}">' for product in products]
    links += [f'<a rel="next" href="{next_page}">'] if next_page else []
    return Reply(''.join(f'{link}Link</a>' for link in links))


def product(number: int) -> Reply:
    return Reply(
        f'<h1>\n  Café <b>{number}</b>\n</h1><meta itemprop="sku" content="S{number}">'
        f'<meta itemprop="price" content="{number}.50"><a class="product" href="/p/advertised">Link</a>'
    )


def rendered(name: str) -> Reply:
    """A page that is empty until its script has fetched `/data/NAME`. It also sets a cookie."""
    return Reply(
        f'<body><script>fetch("/data/{name}").then(reply => reply.json()).then(data => {{'
        'document.cookie = "seen=1; path=/";'
        'document.body.innerHTML = `<h1>${data.name}</h1><p class="price">${data.price}</p>`})</script>'
    )


def as_json(**fields) -> Reply:
    return Reply(json.dumps(fields))
