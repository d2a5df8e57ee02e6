"""The Apify API, through apify-client.

The client's own retries are off, because they would repeat a start or a push. Its typed methods are used where they
parse no model: a model raises on a field that it does not expect, although the request took effect.
"""

import itertools
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import impit
from apify_client import ApifyClientAsync
from apify_client.errors import ApifyApiError
from apify_client.http_clients import HttpClientAsync, HttpResponse, ImpitHttpClientAsync
from apify_client.http_compressors import GzipHttpCompressor

from .. import clock
from ..errors import JobError
from ..wording.setting_names import setting
from .bodies import JSON, PAGE_BYTES, parse_object, to_json
from .redaction import ESCAPES, redactor
from .runs import Json, Run, number, section

LAG_SECS = 5
"""How late Apify's counts may be. The search for the rows of a push with no reply relies on this bound."""
OUTAGE_SECS_MAX = 3600
FIRST_CONTACT_SECS_MAX = 10
"""How long a call is retried if the API has never answered."""
TIMEOUT = timedelta(seconds=45)
LONG_TIMEOUT = timedelta(seconds=120)
"""For a long poll, and for a reply that is read as a stream."""
LOG_LINE_CHARS_MAX = 2500
_RUNS_PER_PAGE = 1000

_FIXES: dict[str | int, str] = {
    401: 'The token is not valid: copy it again from Settings > API & Integrations in the Console.',
    'insufficient-permissions': "spawn-workers needs full permissions (set them in the Actor's settings) and a token "
    'that may use the worker and the datasets.',
    'full-permission-actor-not-approved': 'Run the worker once in the Console to approve its permissions.',
    'platform-feature-disabled': "The account's monthly usage may be spent: raise its limit under Billing.",
    'not-enough-usage-to-run-paid-actor': "Raise the account's usage limit under Billing.",
}

T = TypeVar('T')


class ApiError(JobError):
    """The API answered with an error. A status of 0 means that it gave no usable answer."""

    def __init__(self, status: int, kind: str, message: str) -> None:
        message = ESCAPES.sub('', message)
        code = f'HTTP {status}, {kind}' if status else kind
        super().__init__(f'{message.rstrip(".")} ({code}). {_fix_for(status, kind)}'.strip())
        self.status, self.kind = status, kind

    @property
    def may_have_succeeded(self) -> bool:
        """Whether the request may have taken effect despite the error."""
        return self.status in (0, 408) or self.status >= 500

    @property
    def is_forbidden(self) -> bool:
        return self.kind == 'insufficient-permissions'

    @property
    def is_retryable(self) -> bool:
        """Whether the cause may go away, as a rate limit or an outage does."""
        return self.may_have_succeeded or self.status == 429


def _fix_for(status: int, kind: str) -> str:
    if kind == 'invalid-input':
        return f'Correct {setting("workerInput")}.'
    return _FIXES.get(kind) or _FIXES.get(status, '')


def path_segment(name: str) -> str:
    """Return an id or `user/name` as one segment of a path."""
    return quote(name.replace('/', '~'), safe='~')


