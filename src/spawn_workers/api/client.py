"""The Apify API.

It is called over plain HTTP. apify-client would repeat a start or a push, and its response models raise on a field that
they do not expect even though the request took effect.
"""

import gzip
import itertools
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import getproxies

import impit

from .. import clock
from ..errors import JobError
from .runs import Json, Run, number, section

JSON = 'application/json; charset=utf-8'
OUTAGE_SECS_MAX = 3600
FIRST_CONTACT_SECS_MAX = 10
TIMEOUT_SECS = 45
STREAM_TIMEOUT_SECS = 120
COMPRESS_FROM_BYTES = 1024
USER_AGENT = 'spawn-workers'
DEPTH_MAX = 20
BODY_BYTES_MAX = 9_437_184
LOG_LINE_CHARS_MAX = 2500
PAGE_BYTES = 4_000_000
"""Rows are read and pushed in pages of about this size, under the 5 MB that a push may have."""

_TOKENS = re.compile(r'apify_(?:api|proxy)_\w+')
_ESCAPES = re.compile(
    r'(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]'  # Colours and cursor moves.
    r'|(?:\x1b[]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x9c|\x1b\\)?'  # Titles, links and other strings.
    r'|\x1b[ -/]*[0-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]'
)
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_FIXES: dict[str | int, str] = {
    401: 'The token is not valid: copy it again from Settings > API & Integrations in the Console.',
    'insufficient-permissions': "spawn-workers needs full permissions (set them in the Actor's settings) and a token "
    'that may use the worker and the datasets.',
    'full-permission-actor-not-approved': 'Run the worker once in the Console to approve its permissions.',
    'platform-feature-disabled': "The account's monthly usage may be spent: raise its limit under Billing.",
    'not-enough-usage-to-run-paid-actor': "Raise the account's usage limit under Billing.",
    'invalid-input': 'Correct workerInput.',
}

T = TypeVar('T')


class ApiError(JobError):
    """An error reply, or with status 0, no usable reply."""

    def __init__(self, status: int, kind: str, message: str) -> None:
        message = _ESCAPES.sub('', message)
        fix = _FIXES.get(kind) or _FIXES.get(status, '')
        super().__init__(f'{message.rstrip(".")} ({f"HTTP {status}, " if status else ""}{kind}). {fix}'.strip())
        self.status, self.kind = status, kind

    @property
    def in_doubt(self) -> bool:
        """Whether the request may have taken effect all the same."""
        return self.status in (0, 408) or self.status >= 500

    @property
    def passing(self) -> bool:
        return self.in_doubt or self.status == 429


@dataclass(frozen=True)
class Request:
    """One HTTP request. The path is relative to `/v2/`."""

    method: str
    path: str
    params: Json = field(default_factory=dict)
    body: bytes | None = None
    content_type: str = JSON
    user_agent: str | None = None
    head_bytes: int | None = None
    """Stop reading at the end of a line, once about this much has come."""
    tail_bytes: int | None = None
    """Keep only the end of the reply."""


Transport = Callable[[Request], Awaitable[bytes]]
"""Sends a request, once. Returns the reply's body or raises `ApiError`."""


def http_transport(url: str, token: str) -> Transport:
    # The client cannot be told to ignore HTTP_PROXY, so a server on this machine is made its own proxy.
    is_local = urlsplit(url).hostname in ('127.0.0.1', 'localhost', '::1')
    client = impit.AsyncClient(follow_redirects=True, proxy=url if is_local and 'http' in getproxies() else None)
    base_url = f'{url.rstrip("/").removesuffix("/v2")}/v2'

    async def send(request: Request) -> bytes:
        stream, body = bool(request.head_bytes or request.tail_bytes), request.body
        headers = {'Authorization': f'Bearer {token}', 'User-Agent': request.user_agent or USER_AGENT}
        if body:
            headers['Content-Type'] = request.content_type
        if body and len(body) > COMPRESS_FROM_BYTES:
            body, headers['Content-Encoding'] = gzip.compress(body, compresslevel=1), 'gzip'
        try:
            reply = await client.request(
                request.method,
                f'{base_url}/{request.path}{_query(request.params)}',
                content=body,
                headers=headers,
                stream=stream,
                timeout=STREAM_TIMEOUT_SECS if stream else TIMEOUT_SECS + request.params.get('waitForFinish', 0),
            )
            try:
                content = await _read_part(reply.aiter_bytes(), request) if stream else reply.content
            finally:
                await reply.aclose()
        except (impit.HTTPError, impit.StreamError, TimeoutError) as error:
            raise ApiError(0, type(error).__name__, f'The API at {url} gave no answer') from None
        if reply.status_code >= 300:
            details = section(parse_object(content), 'error')
            message = str(details.get('message') or 'The API sent an error').replace(token or '***', '***')
            raise ApiError(reply.status_code, str(details.get('type') or 'no type'), _TOKENS.sub('***', message)[:500])
        return content

    return send


