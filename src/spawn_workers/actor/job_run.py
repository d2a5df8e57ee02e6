"""A job as a run on Apify."""

import asyncio
import logging
from functools import partial
from typing import Any

from apify import Actor

from .. import clock
from ..apify_api.client import Api
from ..apify_api.records import StoreRecords
from ..apify_api.runs import Run
from ..environment import Display, JobEnvironment, OwnRun, Progress, UserFiles, api_link_headers
from ..errors import JobError
from ..main import run_job
from ..reports.records import Summary
from ..reports.without_runs import refuse
from ..settings import Settings
from ..wording.setting_names import setting
from .missing_table import ALIAS, write_missing_table
from .own_run import cost_limit_set_by_user, open_api, show_status
from .webhook import Webhook

logger = logging.getLogger(__name__)

_LOG_SECS = 60
_LIMITED_PERMISSIONS = (
    'This run has limited permissions, so Apify may not let it abort a worker or look for a lost start. '
    "Give spawn-workers full permissions in the Actor's settings in the Console."
)


async def run_as_job(own_api: Api, given: Any, stop_requested: asyncio.Event, run: Run | None) -> Summary:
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

    api = own_api
    try:
        settings = _with_default_budget(Settings.parse(given), cost_limit_set_by_user(run))
        api = open_api(settings.other_token, settings.secrets)
        table_id = config.actor_storages['datasets'].get(ALIAS) if config.actor_storages else None
        is_own_account = settings.other_token in (None, config.token)
        is_limited = config.actor_permission_level == 'LIMITED_PERMISSIONS' and is_own_account
        timeout_at = config.timeout_at.timestamp() if config.timeout_at else None
        mbytes = config.memory_mbytes if is_own_account else 0
        env = JobEnvironment(
            api=api,
            records=records,
            display=Display(show_progress, shows_redo_input=True),
            own_run=OwnRun(
                dataset_id=config.default_dataset_id,
                timeout_at=timeout_at,
                memory_mbytes=mbytes or 0,
                has_limited_permissions=is_limited,
                last_status=run.message if run else '',
                show_missing=partial(write_missing_table, own_api, table_id) if table_id else None,
            ),
            files=UserFiles(
                link_headers=api_link_headers(config.token, config.api_base_url, config.api_public_base_url)
            ),
            stop_requested=stop_requested,
            before_first_start=before_first_start,
        )
        summary = await run_job(env, settings)
    except JobError as error:  # Workers may be running, so the webhook is not deleted.
        return await refuse(records, error, api.redact)
    if not summary.runs.running:
        await webhook.delete()
    return summary


def _with_default_budget(settings: Settings, limit_usd: float | None) -> Settings:
    """Return the settings with the run's cost limit as the budget, unless they have one."""
    options = settings.worker_options
    if not limit_usd or settings.max_cost_usd:
        return settings
    logger.info(
        f'The cost limit of this run, ${limit_usd:g}, is the budget of its workers too. '
        f'{setting("maxCostUsd")} sets another.'
    )
    if not settings.fire_and_forget:
        return settings.model_copy(update={'max_cost_usd': limit_usd})
    # No coordinator stays to add up the costs, so each worker is capped at its share.
    share_usd = min(limit_usd / settings.worker_count, options.max_total_charge_usd or limit_usd)
    capped = options.model_copy(update={'max_total_charge_usd': share_usd})
    return settings.model_copy(update={'worker_options': capped})
