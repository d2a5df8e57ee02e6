"""Uploads a function's Actor to the user's account, and builds it."""

import asyncio
import logging

from ...apify_api import builds
from ...apify_api.client import Api
from ...apify_api.runs import Json, number
from ...errors import JobError
from ...wording.words import count_of, usd
from .function_actor import FunctionActor
from .planned_api import RUN_OPTIONS

LOG_LINES = 40
MARK = 'Made by spawn-workers for --on-apify.'
"""An Actor is overwritten only if its description begins with this."""

logger = logging.getLogger(__name__)


def check_is_ours(found: Json) -> Json:
    """Refuse an Actor that no job has made, or that the user has since taken over."""
    if found.get('isPublic') or not str(found.get('description')).startswith(MARK):
        raise JobError(
            f'The Actor {found.get("name")} was not made by spawn-workers, or has been made public or given a new '
            'description, so it is not overwritten. Rename it in the Console, and run this again.'
        )
    return found


async def build_actor(api: Api, actor: FunctionActor, found: Json | None) -> str:
    """Return the number of a new build. A build that an earlier process has started is waited for."""
    if not found:
        fields = {'description': f'{MARK} Jobs overwrite its source.', 'defaultRunOptions': RUN_OPTIONS}
        found = check_is_ours(await builds.create_actor(api, actor.name, fields))
    if not (build := await builds.find_live_build(api, found, actor.tag)):
        logger.info(f'Uploading {count_of(len(actor.files), "file")} to {found.get("username")}/{actor.name}.')
        await builds.upload_source(api, found, actor.files, actor.variables, actor.tag)
        build = await builds.start_build(api, found)
    name = f'build {build.get("buildNumber")}'
    link = f'https://console.apify.com/actors/{found["id"]}#/builds/{build.get("buildNumber")}'
    logger.info(f'Waiting for {name}: {link}')
    try:
        build = await builds.wait_for_build(api, build)
    except asyncio.CancelledError:
        logger.info(f'Apify continues {name}, and the same command will use it.')
        raise
    if build['status'] != 'SUCCEEDED':
        log = (await api.log_tail(build['id'], kind='actor-builds'))[-LOG_LINES:]
        lead = f"The Actor's {name} has ended as {build['status']}, so no worker was started. Its log ends:"
        raise JobError('\n'.join([lead, *log, f'The whole log is at {link}']))
    if cost_usd := number(build.get('usageTotalUsd')):
        logger.info(f'The build cost {usd(cost_usd)}.')
    if not (tagged := await builds.wait_for_tag(api, found, actor.tag)):
        raise JobError(
            f'Apify has not tagged {name} as {actor.tag}, so it may have code that another job uploaded at the same '
            'time. No worker was started: run this again.'
        )
    return tagged