def _query(params: Json) -> str:
    given = {key: json.dumps(value) if isinstance(value, bool) else value for key, value in params.items()}
    text = urlencode({key: value for key, value in given.items() if value is not None})
    return text and f'?{text}'


async def _read_part(chunks: AsyncIterator[bytes], request: Request) -> bytes:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if request.tail_bytes:
            del body[: -request.tail_bytes]
        elif request.head_bytes and len(body) > request.head_bytes and b'\n' in chunk:
            del body[(body.rfind(b'\n', 0, request.head_bytes) + 1 or body.find(b'\n') + 1) :]
            break
    return bytes(body)


def ref(name: str) -> str:
    """Return an id or `user/name` as one segment of a path."""
    return quote(name.replace('/', '~'), safe='~')


def to_json(value: Any) -> bytes:
    """Return compact JSON. A lone surrogate, which scraped text can hold, keeps its escape."""
    return json.dumps(value, ensure_ascii=False, separators=(',', ':')).encode(errors='backslashreplace')


def parse_object(body: bytes) -> Json:
    """Return a JSON object, or an empty one for anything else.

    Python refuses a number of 5,000 digits or a value 5,000 levels deep. The rest of such an object is still read.
    """
    try:
        return section(json.loads(body))
    except (ValueError, RecursionError):
        with suppress(ValueError):
            return section(json.loads(_without_depths(body), parse_int=str))
        return {}


def _without_depths(body: bytes) -> bytes:
    kept, depth, position = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(body):
        if token[0] in b'[{' and (depth := depth + 1) == DEPTH_MAX:
            kept += [body[position : token.start()], b'null']
        elif token[0] in b']}' and (depth := depth - 1) == DEPTH_MAX - 1:
            position = token.end()
    return b''.join([*kept, body[position:]])


