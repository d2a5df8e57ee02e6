"""`REPORT`: the whole job on one page."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from pydantic.alias_generators import to_camel

from ..api.runs import Json, number
from ..core.words import count_of, duration, usd
from ..memory.leaks import Curve
from . import page_runs
from .failures import failures
from .page_memory import memory_chart
from .page_timeline import timeline
from .records import Failures, Summary
from .snapshot import Snapshot

FAILURES_SHOWN = 50
SKIPPED_ROWS_SHOWN = 20


def job_page(snapshot: Snapshot, summary: Summary) -> str:
    runs = [{to_camel(name): value for name, value in asdict(run).items()} for run in snapshot.runs]
    return render_page(summary.as_json(), failures(snapshot).as_json(), runs, snapshot.curves(), snapshot.host.run_link)


def plain_page(summary: Summary, skipped: Failures) -> str:
    """Return the page of a dry run, or of a job that was refused."""
    return render_page(summary.as_json(), skipped.as_json(), [], {}, str)


def render_page(
    summary: Json, failures: Json, attempts: Iterable[Json], curves: Mapping[str, Curve], run_link: Callable[[str], str]
) -> str:
    """One HTML document that needs no script and no network. Its size is bounded, however large the job."""
    runs = sorted((each for each in attempts if each.get('status')), key=lambda run: run.get('beganAt') or 0)
    time, memory = summary.get('time') or {}, summary.get('memory') or {}
    began_at = datetime.fromisoformat(time['startedAt']).timestamp() if time.get('startedAt') else None
    job_secs = time.get('secs') or 0
    ranges, skipped = failures.get('ranges') or [], failures.get('skippedRows') or []
    outcomes = Counter(map(page_runs.outcome_of, runs))
    return _TEMPLATES.get_template('page.html').render(
        summary=summary,
        items=summary.get('items') or {},
        cost=summary.get('cost') or {},
        memory=memory,
        # A leak's warning repeats the memory advice, which has a place of its own.
        warnings=[each for each in summary.get('warnings') or [] if not each.endswith(memory.get('advice') or ())],
        began_at=began_at,
        job_secs=job_secs,
        failed=ranges[:FAILURES_SHOWN],
        failed_count=len(ranges) + (failures.get('rangesLeftOut') or 0),
        skipped=skipped[:SKIPPED_ROWS_SHOWN],
        skipped_count=len(skipped) + (failures.get('skippedRowsLeftOut') or 0),
        run_count=len(runs),
        outcomes=outcomes,
        timeline=timeline(runs, began_at, job_secs),
        chart=memory_chart(runs, curves, memory),
        table=page_runs.table(runs, began_at, run_link),
        is_local=bool(runs) and run_link(runs[0]['runId']).startswith('file:'),
        run_link=run_link,
    )


def _figure(value: object) -> str:
    """A whole number, or three digits of a small one."""
    if (amount := number(value)) is None:
        return 'unknown'
    return f'{amount:,.0f}' if amount >= 100 else f'{float(f"{amount:.3g}"):f}'.rstrip('0').rstrip('.')


def _utc(moment: float) -> str:
    return f'{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC'


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / 'templates'),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.ChainableUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {'count_of': count_of, 'duration': duration, 'usd': usd, 'figure': _figure, 'utc': _utc}
_TEMPLATES.globals |= {'LOOKS': page_runs.LOOKS, 'span_of': page_runs.span_of}
