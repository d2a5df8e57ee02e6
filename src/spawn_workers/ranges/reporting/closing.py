"""Does what is left once no worker runs: lists what is missing, counts the rows, and gets the final costs."""

import functools
from collections.abc import AsyncIterator
from contextlib import suppress

from ... import clock
from ...apify_api import datasets
from ...apify_api.bodies import parse_object
from ...apify_api.client import Api, ApiError, if_found
from ...apify_api.runs import Json, number, section
from ...environment import ItemResult, ItemResultKind
from ...reports.sentences import FIRST_ROWS, FIRST_ROWS_BYTES
from ...rows.names import name_at
from ...setting_names import setting
from ...store.ids import Ids
from ..checkpoint.checkpoint import Checkpoint
from ..checkpoint.journal import UpdateEntry
from ..core.ledger import WITH_RESULT, Entry
from ..core.reasons import NO_ROWS, is_gone
from ..core.rules import Rules
from ..job_list import JobList
from ..runs import logs
from ..runs.markers import CLOCK_SKEW_SECS
from .missing_items import MissingItems
from .snapshot import rowless_items


async def list_missing(checkpoint: Checkpoint, rules: Rules, missing: MissingItems) -> None:
    """Copy the items that are not done, and those that gave no row, to the datasets that a redo reads."""
    header, state = checkpoint.header, checkpoint.state
    not_done = state.ledger.find_standing('open', 'failed')
    rowless = rowless_items(state, requires_rows=True) if rules.require_rows else Ids()
    header.failed_items_dataset_id = await missing.copy(not_done | rowless)
    header.empty_items_dataset_id = await missing.copy(state.ledger.find_standing('empty'))


async def item_results(
    checkpoint: Checkpoint, rules: Rules, job_list: JobList
) -> AsyncIterator[tuple[Json, ItemResult]]:
    """Yield each item with what came of it."""
    state, items = checkpoint.state, checkpoint.header.items

    def kind_of(entry: Entry) -> ItemResultKind:
        is_unnamed = entry.standing == 'unchecked' and state.traits.match_field
        if entry.standing == 'partial':
            return 'partial'
        if entry.standing not in WITH_RESULT or (is_unnamed and rules.require_rows):
            return 'missing'
        if not items.found:
            return 'finished'
        return 'links' if is_unnamed or entry.reason == NO_ROWS else 'crawled'

    @functools.cache
    def result_of(entry: Entry) -> ItemResult:
        kind = kind_of(entry)
        is_open = entry.depth > 0 and kind in ('partial', 'missing') and not is_gone(entry.reason)
        return ItemResult(kind, entry.depth, was_run=entry.run_id is not None, is_open=is_open)

    async for id_, row in job_list.rows(Ids.span(0, 0 if items.is_empty else state.total)):
        item = parse_object(row)
        if items.text_field:
            item = {key: item[key] for key in item.keys() & {'userData'}} | {'text': name_at(item, items.text_field)}
        yield item, result_of(state.ledger[id_])


async def count_shared_rows(api: Api, checkpoint: Checkpoint, settles_at: float | None = None) -> None:
    """Note how much a shared output has grown. With `settles_at`, wait until then, so that the count is exact."""
    output = checkpoint.output
    if settles_at is None:
        count = number(section(await api.try_get(f'datasets/{output.dataset_id}')).get('itemCount'))
        output.rows = max(output.rows, int(count or 0) - output.rows_before)
    else:
        await clock.sleep_until(settles_at)
        output.rows = max(0, await datasets.count(api, output.dataset_id) - output.rows_before)


async def read_first_rows(api: Api, checkpoint: Checkpoint, known: list[bytes]) -> list[bytes]:
    """Return the job's first few rows for the page. They are read only if the output has more than the `known` ones."""
    output = checkpoint.output
    wanted = min(FIRST_ROWS, output.rows)
    if len(known) >= wanted or sum(map(len, known)) >= FIRST_ROWS_BYTES / FIRST_ROWS:
        return known
    return await if_found(api.read(output.dataset_id, output.rows_before, wanted, FIRST_ROWS_BYTES)) or known


async def explain_empty_output(api: Api, checkpoint: Checkpoint) -> None:
    """Note the error of a run that succeeded although all its requests failed."""
    records = checkpoint.history.attempts.values()
    record = next((each for each in records if each.outcome == 'kept' and each.failed_requests), None)
    if record and not checkpoint.output.rows and (error := logs.last_error(await api.log_tail(record.run_id))):
        checkpoint.history.note(UpdateEntry(run_id=record.run_id, reason=error.reason))


async def check_default_dataset(api: Api, checkpoint: Checkpoint) -> None:
    """Warn of the commonest mistake in a worker: `Actor.push_data` in place of the dataset that it was given."""
    record = next((each for each in checkpoint.history.attempts.values() if each.outcome == 'kept'), None)
    if record and section(await api.try_get(f'datasets/{record.default_dataset_id}', tries=3)).get('itemCount'):
        checkpoint.header.warnings['default-dataset'] = (
            f'Worker {record.worker_id} wrote rows to its own default dataset, which is not gathered. Make it open '
            f'the dataset in its input field "outputDatasetId" and push there, or set {setting("itemsField")}.'
        )


async def read_final_costs(api: Api, checkpoint: Checkpoint) -> None:
    """Update the runs' costs, which were preliminary when they ended. One call lists a thousand runs."""
    header = checkpoint.header
    with suppress(ApiError):  # Such as a run with limited permissions gets.
        async for run in api.runs_since(header.worker.path, header.began_at - CLOCK_SKEW_SECS):
            if (record := checkpoint.history.attempts.get(run.id)) and record.cost_usd is not None:
                record.cost_usd = max(record.cost_usd, run.cost_usd or 0)
