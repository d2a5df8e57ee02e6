"""Says whether a job's result is complete, and what would check the items of which that is unknown."""

from ...setting_names import setting
from ...words import count_of
from ..core import reasons
from .snapshot import Snapshot

_NAME_THEM = 'To check them, have the worker put the item that it was given in every row, as in a field "inputUrl".'
_KNOWN_GAPS = ('cut_off', 'redirected', 'gave_up')
"""An unchecked item with such an error is known to lack something."""
_CHECKS = {
    reasons.NAMELESS: _NAME_THEM,
    reasons.REDIRECTED: _NAME_THEM,
    reasons.PAGE_LIMIT: "Raise the worker's limit of pages, which counts for each run.",
}


def is_complete(snapshot: Snapshot) -> bool | None:
    """Return False if something is known to be missing, True if every item is known to be finished, or else None."""
    if not snapshot.rules.waits_for_runs:
        return None
    gaps = (
        snapshot.items_done < snapshot.items_total,
        any(kind in _KNOWN_GAPS for kind, _, _ in snapshot.doubts),
        snapshot.items_unchecked and snapshot.checkpoint.output.rejected_rows,
        snapshot.held_rows,
        snapshot.unchecked_failed_requests,
        snapshot.is_full,
    )
    if any(gaps):
        return False
    is_unsure = snapshot.rules.empty_dataset or snapshot.items_unchecked or snapshot.state.items_from_partial_runs
    return None if is_unsure else True


def lead(snapshot: Snapshot) -> str:
    """Return the words with which the last message begins."""
    if not snapshot.has_result:
        return 'No rows'
    return {True: 'Complete', False: 'Incomplete', None: 'Not fully checked'}[is_complete(snapshot)]


def doubts(snapshot: Snapshot) -> str:
    """Return sentences on the items that are unchecked or inferred, each after a space."""
    sentences = []
    if unchecked := snapshot.items_unchecked:
        causes = [cause for _, cause, _ in snapshot.doubts]
        reason = reasons.PAGE_LIMIT if reasons.PAGE_LIMIT in causes else causes[0]
        sentences.append(
            f'{count_of(unchecked, "item")} {"is" if unchecked == 1 else "are"} unchecked: {_why(snapshot, reason)}'
        )
    if failed := snapshot.unchecked_failed_requests:
        what = 'followed link' if snapshot.is_matched else 'request'
        sentences.append(f'The workers gave up on {count_of(failed, what)}.')
    if inferred := snapshot.state.items_from_partial_runs:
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
