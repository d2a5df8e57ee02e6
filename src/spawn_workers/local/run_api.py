"""The routes that list, read, follow and stop runs."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from aiohttp import web

from .runs import Runs
from .wire import MEBIBYTE, Json, flag, integer, invalid, json_body, names, not_found, number, reply, timestamp

_WAIT_SECS_MAX = 60
_RUNS_PER_PAGE = 1000
_LOG_BYTES_MAX = 10 * MEBIBYTE
_LOG_CHUNK_BYTES = 256 * 1024
_LOG_POLL_SECS = 0.2


class RunApi:
    """`/actor-runs`, `/logs` and the events socket."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get('/v2/actor-runs', self.list_runs),
            web.get('/v2/actor-runs/{run}', self._get),
            web.put('/v2/actor-runs/{run}', self._set_status_message),
            web.post('/v2/actor-runs/{run}/abort', self._abort),
            web.get('/v2/actor-runs/{run}/log', self._log, allow_head=False),
            web.get('/v2/logs/{run}', self._log, allow_head=False),
            web.get('/events/{run}', self._events),
            # Old clients name the Actor as well.
            web.get('/v2/{spelling:acts|actors}/{actor}/runs/{run}', self._get),
            web.post('/v2/{spelling:acts|actors}/{actor}/runs/{run}/abort', self._abort),
        ]

    async def after_waiting(self, request: web.Request, run_id: str) -> Json:
        """The run, once it has ended or the request's `waitForFinish` has passed."""
        wait_secs = min(number(request, 'waitForFinish'), _WAIT_SECS_MAX)
        if wait_secs and (run := self._runs.live.get(run_id)):
            with suppress(TimeoutError):
                await asyncio.wait_for(run.ended.wait(), wait_secs)
        return self._runs.get(run_id)

    async def list_runs(self, request: web.Request, actor_id: str | None = None) -> web.Response:
        ids = self._runs.ids(
            actor_id=actor_id,
            statuses=names(request, 'status'),
            since=_moment(request, 'startedAfter'),
            until=_moment(request, 'startedBefore'),
        )
        offset, desc = integer(request, 'offset'), flag(request, 'desc')
        limit = min(integer(request, 'limit') or _RUNS_PER_PAGE, _RUNS_PER_PAGE)
        items = [self._runs.get(run_id) for run_id in ids[:: -1 if desc else 1][offset : offset + limit]]
        return reply(
            {'total': len(ids), 'offset': offset, 'limit': limit, 'desc': desc, 'count': len(items), 'items': items}
        )

    async def _get(self, request: web.Request) -> web.Response:
        return reply(await self.after_waiting(request, request.match_info['run']))

    async def _set_status_message(self, request: web.Request) -> web.Response:
        changes = await json_body(request)
        record = self._runs.get(request.match_info['run'])
        if (message := changes.get('statusMessage')) is not None:
            terminal = bool(changes.get('isStatusMessageTerminal'))
            record.update(statusMessage=str(message), isStatusMessageTerminal=terminal)
            self._runs.save(record)
        return reply(record)

    async def _abort(self, request: web.Request) -> web.Response:
        run_id = request.match_info['run']
        if run := self._runs.live.get(run_id):
            run.abort(gracefully=flag(request, 'gracefully'))
        return reply(self._runs.get(run_id))

    async def _log(self, request: web.Request) -> web.StreamResponse:
        run_id = self._runs.get(request.match_info['run'])['id']
        response = web.StreamResponse(headers={'Content-Type': 'text/plain; charset=utf-8'})
        with self._runs.log_path(run_id).open('a+b') as log:  # This mode creates the log of a run that has none yet.
            size = log.tell()
            if log.seek(max(size - _LOG_BYTES_MAX, 0)):
                log.readline()  # The tail starts with a whole line.
            await response.prepare(request)
            while True:
                will_grow = flag(request, 'stream') and run_id in self._runs.live
                while chunk := log.read(_LOG_CHUNK_BYTES):
                    await response.write(chunk)
                if not will_grow:
                    return response
                await asyncio.sleep(_LOG_POLL_SECS)

    async def _events(self, request: web.Request) -> web.WebSocketResponse:
        run = self._runs.live.get(request.match_info['run'])
        if not run:
            raise not_found('A live Actor run')
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        queue = run.listen()
        sender = asyncio.create_task(_forward(queue, socket))
        try:
            async for _ in socket:
                pass  # Reading is what answers pings and notices the close.
        finally:
            sender.cancel()
            run.listeners.remove(queue)
        return socket


async def _forward(queue: asyncio.Queue[Json], socket: web.WebSocketResponse) -> None:
    with suppress(ConnectionError):
        while True:
            await socket.send_json(await queue.get())


def _moment(request: web.Request, name: str) -> str | None:
    if name not in request.query:
        return None
    try:
        moment = datetime.fromisoformat(request.query[name])
    except ValueError:
        raise invalid(f'"{name}" must be an ISO 8601 time.') from None
    return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
