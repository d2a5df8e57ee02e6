"""The top of the page: the job's status, the outcomes of its items, and how old the page may get."""

from typing import NamedTuple

from ...wording.words import count_of
from ..progress import live_counts
from ..records import Summary
from ..view import View
from .runs import Style

APIFY_RELOAD_SECS = 30
STALE_SECS_MIN = 20
STALE_SECS_PER_RUN = 0.05
STALE_SECS_PER_ITEM = 0.003
"""A larger page is written more rarely, so each run and each missing item on the page adds time."""
APIFY_STALE = (120, 0.5, 1200)
"""On Apify the pauses grow with the job's age: a base, plus a share of that age up to a maximum in seconds."""

_ENDINGS = {
    'SUCCEEDED': '',
    'PARTIAL': ': some items failed',
    'FAILED': ': the job failed',
    'ABORTED': ': the job was stopped early',
}


class Share(NamedTuple):
    """A part of the bar of items."""

    size: int
    style: Style


class Freshness(NamedTuple):
    """When a running job wrote its page, and from what age that means that the job has died."""

    written_at: float
    reload_secs: float
    stale_secs: float


def headline(summary: Summary, *, runs_out_of_memory: int = 0) -> Style:
    if summary.status == 'FAILED' and not summary.time:
        return Style('bad', '✕', 'The job could not begin')
    if summary.worker_error:
        return Style('bad', '✕', 'The worker fails on everything')
    if summary.status == 'SUCCEEDED' and summary.is_complete and summary.rows and runs_out_of_memory:
        return Style(
            'warn', '!', f'The result is complete, but {count_of(runs_out_of_memory, "run")} ran out of memory'
        )
    if summary.status in _ENDINGS:
        return _result(summary)
    return {
        'RUNNING': Style('live', '▸', 'The job is running'),
        'STARTED': Style('live', '▸', 'The workers were started'),
        'PLANNED': Style('idle', '✓', 'The job was planned'),
    }[summary.status]


def _result(summary: Summary) -> Style:
    """Say first whether the result is complete, and then how the job ended."""
    ending, has_rows = _ENDINGS[summary.status], summary.rows or summary.duplicate_rows or summary.items_skipped
    tone, sign = {'FAILED': ('bad', '✕'), 'ABORTED': ('bad', '■')}.get(summary.status, ('warn', '!'))
    if not has_rows:
        return Style(tone, sign, f'There are no rows{ending}')
    if summary.is_complete is False:
        empty = f': {count_of(summary.items_without_rows, "item")} gave no row' if summary.items_without_rows else ''
        return Style(tone, sign, f'The result is incomplete{ending or empty}')
    if summary.is_complete is None:
        return Style(tone, sign if ending else '?', f'The result is not fully checked{ending}')
    warnings = f', with {count_of(len(summary.warnings), "warning")}' if summary.warnings else ''
    return Style(tone if warnings or ending else 'good', '✓', f'The result is complete{ending or warnings}')


def freshness(written_at: float, age_secs: float, report_secs: float | None, runs: int, named: int) -> Freshness:
    """Return when the page reloads and when it is stale. `named` is how many missing items it names."""
    if report_secs:
        for_size = STALE_SECS_PER_RUN * runs + STALE_SECS_PER_ITEM * named
        return Freshness(written_at, report_secs, STALE_SECS_MIN + 5 * report_secs + for_size)
    base_secs, share, secs_max = APIFY_STALE
    return Freshness(written_at, APIFY_RELOAD_SECS, base_secs + min(share * age_secs, secs_max))


def shares(view: View, summary: Summary) -> list[Share]:
    """Return the parts of the bar. Items that may be missing from the output are never green."""
    total, failed, empty = summary.items.total, summary.items.failed, view.items_empty
    if not total or summary.status == 'STARTED' or summary.worker_error:
        return []
    if view.is_final:  # An item with a receipt is done even if it has no row.
        done, retrying = view.facts.count('done'), 0
        first = Share(done, Style('good', '✓', 'done' if view.has_receipts else 'gave rows'))
        unsure = Share(summary.items_finished - done - empty, Style('warn', '?', 'unchecked'))
    else:
        counts = live_counts(view)
        first, retrying = Share(counts.done, Style('live', '✓', 'done')), counts.retrying
        unsure = Share(counts.unconfirmed, Style('live', '?', 'tried, in runs that have not ended'))
    parts = [
        first,
        unsure,
        Share(empty, Style('warn', '!', 'gave no row')),
        Share(failed, Style('bad', '✕', 'failed')),
        Share(retrying, Style('warn', '↻', 'to retry')),
    ]
    parts += [
        Share(total - sum(part.size for part in parts), Style('idle', '', 'not done' if view.is_final else 'left')),
        Share(summary.left_out.limits, Style('warn' if view.is_full else 'idle', '…', 'found, but beyond a limit')),
    ]
    return [part for part in parts if part.size > 0 or (part is first and not view.items_unchecked)]
