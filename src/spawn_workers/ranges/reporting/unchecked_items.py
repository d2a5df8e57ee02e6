"""Says why items are unchecked, and what would check them."""

from collections.abc import Iterator

from ...reports.missing import EXAMPLES_MAX
from ...reports.view import View
from ...wording.setting_names import setting
from ...wording.words import count_of
from ..core import reasons
from ..job import Job

_ADD_ITEM_FIELD = 'To check them, have the worker put its input item in every row, in a field such as "inputUrl".'
_INCOMPLETE_KINDS = ('cut_off', 'redirected', 'gave_up', 'final', 'missing_fields', 'broke_off', 'isolated')
"""An unchecked item with an error of these kinds is known to lack rows."""
_FIXES = {
    reasons.NAMELESS: _ADD_ITEM_FIELD,
    reasons.REDIRECTED: _ADD_ITEM_FIELD,
    reasons.PAGE_LIMIT: "Raise the worker's page limit, which applies to each run.",
}


def has_known_missing_rows(view: View) -> bool:
    """Return whether some of the unchecked items are known to lack rows."""
    if not view.items_unchecked:
        return False
    return bool(view.output.rejected_rows) or any(
        kind in _INCOMPLETE_KINDS for kind, _, _ in view.store.unchecked_causes()
    )


def unchecked_remarks(view: View, job: Job) -> Iterator[str]:
    """Yield sentences on the workers that still run, and on the items that are unchecked or inferred."""
    if not job.may_abort and (count := len(job.state.running())):
        fix = 'abort them yourself, or resurrect the job to get their rows'
        yield f'{count_of(count, "worker")} could not be aborted: {fix}.'
    if unchecked := view.items_unchecked:
        causes = [cause for _, cause, _ in view.store.unchecked_causes()]
        reason = reasons.PAGE_LIMIT if reasons.PAGE_LIMIT in causes else causes[0]
        yield f'{count_of(unchecked, "item")} {"is" if unchecked == 1 else "are"} unchecked: {_why(view, reason)}'
        if names := [view.missing.name(each) for each in view.store.partial_with_error(reason, EXAMPLES_MAX)]:
            yield f'Among them: {", ".join(names)}.'
    if failed := view.unmatched_failures:
        yield f'The workers gave up on {count_of(failed, "followed link" if view.is_matched else "request")}.'
    if inferred := job.state.items_from_partial_runs:
        kept = f'{count_of(inferred, "item")} came from runs that ended early, assuming that one row finishes an item'
        yield f'{kept} ({setting("keepPartialRuns")}).'


def _why(view: View, reason: str) -> str:
    """Return why items are unchecked, and what would check them."""
    if reason in _FIXES:
        return f'{reason}. {_FIXES[reason]}'
    if reason in ('', reasons.UNFINISHED):
        return 'a run that ended early gave rows, and there may be more.'
    if reason != reasons.UNSEEN:
        return f'rows may be missing, since the worker said: {view.redact(reason).rstrip(".")}.'
    if not view.settings.exactly_once:
        fix = f'To check them, set {setting("outputMode")} to exactlyOnce.'
        return f'with shared output the job never sees the rows. {fix}'
    if not view.settings.matches_rows:
        return f'{setting("matchField")} is none. To check them, clear it.'
    return f'{reasons.NAMELESS}. {_ADD_ITEM_FIELD}'
