"""The Actor."""

import asyncio
import logging
import signal
from typing import Any

from apify import Actor, Event

from . import clock
from .api.client import Api, http_transport
from .api.records import StoreRecords
from .api.runs import Json
from .errors import JobError
from .inputs import Settings
from .job import refuse, run_job
from .planning.host import Host, Progress, api_link_headers, on_signals
from .reports.summary import SUCCESSES

LOG_SECS = 60


async def main() -> None:
    async with Actor:
        _log_like_the_sdk()
        stop_requested = asyncio.Event()

        async def stop() -> None:  # The SDK would call a plain function from another thread.
            stop_requested.set()

        Actor.on(Event.ABORTING, stop)
        on_signals(stop_requested)
        # The signal that ends a migrating process is no abort: the workers must go on.
        Actor.on(Event.MIGRATING, _die_on_sigterm)
        given = await Actor.get_input()
        if Actor.is_at_home():
            summary = await _on_apify(given, stop_requested)
        else:
            from .hosts.apify_run import run_in_storage  # noqa: PLC0415 - the embedded platform is 10 MB

            summary = await run_in_storage(given, stop_requested)
        succeeded = summary['status'] in SUCCESSES
        Actor.log.log(logging.INFO if succeeded else logging.ERROR, summary['message'])
        Actor.exit_code = 0 if succeeded else 1


async def _on_apify(given: Any, stop_requested: asyncio.Event) -> Json:
    config = Actor.configuration
    own = Api(http_transport(config.api_base_url, config.token or ''))
    records = StoreRecords(own, config.default_key_value_store_id or '')
    logged_at = clock.now()

    async def show_progress(progress: Progress) -> None:
        nonlocal logged_at
        if clock.now() - logged_at >= LOG_SECS:
            logged_at = clock.now()
            Actor.log.info(progress.message)
        await own.set_status(config.actor_run_id or '', progress.message, terminal=False)

    try:
        settings = Settings.parse(given)
        token = settings.other_token or config.token or ''
        host = Host(
            api=Api(http_transport(config.api_base_url, token), secrets=(token, config.token, config.proxy_password)),
            records=records,
            show_progress=show_progress,
            stop_requested=stop_requested,
            default_output_id=config.default_dataset_id,
            timeout_at=config.timeout_at.timestamp() if config.timeout_at else None,
            own_memory_mbytes=config.memory_mbytes or 0 if token == config.token else 0,
            link_headers=api_link_headers(config.token, config.api_base_url, config.api_public_base_url),
        )
        summary = (await run_job(host, settings)).as_json()
    except JobError as error:
        summary = (await refuse(records, error)).as_json()
    await own.set_status(config.actor_run_id or '', summary['message'], terminal=True)
    return summary


async def _die_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _log_like_the_sdk() -> None:
    logger = logging.getLogger(__package__)
    logger.handlers, logger.propagate = Actor.log.handlers, False
    logger.setLevel(Actor.log.getEffectiveLevel())
