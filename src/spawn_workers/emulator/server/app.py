"""The web application: checks each request's token, and sends every error in the API's format."""

import secrets
import sqlite3
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from ...errors import JobError
from ..protocol import CALLER, MEBIBYTE, RUN, SIGNATURE, ApiError, Json, unauthorized
from ..runs.manager import RunManager
from ..storages.database import is_busy
from ..storages.rows import ROW_BYTES_MAX

_BODY_BYTES_MAX = ROW_BYTES_MAX + MEBIBYTE // 4
"""Large enough for the largest row inside an array."""
_SIGNED_PATH_ENDS = ('/{storage}/items', '/{storage}/keys', '/{storage}/records/{key}')


def create_app(
    routes: list[web.RouteDef], runs: RunManager, owner_token: str, find_run: Callable[[web.Request], Json]
) -> web.Application:
    @web.middleware
    async def prepare(request: web.Request, handler: Handler) -> web.StreamResponse:
        if _is_signed_read(request):
            request[SIGNATURE] = request.query['signature']
        else:
            request[CALLER] = _caller(request, runs, owner_token)
        if 'run' in request.match_info:
            request[RUN] = find_run(request)
        if request.method not in ('GET', 'HEAD') and not request.path.endswith('/abort'):
            runs.disk.check()
        with runs.disk.writing():
            return await handler(request)

    app = web.Application(middlewares=[_send_errors, prepare], client_max_size=_BODY_BYTES_MAX)
    app.add_routes(routes)
    return app


def _token(request: web.Request) -> str:
    return request.headers.get('Authorization', '').removeprefix('Bearer ') or request.query.get('token', '')


def _is_signed_read(request: web.Request) -> bool:
    """Return whether the request has a signature instead of a token. The storage's handler then checks it."""
    resource = request.match_info.route.resource
    is_signable = request.method in ('GET', 'HEAD') and resource and resource.canonical.endswith(_SIGNED_PATH_ENDS)
    return bool(is_signable and request.query.get('signature') and not _token(request))


def _caller(request: web.Request, runs: RunManager, owner_token: str) -> str | None:
    """Return the id of the run whose token the request has, or None if it has the job's own token.

    A run's token gives full access too, but only until the run ends.
    """
    if (token := _token(request)).isascii():
        if secrets.compare_digest(token, owner_token):
            return None
        for run_id, run in runs.live.items():
            if secrets.compare_digest(token, run.token):
                return run_id
    raise unauthorized()


@web.middleware
async def _send_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ApiError as error:
        api_error = error
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
        # Not 404, which a client would take to mean that the resource does not exist.
        api_error = ApiError(400, 'not-supported', f'The emulator does not support {request.method} {request.path}.')
    except web.HTTPRequestEntityTooLarge:
        api_error = ApiError(413, 'request-too-large', f'A body may have {_BODY_BYTES_MAX} bytes at most.')
    except JobError as error:  # The shared storages could not be opened.
        api_error = ApiError(424, 'storage-unavailable', str(error))
    except sqlite3.OperationalError as error:
        if not is_busy(error):
            raise
        api_error = ApiError(429, 'rate-limit-exceeded', 'Another job is writing to the named storages.')
    except ConnectionError:
        # The client was killed in mid-request, or a streamed reply cannot be completed and must not look complete.
        if request.transport:
            request.transport.abort()
        return web.Response(status=500)
    return api_error.response()
