"""The API's conventions: ids, times, replies, errors and query parameters."""

import json
import math
import secrets
import string
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from aiohttp import web

Json = dict[str, Any]
Warn = Callable[[str], None]
T = TypeVar('T')

USER_ID = 'LocalUser00000000'
USERNAME = 'local'
ID_LENGTH = 17
NO_LIMIT = 999_999_999_999
MEBIBYTE = 1024 * 1024
_PAGE_ITEMS_MAX = 1000

RUN_PATH = '/v2/{via:actor-runs|(?:acts|actors)/[^/]+/runs}/{run}'
"""The route of a run: `/actor-runs/ID`, or the same under its Actor."""

CALLER = web.RequestKey[str | None]('caller')
"""The id of the run that sent a request, or None for the job that started the emulator."""

RUN = web.RequestKey[Json]('run')
"""The run that a request's path names."""

SIGNATURE = web.RequestKey[str]('signature')
"""Set for a read that has a signature in place of a token."""


class ApiError(Exception):
    """An error that the server sends to the client in the API's format."""

    def __init__(self, status: int, kind: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind

    def response(self) -> web.Response:
        return web.json_response({'error': {'type': self.kind, 'message': str(self)}}, status=self.status)


def not_found(noun: str) -> ApiError:
    return ApiError(404, 'record-not-found', f'{noun} was not found.')


def unauthorized() -> ApiError:
    return ApiError(401, 'user-or-token-not-found', 'The token is missing or not valid.')


def invalid(message: str) -> ApiError:
    return ApiError(400, 'invalid-parameter', message)


def reply(data: Json, status: int = 200) -> web.Response:
    return web.json_response({'data': data}, status=status)


def new_id() -> str:
    return ''.join(secrets.choice(string.ascii_letters + string.digits) for _ in range(ID_LENGTH))


def timestamp(moment: datetime | None = None) -> str:
    """Return a time, by default now, in the API's form. Such times sort correctly as text."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec='milliseconds').replace('+00:00', 'Z')


def query_flag(request: web.Request, name: str, *, default: bool = False) -> bool:
    return request.query.get(name, str(default)).lower() in ('1', 'true')


def query_number(request: web.Request, name: str, default: float = 0) -> float:
    try:
        value = float(request.query.get(name, default))
    except ValueError:
        raise invalid(f'"{name}" must be a number.') from None
    if math.isnan(value) or value < 0:
        raise invalid(f'"{name}" must be 0 or more.')
    return min(value, NO_LIMIT)


def query_integer(request: web.Request, name: str, default: int = 0) -> int:
    return int(query_number(request, name, default))


def query_list(request: web.Request, name: str) -> list[str]:
    """Return the parts of a comma-separated parameter."""
    return [part for value in request.query.getall(name, []) for part in value.split(',') if part]


def page_of(request: web.Request, entries: list[T], describe: Callable[[T], Json]) -> Json:
    """Return the page of a list that the request asks for."""
    offset, desc = query_integer(request, 'offset'), query_flag(request, 'desc')
    limit = min(query_integer(request, 'limit') or _PAGE_ITEMS_MAX, _PAGE_ITEMS_MAX)
    ordered = entries[::-1] if desc else entries
    items = [describe(each) for each in ordered[offset : offset + limit]]
    return {
        'total': len(entries),
        'offset': offset,
        'limit': limit,
        'desc': desc,
        'count': len(items),
        'items': items,
    }


async def json_body(request: web.Request, shape: type = dict) -> Any:
    """Return the body, which must be a `dict` or a `list` as asked. No body, or `null`, reads as empty."""
    body = await request.read()
    try:
        value = shape() if body in (b'', b'null') else json.loads(body)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, shape):
        raise ApiError(400, 'invalid-input', f'The body must be a JSON {"object" if shape is dict else "array"}.')
    return value
