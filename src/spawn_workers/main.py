"""The Actor, on Apify or under `apify run`. Each of the two imports only its own modules."""

import asyncio
import logging
import os
import signal
import sys


async def main() -> None:
    """Run the Actor, and end the process with its exit code."""
    stop_requested = asyncio.Event()
    _on_signals(stop_requested)
    if os.environ.get('APIFY_IS_AT_HOME', '').lower() in ('1', 'true'):
        from .actor.entry import run_on_apify  # noqa: PLC0415

        sys.exit(await run_on_apify(stop_requested))
    await _under_apify_run(stop_requested)


async def _under_apify_run(stop_requested: asyncio.Event) -> None:
    from apify import Actor  # noqa: PLC0415

    from .hosts.apify_run import run_in_storage  # noqa: PLC0415
    from .reports.records import Summary  # noqa: PLC0415

    async with Actor:
        logger = logging.getLogger(__package__)
        logger.handlers, logger.propagate = Actor.log.handlers, False
        logger.setLevel(Actor.log.getEffectiveLevel())
        summary = Summary.model_validate(await run_in_storage(await Actor.get_input(), stop_requested))
        logger.log(logging.INFO if summary.succeeded else logging.ERROR, summary.message)
        Actor.exit_code = 0 if summary.succeeded else 1


def _on_signals(stop_requested: asyncio.Event) -> None:
    """Have SIGINT or SIGTERM stop the job in good order. A second one ends the process."""
    loop = asyncio.get_running_loop()

    def ask(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop_requested.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, ask)
