"""Puts the page together. Its size is bounded, however large the job."""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from ...apify_api.runs import number
from ...environment import Display
from ...memory.curves import Curve
from ...setting_names import setting
from ...store.attempts import AttemptRecord
from ...words import count_of, duration, usd
from ..masking import mask_text
from ..records import Failures, HostTable, Summary, WorkerError
from .memory_chart import memory_chart
from .missing import cause_cards, missing_list
from .next_step import NextStep
from .result import Result
from .runs import LOOKS, look_of, run_table
from .timeline import timeline
from .verdict import Share, freshness, headline

TOPICS_WITH_A_CARD = ('leak', 'memory', 'empty', 'skipped')
"""Warnings that another part of the page gives in full."""

_FOLDER = Path(__file__).parent / 'templates'
_SCRIPT = (_FOLDER / 'page.js').read_text(encoding='utf-8')


@dataclass(frozen=True, kw_only=True)
class JobPage:
    """All that the page of a job shows."""

    summary: Summary
    failures: Failures
    display: Display
    is_local: bool
    list_name: str
    began_at: float
    now: float
    slept_secs: float
    """What to add to a time of the job to get the time of day."""
    runs: Sequence[AttemptRecord]
    curves: Mapping[str, Curve]
    hosts: HostTable
    warnings: dict[str, str]
    shares: list[Share]
    next_step: NextStep
    result: Result
    is_growing: bool
    worker_error: WorkerError | None
    has_logged_errors: bool = False
    record_link: Callable[[str], str] = '{}.json'.format


def job_page(page: JobPage) -> str:
    """Return the page of a job that has begun."""
    summary, run_link, began_at, now = page.summary, page.display.run_link, page.began_at, page.now
    runs, is_running = sorted(page.runs, key=lambda run: run.began_at), summary.status == 'RUNNING'
    cards = [] if page.worker_error else cause_cards(page.failures, run_link)
    named = len(page.failures.items_without_rows)
    age = freshness(now + page.slept_secs, now - began_at, page.display.report_secs, len(runs), named)
    return _TEMPLATES.get_template('job.html').render(
        vars(page),
        warnings=[text for topic, text in page.warnings.items() if topic not in TOPICS_WITH_A_CARD],
        headline=headline(summary, runs_out_of_memory=sum(run.out_of_memory for run in runs)),
        is_growing=page.is_growing and is_running,
        linked=partial(_with_links, run_ids={run.run_id for run in runs}, run_link=run_link),
        began_at=began_at + page.slept_secs,
        freshness=age if is_running else None,
        cards=cards,
        missing_list=missing_list(page.failures, cards, run_link) if cards else None,
        looks=Counter(map(look_of, runs)),
        timeline=timeline(runs, began_at, now),
        chart=memory_chart(runs, page.curves, summary.memory or {}),
        table=run_table(runs, began_at, now),
    )


def plain_page(summary: Summary, failures: Failures) -> str:
    """Return the page of a dry run, or of a job that was refused."""
    plan = summary.plan and json.dumps(summary.plan, indent=2, ensure_ascii=False)
    parts = {'headline': headline(summary), 'warnings': summary.warnings, 'plan': plan, 'cards': []}
    return _TEMPLATES.get_template('page.html').render(
        parts, summary=summary, failures=failures, linked=str, record_link=None
    )


def _without_secrets(value: object) -> object:
    """Mask whatever text a template prints. Markup is made of text that has been masked already."""
    return mask_text(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _with_links(text: str, run_ids: set[str], run_link: Callable[[str], str]) -> Markup:
    """Escape a message, and turn the addresses of this job's runs in it into links."""
    before, _, after = run_link('RUN-ID').partition('RUN-ID')
    text, html, done = mask_text(text), Markup(), 0
    for found in re.finditer(rf':? ({re.escape(before)}(\w+){re.escape(after)})', text):
        if found[2] in run_ids:
            html += text[done : found.start()] + Markup(' (<a href="{}">log</a>)').format(found[1])
            done = found.end()
    return html + text[done:]


def _figure(value: object) -> str:
    """Return a whole number, or three digits of a small one."""
    if (amount := number(value)) is None:
        return 'unknown'
    return f'{amount:,.0f}' if amount >= 100 else f'{float(f"{amount:.3g}"):f}'.rstrip('0').rstrip('.')


def _utc(moment: float) -> str:
    return f'{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC'


def _bytecode_cache() -> jinja2.BytecodeCache | None:
    """Return a cache in the user's temporary folder. Compiling the templates takes longer than a small job."""
    with suppress(OSError, RuntimeError):
        return jinja2.FileSystemBytecodeCache(pattern='spawn-workers-%s.cache')
    return None


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    bytecode_cache=_bytecode_cache(),
    autoescape=True,
    finalize=_without_secrets,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    'count_of': count_of,
    'duration': duration,
    'usd': usd,
    'figure': _figure,
    'mb': '{:,.0f}'.format,
    'utc': _utc,
}
_TEMPLATES.globals |= {
    'LOOKS': LOOKS,
    'setting': setting,
    'SCRIPT': _SCRIPT,
    'SCRIPT_HASH': base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
}
