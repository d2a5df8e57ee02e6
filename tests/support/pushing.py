"""Pushes with the real apify-cli to an account on loopback."""

import gzip
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import brotli


class Account(BaseHTTPRequestHandler):
    """Has every Actor already, so that apify-cli looks for no template. It keeps what a push uploads."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        if self.command == 'PUT':
            unpack = {'br': brotli.decompress, 'gzip': gzip.decompress}.get(self.headers['Content-Encoding'], bytes)
            self.server.files = {each['name']: each['content'] for each in json.loads(unpack(body))['sourceFiles']}
        data = {'id': 'id', 'username': 'me', 'name': 'actor', 'status': 'SUCCEEDED', 'buildNumber': '0.1.1'}
        data |= {'modifiedAt': '2020-01-01T00:00:00Z', 'taggedBuilds': {'latest': {'buildId': 'id'}}}
        self.send_response(200)
        self.send_header('Content-Type', 'application/json')
        self.end_headers()
        self.wfile.write(json.dumps({'data': data}).encode())

    def do_PUT(self):
        self.do_GET()

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def pushing(apify_cli, login_name):
    """Yield a function that pushes a folder, and returns the files that arrive."""
    with HTTPServer(('127.0.0.1', 0), Account) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        logins = os.environ['__APIFY_INTERNAL_TEST_AUTH_PATH__']
        env = os.environ | {
            'APIFY_CLIENT_BASE_URL': f'http://127.0.0.1:{server.server_port}',
            '__APIFY_INTERNAL_TEST_AUTH_PATH__': f'{logins}/{login_name}',
        }

        def push_folder(folder):
            for words in (['login', '--token', 'token'], ['push']):
                options = {'cwd': folder, 'env': env, 'stdin': subprocess.DEVNULL, 'timeout': 120}
                subprocess.run([apify_cli, *words], check=True, **options)
            return server.files

        yield push_folder
        server.shutdown()
