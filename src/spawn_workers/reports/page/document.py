"""Puts the page together. Its size is bounded, however large the job."""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from ...apify_api.runs import number
from ...wording.setting_names import setting
from ...wording.words import count_of, duration, usd
from ..masking import mask_text
from ..records import Failures, Summary
from ..view import View
from ..warnings import warnings
from .headline import freshness, headline, shares
from .memory_chart import memory_chart
from .missing import cause_cards, missing_list
from .next_step import next_step
from .result import result
from .runs import STYLES, run_table, style_of, with_failures
from .throughput_chart import throughput_chart
from .timeline import timeline

TOPICS_WITH_A_CARD = ('leak', 'growth', 'memory', 'empty', 'skipped')
"""Warnings that another part of the page gives in full."""

_FLAG = re.compile(r'(?<![^\s(])--[a-z][a-z0-9-]+')
_FOLDER = Path(__file__).parent / 'templates'
_SCRIPT = (_FOLDER / 'page.js').read_text(encoding='utf-8')


def job_page(view: View, summary: Summary, failures: Failures) -> str:
    """Return the page of a job that has begun."""
    display, run_link, began_at, now = view.display, view.display.run_link, view.facts.began_at, view.now
    failed, named, is_pool = view.failures_by_run(), len(failures.items_without_rows), view.sizing.is_pool
    runs = [with_failures(run, failed.get(run.key, 0)) for run in sorted(view.runs, key=lambda run: run.began_at)]
    cards = [] if view.worker_error else cause_cards(failures, run_link)
    age = freshness(now + view.slept_secs, view.secs, display.report_secs, len(runs), named)
    return _TEMPLATES.get_template('job.html').render(
        summary=summary,
        failures=failures,
        display=display,
        is_local=bool(view.cores),
        list_name=view.redact(view.list_name),
        began_at=began_at + view.slept_secs,
        freshness=None if view.is_final else age,
        headline=headline(summary, runs_out_of_memory=sum(run.out_of_memory for run in runs)),
        shares=shares(view, summary),
        wait='' if view.is_final or view.stop else view.wait,
        is_growing=view.is_growing,
        warnings=[text for topic, text in warnings(view).items() if topic not in TOPICS_WITH_A_CARD],
        worker_error=view.worker_error,
        next_step=next_step(view, summary),
        result=result(view.first_rows, view.field_shares, display.rows_location, view.redact),
        cards=cards,
        missing_list=missing_list(failures, cards, run_link) if cards else None,
        hosts=view.hosts,
        has_logged_errors=bool(view.logged_errors),
        runs=runs,
        styles=Counter(map(style_of, runs)),
        is_pool=is_pool,
        timeline=None if is_pool else timeline(runs, began_at, now),
        throughput=throughput_chart(view.facts.throughput),
        chart=memory_chart(runs, view.curves, summary.memory or {}),
        table=run_table(runs, began_at, now),
        linked=partial(_with_links, run_ids={run.run_id for run in runs}, run_link=run_link),
        record_link=view.record_link,
    )


def plain_page(summary: Summary, failures: Failures) -> str:
    """Return the page of a dry run, or of a job that was refused."""
    plan = summary.plan and json.dumps(summary.plan, indent=2, ensure_ascii=False)
    parts = {'headline': headline(summary), 'warnings': summary.warnings, 'plan': plan, 'cards': [], 'wait': ''}
    return _TEMPLATES.get_template('page.html').render(
        parts, summary=summary, failures=failures, linked=_with_whole_flags, record_link=None
    )


def _printed(value: object) -> object:
    """Mask whatever text a template prints. Markup is made of text that has been masked already."""
    return mask_text(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _with_whole_flags(html: str) -> Markup:
    """Escape a text unless it is markup, and keep a line from breaking at the hyphens of a flag."""
    return Markup(_FLAG.sub(r'<span class="flag">\g<0></span>', str(escape(_printed(html)))))  # noqa: S704


def _with_links(text: str, run_ids: set[str], run_link: Callable[[str], str]) -> Markup:
    """Escape a message, and turn the addresses of this job's runs in it into links."""
    before, _, after = run_link('RUN-ID').partition('RUN-ID')
    text, html, done = mask_text(text), Markup(), 0
    for found in re.finditer(rf':? ({re.escape(before)}(\w+){re.escape(after)})', text):
        if found[2] in run_ids:
            html += text[done : found.start()] + Markup(' (<a href="{}">log</a>)').format(found[1])
            done = found.end()
    return _with_whole_flags(html + text[done:])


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
    finalize=_printed,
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
    'flags': _with_whole_flags,
}
_TEMPLATES.globals |= {
    'STYLES': STYLES,
    'setting': setting,
    'SCRIPT': _SCRIPT,
    'SCRIPT_HASH': base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
}
