import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from spawn_workers.sources import read_path


@pytest.fixture
def notices():
    return []


@pytest.fixture
def read(tmp_path, notices):
    """Save the content in a file, by default one whose name says nothing, and read it."""

    def save_and_read(content, *, name='list', url_column=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_path(path, url_column=url_column, notify=notices.append, **options))

    return save_and_read


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers['Authorization']))
        self.server.last_headers = self.headers
        status, headers, body = self.server.answers.pop(0)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    with ThreadingHTTPServer(('127.0.0.1', 0), Handler) as server:
        server.answers, server.seen, server.url = [], [], f'http://127.0.0.1:{server.server_port}'
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
