"""The top of the page: how the job went, what became of its items, and how old the page may get."""

from typing import NamedTuple

from ...core.ledger import ItemState
from ...core.words import count_of
from ..records import Summary
from ..snapshot import Snapshot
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
    shown: int | None = None
    """The figure in the legend, where it covers the next part too."""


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


def shares(snapshot: Snapshot, summary: Summary) -> list[Share]:
    """Return the parts of the bar. Items that may be missing from the output are never green."""
    total, finished, failed = summary.items.total, summary.items_finished, summary.items.failed
    if not total or summary.status == 'STARTED' or summary.worker_error:
        return []
    empty = snapshot.items_empty
    if summary.status == 'RUNNING':
        parts = [
            Share(finished - empty, Look('live', '✓', 'done'), shown=finished),
            Share(empty, Look('warn', '!', 'of them without a row')),
        ]
    else:
        named = snapshot.state.ledger.count_standing('done')
        # An item with a receipt is done even if it has no row.
        parts = [
            Share(named, Look('good', '✓', 'done' if snapshot.state.traits.gives_receipts else 'gave rows')),
            Share(finished - named - empty, Look('warn', '?', 'unchecked')),
            Share(empty, Look('warn', '!', 'gave no row')),
        ]
    is_running = summary.status == 'RUNNING'
    rest = total - finished - failed
    parked = min(rest, snapshot.state.ledger.count(ItemState.PARKED)) if is_running else 0
    parts += [
        Share(failed, Look('bad', '✕', 'failed')),
        Share(parked, Look('warn', '↻', 'with no row so far')),
        Share(rest - parked, Look('idle', '', 'to go' if is_running else 'not done')),
    ]
    return [part for part in parts if part.size or (part is parts[0] and not snapshot.items_unchecked)]


def freshness(snapshot: Snapshot) -> Freshness:
    written_at = snapshot.now + snapshot.slept_secs
    if secs := snapshot.env.display.report_secs:
        for_size = STALE_SECS_A_RUN * len(snapshot.runs) + STALE_SECS_AN_ITEM * len(snapshot.missing.empty)
        return Freshness(written_at, secs, STALE_SECS_LEAST + 5 * secs + for_size)
    base_secs, share, most_secs = APIFY_STALE
    age_secs = snapshot.now - snapshot.checkpoint.header.began_at
    return Freshness(written_at, APIFY_RELOAD_SECS, base_secs + min(share * age_secs, most_secs))