class Api:
    """One account's API. Calls that are safe to repeat wait out refusals. A start or a push is sent once."""

    def __init__(self, transport: Transport, *, lag_secs: float = 5, secrets: tuple[str | None, ...] = ()) -> None:
        self._transport = transport
        self._reached = False
        self._secrets = re.compile('|'.join([_TOKENS.pattern, *map(re.escape, filter(None, secrets))]))
        self.settle_secs = lag_secs * 1.1
        """A dataset's count includes every write that is this old."""
        self.run_lag_secs = lag_secs * 2
        """A run shows in lists this long after its start, and its cost is final this long after its end."""

    def redact(self, text: str) -> str:
        """Return a worker's or a user's text without tokens, and without what a terminal would obey."""
        return self._secrets.sub('***', _ESCAPES.sub('', text))

    # Anything

    async def get(self, path: str, **params: Any) -> Json | None:
        """Return the object at this path, or None if there is none."""
        return await self._find(Request('GET', path, params), _data)

    async def peek(self, path: str, *, tries: int = 1) -> Json | None:
        """Like `get`, for what the job can do without: None on any error."""
        return await self._try(Request('GET', path), _data, tries)

    # Runs

    async def start(self, path: str, run_input: bytes, params: Json, user_agent: str) -> Run:
        request = Request('POST', f'{path}/runs', params, run_input, user_agent=user_agent)
        return await self._call(request, self._run, tries=1)

    async def run(self, run_id: str, *, wait_secs: int = 0) -> Run | None:
        params = {'waitForFinish': wait_secs} if wait_secs else {}
        return await self._find(Request('GET', f'actor-runs/{run_id}', params), self._run)

    async def sample(self, run_id: str) -> Run | None:
        return await self._try(Request('GET', f'actor-runs/{run_id}'), self._run)

    async def runs_since(self, path: str, moment: float) -> AsyncIterator[Run]:
        """Yield the runs of an Actor or task, newest first, with the few fields that a list has."""
        since = clock.iso(moment)
        for offset in itertools.count(0, 1000):
            page = await self.get(f'{path}/runs', desc=True, offset=offset, limit=1000, startedAfter=since)
            items = (page or {}).get('items') or []
            for item in filter(lambda each: 'id' in section(each), items):
                if str(item.get('startedAt')) < since:  # A task's list has no date filter.
                    return
                yield Run.parse(item)
            if len(items) < 1000:
                return

    async def abort(self, run_id: str) -> None:
        await self._find(Request('POST', f'actor-runs/{run_id}/abort'), bytes)

    async def log_tail(self, run_id: str, most_bytes: int = 64_000) -> list[str]:
        body = await self._try(Request('GET', f'actor-runs/{run_id}/log', tail_bytes=most_bytes), bytes, tries=3)
        lines = (body or b'').decode(errors='replace').splitlines()
        return [clean[:LOG_LINE_CHARS_MAX] for line in lines if (clean := self.redact(line)).strip()]

    async def set_status(self, run_id: str, message: str, *, terminal: bool) -> None:
        body = to_json({'runId': run_id, 'statusMessage': message[:1000], 'isStatusMessageTerminal': terminal})
        await self._try(Request('PUT', f'actor-runs/{run_id}', body=body), bytes, tries=3 if terminal else 1)

    async def validate_input(self, actor_id: str, build: str | None, run_input: Json) -> None:
        await self._find(
            Request('POST', f'actors/{actor_id}/validate-input', {'build': build}, to_json(run_input)), bytes
        )

    async def task_input(self, task_id: str) -> Json:
        return section(await self._find(Request('GET', f'actor-tasks/{task_id}/input'), json.loads))

    # Datasets

    async def create_dataset(self, name: str | None = None) -> str:
        """Get or create by name. Without one, a repeat leaves at worst an empty dataset, which expires."""
        return await self._call(Request('POST', 'datasets', {'name': name}), lambda body: str(_data(body)['id']))

    async def delete_dataset(self, dataset_id: str) -> None:
        await self._try(Request('DELETE', f'datasets/{dataset_id}'), bytes, tries=5)

    async def count(self, dataset_id: str) -> int:
        """Return the count that the API reports, which lags."""
        dataset = await self._call(Request('GET', f'datasets/{dataset_id}'), _data)
        return int(number(dataset.get('itemCount')) or 0)

    async def read(self, dataset_id: str, offset: int, limit: int, most_bytes: int = PAGE_BYTES) -> list[bytes]:
        """Return rows as they are stored: at most `limit`, and fewer where they are large or cannot be read yet."""
        params = {'format': 'jsonl', 'offset': offset, 'limit': limit}
        return await self._call(Request('GET', f'datasets/{dataset_id}/items', params, head_bytes=most_bytes), _rows)

    async def push(self, dataset_id: str, rows: list[bytes]) -> None:
        body = rows[0] if len(rows) == 1 else b''.join([b'[', b','.join(rows), b']'])  # One row may fill a body.
        await self._call(Request('POST', f'datasets/{dataset_id}/items', body=body), bytes, tries=1)

    # Records

    async def record(self, store_id: str, key: str) -> bytes | None:
        return await self._find(Request('GET', f'key-value-stores/{store_id}/records/{key}'), bytes)

    async def peek_record(self, store_id: str, key: str) -> Json:
        request = Request('GET', f'key-value-stores/{store_id}/records/{key}')
        return await self._try(request, parse_object, tries=2) or {}

    async def put_record(self, store_id: str, key: str, body: bytes, content_type: str) -> None:
        await self._call(Request('PUT', f'key-value-stores/{store_id}/records/{key}', {}, body, content_type), bytes)

    # Sending

    def _run(self, body: bytes) -> Run:
        raw = _data(body)
        if message := raw.get('statusMessage'):
            raw['statusMessage'] = self.redact(str(message))[:1000]
        return Run.parse(raw)

    async def _find(self, request: Request, parse: Callable[[bytes], T]) -> T | None:
        try:
            return await self._call(request, parse)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def _try(self, request: Request, parse: Callable[[bytes], T], tries: int = 1) -> T | None:
        try:
            return await self._call(request, parse, tries)
        except ApiError:
            return None

    async def _call(self, request: Request, parse: Callable[[bytes], T], tries: int | None = None) -> T:
        began, failures = clock.now(), 0
        while True:
            try:
                body = await self._transport(request)
                self._reached = True
                return parse(body)
            except (ValueError, KeyError):
                problem = ApiError(0, 'unreadable-reply', 'The API sent a reply that could not be read')
            except ApiError as error:
                problem = error
            self._reached |= problem.status > 0
            patience_secs = OUTAGE_SECS_MAX if self._reached else FIRST_CONTACT_SECS_MAX
            if not problem.passing or failures + 1 == tries or clock.now() - began > patience_secs:
                raise problem
            await clock.back_off(failures)
            failures += 1


def _data(body: bytes) -> Json:
    if data := section(json.loads(body), 'data'):
        return data
    raise KeyError('data')


def _rows(body: bytes) -> list[bytes]:
    rows = [row for row in body.splitlines() if row]
    if rows and not body.endswith(b'\n'):
        json.loads(rows[-1])  # A reply that was cut short must not pass for a row.
    return rows
