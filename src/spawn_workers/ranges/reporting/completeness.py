"""Says whether a job's result is complete, and what would check the items of which that is unknown."""

from collections import Counter

from ...setting_names import setting
from ...words import count_of
from ..core import reasons
from ..core.growth import is_cut_by_total
from ..core.ledger import ItemState
from .snapshot import Snapshot

_NAME_THEM = 'To check them, have the worker put the item that it was given in every row, as in a field "inputUrl".'
_CHECKS = {
    reasons.NAMELESS: _NAME_THEM,
    reasons.REDIRECTED: _NAME_THEM,
    reasons.PAGE_LIMIT: "Raise the worker's limit of pages, which counts for each run.",
}


def is_complete(snapshot: Snapshot) -> bool | None:
    """Return False if something is known to be missing, True if every item is known to be finished, or else None."""
    ledger, rules = snapshot.state.ledger, snapshot.rules
    if not rules.waits_for_runs:
        return None
    gaps = (
        ledger.count_standing('open', 'empty'),
        ledger.count(ItemState.CUT),
        snapshot.items_failed,
        any(entry.is_error for entry in ledger.entries(ledger.find(ItemState.NO_ROW))),  # Given up after some rows.
        snapshot.items_unchecked and snapshot.checkpoint.output.rejected_rows,
        snapshot.held_rows,
        snapshot.unchecked_failed_requests,
        is_cut_by_total(snapshot.state, rules),
    )
    if any(gaps):
        return False
    return None if rules.empty_dataset or snapshot.items_unchecked or ledger.count(ItemState.INFERRED) else True


def lead(snapshot: Snapshot) -> str:
    """Return the words with which the last message begins."""
    if not snapshot.has_result:
        return 'No rows'
    return {True: 'Complete', False: 'Incomplete', None: 'Not fully checked'}[is_complete(snapshot)]


def doubts(snapshot: Snapshot) -> str:
    """Return sentences on the items that are unchecked or inferred, each after a space."""
    ledger, sentences = snapshot.state.ledger, []
    if unchecked := snapshot.items_unchecked:
        counts = Counter[str]()
        for entry, count in ledger.entries(ledger.find_standing('unchecked', 'partial')).items():
            counts[reasons.cause_of(entry.reason)] += count
        commonest = max(counts, key=counts.__getitem__, default='')
        reason = reasons.PAGE_LIMIT if reasons.PAGE_LIMIT in counts else commonest
        sentences.append(
            f'{count_of(unchecked, "item")} {"is" if unchecked == 1 else "are"} unchecked: {_why(snapshot, reason)}'
        )
    if failed := snapshot.unchecked_failed_requests:
        what = 'followed link' if snapshot.is_matched else 'request'
        sentences.append(f'The workers gave up on {count_of(failed, what)}.')
    if inferred := ledger.count(ItemState.INFERRED):
        kept = f'{count_of(inferred, "item")} came from runs that ended early, taking one row to finish an item'
        sentences.append(f'{kept} ({setting("keepPartialRuns")}).')
    return ''.join(f' {sentence}' for sentence in sentences)


def _why(snapshot: Snapshot, reason: str) -> str:
    """Return why items are unchecked, and what would check them."""
    if reason in _CHECKS:
        return f'{reason}. {_CHECKS[reason]}'
    if reason in ('', reasons.UNFINISHED):
        return 'their runs ended early, so they may have more rows.'
    if reason != reasons.UNSEEN:
        return f'they have rows, but may have more ({snapshot.env.api.redact(reason)}).'
    if not snapshot.rules.exactly_once:
        fix = f'To check them, set {setting("outputMode")} to exactlyOnce.'
        return f'with shared output the job never sees the rows. {fix}'
    if not snapshot.settings.matches_rows:
        return f'{setting("matchField")} is none. To check them, clear it.'
    return f'{reasons.NAMELESS}. {_CHECKS[reasons.NAMELESS]}'
