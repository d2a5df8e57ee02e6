"""`FAILURES`: what failed, gave no row or was skipped, grouped by cause from the first error on."""

from collections import Counter

from ..runner.host_names import host_of
from ..store.errors import SILENT_KINDS
from .missing import CAUSES_MAX, cause
from .records import Cause, Failures
from .view import View


def failures(view: View) -> Failures:
    run_names, (ranges, left_out) = {run.key: run.run_id for run in view.runs}, view.failed_ranges()
    record = view.missing.record(causes(view), view.hosts, run_names, view.items_without_rows)
    pages = view.missing.left_out() if view.is_final else []
    return record.model_copy(update={'ranges': ranges, 'ranges_left_out': left_out, 'left_out': pages})


def causes(view: View, most: int = CAUSES_MAX) -> list[Cause]:
    """Return the causes with their hosts and examples: those of failed items first, and then the commonest."""
    if view.worker_error and view.worker_error.run:
        reason, count = view.worker_error.cause, view.facts.total
        sentence = f'every run {reason}'
        return [Cause(reason=reason, count=count, is_failure=True, hosts={}, examples=[], sentence=sentence)]
    found = dict[str, Cause]()
    for counted, each in zip(view.missing.counts, view.missing.causes(most), strict=False):
        is_failure = view.settings.require_rows or counted.error.kind not in SILENT_KINDS
        found[each.reason] = each.model_copy(update={'is_failure': is_failure})
    for groups, is_provisional in ((view.unfinished(), False), (view.logged_errors, True)):
        for text, size, names in groups:
            reason, hosts = view.redact(text), Counter(filter(None, map(host_of, names)))
            count, examples = (known.count, known.examples) if (known := found.get(reason)) else (0, [])
            hosts.update(known.hosts if known else {})
            joined = cause(reason, size + count, hosts, examples + names, named=len(names) + count)
            found[reason] = joined.model_copy(update={'is_provisional': is_provisional})
    return sorted(found.values(), key=lambda each: (not each.is_failure, -each.count, each.reason))
