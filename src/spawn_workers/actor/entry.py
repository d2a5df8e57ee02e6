"""A run on Apify, from its input to its exit code."""

import asyncio
import logging
import os

from ..api.client import Api
from ..api.records import StoreRecords
from ..errors import JobError
from .environment import Environment
from .events import follow_events
from .stored_input import read_input
from .webhook import asks_for_clean_up

logger = logging.getLogger(__name__)

_CRASH_EXIT_CODE = 91
"""As in Apify's SDKs."""


async def run_on_apify(stop_requested: asyncio.Event) -> int:
    """Run a job, or clean up after one, and return the exit code."""
    _set_up_log()
    run = Environment.read()
    own = run.api()
    events = run.events_url and asyncio.create_task(follow_events(run.events_url, own, run.run_id, stop_requested))
    try:
        message, succeeded = await _run(run, own, stop_requested)
    except JobError as error:
        message, succeeded = str(error), False
    except Exception:
        logger.exception('spawn-workers crashed.')
        return _CRASH_EXIT_CODE
    finally:
        if events:
            events.cancel()
    logger.log(logging.INFO if succeeded else logging.ERROR, message)
    await own.set_status(run.run_id, message, terminal=True)
    return 0 if succeeded else 1


async def _run(run: Environment, own: Api, stop_requested: asyncio.Event) -> tuple[str, bool]:
    records = StoreRecords(own, run.store_id)
    given = await read_input(records, run.input_key)
    if asks_for_clean_up(given):
        from .clean_up import clean_up  # noqa: PLC0415

        return await clean_up(run, own, given), True

    from .job_run import run_as_job  # noqa: PLC0415

    summary = await run_as_job(run, records, given, stop_requested)
    return summary.message, summary.succeeded


def _set_up_log() -> None:
    """Log to standard error, at the level that the SDK would take. Apify adds the time to each line."""
    logging.basicConfig(format='%(levelname)s %(message)s')
    level = os.environ.get('APIFY_LOG_LEVEL') or os.environ.get('CRAWLEE_LOG_LEVEL') or ''
    package = logging.getLogger(__name__.removesuffix('.actor.entry'))
    package.setLevel(logging.getLevelNamesMapping().get(level.upper(), logging.INFO))
