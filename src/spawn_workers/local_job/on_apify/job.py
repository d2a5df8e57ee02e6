"""Runs a function's job on Apify: plans it, builds its Actor if need be, and runs that build on ranges."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from ...apify_api import builds
from ...apify_api.account import read_account
from ...apify_api.bodies import JSON, to_json
from ...environment import JobEnvironment
from ...errors import JobError
from ...given_list import Entry, Row, describe_first_non_get
from ...main import run_job
from ...ranges.checkpoint import open_in_folder
from ...ranges.coordinator import WriteResult
from ...ranges.planning.plan import count_items, split_items, validate_input
from ...ranges.planning.worker import settings_for
from ...reports.records import Summary
from ...runner.messages import unseen_request
from ...settings import Settings
from ...store.files import STORE
from ...store.policy import Policy
from ...waiting import unless_stopped
from ...wording.setting_names import setting
from ..lists import Reader
from .building import build_actor, check_is_ours
from .function_actor import FunctionActor
from .planned_api import NEW_BUILD, PlannedApi

logger = logging.getLogger(__name__)


async def run_function_job(
    actor: FunctionActor, env: JobEnvironment, settings: Settings, write_result: WriteResult
) -> Summary:
    """Do what `run_job` does, for an Actor that may not exist yet."""
    assert env.folder
    is_resumed = (env.folder / STORE).exists()
    if not actor.takes_context and (read := env.files.local_list):
        env = replace(env, files=replace(env.files, local_list=partial(_only_plain_requests, read)))
    async with unless_stopped(env.stop_requested):
        if found := await builds.find_own_actor(env.api, actor.name):
            check_is_ours(found)
        build = builds.tagged_number(found, actor.tag)
    planned = replace(env, api=PlannedApi(actor, build or NEW_BUILD))
    if settings.dry_run:
        return await _show_plan(actor, planned, settings, build)

    async with unless_stopped(env.stop_requested):
        if build:
            logger.info(f'Nothing has changed since build {build} of {actor.name}, so the job runs that.')
        else:
            await _check_job(planned, settings, is_resumed=is_resumed)
            build = await build_actor(env.api, actor, found)
        options = settings.worker_options.model_copy(update={'build': build})
        settings = settings.model_copy(update={'worker_options': options})
        if is_resumed:
            await _move_to_build(env, settings)
    return await run_job(env, settings, write_result)


def _only_plain_requests(read: Reader) -> Iterator[Entry]:
    """Read the list of a function without a context, which would not see an item's method, payload or headers."""
    for index, entry in enumerate(read()):
        if isinstance(entry, dict) and (
            which := describe_first_non_get([Row(entry, b'', index, getattr(entry, 'line', 0))])
        ):
            raise JobError(unseen_request(which))
        yield entry


async def _check_job(env: JobEnvironment, settings: Settings, *, is_resumed: bool) -> None:
    """Make the checks of a dry run, so that no build is paid for a job that would be refused."""
    settings = settings.model_copy(update={'dry_run': True})
    checked = await validate_input(env, settings, await read_account(env.api, tries=4))
    if is_resumed:  # The list has been checked and stored.
        return
    settings = settings_for(checked.details.worker, settings)
    listing = await count_items(env, settings, checked)
    with closing(listing.store):
        await split_items(env, settings, checked, listing)


async def _show_plan(actor: FunctionActor, env: JobEnvironment, settings: Settings, build: str | None) -> Summary:
    summary = await run_job(env, settings)
    lines = [f'{len(content):>11,}  {name}' for name, content in actor.files.items()]
    lead = f'Build {build} has these files already' if build else 'These files would be uploaded and built'
    variables = f'Secret environment variables ({setting("env")}): {", ".join(actor.secrets) or "none"}.'
    logger.info('\n'.join([f'{lead}, in bytes:', *lines, variables]))
    upload = {'files': list(actor.files), 'environmentVariables': list(actor.secrets)}
    summary = summary.model_copy(update={'plan': (summary.plan or {}) | upload})
    await env.records.put('SUMMARY', to_json(summary.as_json()), JSON)
    return summary


async def _move_to_build(env: JobEnvironment, settings: Settings) -> None:
    """Have a stopped job start its further runs from the current build, so that fixed code or a new key counts."""
    assert env.folder
    worker = (await validate_input(env, settings, None)).details.worker
    checkpoint = open_in_folder(env.folder, Policy.of(settings, env.api.redact))
    with closing(checkpoint.store):
        if (earlier := checkpoint.header.worker).path != worker.path or earlier.build != worker.build:
            logger.warning(
                "The function's code, files or variables have changed. "
                f'The rows so far came from build {earlier.build}, and stay.'
            )
            checkpoint.header.worker = worker
            checkpoint.store.commit(checkpoint.head())
