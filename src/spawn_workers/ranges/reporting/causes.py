"""Groups the missing items by cause, from the first error on."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from ...reports.records import Cause, WorkerError
from ...reports.sentences import cause
from ...store.attempts import AttemptRecord
from ..core.ledger import Entry, ItemState
from ..core.reasons import cause_of
from .snapshot import Snapshot

CRASHES_LEAST = 5
"""Unless the job has ended by itself, so many runs must have crashed before the worker is called broken."""

_HOST = re.compile(r'https?://(?:[^/?#]*@)?([^/?#]+)', re.IGNORECASE)
_HOW_IT_ENDED = re.compile(r'^(?:Worker \d+ \(.*?\)|Items? .*?:|[\d,]+ items from .*?:) (.*?)(?: \(.*\))?(?:: \S+)?$')
_BUG = re.compile(r'\b(?:ModuleNotFound|Import|Name|Syntax|Indentation|UnboundLocal)Error\b')
"""Errors that no page can cause."""


class CauseKey(NamedTuple):
    """What the items of one cause have in common."""

    is_failure: bool
    reason: str


def cause_key(snapshot: Snapshot, entry: Entry) -> CauseKey | None:
    """Return why an item is missing, or None if it is not. One that waits for another try counts as missing."""
    if entry.standing == 'failed':
        record = snapshot.history.attempts.get(entry.run_id or '')
        return CauseKey(is_failure=True, reason=_failure_reason(record)) if record else None
    if entry.standing in snapshot.rowless_standings or _awaits_retry(snapshot, entry):
        return _rowless_key(snapshot, entry.reason)
    return None


def count_causes(snapshot: Snapshot) -> tuple[Counter[CauseKey], set[CauseKey]]:
    """Return how many items each cause has, and the causes whose counts are provisional. It needs no item's name."""
    counts, provisional = Counter[CauseKey](), set[CauseKey]()
    for entry, count in snapshot.state.ledger.all_entries().items():
        if key := cause_key(snapshot, entry):
            counts[key] += count
            if _awaits_retry(snapshot, entry):
                provisional.add(key)
    for failed in snapshot.missing.failed:
        if failed.is_unfinished:
            counts[CauseKey(is_failure=True, reason=_failure_reason(failed.record))] += failed.size
    for error in snapshot.logged_errors:
        key = _rowless_key(snapshot, error.reason)
        counts[key] += error.size
        provisional.add(key)
    return counts, provisional


def causes(snapshot: Snapshot) -> list[Cause]:
    """Return the causes with their hosts and examples: those of failed items first, and then the commonest."""
    counts, provisional = count_causes(snapshot)
    if (error := worker_error(snapshot)) and error.run:
        reason, count = f'crashed: {cause_of(error.text)}', snapshot.items_total
        sentence = f'every run {reason}'
        return [Cause(reason=reason, count=count, is_failure=True, hosts={}, examples=[], sentence=sentence)]
    missing, names = snapshot.missing, defaultdict[CauseKey, list[str]](list)
    for failed in missing.failed:
        names[CauseKey(is_failure=True, reason=_failure_reason(failed.record))] += [item.name for item in failed.items]
    for item, reason, _ in [*missing.empty, *missing.waiting]:
        names[_rowless_key(snapshot, reason)].append(item.name)
    for logged in snapshot.logged_errors:
        names[_rowless_key(snapshot, logged.reason)] += logged.urls
    keys = sorted(counts, key=lambda key: (not key.is_failure, -counts[key], key.reason))
    return [_cause(key, counts[key], names[key], is_provisional=key in provisional) for key in keys]


def worker_error(snapshot: Snapshot) -> WorkerError | None:
    """Return the worker's error if the fault is not the items': all its runs crash, or a bug fails every item."""
    state, runs = snapshot.state, snapshot.runs
    if snapshot.has_result or state.health.proven:
        return None
    if any(run.status == 'SUCCEEDED' for run in runs):
        errors = {entry.reason for entry in state.ledger.all_entries() if entry.is_error}
        is_bug = bool(errors) and all(map(_BUG.search, errors))
        return WorkerError(snapshot.env.api.redact(min(errors)), None) if is_bug else None
    crashes = [run for run in runs if run.status == 'FAILED' and run.reason and not run.out_of_memory]
    has_given_up = state.stop.reason == 'failure' if state.stop else not state.ledger.count_standing('open')
    if len(crashes) < (1 if has_given_up else CRASHES_LEAST):
        return None
    last = next((run for run in reversed(crashes) if run.cause), crashes[-1])
    return WorkerError(last.cause or f'exit code {last.exit_code}', last)


def _awaits_retry(snapshot: Snapshot, entry: Entry) -> bool:
    has_missed = entry.state == ItemState.PARKED or entry.is_error
    return entry.standing == 'open' and has_missed and not snapshot.state.has_failed


def _rowless_key(snapshot: Snapshot, reason: str) -> CauseKey:
    return CauseKey(snapshot.rules.require_rows, snapshot.env.api.redact(cause_of(reason)))


def _failure_reason(record: AttemptRecord) -> str:
    how = found[1] if (found := _HOW_IT_ENDED.match(record.reason or '')) else record.reason or 'failed'
    if record.out_of_memory or not record.cause or record.status != 'FAILED':
        return re.sub(r' for \d[^,]*', '', how) if 'stood still' in how else cause_of(how)
    return f'{"crashed" if record.limit == 1 else "in a run that crashed"}: {cause_of(record.cause)}'


def _cause(key: CauseKey, count: int, names: list[str], *, is_provisional: bool) -> Cause:
    hosts = Counter(found[1].lower() for name in names if (found := _HOST.match(name)))
    named = cause(key.reason, count, hosts, names, named=len(names))
    return named.model_copy(update={'is_failure': key.is_failure, 'is_provisional': is_provisional})
