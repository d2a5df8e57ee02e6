"""Runs in plain words, for the page's legend and table."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...store.on_ranges.attempts import AttemptRecord
from ...wording.words import count_of
from ..masking import mask_text
from .result import truncated

ROWS_MAX = 2000
SLOWEST_KEPT = 100
"""This many of the slowest runs are in the table, whatever else is left out."""
SLOWEST_NAMED = 3
STRAGGLER_TIMES = 2
"""One of the slowest runs is highlighted in the timeline if it took this many times the median."""
DETAIL_CHARS_MAX = 160


class Style(NamedTuple):
    """How a state is shown. Its sign tells it apart where colour cannot."""

    tone: str
    sign: str
    words: str


STYLES = {
    'failed': Style('bad', '✕', 'Failed permanently'),
    'all_failed': Style('bad', '✕', 'Every item failed'),
    None: Style('live', '▸', 'Running'),
    'split': Style('warn', '÷', 'Failed, then split up'),
    'continued': Style('warn', '→', 'Died, and another run took over'),
    'retried': Style('warn', '↻', 'Failed, then retried'),
    'resized': Style('warn', '↔', 'Too large for a run, so resized'),
    'replaced': Style('warn', '↻', 'Filled its memory, so a new run took over'),
    'stopped': Style('idle', '■', 'Stopped early'),
    'outraced': Style('idle', '»', 'Slow, so others took over'),
    'probe': Style('idle', '?', 'Health check of the worker'),
    'kept': Style('good', '✓', 'Succeeded'),
}
"""The style of each outcome, the most urgent first."""

URGENCY = {style: rank for rank, style in enumerate(STYLES.values())}


class Row(NamedTuple):
    """A line of the table of runs."""

    run: AttemptRecord
    style: Style
    start_secs: float
    secs: float
    detail: str

    @property
    def urgency(self) -> int:
        return URGENCY[self.style]


class RunTable(NamedTuple):
    """The table of runs. Runs that did not succeed come first, and within each outcome the slowest."""

    rows: list[Row]
    slowest: list[Row]
    """Empty where the whole table can be seen at a glance."""
    median_secs: float

    @property
    def straggler_ids(self) -> list[str]:
        return [row.run.run_id for row in self.slowest if row.secs > STRAGGLER_TIMES * self.median_secs]


def with_failures(run: AttemptRecord, failures: int) -> AttemptRecord:
    """Return a run with the count of its failed items. If those are all, it is no success, whatever its status."""
    if not (failures := max(failures, run.failed_requests or 0)):
        return run
    has_only_failures = run.outcome == 'kept' and failures >= run.limit and not run.rows
    return replace(run, failed_requests=failures, outcome='all_failed' if has_only_failures else run.outcome)


def style_of(run: AttemptRecord) -> Style:
    return STYLES[run.outcome]


def secs_of(run: AttemptRecord, now: float) -> float:
    return run.secs if run.outcome else max(run.secs, now - run.began_at)


def run_table(runs: Sequence[AttemptRecord], began_at: float, now: float) -> RunTable | None:
    if not runs:
        return None
    rows = [Row(run, style_of(run), max(0, run.began_at - began_at), secs_of(run, now), _detail(run)) for run in runs]
    by_time = sorted(rows, key=lambda row: -row.secs)
    shown = by_time[:SLOWEST_KEPT] + heapq.nsmallest(ROWS_MAX - SLOWEST_KEPT, by_time[SLOWEST_KEPT:], key=_order)
    slowest = by_time[:SLOWEST_NAMED] if len(rows) > 3 * SLOWEST_NAMED else []
    return RunTable(sorted(shown, key=_order), slowest, by_time[len(rows) // 2].secs)


def _order(row: Row) -> tuple[int, float]:
    return row.urgency, -row.secs


def _detail(run: AttemptRecord) -> str:
    if run.out_of_memory:
        return 'Out of memory'
    if run.status in ('TIMED-OUT', 'VANISHED'):
        return run.status.replace('-', ' ').capitalize()
    exit_code = f'Exit code {run.exit_code}' if run.status == 'FAILED' and run.exit_code else ''
    limit = 'Stopped at a limit of pages, rows or cost' if run.met_limit else ''
    gave_up = f'Gave up on {count_of(run.failed_requests, "request")}' if run.failed_requests else ''
    progress = '' if run.outcome else run.message
    return truncated(mask_text(run.cause or exit_code or limit or progress or gave_up), DETAIL_CHARS_MAX)
