"""Runs in plain words, for the page's legend and table."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..api.runs import Json
from ..core.words import duration, usd

ROWS_MAX = 2000


class Look(NamedTuple):
    """How an outcome is shown. Its sign tells it apart where colour cannot."""

    tone: str
    sign: str
    words: str


LOOKS = {
    'failed': Look('bad', '✕', 'Failed for good'),
    'running': Look('live', '▸', 'Running'),
    'split': Look('warn', '÷', 'Failed, then split up'),
    'continued': Look('warn', '→', 'Failed, and the rest went on'),
    'resized': Look('warn', '↔', 'Did not fit, then resized'),
    'retried': Look('warn', '↻', 'Failed, then retried'),
    'stopped': Look('idle', '■', 'Stopped early'),
    'outraced': Look('idle', '»', 'Beaten by a faster run'),
    'probe': Look('idle', '?', 'Test of the worker'),
    'kept': Look('good', '✓', 'Succeeded'),
}
"""By outcome, from the one that most needs to be seen."""

URGENCY = {outcome: place for place, outcome in enumerate(LOOKS)}


class Row(NamedTuple):
    """A line of the table of runs. A figure that is not known is empty."""

    run_id: str
    link: str
    worker_id: int | None
    span: str
    look: Look
    detail: str
    start: str
    took: str
    memory: str
    cost: str
    compute_units: str


def outcome_of(run: Json) -> str:
    return run.get('outcome') or 'running'


def span_of(attempt: Json) -> str:
    """Which items an attempt had, counted from 0 as `offset` is."""
    offset, limit = attempt.get('offset'), attempt.get('limit')
    if offset is None or not limit:
        return 'unknown items'
    return f'item {offset:,}' if limit == 1 else f'items {offset:,} to {offset + limit - 1:,}'


def table(runs: Sequence[Json], began_at: float | None, run_link: Callable[[str], str]) -> list[Row]:
    """Trouble comes first, so that successes are the first to be left out."""
    ordered = sorted(runs, key=lambda run: (URGENCY[outcome_of(run)], run.get('workerId') or 0))
    return [_row(run, began_at, run_link(run['runId'])) for run in ordered[:ROWS_MAX]]


def _row(run: Json, began_at: float | None, link: str) -> Row:
    secs, peak_mb, limit_mbytes, cost_usd = map(run.get, ('secs', 'peakMb', 'memoryMbytes', 'costUsd'))
    return Row(
        run_id=run['runId'],
        link=link,
        worker_id=run.get('workerId'),
        span=span_of(run),
        look=LOOKS[outcome_of(run)],
        detail=_detail(run),
        start=duration(max(0, run['beganAt'] - began_at)) if began_at and run.get('beganAt') else '',
        took='' if secs is None else duration(secs),
        memory=f'{peak_mb:,.0f}{f" of {limit_mbytes:,}" if limit_mbytes else ""} MB' if peak_mb else '',
        cost='' if cost_usd is None else usd(cost_usd),
        compute_units=f'{secs * limit_mbytes / 1024 / 3600:.4f}' if secs and limit_mbytes else '',
    )


def _detail(run: Json) -> str:
    if run.get('outOfMemory'):
        return 'Out of memory'
    if run['status'] == 'FAILED' and run.get('exitCode'):
        return f'Exit code {run["exitCode"]}'
    if run['status'] in ('TIMED-OUT', 'VANISHED'):
        return str(run['status']).replace('-', ' ').capitalize()
    return str(run.get('message') or '')[:120]
