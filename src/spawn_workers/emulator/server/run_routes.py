"""The routes that list, read and stop runs, and stream their logs and events."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from aiohttp import web

from ..actors.registry import ActorRegistry
from ..protocol import (
    RUN,
    RUN_PATH,
    ApiError,
    Json,
    invalid,
    json_body,
    not_found,
    page_of,
    query_flag,
    query_list,
    query_number,
    reply,
    timestamp,
)
from ..runs.manager import RunManager
from ..runs.run_log import LOG_BYTES_MAX

_WAIT_SECS_MAX = 60
_LOG_CHUNK_BYTES = 256 * 1024
_LOG_POLL_SECS = 0.2


class RunRoutes:
    """Handles `/actor-runs`, `/logs` and the events socket."""

    def __init__(self, runs: RunManager, actors: ActorRegistry) -> None:
        self._runs = runs
        self._actors = actors

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get('/v2/actor-runs', self.list_runs),
            web.get(RUN_PATH, self._get),
            web.put(RUN_PATH, self._set_status_message),
            web.post(f'{RUN_PATH}/abort', self._abort),
            web.post(f'{RUN_PATH}/reboot', self._reboot),
            web.get(f'{RUN_PATH}/log', self._log, allow_head=False),
            web.get('/v2/logs/{run}', self._log, allow_head=False),
            web.get('/events/{run}', self._events),
        ]

    def find(self, request: web.Request) -> Json:
        """Return the run that a path names by its id, or as the `last` one of an Actor."""
        run_id, via = request.match_info['run'], request.match_info.get('via', '').split('/')
        is_under_actor = len(via) > 1  # As in `acts/ACTOR/runs`.
        if run_id != 'last' or not is_under_actor:
            return self._runs.get(run_id)
        ids = self._runs.ids(actor_id=self._actors.find(via[1]).id, statuses=query_list(request, 'status'))
        origins = query_list(request, 'origin')
        for run in map(self._runs.get, reversed(ids)):
            if not origins or run['meta']['origin'] in origins:
                return run
        raise not_found('Actor run')

    async def after_waiting(self, request: web.Request, run_id: str) -> Json:
        """Return the run, once it has ended or the request's `waitForFinish` has passed."""
        wait_secs = min(query_number(request, 'waitForFinish'), _WAIT_SECS_MAX)
        if wait_secs and (run := self._runs.live.get(run_id)):
            with suppress(TimeoutError):
                await asyncio.wait_for(run.ended.wait(), wait_secs)
        self._runs.disk.check()  # A job that only polls its runs learns of a full disk here.
        return self._runs.get(run_id)

    async def list_runs(self, request: web.Request, actor_id: str | None = None) -> web.Response:
        ids = self._runs.ids(
            actor_id=actor_id,
            statuses=query_list(request, 'status'),
            since=_time_parameter(request, 'startedAfter'),
            until=_time_parameter(request, 'startedBefore'),
        )
        return reply(page_of(request, ids, self._runs.get))

    async def _get(self, request: web.Request) -> web.Response:
        return reply(await self.after_waiting(request, request[RUN]['id']))

    async def _set_status_message(self, request: web.Request) -> web.Response:
        changes = await json_body(request)
        record = self._runs.get(request[RUN]['id'])
        if (message := changes.get('statusMessage')) is not None:
            terminal = bool(changes.get('isStatusMessageTerminal'))
            record.update(statusMessage=str(message), isStatusMessageTerminal=terminal)
            self._runs.save(record)
        return reply(record)

    async def _abort(self, request: web.Request) -> web.Response:
        if run := self._runs.live.get(request[RUN]['id']):
            run.abort(gracefully=query_flag(request, 'gracefully'))
        return reply(request[RUN])

    async def _reboot(self, request: web.Request) -> web.Response:
        run = self._runs.live.get(request[RUN]['id'])
        if not (run and run.reboot()):
            raise ApiError(400, 'job-finished', 'Only a run that is running can be rebooted.')
        return reply(request[RUN])

    async def _log(self, request: web.Request) -> web.StreamResponse:
        run_id = request[RUN]['id']
        path, run = self._runs.log_path(run_id), self._runs.live.get(run_id)
        response = web.StreamResponse(headers={'Content-Type': 'text/plain; charset=utf-8'})
        await response.prepare(request)
        # The position also counts the bytes that the log has dropped from its start.
        # A log that an earlier version wrote may be longer than the cap, and only its end is sent.
        position = max(path.stat().st_size - LOG_BYTES_MAX, 0) if path.exists() else 0
        while True:
            will_grow = query_flag(request, 'stream') and run_id in self._runs.live
            dropped_bytes = run.log.dropped_bytes if run else 0
            position = max(position, dropped_bytes)
            chunk = b''
            with suppress(FileNotFoundError), path.open('rb') as log:
                log.seek(position - dropped_bytes)
                chunk = log.read(_LOG_CHUNK_BYTES if will_grow else LOG_BYTES_MAX)
            position += len(chunk)
            await response.write(chunk)
            if not will_grow:
                return response
            await asyncio.sleep(0 if len(chunk) == _LOG_CHUNK_BYTES else _LOG_POLL_SECS)

    async def _events(self, request: web.Request) -> web.WebSocketResponse:
        run = self._runs.live.get(request[RUN]['id'])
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


def _time_parameter(request: web.Request, name: str) -> str | None:
    if name not in request.query:
        return None
    try:
        moment = datetime.fromisoformat(request.query[name])
    except ValueError:
        raise invalid(f'"{name}" must be an ISO 8601 time.') from None
    return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
