"""Creates an Actor, uploads its source, and builds it.

A create or a build has no idempotency key. So each is sent once, and only sent again if no result of it is found.
"""

import asyncio
import base64
import itertools
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from .. import clock
from .client import Api, ApiError
from .runs import Json, has_ended, section

SOURCE_BYTES_MAX = 3 * 2**20
VERSION = '0.1'
SENDS_MAX = 4
LONG_POLL_SECS = 60
POLL_SECS = 1
TAG_LAG_SECS_MAX = 30
"""A build gets its tag a moment after it has succeeded."""

_EMPTY_VERSION = {'versionNumber': VERSION, 'sourceType': 'SOURCE_FILES', 'sourceFiles': []}


def source_file(name: str, content: bytes) -> dict[str, str]:
    """Return a file as the API takes it."""
    if b'\0' not in content and (text := content.decode(errors='replace')).encode() == content:
        return {'name': name, 'format': 'TEXT', 'content': text}
    return {'name': name, 'format': 'BASE64', 'content': base64.b64encode(content).decode()}


async def find_own_actor(api: Api, name: str) -> Json | None:
    return await api.get(f'actors/~{name}')


async def create_actor(api: Api, name: str, fields: Json) -> Json:
    """Create a private Actor with no source, or return the one that has just been given this name."""
    body = fields | {'name': name, 'isPublic': False, 'versions': [_EMPTY_VERSION]}
    return await _send_once(api, partial(api.call, 'POST', 'actors', body, tries=1), partial(find_own_actor, api, name))


async def upload_source(
    api: Api, actor: Json, files: Mapping[str, bytes], secrets: Mapping[str, str], tag: str
) -> None:
    """Replace the source, the environment variables and the build tag in one request, so that they always agree."""
    version = _EMPTY_VERSION | {
        'sourceFiles': list(itertools.starmap(source_file, files.items())),
        'envVars': [{'name': name, 'value': value, 'isSecret': True} for name, value in secrets.items()],
        'applyEnvVarsToBuild': False,
        'buildTag': tag,
    }
    await api.call('PUT', f'actors/{actor["id"]}/versions/{VERSION}', version)


async def start_build(api: Api, actor: Json) -> Json:
    earlier = await _last_build(api, actor)

    async def find_new() -> Json | None:
        last = await _last_build(api, actor)
        return last if last.get('id') != earlier.get('id') else None

    send = partial(api.call, 'POST', f'actors/{actor["id"]}/builds', tries=1, version=VERSION, useCache=True)
    return await _send_once(api, send, find_new)


async def find_live_build(api: Api, actor: Json, tag: str) -> Json | None:
    """Return the build that is under way, if the source that was last uploaded has this tag."""
    if not any(section(version).get('buildTag') == tag for version in actor.get('versions') or ()):
        return None
    last = await _last_build(api, actor)
    return last if last.get('status') in ('READY', 'RUNNING') else None


async def wait_for_build(api: Api, build: Json) -> Json:
    while True:
        build = await api.call('GET', f'actor-builds/{build["id"]}', waitForFinish=LONG_POLL_SECS)
        if has_ended(build):
            return build
        await asyncio.sleep(POLL_SECS)


def tagged_number(actor: Json | None, tag: str) -> str | None:
    """Return the number of the build that has a tag. Only a build that has succeeded gets one."""
    return section(actor, 'taggedBuilds', tag).get('buildNumber')


async def wait_for_tag(api: Api, actor: Json, tag: str) -> str | None:
    """Return the number of the build that gets a tag, or None if none does."""
    ends_at = clock.now() + TAG_LAG_SECS_MAX
    while True:
        number = tagged_number(await api.get(f'actors/{actor["id"]}'), tag)
        if number or clock.now() >= ends_at:
            return number
        await asyncio.sleep(POLL_SECS)


async def _last_build(api: Api, actor: Json) -> Json:
    page = await api.call('GET', f'actors/{actor["id"]}/builds', desc=True, limit=1)
    return section(next(iter(page.get('items') or ()), None))


async def _send_once(api: Api, send: Callable[[], Awaitable[Json]], find: Callable[[], Awaitable[Json | None]]) -> Json:
    """Return what a request makes. After a failure, the request is sent again only if `find` shows no result of it."""
    sends = 0
    while True:
        try:
            return await send()
        except ApiError as error:
            if not error.is_retryable and error.kind != 'actor-name-not-unique':
                raise
            await (asyncio.sleep(api.run_lag_secs) if error.may_have_succeeded else clock.back_off(sends))
            if found := await find():
                return found
            if (sends := sends + 1) == SENDS_MAX:
                raise
