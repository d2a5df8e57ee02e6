"""Accepts webhooks so that Actors which add them can run, but never sends one."""

from aiohttp import web

from ..protocol import CALLER, USER_ID, Json, Warn, json_body, new_id, not_found, reply, timestamp
from ..runs.manager import RunManager


class WebhookRoutes:
    """Handles `/webhooks`."""

    def __init__(self, runs: RunManager, warn: Warn) -> None:
        self._runs = runs
        self._warn = warn
        self._by_id: dict[str, Json] = {}

    def routes(self) -> list[web.RouteDef]:
        one = '/v2/webhooks/{webhook}'
        return [web.post('/v2/webhooks', self._create), web.get(one, self._get), web.delete(one, self._delete)]

    async def _create(self, request: web.Request) -> web.Response:
        given = await json_body(request)
        if (run := self._runs.live.get(request[CALLER] or '')) and run.actor.kind == 'folder':
            self._warn(f'{run.actor.name} adds a webhook, and webhooks are not sent on this machine.')
        webhook_id, now = new_id(), timestamp()
        generated = {'id': webhook_id, 'userId': USER_ID, 'createdAt': now, 'modifiedAt': now}
        self._by_id[webhook_id] = {'ignoreSslErrors': False, 'doNotRetry': False, **given, **generated}
        return reply(self._by_id[webhook_id], status=201)

    async def _get(self, request: web.Request) -> web.Response:
        if webhook := self._by_id.get(request.match_info['webhook']):
            return reply(webhook)
        raise not_found('Webhook')

    async def _delete(self, request: web.Request) -> web.Response:
        self._by_id.pop(request.match_info['webhook'], None)
        return web.Response(status=204)
