"""A web site on loopback that remembers who asked for what."""

import itertools
import threading
import time
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass(frozen=True)
class Visit:
    path: str
    method: str
    headers: dict[str, str]
    body: bytes


class Site(ThreadingHTTPServer):
    """Every path is a page whose title is that path.

    `?status=500` sets the reply's status, `?delay=0.2` holds it back, and `?links=5` links to `PATH/0` to `PATH/4`.
    A path in `files` has that content instead.
    """

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(('127.0.0.1', 0), _Page)
        self.url = f'http://127.0.0.1:{self.server_port}'
        self.visits: list[Visit] = []
        self.files: dict[str, bytes] = {}
        self._sections = itertools.count(1)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address) -> None:
        """Workers get killed in mid-request."""

    def urls(self, count: int) -> list[str]:
        """Pages that no earlier call has given out, so that tests can share the site."""
        section = next(self._sections)
        return [f'{self.url}/section-{section}/page-{index}' for index in range(count)]

    @property
    def hits(self) -> Counter[str]:
        """The number of requests for each path."""
        return Counter(visit.path for visit in list(self.visits))

    def hit_counts(self, urls: list[str]) -> list[int]:
        hits = self.hits
        return [hits[urlsplit(url).path] for url in urls]

    def visits_to(self, urls: list[str]) -> list[Visit]:
        paths = {urlsplit(url).path for url in urls}
        return [visit for visit in list(self.visits) if visit.path in paths]

    @staticmethod
    def title(url: str) -> str:
        return urlsplit(url).path


class _Page(BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        options = {name: values[0] for name, values in parse_qs(url.query).items()}
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get('content-length', 0)))
        self.server.visits.append(Visit(url.path, self.command, headers, body))

        time.sleep(float(options.get('delay', 0)))
        links = ''.join(f'<a href="{url.path}/{index}">{index}</a>' for index in range(int(options.get('links', 0))))
        page = f'<!doctype html><html><head><title>{url.path}</title></head><body>{links}</body></html>'.encode()
        page = self.server.files.get(url.path, page)
        self.send_response(int(options.get('status', 200)))
        self.send_header('Content-Type', 'text/html; charset=utf-8')
        self.send_header('Content-Length', str(len(page)))
        self.send_header('Connection', 'close' if self.close_connection else 'keep-alive')
        self.end_headers()
        self.wfile.write(page)

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, *arguments) -> None:
        """Keep the test output clean."""
