"""A run on Apify, from its input to its last status message."""

import asyncio

from apify import Actor
from apify_client.errors import InvalidResponseBodyError

from ..errors import JobError
from .own_run import abort_own_run, as_status, listen_for_events, open_api
from .webhook import asks_for_clean_up


async def run_on_apify(stop_requested: asyncio.Event) -> tuple[str, bool]:
    """Run a job, or clean up after one. Return the closing message, and whether it succeeded."""
    own_api = open_api()
    own_run = await listen_for_events(own_api, stop_requested)
    try:
        given = await Actor.get_input()
    except (InvalidResponseBodyError, RecursionError):
        given = 'not JSON'  # Refused like any other input that is no object.
    try:
        if asks_for_clean_up(given):
            from .clean_up import clean_up  # noqa: PLC0415

            message, succeeded = await clean_up(own_api, given), False
            await abort_own_run(own_api, message)
        else:
            from .job_run import run_as_job  # noqa: PLC0415 - slow to import, and a clean-up must be quick

            summary = await run_as_job(own_api, given, stop_requested, own_run)
            message, succeeded = summary.message, summary.succeeded
    except JobError as error:
        message, succeeded = str(error), False
    Actor.status_message = as_status(own_api.redact(message))
    return message, succeeded
