"""The Actor's own run: its account, its events and its status message."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from apify import Actor, Event

from ..apify_api.client import Api
from ..apify_api.runs import Run, number, section
from ..machine.signals import exit_on_sigterm

STATUS_CHARS_MAX = 500


def open_api(other_token: str | None = None, secrets: Iterable[str] = ()) -> Api:
    """Open the API of this run's account, or of the one that `other_token` belongs to."""
    config = Actor.configuration
    token = other_token or config.token or ''
    return Api(config.api_base_url, token, secrets=(config.token, config.proxy_password, *secrets))


def cost_limit_set_by_user(run: Run | None) -> float | None:
    """Return the cost limit that the user has set on this run. Apify may set one of its own, which is no budget."""
    if section(run and run.raw, 'options').get('isMaxTotalChargeUsdSetByUser') is False:
        return None
    return number(float(Actor.configuration.max_total_charge_usd or 0)) or (run.cap_usd if run else None)


async def listen_for_events(api: Api, stop_requested: asyncio.Event) -> Run | None:
    """Listen for Apify's events: a graceful abort stops the job, and a migration leaves its workers running.

    Return the run, if the API shows it.
    """

    async def on_aborting() -> None:
        stop_requested.set()

    async def on_migrating() -> None:
        exit_on_sigterm()  # The SIGTERM that follows must not count as an abort.

    Actor.on(Event.ABORTING, on_aborting)
    Actor.on(Event.MIGRATING, on_migrating)
    if (run := await api.try_get_run(Actor.configuration.actor_run_id or '')) and run.status == 'ABORTING':
        stop_requested.set()  # The event came while the process was starting.
    return run


async def show_status(message: str, stop_requested: asyncio.Event) -> None:
    """Set the status message, ignoring errors. Stop the job if the reply shows an abort whose event was lost."""
    with suppress(Exception):
        if (run := await Actor.set_status_message(as_status(message))) and run.status == 'ABORTING':
            stop_requested.set()


async def abort_own_run(api: Api, message: str) -> None:
    """End this run as aborted, which triggers neither the integrations of a success nor the alerts of a failure."""
    Actor.log.info(message)
    with suppress(Exception):
        await Actor.set_status_message(as_status(message), is_terminal=True)
        await api.call('POST', f'actor-runs/{Actor.configuration.actor_run_id}/abort', tries=3)


def as_status(message: str) -> str:
    """Return a message that is short enough for a status."""
    end = '… (the rest is in the log)'
    return message if len(message) <= STATUS_CHARS_MAX else message[: STATUS_CHARS_MAX - len(end)] + end
