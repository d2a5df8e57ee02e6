"""`FAILURES`: what failed, gave no row or was skipped, grouped by cause from the first error on."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...reports.records import Cause, FailedRange, Failures, WorkerError
from ...reports.sentences import EXAMPLES_MAX, cause
from ...runner.host_names import host_of
from ...store.attempts import AttemptRecord
from ...store.errors import SILENT_KINDS
from ...store.ids import Ids
from ..core.reasons import cause_of
from .snapshot import Snapshot

RANGES_MAX = 2000
"""At most half of these have ten lines of log, so the record stays under the API's size limit."""
CRASHES_LEAST = 5
"""Unless the job has ended by itself, so many runs must have crashed before the worker is called broken."""
_BUG = re.compile(r'\b(?:ModuleNotFound|Import|Name|Syntax|Indentation|UnboundLocal)Error\b')
"""Errors that no page can cause."""


class FailedAttempt(NamedTuple):
    """The last attempt of items that failed."""

    record: AttemptRecord
    size: int
    named: Ids
    """The first few, or as many as there is room for if they are scattered."""
    is_scattered: bool
    is_unfinished: bool
    """The items would have been run again, but the job stopped."""


def failures(snapshot: Snapshot) -> Failures:
    attempts = failed_attempts(snapshot)
    ranges = [each for failed in attempts for each in _ranges(failed, snapshot)][:RANGES_MAX]
    count = sum(failed.size if failed.is_scattered else 1 for failed in attempts)
    run_names = {run.key: run.run_id for run in snapshot.runs}
    record = snapshot.missing.record(causes(snapshot), snapshot.hosts, run_names, snapshot.items_without_rows)
    return record.model_copy(
        update={'ranges': sorted(ranges, key=lambda each: each.offset), 'ranges_left_out': count - len(ranges)}
    )


def failed_attempts(snapshot: Snapshot) -> list[FailedAttempt]:
    """Return the last attempt of the items that failed with their run, or that had only failed when the job stopped."""
    state, records = snapshot.state, {each.key: each for each in snapshot.checkpoint.attempts.records.values()}
    by_run = state.store.reader.of_failed_runs() if snapshot.facts.count('failed') else {}
    found = [(records[key], ids, False) for key, ids in by_run.items() if key in records]
    stopped = {range_.id: range_ for range_ in state.owners() if state.stop and range_.failures}
    last_failures = {each.worker_id: each for each in records.values() if each.reason and each.worker_id in stopped}
    for worker_id, record in last_failures.items():
        found.append(
            (record, state.store.find("state = 'running' AND row_count = 0", among=stopped[worker_id].ids), True)
        )
    attempts, room = [], 0 if snapshot.rules.empty_dataset else RANGES_MAX
    for record, ids, is_unfinished in sorted(found, key=lambda each: each[0].offset):
        is_scattered = len(ids) > 1 and (record.is_scattered or not ids.is_stretch)
        named = ids.part(0, room if is_scattered else min(room, EXAMPLES_MAX))
        room -= len(named) if is_scattered else min(room, 1)
        attempts += [FailedAttempt(record, len(ids), named, is_scattered, is_unfinished)] if ids else []
    return attempts


def causes(snapshot: Snapshot) -> list[Cause]:
    """Return the causes with their hosts and examples: those of failed items first, and then the commonest."""
    missing, found = snapshot.missing, dict[str, Cause]()
    if (error := worker_error(snapshot)) and error.run:
        reason, count = f'crashed: {cause_of(error.text)}', snapshot.items_total
        sentence = f'every run {reason}'
        return [Cause(reason=reason, count=count, is_failure=True, hosts={}, examples=[], sentence=sentence)]
    for counted, each in zip(missing.counts, missing.causes(), strict=False):
        is_failure = snapshot.rules.require_rows or counted.error.kind not in SILENT_KINDS
        found[each.reason] = each.model_copy(update={'is_failure': is_failure})

    def add(reason: str, size: int, names: list[str], *, is_provisional: bool) -> None:
        hosts, named = Counter(filter(None, map(host_of, names))), len(names)
        if known := found.get(reason):
            size, named, names = size + known.count, named + known.count, known.examples + names
            hosts.update(known.hosts)
        found[reason] = cause(reason, size, hosts, names, named=named).model_copy(
            update={'is_provisional': is_provisional}
        )

    for failed in failed_attempts(snapshot) if snapshot.state.stop else ():
        if failed.is_unfinished:
            names = [missing.name(missing.store.entry(id_)) for id_ in failed.named]
            add(failed.record.failure or 'failed', failed.size, names, is_provisional=False)
    for logged in snapshot.logged_errors:
        add(missing.redact(logged.reason), logged.size, logged.urls, is_provisional=True)
    return sorted(found.values(), key=lambda each: (not each.is_failure, -each.count, each.reason))


def worker_error(snapshot: Snapshot) -> WorkerError | None:
    """Return the worker's error if the fault is not the items': all its runs crash, or a bug fails every item."""
    state, runs = snapshot.state, snapshot.runs
    if snapshot.has_result or state.health.proven:
        return None
    if any(run.status == 'SUCCEEDED' for run in runs):
        errors = {each.error.reason for each in snapshot.missing.counts if each.error.kind == 'gave_up'}
        return WorkerError(min(errors), None) if errors and all(map(_BUG.search, errors)) else None
    crashes = [run for run in runs if run.status == 'FAILED' and run.reason and not run.out_of_memory]
    has_given_up = state.stop.reason == 'failure' if state.stop else not snapshot.items_open
    if len(crashes) < (1 if has_given_up else CRASHES_LEAST):
        return None
    last = next((run for run in reversed(crashes) if run.cause), crashes[-1])
    return WorkerError(last.cause or f'exit code {last.exit_code}', last)


def _ranges(failed: FailedAttempt, snapshot: Snapshot) -> Iterator[FailedRange]:
    """Yield an attempt's entry, or one for each item if they are no neighbours in the user's list."""
    record, missing = failed.record, snapshot.missing
    entries = [entry for entry in map(missing.store.entry, failed.named) if entry.request]
    for place, items in enumerate([[entry] for entry in entries] if failed.is_scattered else [entries]):
        yield FailedRange(
            worker_id=record.worker_id,
            offset=items[0].number if items else record.offset,
            limit=1 if failed.is_scattered else failed.size,
            status=record.status,
            exit_code=record.exit_code,
            reason=record.reason,
            cause=record.cause,
            log=[] if place else record.log,
            run_id=record.run_id if record.status else None,
            link=snapshot.env.display.run_link(record.run_id) if record.status else None,
            urls=list(filter(None, map(missing.name, items))),
            line=items[0].line or None if items else None,
            found_on=missing.found_on(items[0]) if items else None,
            dataset_id=record.dataset_id,
        )
