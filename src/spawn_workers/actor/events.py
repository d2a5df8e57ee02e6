"""The events that Apify sends to a run."""

import asyncio
import json
import logging
import signal
from contextlib import suppress

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from .. import clock
from ..api.client import Api
from ..api.runs import section

logger = logging.getLogger(__name__)

_FAILURES_BEFORE_WARNING = 3


async def follow_events(url: str, api: Api, run_id: str, stop_requested: asyncio.Event) -> None:
    """Act on the run's events until cancelled. A lost connection is opened again."""
    failures = 0
    while True:
        with suppress(OSError, WebSocketException):
            async with connect(url, close_timeout=1) as socket:
                # An abort may have come while the process was starting, or the connection was down.
                if (run := await api.sample(run_id)) and run.status == 'ABORTING':
                    stop_requested.set()
                async for message in socket:
                    failures = 0
                    _handle(message, stop_requested)
        await clock.back_off(failures)
        failures += 1
        if failures == _FAILURES_BEFORE_WARNING:
            logger.warning("Apify's events do not arrive. Until they do, a graceful abort acts like a hard one.")


def _handle(message: str | bytes, stop_requested: asyncio.Event) -> None:
    try:
        name = section(json.loads(message)).get('name')
    except ValueError:
        return
    if name == 'aborting':
        stop_requested.set()
    elif name == 'migrating':  # The signal that ends a migrating process is no abort: the workers must go on.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
