"""`python -m spawn_workers` runs the Actor. The steps of its job are in `main.py`."""

import asyncio
import logging

from apify import Actor

from .machine.signals import stop_on_signals


async def main() -> None:
    """Run the Actor, on Apify or under `apify run`, and end the process with its exit code."""
    stop_requested = asyncio.Event()
    stop_on_signals(stop_requested)
    async with Actor:
        logger = logging.getLogger(__package__)
        logger.handlers, logger.propagate = Actor.log.handlers, False
        logger.setLevel(Actor.log.getEffectiveLevel())
        # Import only the branch that is needed: a small run on Apify has an eighth of a core, so imports are slow.
        if Actor.is_at_home():
            from .actor.entry import run_on_apify as run  # noqa: PLC0415
        else:
            from .local_job.apify_run import run_in_storage as run  # noqa: PLC0415
        message, succeeded = await run(stop_requested)
        logger.log(logging.INFO if succeeded else logging.ERROR, message)
        Actor.exit_code = 0 if succeeded else 1


asyncio.run(main())
