"""Puts the page together. Its size is bounded, however large the job."""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from ...api.records import StoreRecords
from ...api.runs import number
from ...core.words import count_of, duration, usd
from ...setting_names import setting
from ..causes import worker_error
from ..failures import failures
from ..masking import mask_text
from ..records import Failures, Summary
from ..snapshot import Snapshot
from ..warnings import warnings
from .memory_chart import memory_chart
from .missing import cause_cards, missing_list
from .next_step import next_step
from .result import result
from .runs import LOOKS, look_of, run_table
from .timeline import timeline
from .verdict import freshness, headline, shares

TOPICS_WITH_A_CARD = ('leak', 'memory', 'empty', 'skipped')
"""Warnings that another part of the page gives in full."""

_FOLDER = Path(__file__).parent / 'templates'
_SCRIPT = (_FOLDER / 'page.js').read_text(encoding='utf-8')


def job_page(snapshot: Snapshot, summary: Summary) -> str:
    """Return the page of a job that has begun."""
    env, missing = snapshot.env, failures(snapshot)
    runs = sorted(snapshot.runs, key=lambda run: run.began_at)
    began_at = snapshot.checkpoint.header.began_at
    topics = warnings(snapshot, is_final=summary.status != 'RUNNING')
    error = worker_error(snapshot)
    cards = [] if error else cause_cards(missing, env.display.run_link)
    return _render(
        'job.html',
        summary,
        missing,
        warnings=[text for topic, text in topics.items() if topic not in TOPICS_WITH_A_CARD],
        headline=headline(summary, runs_out_of_memory=sum(run.out_of_memory for run in runs)),
        env=env,
        list_name=_list_name(snapshot),
        record_link=partial(_record_link, snapshot),
        is_growing=snapshot.is_growing and summary.status == 'RUNNING',
        worker_error=error,
        linked=partial(_with_links, run_ids={run.run_id for run in runs}, run_link=env.display.run_link),
        began_at=began_at + snapshot.slept_secs,
        freshness=freshness(snapshot) if summary.status == 'RUNNING' else None,
        shares=shares(snapshot, summary),
        next_step=next_step(snapshot, summary),
        cards=cards,
        missing_list=missing_list(missing, cards, env.display.run_link) if cards else None,
        hosts=snapshot.hosts,
        has_logged_errors=bool(snapshot.logged_errors),
        result=result(snapshot),
        looks=Counter(map(look_of, runs)),
        timeline=timeline(runs, began_at, snapshot.now),
        chart=memory_chart(runs, snapshot.curves(), summary.memory or {}),
        table=run_table(runs, began_at, snapshot.now),
    )


def plain_page(summary: Summary, failures: Failures) -> str:
    """Return the page of a dry run, or of a job that was refused."""
    plan = summary.plan and json.dumps(summary.plan, indent=2, ensure_ascii=False)
    parts = {'headline': headline(summary), 'warnings': summary.warnings, 'plan': plan, 'cards': []}
    return _render('page.html', summary, failures, **parts, linked=str, record_link=None)


def _render(template: str, summary: Summary, failures: Failures, **parts: object) -> str:
    return _TEMPLATES.get_template(template).render(parts, summary=summary, failures=failures)


def _list_name(snapshot: Snapshot) -> str:
    settings = snapshot.settings
    if name := snapshot.env.display.list_name or settings.input_file:
        return snapshot.env.api.redact(name)
    if settings.input_urls_dataset_id:
        return f'dataset {settings.input_urls_dataset_id}'
    size = snapshot.checkpoint.header.items.given_size(snapshot.state.total)
    return f'a list of {count_of(size, "item")}'


def _record_link(snapshot: Snapshot, key: str) -> str:
    """Return a link to one of the job's JSON records. On Apify it leads to the store that lists them."""
    if isinstance(records := snapshot.env.records, StoreRecords) and not snapshot.env.worker.is_local:
        return f'https://console.apify.com/storage/key-value-stores/{records.store_id}'
    return f'{key}.json'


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


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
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
