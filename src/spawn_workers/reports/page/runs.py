"""Runs in plain words, for the page's legend and table."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...store.on_ranges.attempts import AttemptRecord
from ...wording.words import count_of
from ..masking import mask_text

ROWS_MAX = 2000
SLOWEST_KEPT = 100
"""These are in the table whatever else is left out."""
SLOWEST_NAMED = 3
STRAGGLER_TIMES = 2
"""One of the slowest is marked in the timeline if it took this many times the median."""
DETAIL_CHARS_MAX = 160


class Look(NamedTuple):
    """How a state is shown. Its sign tells it apart where colour cannot."""

    tone: str
    sign: str
    words: str


LOOKS = {
    'failed': Look('bad', '✕', 'Failed for good'),
    'in_vain': Look('bad', '✕', 'Every item failed'),
    None: Look('live', '▸', 'Running'),
    'split': Look('warn', '÷', 'Failed, then split up'),
    'continued': Look('warn', '→', 'Died, and another took over'),
    'retried': Look('warn', '↻', 'Failed, then retried'),
    'resized': Look('warn', '↔', 'Too large for a run, so resized'),
    'replaced': Look('warn', '↻', 'Filled its memory, so a new run took over'),
    'stopped': Look('idle', '■', 'Stopped early'),
    'outraced': Look('idle', '»', 'Slow, so others took over'),
    'probe': Look('idle', '?', 'Test of the worker'),
    'kept': Look('good', '✓', 'Succeeded'),
}
"""The look of each outcome, the most urgent first."""

URGENCY = {look: place for place, look in enumerate(LOOKS.values())}


class Row(NamedTuple):
    """A line of the table of runs."""

    run: AttemptRecord
    look: Look
    urgency: int
    start_secs: float
    secs: float
    detail: str


class RunTable(NamedTuple):
    """The table of runs. Those in trouble come first, and within each outcome the slowest."""

    rows: list[Row]
    slowest: list[Row]
    """Empty where the whole table can be seen at a glance."""
    usual_secs: float

    @property
    def straggler_ids(self) -> list[str]:
        return [row.run.run_id for row in self.slowest if row.secs > STRAGGLER_TIMES * self.usual_secs]


def with_failures(run: AttemptRecord, failures: int) -> AttemptRecord:
    """Return a run with the count of its failed items. If those are all, it is no success, whatever its status."""
    if not (failures := max(failures, run.failed_requests or 0)):
        return run
    is_in_vain = run.outcome == 'kept' and failures >= run.limit and not run.rows
    return replace(run, failed_requests=failures, outcome='in_vain' if is_in_vain else run.outcome)


def look_of(run: AttemptRecord) -> Look:
    return LOOKS[run.outcome]


def secs_of(run: AttemptRecord, now: float) -> float:
    return run.secs if run.outcome else max(run.secs, now - run.began_at)


def run_table(runs: Sequence[AttemptRecord], began_at: float, now: float) -> RunTable | None:
    if not runs:
        return None
    rows = [
        Row(run, look_of(run), URGENCY[look_of(run)], max(0, run.began_at - began_at), secs_of(run, now), _detail(run))
        for run in runs
    ]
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
    detail = mask_text(run.cause or exit_code or limit or progress or gave_up)
    return detail if len(detail) <= DETAIL_CHARS_MAX else f'{detail[:DETAIL_CHARS_MAX]}…'
