"""Apify's API for Actors and builds, in front of an emulator that runs what was uploaded.

A build writes the version's files to a folder of its own, and gives that to the platform as an Actor. Only the image
is left out. Requests and replies are checked against apify-client's models, which are made from the OpenAPI spec.
"""

import asyncio
import base64
import copy
import json
import re
import socket
from contextlib import asynccontextmanager

from aiohttp import ClientSession, web
from apify_client import _models as models

from spawn_workers import clock

SOURCE_BYTES_MAX = 3 * 2**20
ROOM = 64
"""How many runs of 1 GB the account may have at once."""


class Refusal(Exception):  # noqa: N818
    """An error reply: its status and its type."""


class BuildingApi:
    def __init__(self, platform, folder):
        self._platform, self.folder, self.url = platform, folder, None
        self.actors, self.builds, self.calls = {}, [], []
        self.starts = []
        """The build that each start has asked for."""
        self.cost_limits = []
        self.faults = {}
        """By what a POST makes, `actors` or `builds`: the next ones are `refused`, or their replies are `lost`."""
        self.failure_log = None
        """If it is set, builds fail with this log."""
        self.may_finish = asyncio.Event()
        self.may_finish.set()
        self.before_build = lambda version: None

    @asynccontextmanager
    async def open(self):
        app = web.Application(client_max_size=9_437_184)
        app.router.add_route('*', '/v2/{path:.*}', self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        with socket.create_server(('127.0.0.1', 0)) as listener:
            self.url = f'http://127.0.0.1:{listener.getsockname()[1]}'
            await web.SockSite(runner, listener).start()
            try:
                async with ClientSession() as self._session:
                    yield self
            finally:
                await runner.cleanup()

    @property
    def writes(self):
        return [call for call in self.calls if call[0] != 'GET']

    def uploaded(self):
        """The names of the files in the last build."""
        return [file['name'] for file in self.builds[-1]['version']['sourceFiles']]

    def add_actor(self, fields):
        if any(actor['name'] == fields['name'] for actor in self.actors.values()):
            raise Refusal(400, 'actor-name-not-unique')
        assert re.fullmatch(r'[a-z0-9][a-z0-9-]{1,61}[a-z0-9]', fields['name'])
        actor = {
            'id': f'Actor{len(self.actors):012}',
            'userId': 'user',
            'username': 'me',
            'isPublic': False,
            'actorPermissionLevel': 'LIMITED_PERMISSIONS',
            **dict.fromkeys(('createdAt', 'modifiedAt'), clock.iso(clock.wall())),
            **{'stats': {}, 'versions': [], 'defaultRunOptions': {}, 'taggedBuilds': {}},  # noqa: PIE800
            **fields,
        }
        return self.actors.setdefault(actor['id'], actor)

    async def _handle(self, request):
        kind, name, rest = [*request.match_info['path'].split('/', 2), '', ''][:3]
        self.calls.append((request.method, request.match_info['path']))
        try:
            if request.headers.get('Authorization') != f'Bearer {self._platform.token}':
                raise Refusal(401, 'user-or-token-not-found')  # noqa: TRY301
            if kind == 'actors' and not name:
                fields = await _body(request, models.CreateActorRequest)
                return _reply(self._make('actors', lambda: self.add_actor(fields)), models.ActorResponse, 201)
            if kind == 'actors':
                return await self._on_actor(request, self._find(name), rest)
            if kind == 'actor-builds':
                return await self._on_build(request, next(each for each in self.builds if each['id'] == name), rest)
            if (kind, rest) == ('users', 'limits'):
                limits = {'maxActorMemoryGbytes': ROOM, 'maxConcurrentActorJobs': ROOM}
                return web.json_response({'data': {'limits': limits, 'current': {}}})
            return await self._forward(request, request.path)
        except Refusal as refusal:
            status, type_ = refusal.args
            return web.json_response({'error': {'type': type_, 'message': 'Refused.'}}, status=status)
        except Exception as error:  # noqa: BLE001 - a 500 would be retried for an hour.
            return web.json_response({'error': {'type': 'test-server', 'message': repr(error)}}, status=400)

    def _find(self, name):
        for actor in self.actors.values():
            if name in (actor['id'], f'~{actor["name"]}', f'me~{actor["name"]}'):
                return actor
        raise Refusal(404, 'record-not-found')

    def _make(self, kind, make):
        fault = self.faults[kind].pop(0) if self.faults.get(kind) else None
        made = None if fault == 'refused' else make()
        if fault:
            raise Refusal(502, 'internal-server-error')
        return made

    async def _on_actor(self, request, actor, rest):
        builds = [build for build in self.builds if build['actId'] == actor['id']]
        match request.method, *rest.split('/'):
            case 'GET', '':
                reply = _reply(
                    actor | {'versions': list(map(_without_secrets, actor['versions']))}, models.ActorResponse
                )
                for build in builds:  # So a tag shows only at the second look, as Apify applies it late.
                    if build['status'] == 'SUCCEEDED':
                        tagged = {'buildId': build['id'], 'buildNumber': build['buildNumber']}
                        actor['taggedBuilds'][build['version']['buildTag']] = tagged
                return reply
            case 'PUT', 'versions', number:
                changes = await _body(request, models.UpdateVersionRequest)
                if sum(len(file['content']) for file in changes['sourceFiles']) > SOURCE_BYTES_MAX:
                    raise Refusal(400, 'versions-size-exceeded')
                (version := _version(actor, number)).update(changes)
                return _reply(_without_secrets(version), models.VersionResponse)
            case 'POST', 'builds':
                version = _version(actor, request.query['version'])
                build = self._make('builds', lambda: self._start_build(actor, version, len(builds) + 1))
                return _reply(_shown(build), models.BuildResponse, 201)
            case 'GET', 'builds':
                items = builds[:: -1 if request.query.get('desc') == 'true' else 1][: int(request.query['limit'])]
                page = {'total': len(builds), 'offset': 0, 'limit': 1, 'desc': True, 'count': len(items)}
                return _reply(page | {'items': list(map(_shown, items))}, models.ListOfBuildsResponse)
            case 'GET', 'runs':
                return await self._forward(request, '/v2/actor-runs')
        build = next(each for each in builds if each['buildNumber'] == request.query['build'])
        assert build['status'] == 'SUCCEEDED'
        if rest == 'runs':
            self.starts.append(build['buildNumber'])
            self.cost_limits.append(float(request.query.get('maxTotalChargeUsd', 'inf')))
        return await self._forward(request, f'/v2/actors/{build["image"]}/{rest}')

    def _start_build(self, actor, version, count):
        self.before_build(version)
        build = {
            'id': f'Build{len(self.builds):012}',
            'actId': actor['id'],
            'userId': 'user',
            'status': 'RUNNING',
            'startedAt': clock.iso(clock.wall()),
            'meta': {'origin': 'API'},
            'usageTotalUsd': 0.02,
            'buildNumber': f'{version["versionNumber"]}.{count}',
            'version': copy.deepcopy(version),
        }
        self.builds.append(build)
        return build

    async def _on_build(self, request, build, rest):
        if rest == 'log':
            return web.Response(text=self.failure_log)
        if build['status'] == 'RUNNING' and request.query.get('waitForFinish'):
            await self.may_finish.wait()
            build |= {'status': 'FAILED'} if self.failure_log else self._finish(build)
        return _reply(_shown(build), models.BuildResponse)

    def _finish(self, build):
        folder, version = self.folder / build['id'], build['version']
        for file in version['sourceFiles']:
            (path := folder / file['name']).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                base64.b64decode(file['content']) if file['format'] == 'BASE64' else file['content'].encode()
            )
        for source in re.findall(r'^COPY (?:--\S+ )*(\S+)', (folder / 'Dockerfile').read_text(), re.MULTILINE):
            assert (folder / source).exists(), source
        definition = json.loads((path := folder / '.actor/actor.json').read_text())
        variables = {each['name']: each['value'] for each in version['envVars']}
        path.write_text(json.dumps(definition | {'environmentVariables': variables}))
        definition['input'] = json.loads((path.parent / definition['input']).read_text())
        return {'status': 'SUCCEEDED', 'image': self._platform.add_actor(folder), 'actorDefinition': definition}

    async def _forward(self, request, path):
        headers = {
            name: request.headers[name]
            for name in ('Authorization', 'Content-Type', 'User-Agent')
            if name in request.headers
        }
        options = {'params': request.query, 'data': await request.read() or None, 'headers': headers}
        async with self._session.request(request.method, self._platform.url + path, **options) as reply:
            kept = {name: value for name, value in reply.headers.items() if re.match('(?i)x-apify|content-type', name)}
            return web.Response(status=reply.status, body=await reply.read(), headers=kept)


def _version(actor, number):
    return next(version for version in actor['versions'] if version['versionNumber'] == number)


def _without_secrets(version):
    variables = [
        {'name': each['name'], 'isSecret': True} if each['isSecret'] else each for each in version.get('envVars', ())
    ]
    return version | {'envVars': variables}


def _shown(build):
    return {name: value for name, value in build.items() if name not in ('version', 'image')}


async def _body(request, model):
    body = await request.json()
    assert not model.model_validate(body).model_extra
    return body


def _reply(data, model, status=200):
    model.model_validate({'data': data})
    return web.json_response({'data': data}, status=status)
