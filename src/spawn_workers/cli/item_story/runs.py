"""Tells which runs had an item, and how each of them ended."""

from collections.abc import Iterator

from ...ranges.checkpoint.journal import unpack_ids
from ...ranges.core.ledger import ItemState
from ...store.attempts import AttemptRecord
from ...store.ids import Ids
from ...text import Line
from ...words import count_of, duration
from .stored_job import StoredJob

_OUTCOMES = {
    'probe': 'It only tested the worker.',
    'stopped': 'The job stopped it.',
    'outraced': 'The job stopped it, and gave its items to other runs.',
}


def run_lines(job: StoredJob, id_: int) -> Iterator[Line]:
    """Yield the lines of each run that had an item, oldest first."""
    results, records = _results_by_run(job, id_), job.checkpoint.history.attempts.values()
    ended = [each for each in records if id_ in _known_ids(each) or each.run_id in results]
    for record in sorted(ended, key=lambda each: each.began_at):
        yield from _ended_run(job, record, results.get(record.run_id))

    ended_ids = {record.run_id for record in ended}
    for range_, attempt in job.checkpoint.state.running():
        if id_ in range_.ids and attempt.run_id and attempt.run_id not in ended_ids:
            how = 'is running' if job.is_running else "had not ended when the job's process did"
            yield 'Run', f'{attempt.run_id} {how}, with {count_of(range_.size, "item")}.'
            if result := results.get(attempt.run_id):
                yield '', f'  This item: {result}'
            yield '', f'  Log: {job.log_of(attempt.run_id)}'

    unrecorded = [each for each in records if each.is_scattered and not each.ids and each.run_id not in ended_ids]
    if unknown := sum(each.position < id_ for each in unrecorded):
        runs = count_of(unknown, 'other run')
        yield 'Unknown', f'{runs} may have had it too. An older version ran them, and did not record their items.'


def _known_ids(record: AttemptRecord) -> Ids:
    """Return the items that a run is known to have had. Of scattered items, older versions recorded only the first."""
    if record.ids:
        return unpack_ids(record.ids)
    return Ids.span(record.position, record.position + (1 if record.is_scattered else record.limit))


def _results_by_run(job: StoredJob, id_: int) -> dict[str, str]:
    """Return what each run that is named in the item's ledger entry told of it, or '' if it told nothing."""
    results, run_id = dict[str, str](), None
    for change in job.changes_of(id_):
        if run_id := change.get('run_id', run_id):
            is_finished = change.get('state') in (ItemState.DONE.name, ItemState.INFERRED.name)
            result = change.get('reason') or ('finished' if is_finished else None)
            results[str(run_id)] = results.get(str(run_id)) or str(result or '')
    return results


def _ended_run(job: StoredJob, record: AttemptRecord, result: str | None) -> Iterator[Line]:
    size = count_of(record.limit, 'item')
    if not record.status:
        yield 'Run', f'A run with {size} could not be started.'
    elif not record.outcome:
        yield 'Run', f'{record.run_id} was started with {size}, and the job did not wait for it.'
    else:
        exit_code = f' (exit code {record.exit_code})' if record.exit_code else ''
        yield 'Run', f'{record.run_id} {record.status}{exit_code} after {duration(record.secs)}, with {size}.'
    log_link = f'platform/logs/{record.run_id}.log'
    how = (record.reason or '').removesuffix(f': {log_link}').removesuffix(f': {job.log_of(record.run_id)}')
    details = (
        how or _OUTCOMES.get(record.outcome or ''),
        record.cause and f'Its error: {record.cause}',
        result and f'This item: {result}',
        record.status and f'Log: {job.log_of(record.run_id)}',
    )
    yield from (('', f'  {detail}') for detail in details if detail)
