"""The top of the page: how the job went, what became of its items, and how old the page may get."""

from typing import NamedTuple

from ...core.words import count_of
from ..records import Summary
from ..snapshot import Snapshot
from .runs import Look

APIFY_RELOAD_SECS = 30
STALE_SECS_LEAST = 20
STALE_SECS_A_RUN = 0.05
"""A larger page is written more rarely."""
APIFY_STALE = (120, 0.5, 1200)
"""On Apify the pauses grow with the job's age: a base, plus a share of that age up to a most number of seconds."""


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


def headline(summary: Summary) -> Look:
    if summary.status == 'SUCCEEDED' and summary.items_without_rows:
        return Look('warn', '!', f'The job finished, but {count_of(summary.items_without_rows, "item")} gave no row')
    if summary.status == 'SUCCEEDED' and summary.warnings:
        return Look('warn', '✓', f'The job succeeded, with {count_of(len(summary.warnings), "warning")}')
    if summary.status == 'FAILED' and not summary.time:
        return Look('bad', '✕', 'The job could not begin')
    return {
        'SUCCEEDED': Look('good', '✓', 'The job succeeded'),
        'PARTIAL': Look('warn', '!', 'The job finished, with some failures'),
        'FAILED': Look('bad', '✕', 'The job failed'),
        'ABORTED': Look('bad', '■', 'The job was stopped early'),
        'RUNNING': Look('live', '▸', 'The job is running'),
        'STARTED': Look('live', '▸', 'The workers were started'),
        'PLANNED': Look('idle', '✓', 'The job was planned'),
    }[summary.status]


def shares(snapshot: Snapshot, summary: Summary, *, lacks_rows: bool) -> list[Share]:
    """Return the parts of the bar. Items that may be missing from the output are never green."""
    total, finished, failed = summary.items.total, summary.items_finished, summary.items.failed
    if not total or summary.status == 'STARTED':
        return []
    empty = 0 if snapshot.rules.require_rows else snapshot.state.empty.size
    if summary.status == 'RUNNING':
        parts = [
            Share(finished - empty, Look('live', '✓', 'done'), shown=finished),
            Share(empty, Look('warn', '!', 'of them without a row')),
        ]
    else:
        done = Look('good', '✓', 'gave rows' if snapshot.is_matched else 'done')
        if finished and not snapshot.is_matched and (summary.failed_requests or lacks_rows or not summary.rows):
            done = Look('warn', '?', 'done, but some lack rows')
        parts = [Share(finished - empty, done), Share(empty, Look('warn', '!', 'gave no row'))]
    parts += [
        Share(failed, Look('bad', '✕', 'failed')),
        Share(total - finished - failed, Look('idle', '', 'to go' if summary.status == 'RUNNING' else 'not done')),
    ]
    return [parts[0], *(part for part in parts[1:] if part.size)]


def freshness(snapshot: Snapshot) -> Freshness:
    written_at = snapshot.now + snapshot.slept_secs
    if secs := snapshot.host.display.report_secs:
        return Freshness(written_at, secs, STALE_SECS_LEAST + 5 * secs + STALE_SECS_A_RUN * len(snapshot.runs))
    base_secs, share, most_secs = APIFY_STALE
    age_secs = snapshot.now - snapshot.checkpoint.header.began_at
    return Freshness(written_at, APIFY_RELOAD_SECS, base_secs + min(share * age_secs, most_secs))
