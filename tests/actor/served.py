"""The simulated platform on a loopback port, with what only the real Actor needs: runs of its own, events, webhooks."""

import asyncio
import json
import os
import socket
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from simulation.wire import Refusal, Request

from spawn_workers import clock

RUN_TOKEN = 'token-of-the-run'


@dataclass
class OwnRun:
    """A run of spawn-workers itself."""

    id: str
    status: str = 'RUNNING'
    resurrections: int = 0
    message: str | None = None
    options: dict = field(default_factory=dict)
    process: asyncio.subprocess.Process | None = None
    sockets: list = field(default_factory=list)

    async def emit(self, name):
        await self.sockets[-1].send_json({'name': name, 'data': {}})

    async def exit_code(self):
        code = await asyncio.wait_for(self.process.wait(), 60)
        self.log = (await self.process.stderr.read()).decode()
        assert 'Traceback' not in self.log, self.log
        return code

    async def kill(self, status):
        self.status = status
        self.process.kill()
        await self.process.wait()

    def as_json(self):
        return {
            **dict.fromkeys(('id', 'defaultKeyValueStoreId'), self.id),
            **dict.fromkeys(('actId', 'userId', 'buildId', 'defaultDatasetId', 'defaultRequestQueueId'), 'own'),
            'status': self.status,
            'startedAt': clock.iso(0),
            'meta': {'origin': 'API'},
            'stats': {'resurrectCount': self.resurrections},
            'options': {'build': 'latest', 'timeoutSecs': 0, 'memoryMbytes': 256, 'diskMbytes': 512} | self.options,
        }


class Served:
    """Serves a `simulation.platform.Platform`, and starts the Actor against it as Apify would."""

    def __init__(self, platform):
        self.platform, self.url, self.variables = platform, None, {}
        self.own_runs, self.webhooks, self.refuses_webhooks = {}, {}, False
        self.workflow_keys = set()
        self.calls = []
        """Each request's method, path and token."""

    @asynccontextmanager
    async def open(self):
        app = web.Application(client_max_size=10 * 2**20)
        app.add_routes([web.get('/events/{run}', self._events), web.route('*', '/v2/{path:.*}', self._api)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        with socket.create_server(('127.0.0.1', 0)) as listener:
            self.url = f'http://127.0.0.1:{listener.getsockname()[1]}'
            await web.SockSite(runner, listener, backlog=1024).start()
            try:
                yield self
            finally:
                for run in self.own_runs.values():
                    if run.process and run.process.returncode is None:
                        await run.kill('ABORTED')
                await runner.cleanup()

    def add_run(self, given):
        run = OwnRun(f'Own{len(self.own_runs):014}')
        self.own_runs[run.id] = run
        self.platform.records[run.id, 'INPUT'] = given if isinstance(given, bytes) else json.dumps(given).encode()
        return run

    def record(self, run, key):
        return json.loads(self.platform.records.get((run.id, key), 'null'))

    def environment(self, run):
        return self.variables | {
            'APIFY_IS_AT_HOME': '1',
            'APIFY_TOKEN': RUN_TOKEN,
            'APIFY_API_BASE_URL': self.url,
            'APIFY_API_PUBLIC_BASE_URL': self.url,
            'APIFY_WORKFLOW_KEY': 'flow',
            'ACTOR_ID': 'own',
            'ACTOR_RUN_ID': run.id,
            'ACTOR_BUILD_NUMBER': '0.1.7',
            'ACTOR_MEMORY_MBYTES': '256',
            'ACTOR_DEFAULT_KEY_VALUE_STORE_ID': run.id,
            'ACTOR_DEFAULT_DATASET_ID': self.platform.own_dataset.id,
            'ACTOR_EVENTS_WEBSOCKET_URL': f'{self.url.replace("http", "ws")}/events/{run.id}',
        }

    async def start(self, run, *python_flags):
        """Give the run a new process."""
        run.status = 'RUNNING'
        command = [sys.executable, *python_flags, '-m', 'spawn_workers']
        environment = self.environment(run) | {'PATH': os.environ['PATH']}
        pipe = {'stderr': asyncio.subprocess.PIPE, 'limit': 2**24}
        run.process = await asyncio.create_subprocess_exec(*command, env=environment, **pipe)
        return run

    def fire(self, run):
        """Return the runs that the run's webhooks ask for, now that it has ended. A webhook fires once."""
        event = f'ACTOR.RUN.{run.status.replace("-", "_")}'
        due = [
            hook
            for hook in self.webhooks.values()
            if hook['condition'] == {'actorRunId': run.id} and event in hook['eventTypes'] and not hook.get('fired')
        ]
        for hook in due:
            assert hook['requestUrl'].startswith(f'{self.url}/v2/acts/own/runs?')
            hook['fired'] = True
        return [self.add_run(hook['payloadTemplate'].encode()) for hook in due]

    async def _events(self, request):
        events = web.WebSocketResponse()
        await events.prepare(request)
        self.own_runs[request.match_info['run']].sockets.append(events)
        async for _ in events:
            pass
        return events

    async def _api(self, request):
        path, body = request.match_info['path'], await request.read()
        self.calls.append((request.method, path, request.headers['Authorization'].removeprefix('Bearer ')))
        self.workflow_keys.add(request.headers.get('X-Apify-Workflow-Key'))
        kind, name, *rest = [*path.split('/'), '']
        try:
            if kind == 'webhooks':
                return web.json_response({'data': self._webhook(name, body)})
            if (run := self.own_runs.get(name)) and rest == ['']:  # The run, or its store.
                run.message = json.loads(body)['statusMessage'] if body else run.message
                times = dict.fromkeys(('createdAt', 'modifiedAt', 'accessedAt'), clock.iso(0))
                return web.json_response({'data': run.as_json() | times})
            if run and rest == ['abort', '']:
                run.status = 'ABORTED'
                return web.json_response({'data': run.as_json()})
            sent = Request.of(request.method, request.path_qs, request.headers, body)
            return web.Response(body=await self.platform.send(sent), content_type='application/json')
        except Refusal as error:
            return web.Response(body=error.body, status=error.status or 502)

    def _webhook(self, id_, body):
        if self.refuses_webhooks:
            raise Refusal(403, 'insufficient-permissions', 'No')
        if id_:
            return self.webhooks.pop(id_)
        hook = json.loads(body)
        return self.webhooks.setdefault(hook['idempotencyKey'], hook | {'id': hook['idempotencyKey']})
