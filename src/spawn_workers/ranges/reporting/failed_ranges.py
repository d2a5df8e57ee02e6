"""The items that have failed with their runs, for `FAILURES`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...reports.missing import EXAMPLES_MAX, Missing
from ...reports.records import FailedRange
from ...store.on_ranges.attempts import AttemptRecord
from ...store.on_ranges.ids import Ids
from ..job import Job

RANGES_MAX = 2000
"""At most half of the entries have ten lines of log, so the record stays under the API's size limit."""


class FailedAttempt(NamedTuple):
    """The last attempt of items that failed."""

    record: AttemptRecord
    size: int
    named: Ids
    """The items that the record names: the first few, or as many as fit if they are scattered."""
    is_scattered: bool
    is_unfinished: bool
    """The items would have been run again, but the job stopped."""


def failed_attempts(job: Job) -> list[FailedAttempt]:
    """Return the last attempt of the items that failed with their run, or that had only failed when the job stopped."""
    state, records = job.state, {each.key: each for each in job.store.attempts.records.values()}
    by_run = state.store.reader.of_failed_runs() if job.store.facts.count('failed') else {}
    found = [(records[key], ids, False) for key, ids in by_run.items() if key in records]
    stopped = {range_.id: range_ for range_ in state.owners() if state.stop and range_.failures}
    last_failures = {each.worker_id: each for each in records.values() if each.reason and each.worker_id in stopped}
    for worker_id, record in last_failures.items():
        unfinished = state.store.find("state = 'running' AND row_count = 0", among=stopped[worker_id].ids)
        found.append((record, unfinished, True))
    attempts, entries_left = [], 0 if job.rules.empty_dataset else RANGES_MAX
    for record, ids, is_unfinished in sorted(found, key=lambda each: each[0].offset):
        is_scattered = len(ids) > 1 and (record.is_scattered or not ids.is_contiguous)
        named = ids.part(0, entries_left if is_scattered else min(entries_left, EXAMPLES_MAX))
        entries_left -= len(named) if is_scattered else min(entries_left, 1)
        if ids:
            attempts.append(FailedAttempt(record, len(ids), named, is_scattered, is_unfinished))
    return attempts


def failed_ranges(
    attempts: list[FailedAttempt], missing: Missing, run_link: Callable[[str], str]
) -> tuple[list[FailedRange], int]:
    """Return the first entries, and how many are left out."""
    ranges = [each for failed in attempts for each in _ranges(failed, missing, run_link)][:RANGES_MAX]
    count = sum(failed.size if failed.is_scattered else 1 for failed in attempts)
    return sorted(ranges, key=lambda each: each.offset), count - len(ranges)


def _ranges(failed: FailedAttempt, missing: Missing, run_link: Callable[[str], str]) -> Iterator[FailedRange]:
    """Yield an attempt's entry, or one for each item if they are not contiguous in the user's list."""
    record = failed.record
    entries = [entry for entry in map(missing.store.entry, failed.named) if entry.request]
    for index, items in enumerate([[entry] for entry in entries] if failed.is_scattered else [entries]):
        yield FailedRange(
            worker_id=record.worker_id,
            offset=items[0].number if items else record.offset,
            limit=1 if failed.is_scattered else failed.size,
            status=record.status,
            exit_code=record.exit_code,
            reason=record.reason,
            cause=record.cause,
            failure=record.failure,
            log=[] if index else record.log,
            run_id=record.run_id if record.status else None,
            link=run_link(record.run_id) if record.status else None,
            urls=list(filter(None, map(missing.name, items))),
            line=items[0].line or None if items else None,
            found_on=missing.found_on(items[0]) if items else None,
            dataset_id=record.dataset_id,
        )
