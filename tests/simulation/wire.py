"""Carries apify-client's requests to the simulated platform, without a network."""

import gzip
import json
from dataclasses import dataclass
from urllib.parse import parse_qsl

import impit
from apify_client.http_clients import HttpClientAsync

from spawn_workers.apify_api.client import Api

CHUNK_BYTES = 65_536


@dataclass
class Request:
    method: str
    path: str  # Relative to /v2/.
    params: dict
    body: bytes | None
    user_agent: str

    @classmethod
    def of(cls, method, url, headers, body):
        path, _, query = url.partition('/v2/')[2].partition('?')
        params = {key: int(value) if value.isdecimal() else value for key, value in parse_qsl(query)}
        return cls(method, path, params, body, headers['User-Agent'])


class Refusal(Exception):  # noqa: N818
    """An error reply, or with status 0, a broken connection."""

    def __init__(self, status, kind, message):
        self.status, self.body = status, json.dumps({'error': {'type': kind, 'message': message}}).encode()


class Reply:
    headers = {'content-type': 'application/json'}  # noqa: RUF012
    text = ''

    def __init__(self, status_code, content):
        self.status_code, self.content = status_code, content

    def json(self):
        return json.loads(self.content)

    async def aiter_bytes(self):
        for start in range(0, len(self.content), CHUNK_BYTES):
            yield self.content[start : start + CHUNK_BYTES]

    async def aread(self):
        return self.content

    async def aclose(self):
        pass


def simulated_api(send):
    """An `Api` whose requests go to `send`, which returns a body or raises a `Refusal`."""

    class Client(HttpClientAsync):
        async def send_request(self, *, method, url, headers, content, **_):
            body = gzip.decompress(content) if headers.get('Content-Encoding') == 'gzip' else content
            try:
                return Reply(200, await send(Request.of(method, url, headers, body)))
            except Refusal as refusal:
                if not refusal.status:
                    raise impit.NetworkError from None
                return Reply(refusal.status, refusal.body)

    return Api('http://simulation.test', 'simulated-token', http=Client)
