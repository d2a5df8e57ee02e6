"""What is left to do once no worker runs: count the rows, get the final costs, and list what was not done."""

import json

from .. import clock
from ..api import datasets
from ..api.runs import number
from ..reports import warnings
from ..reports.summary import failed_attempts
from .context import Job
from .finder import CLOCK_SKEW_SECS

URLS_SHOWN = 3
RANGES_SHOWN = 50


async def close(job: Job) -> None:
    if job.settings.fire_and_forget and not job.state.stop:
        return
    ended_at = clock.now()
    await _list_unfinished(job)
    await _name_failed_urls(job)
    output = job.checkpoint.output
    if not job.settings.exactly_once:
        await clock.sleep_until(ended_at + job.api.settle_secs)
        output.rows = max(0, await datasets.count(job.api, output.dataset_id) - output.rows_before)
    await warnings.check_default_dataset(job)
    await _read_final_costs(job)


async def _list_unfinished(job: Job) -> None:
    """Copy the items that failed or were never tried, as they came in, to a dataset that can be a job's input."""
    api, checkpoint = job.api, job.checkpoint
    spans = job.state.unfinished()
    if not spans or checkpoint.empty_dataset:
        return
    writer = datasets.Writer(api, await api.create_dataset())
    for start, stop in spans:
        async for page in datasets.pages(api, checkpoint.input_dataset_id, start, stop):
            await writer.add(page)
    await writer.flush()
    checkpoint.failed_items_dataset_id = writer.dataset_id


async def _name_failed_urls(job: Job) -> None:
    for attempt in list(failed_attempts(job).values())[:RANGES_SHOWN]:
        rows = await job.api.read(job.checkpoint.input_dataset_id, attempt['offset'], min(attempt['limit'], URLS_SHOWN))
        attempt['urls'] = [job.api.redact(str(url))[:500] for row in rows if (url := json.loads(row).get('url'))]


async def _read_final_costs(job: Job) -> None:
    """The cost in the reply that tells of a run's end is preliminary. A run list has a thousand later ones."""
    async for run in job.api.runs_since(job.checkpoint.worker.path, job.checkpoint.began_at - CLOCK_SKEW_SECS):
        attempt = job.history.attempts.get(run['id'], {})
        if attempt.get('costUsd') is not None:
            attempt['costUsd'] = max(attempt['costUsd'], number(run.get('usageTotalUsd')) or 0)
