"""`FAILURES`, and whether the fault is the function's own."""

from ...store.queries import CauseCount
from ..records import Failures
from .view import View

BUGS = ('ModuleNotFoundError', 'ImportError', 'NameError', 'SyntaxError', 'IndentationError', 'UnboundLocalError')
"""No page can cause these."""


def failures(view: View) -> Failures:
    run_names = {run.id: run.name for run in view.runs}
    return view.missing.record(view.missing.causes(), view.hosts, run_names, view.facts.count('failed'))


def broken_by(view: View) -> CauseCount | None:
    """Return the cause for which the function fails on everything, if that is no matter of the pages."""
    if view.has_result or not (own := [each for each in view.causes if not each.error.may_be_outage]):
        return None
    is_bug = all(each.error.type in BUGS for each in view.causes)
    return own[0] if is_bug or (view.stop and view.stop.reason == 'failure') else None