class Api:
    """One account's API. Calls that are safe to repeat are retried. A start or a push is sent once."""

    def __init__(
        self,
        url: str,
        token: str,
        *,
        lag_secs: float = LAG_SECS,
        secrets: tuple[str | None, ...] = (),
        http: Callable[..., HttpClientAsync] = ImpitHttpClientAsync,
    ) -> None:
        timeouts = dict.fromkeys(('timeout_short', 'timeout_medium', 'timeout_long'), TIMEOUT)
        gzip = GzipHttpCompressor(quality=1)
        self._http = http(max_retries=0, user_agent_suffix='spawn-workers', http_compressor=gzip, **timeouts)
        self._client = ApifyClientAsync.with_custom_http_client(token, api_url=url, http_client=self._http)
        self._url, self._has_answered = url.rstrip('/').removesuffix('/v2'), False
        self.redact = redactor(token, *secrets)
        self.settle_secs = lag_secs * 1.1
        """How long it can take until a dataset's count includes a write."""
        self.run_lag_secs = lag_secs * 2
        """A run shows in lists this long after its start, and its cost is final this long after its end."""

    # Any endpoint

    async def call(
        self, method: str, path: str, body: Json | None = None, *, tries: int | None = None, **params: Any
    ) -> Json:
        """Send a request that is safe to repeat, and return the object in its reply."""
        send = partial(self._send, method, path, params, to_json(body) if body else None)
        return await self._send_and_parse(send, dict, tries)

    async def get(self, path: str, **params: Any) -> Json | None:
        """Return the object at this path, or None if there is none."""
        return await if_found(self.call('GET', path, **params))

    async def try_get(self, path: str, *, tries: int | None = 1) -> Json | None:
        """Return the object at this path, or None on any error. Use it for what the job can do without."""
        return await _none_on_error(self.call('GET', path, tries=tries))

    # Runs

    async def start(self, path: str, run_input: bytes, params: Json, user_agent: str) -> Run:
        send = partial(self._send, 'POST', f'{path}/runs', params, run_input, {'User-Agent': user_agent})
        return await self._send_and_parse(send, self._parse_run, tries=1)

    async def run(self, run_id: str, *, wait_secs: int | None = None, tries: int | None = None) -> Run | None:
        send = partial(self._send, 'GET', f'actor-runs/{run_id}', {'waitForFinish': wait_secs})
        return await if_found(self._send_and_parse(send, self._parse_run, tries))

    async def try_get_run(self, run_id: str) -> Run | None:
        """Ask for a run once, and return None on any error."""
        return await _none_on_error(self.run(run_id, tries=1))

    async def runs_since(self, path: str, moment: float) -> AsyncIterator[Run]:
        """Yield the runs of an Actor or task, newest first, with the few fields that a list has."""
        since = clock.iso(moment)
        for offset in itertools.count(0, _RUNS_PER_PAGE):
            page = await self.get(f'{path}/runs', desc=True, offset=offset, limit=_RUNS_PER_PAGE, startedAfter=since)
            items = (page or {}).get('items') or []
            for item in filter(lambda each: 'id' in section(each), items):
                if str(item.get('startedAt')) < since:  # A task's list has no date filter.
                    return
                yield Run.parse(item)
            if len(items) < _RUNS_PER_PAGE:
                return

    async def abort(self, run_id: str) -> None:
        await if_found(self.call('POST', f'actor-runs/{run_id}/abort'))

    async def log_tail(self, id_: str, bytes_max: int = 64_000, *, kind: str = 'actor-runs') -> list[str]:
        """Return the last lines of a run's log, or of a build's if `kind` is `actor-builds`."""

        async def read() -> bytearray:
            url, tail = f'{self._url}/v2/{kind}/{id_}/log', bytearray()
            async with aclosing(await self._http.call(method='GET', url=url, stream=True, timeout=LONG_TIMEOUT)) as log:
                async for chunk in log.aiter_bytes():
                    tail += chunk
                    del tail[:-bytes_max]
            return tail

        body = await _none_on_error(self._with_retries(read, tries=3)) or b''
        lines = body.decode(errors='replace').splitlines()
        return [clean[:LOG_LINE_CHARS_MAX] for line in lines if (clean := self.redact(line)).strip()]

    async def validate_input(self, actor_id: str, build: str | None, run_input: Json) -> None:
        actor, body = self._client.actor(actor_id), to_json(run_input)
        await if_found(self._with_retries(partial(actor.validate_input, body, build=build, content_type=JSON)))

    async def task_input(self, task_id: str) -> Json:
        return section(await self._with_retries(self._client.task(task_id).get_input))

    async def delete_webhook(self, webhook_id: str) -> None:
        await _none_on_error(self._with_retries(self._client.webhook(webhook_id).delete, tries=4))

    # Datasets

    async def create_dataset(self, name: str | None = None) -> str:
        """Return the id of the dataset with this name, which is created if need be.

        Without a name a new one is created. A retry then leaves at worst an empty dataset, which expires.
        """
        return str((await self.call('POST', 'datasets', name=name))['id'])

    async def delete_dataset(self, dataset_id: str) -> None:
        await _none_on_error(self._with_retries(self._client.dataset(dataset_id).delete, tries=5))

    async def count(self, dataset_id: str) -> int:
        """Return the count that the API reports, which lags."""
        return int(number((await self.call('GET', f'datasets/{dataset_id}')).get('itemCount')) or 0)

    async def read(self, dataset_id: str, offset: int, limit: int, bytes_max: int = PAGE_BYTES) -> list[bytes]:
        """Return rows as they are stored: at most `limit`, and fewer where they are large or cannot be read yet."""

        async def read() -> list[bytes]:
            dataset = self._client.dataset(dataset_id)
            async with dataset.stream_items(item_format='jsonl', offset=offset, limit=limit, timeout=LONG_TIMEOUT) as r:
                return await _first_rows(r, bytes_max)

        return await self._with_retries(read)

    async def push(self, dataset_id: str, rows: list[bytes]) -> None:
        # A single row goes without brackets, which could take it over the size limit.
        body = rows[0] if len(rows) == 1 else b''.join([b'[', b','.join(rows), b']'])
        await self._with_retries(partial(self._send, 'POST', f'datasets/{dataset_id}/items', {}, body), tries=1)

    # Records

    async def record(self, store_id: str, key: str, *, tries: int | None = None) -> bytes | None:
        store = self._client.key_value_store(store_id)
        return section(await self._with_retries(partial(store.get_record_as_bytes, key), tries)).get('value')

    async def try_get_record(self, store_id: str, key: str) -> Json:
        """Return the JSON object in a record, or an empty one on any error."""
        body = await _none_on_error(self.record(store_id, key, tries=2))
        return parse_object(body or b'')

    async def put_record(self, store_id: str, key: str, body: bytes, content_type: str) -> None:
        store = self._client.key_value_store(store_id)
        await self._with_retries(partial(store.set_record, key, body, content_type=content_type))

    # Sending

    async def _send(
        self, method: str, path: str, params: Json, body: bytes | None = None, headers: Json | None = None
    ) -> HttpResponse:
        headers = ({'Content-Type': JSON} | (headers or {})) if body else None
        url = f'{self._url}/v2/{path}'
        timeout = LONG_TIMEOUT if params.get('waitForFinish') else TIMEOUT
        return await self._http.call(method=method, url=url, params=params, data=body, headers=headers, timeout=timeout)

    async def _send_and_parse(
        self, send: Callable[[], Awaitable[HttpResponse]], parse: Callable[[Json], T], tries: int | None
    ) -> T:
        async def read() -> T:
            if data := section(json.loads((await send()).content), 'data'):
                return parse(data)
            raise KeyError('data')

        return await self._with_retries(read, tries)

    def _parse_run(self, raw: Json) -> Run:
        if message := raw.get('statusMessage'):
            raw['statusMessage'] = self.redact(str(message))[:1000]
        return Run.parse(raw)

    async def _with_retries(self, send: Callable[[], Awaitable[T]], tries: int | None = None) -> T:
        """Retry a request with backoff until it succeeds, fails permanently, or is out of tries or time."""
        began, failures = clock.now(), 0
        while True:
            try:
                result = await send()
            except ApifyApiError as error:
                message = self.redact(str(error.message))[:500] if error.type else 'The API sent an error'
                api_error = ApiError(error.status_code, str(error.type or 'no type'), message)
                self._has_answered = True
            except (impit.HTTPError, impit.StreamError, TimeoutError) as error:
                api_error = ApiError(0, type(error).__name__, f'The API at {self._url} gave no answer')
            except (ValueError, KeyError):
                api_error = ApiError(0, 'unreadable-reply', "The API's reply could not be read")
                self._has_answered = True
            else:
                self._has_answered = True
                return result
            retry_secs_max = OUTAGE_SECS_MAX if self._has_answered else FIRST_CONTACT_SECS_MAX
            if not api_error.is_retryable or failures + 1 == tries or clock.now() - began > retry_secs_max:
                raise api_error
            await clock.back_off(failures)
            failures += 1


async def if_found(call: Awaitable[T]) -> T | None:
    """Return what a call returns, or None if the thing that it asks for does not exist."""
    try:
        return await call
    except ApiError as error:
        if error.status == 404:
            return None
        raise


async def _none_on_error(call: Awaitable[T]) -> T | None:
    with suppress(ApiError):
        return await call
    return None


async def _first_rows(reply: HttpResponse, bytes_max: int) -> list[bytes]:
    """Return the first JSON lines of a reply: as many as fit in `bytes_max`, and at least one."""
    body = bytearray()
    async for chunk in reply.aiter_bytes():
        body += chunk
        if len(body) > bytes_max and b'\n' in chunk:
            last_break = body.rfind(b'\n', 0, bytes_max)
            if last_break < 0:  # The first row alone is over the limit.
                last_break = body.find(b'\n')
            del body[last_break + 1 :]
            break
    rows = [row for row in bytes(body).splitlines() if row]
    if rows and not body.endswith(b'\n'):
        json.loads(rows[-1])  # Raises if the reply was truncated within a row.
    return rows
