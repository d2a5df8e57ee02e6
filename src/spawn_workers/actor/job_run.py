"""A job as a run on Apify."""

import asyncio
import logging
from typing import Any

from apify import Actor

from .. import clock
from ..apify_api.client import Api
from ..apify_api.records import StoreRecords
from ..environment import Display, JobEnvironment, OwnRun, Progress, UserFiles, api_link_headers
from ..errors import JobError
from ..main import run_job
from ..reports.records import Summary
from ..reports.without_runs import refuse
from ..settings import Settings
from .own_run import open_api, show_status
from .redo_input import redo_input
from .webhook import Webhook

logger = logging.getLogger(__name__)

_LOG_SECS = 60
_LIMITED_PERMISSIONS = (
    'This run has limited permissions, so Apify may not let it abort a worker or look for a lost start. '
    "Give spawn-workers full permissions in the Actor's settings in the Console."
)


async def run_as_job(own_api: Api, given: Any, stop_requested: asyncio.Event, last_status: str) -> Summary:
    """Run the job that the input describes, or record why it cannot begin."""
    config, webhook, logged_at = Actor.configuration, Webhook(own_api), clock.now()
    records = StoreRecords(own_api, config.default_key_value_store_id or '')

    async def show_progress(progress: Progress) -> None:
        nonlocal logged_at
        if clock.now() - logged_at >= _LOG_SECS:
            logged_at = clock.now()
            logger.info(progress.message)
        await show_status(progress.message, stop_requested)

    async def before_first_start() -> str | None:
        webhook_warning = None if settings.fire_and_forget else await webhook.create()
        permissions_warning = _LIMITED_PERMISSIONS if is_limited else None
        return ' '.join(filter(None, [permissions_warning, webhook_warning])) or None

    try:
        settings = Settings.parse(given)
        is_own_account = settings.other_token in (None, config.token)
        is_limited = config.actor_permission_level == 'LIMITED_PERMISSIONS' and is_own_account
        timeout_at = config.timeout_at.timestamp() if config.timeout_at else None
        mbytes = config.memory_mbytes if is_own_account else 0
        env = JobEnvironment(
            api=open_api(settings.other_token),
            records=records,
            display=Display(show_progress, redo_input=redo_input(settings)),
            own_run=OwnRun(config.default_dataset_id, timeout_at, mbytes or 0, is_limited, last_status),
            files=UserFiles(
                link_headers=api_link_headers(config.token, config.api_base_url, config.api_public_base_url)
            ),
            stop_requested=stop_requested,
            before_first_start=before_first_start,
        )
        summary = await run_job(env, settings)
    except JobError as error:  # Workers may be running, so the webhook is not deleted.
        return await refuse(records, error, own_api.redact)
    if not summary.runs.running:
        await webhook.delete()
    return summary
