"""The Actor's own run: its account, its events and its status message."""

import asyncio
from contextlib import suppress

from apify import Actor, Event

from ..apify_api.client import Api
from ..signals import exit_on_sigterm

STATUS_CHARS_MAX = 500


def open_api(other_token: str | None = None) -> Api:
    """Open the API of this run's account, or of the one that `other_token` belongs to."""
    config = Actor.configuration
    return Api(config.api_base_url, other_token or config.token or '', secrets=(config.token, config.proxy_password))


async def follow_events(api: Api, stop_requested: asyncio.Event) -> str:
    """Listen for Apify's events: a graceful abort stops the job, and a migration leaves its workers running.

    Return the run's status message, which an earlier process may have left.
    """

    async def on_aborting() -> None:
        stop_requested.set()

    async def on_migrating() -> None:
        exit_on_sigterm()  # The SIGTERM that follows must not count as an abort.

    Actor.on(Event.ABORTING, on_aborting)
    Actor.on(Event.MIGRATING, on_migrating)
    if (run := await api.try_get_run(Actor.configuration.actor_run_id or '')) and run.status == 'ABORTING':
        stop_requested.set()  # The event came while the process was starting.
    return run.message if run else ''


async def show_status(message: str, stop_requested: asyncio.Event) -> None:
    """Set the status message, ignoring errors. Stop the job if the reply shows an abort whose event was lost."""
    with suppress(Exception):
        if (run := await Actor.set_status_message(as_status(message))) and run.status == 'ABORTING':
            stop_requested.set()


def as_status(message: str) -> str:
    """Return a message that is short enough for a status."""
    end = '… (the rest is in the log)'
    return message if len(message) <= STATUS_CHARS_MAX else message[: STATUS_CHARS_MAX - len(end)] + end
