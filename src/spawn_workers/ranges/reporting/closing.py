"""Does what is left once no worker runs: counts the rows, and gets the final costs."""

from contextlib import suppress

from ... import clock
from ...apify_api import datasets
from ...apify_api.client import ApiError, if_found
from ...apify_api.runs import number, section
from ...reports.view import FIRST_ROWS, FIRST_ROWS_BYTES
from ...wording.setting_names import setting
from ..job import Job
from ..runs import logs
from ..runs.idempotency_keys import CLOCK_SKEW_SECS


async def count_shared_rows(job: Job, settles_at: float | None = None) -> None:
    """Record how much a shared output has grown. With `settles_at`, wait until then, so that the count is exact."""
    output = job.header.output
    if settles_at is None:
        count = number(section(await job.api.try_get(f'datasets/{output.dataset_id}')).get('itemCount'))
        output.rows = max(output.rows, int(count or 0) - output.rows_before)
    else:
        await clock.sleep_until(settles_at)
        output.rows = max(0, await datasets.count(job.api, output.dataset_id) - output.rows_before)


async def read_first_rows(job: Job, known: list[bytes]) -> list[bytes]:
    """Return the job's first few rows for the page. They are read only if the output has more than the `known` ones."""
    output = job.header.output
    wanted = min(FIRST_ROWS, output.rows)
    if len(known) >= wanted or sum(map(len, known)) >= FIRST_ROWS_BYTES / FIRST_ROWS:
        return known
    return await if_found(job.api.read(output.dataset_id, output.rows_before, wanted, FIRST_ROWS_BYTES)) or known


async def explain_empty_output(job: Job) -> None:
    """Record the error of a run that succeeded although all its requests failed."""
    records = job.store.attempts.records.values()
    record = next((each for each in records if each.outcome == 'kept' and each.failed_requests), None)
    if record and not job.header.output.rows and (error := logs.last_error(await job.api.log_tail(record.run_id))):
        job.store.attempts.update(record.run_id, reason=error.reason)


async def check_default_dataset(job: Job) -> None:
    """Warn of the commonest mistake in a worker: `Actor.push_data` in place of the dataset that it was given."""
    record = next((each for each in job.store.attempts.records.values() if each.outcome == 'kept'), None)
    if record and section(await job.api.try_get(f'datasets/{record.default_dataset_id}', tries=3)).get('itemCount'):
        job.header.warnings['default-dataset'] = (
            f'{record.name} wrote rows to its own default dataset, which the job does not read. Make it open '
            f'the dataset in its input field "outputDatasetId" and push there, or set {setting("itemsField")}.'
        )


async def read_final_costs(job: Job) -> None:
    """Update the runs' costs, which were preliminary when they ended. One call lists a thousand runs."""
    header = job.header
    with suppress(ApiError):  # A job with limited permissions may not list runs.
        async for run in job.api.runs_since(header.worker.path, job.store.facts.began_at - CLOCK_SKEW_SECS):
            if (record := job.store.attempts.records.get(run.id)) and record.cost_usd is not None:
                record.cost_usd = max(record.cost_usd, run.cost_usd or 0)
