"""The top of the page: how the job went, what became of its items, and how old the page may get."""

from typing import NamedTuple

from ...wording.words import count_of
from ..progress import live_counts
from ..records import Summary
from ..view import View
from .runs import Look

APIFY_RELOAD_SECS = 30
STALE_SECS_LEAST = 20
STALE_SECS_A_RUN = 0.05
"""A larger page is written more rarely."""
STALE_SECS_AN_ITEM = 0.003
"""The same, for each missing item that the page names."""
APIFY_STALE = (120, 0.5, 1200)
"""On Apify the pauses grow with the job's age: a base, plus a share of that age up to a most number of seconds."""

_ENDINGS = {
    'SUCCEEDED': '',
    'PARTIAL': ': some items failed',
    'FAILED': ': the job failed',
    'ABORTED': ': the job was stopped early',
}


class Share(NamedTuple):
    """A part of the bar of items."""

    size: int
    look: Look


class Freshness(NamedTuple):
    """When a running job wrote its page, and from what age that means that the job has died."""

    written_at: float
    reload_secs: float
    stale_secs: float


def headline(summary: Summary, *, runs_out_of_memory: int = 0) -> Look:
    if summary.status == 'FAILED' and not summary.time:
        return Look('bad', '✕', 'The job could not begin')
    if summary.worker_error:
        return Look('bad', '✕', 'The worker fails on everything')
    if summary.status == 'SUCCEEDED' and summary.is_complete and summary.rows and runs_out_of_memory:
        return Look('warn', '!', f'The result is complete, but {count_of(runs_out_of_memory, "run")} ran out of memory')
    if summary.status in _ENDINGS:
        return _result(summary)
    return {
        'RUNNING': Look('live', '▸', 'The job is running'),
        'STARTED': Look('live', '▸', 'The workers were started'),
        'PLANNED': Look('idle', '✓', 'The job was planned'),
    }[summary.status]


def _result(summary: Summary) -> Look:
    """Say first whether the result is complete, and then how the job ended."""
    ending, has_rows = _ENDINGS[summary.status], summary.rows or summary.duplicate_rows or summary.items_skipped
    tone, sign = {'FAILED': ('bad', '✕'), 'ABORTED': ('bad', '■')}.get(summary.status, ('warn', '!'))
    if not has_rows:
        return Look(tone, sign, f'There are no rows{ending}')
    if summary.is_complete is False:
        empty = f': {count_of(summary.items_without_rows, "item")} gave no row' if summary.items_without_rows else ''
        return Look(tone, sign, f'The result is incomplete{ending or empty}')
    if summary.is_complete is None:
        return Look(tone, sign if ending else '?', f'The result is not fully checked{ending}')
    warnings = f', with {count_of(len(summary.warnings), "warning")}' if summary.warnings else ''
    return Look(tone if warnings or ending else 'good', '✓', f'The result is complete{ending or warnings}')


def freshness(written_at: float, age_secs: float, report_secs: float | None, runs: int, named: int) -> Freshness:
    """`named` is how many missing items the page names."""
    if report_secs:
        for_size = STALE_SECS_A_RUN * runs + STALE_SECS_AN_ITEM * named
        return Freshness(written_at, report_secs, STALE_SECS_LEAST + 5 * report_secs + for_size)
    base_secs, share, most_secs = APIFY_STALE
    return Freshness(written_at, APIFY_RELOAD_SECS, base_secs + min(share * age_secs, most_secs))


def shares(view: View, summary: Summary) -> list[Share]:
    """Return the parts of the bar. Items that may be missing from the output are never green."""
    total, failed, empty = summary.items.total, summary.items.failed, view.items_empty
    if not total or summary.status == 'STARTED' or summary.worker_error:
        return []
    if view.is_final:  # An item with a receipt is done even if it has no row.
        done, retrying = view.facts.count('done'), 0
        first = Share(done, Look('good', '✓', 'done' if view.has_receipts else 'gave rows'))
        unsure = Share(summary.items_finished - done - empty, Look('warn', '?', 'unchecked'))
    else:
        counts = live_counts(view)
        first, retrying = Share(counts.done, Look('live', '✓', 'done')), counts.retrying
        unsure = Share(counts.unconfirmed, Look('live', '?', 'tried, in runs that have not ended'))
    parts = [
        first,
        unsure,
        Share(empty, Look('warn', '!', 'gave no row')),
        Share(failed, Look('bad', '✕', 'failed')),
        Share(retrying, Look('warn', '↻', 'to retry')),
    ]
    parts += [
        Share(total - sum(part.size for part in parts), Look('idle', '', 'not done' if view.is_final else 'left')),
        Share(summary.left_out.limits, Look('warn' if view.is_full else 'idle', '…', 'found, but beyond a limit')),
    ]
    return [part for part in parts if part.size > 0 or (part is first and not view.items_unchecked)]
