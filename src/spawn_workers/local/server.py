"""The web application: checks each request's token, and sends every refusal in the API's format."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from .runs import Runs
from .wire import CALLER, MEBIBYTE, ApiError

_BODY_BYTES_MAX = 9 * MEBIBYTE


def create_app(routes: list[web.RouteDef], runs: Runs, owner_token: str) -> web.Application:
    @web.middleware
    async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
        request[CALLER] = _caller(request, runs, owner_token)
        return await handler(request)

    app = web.Application(middlewares=[_send_errors, authenticate], client_max_size=_BODY_BYTES_MAX)
    app.add_routes(routes)
    return app


def _caller(request: web.Request, runs: Runs, owner_token: str) -> str | None:
    """Whose token the request carries. A run's token opens everything too, but only while the run lives."""
    token = request.headers.get('Authorization', '').removeprefix('Bearer ') or request.query.get('token', '')
    if token.isascii():
        if secrets.compare_digest(token, owner_token):
            return None
        for run_id, run in runs.live.items():
            if secrets.compare_digest(token, run.token):
                return run_id
    raise ApiError(401, 'user-or-token-not-found', 'The token is missing or not valid.')


@web.middleware
async def _send_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ApiError as error:
        return error.response()
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
        # Not 404, which a client would take for an answer: that the thing does not exist.
        message = f'The embedded platform does not support {request.method} {request.path}.'
        return ApiError(400, 'not-supported', message).response()
    except web.HTTPRequestEntityTooLarge:
        return ApiError(413, 'request-too-large', f'A body may have {_BODY_BYTES_MAX} bytes at most.').response()
    except ConnectionError:
        # The client was killed in mid-request, or a streamed reply cannot be completed and must not look whole.
        if request.transport:
            request.transport.abort()
        return web.Response(status=500)
