"""Fills in the page of a job that runs on ranges."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...apify_api.records import StoreRecords
from ...apify_api.runs import Json
from ...reports.masking import MASK
from ...reports.page.document import JobPage, job_page
from ...reports.page.next_step import NextStep, Redo, before_resuming
from ...reports.page.result import result
from ...reports.page.runs import Look
from ...reports.page.verdict import Share
from ...reports.records import Summary, command_to_go_on
from ...setting_names import setting
from ...words import count_of
from .failures import failures, worker_error
from .snapshot import Snapshot
from .warnings import warnings

INPUT_CHARS_MAX = 100_000
LIST_FIELDS = ('inputUrls', 'inputFile', 'inputUrlsDatasetId', 'urlColumn', 'encoding', 'deduplicate')


def page_of(snapshot: Snapshot, summary: Summary) -> str:
    env = snapshot.env
    page = JobPage(
        summary=summary,
        failures=failures(snapshot),
        display=env.display,
        is_local=env.worker.is_local,
        list_name=_list_name(snapshot),
        began_at=snapshot.facts.began_at,
        now=snapshot.now,
        slept_secs=snapshot.slept_secs,
        runs=snapshot.runs,
        curves=snapshot.curves(),
        hosts=snapshot.hosts,
        warnings=warnings(snapshot, is_final=summary.status != 'RUNNING'),
        shares=_shares(snapshot, summary),
        next_step=_next_step(snapshot, summary),
        result=result(snapshot.first_rows, snapshot.field_shares, env.display.rows_place, env.api.redact),
        is_growing=snapshot.is_growing,
        worker_error=worker_error(snapshot),
        has_logged_errors=bool(snapshot.logged_errors),
        record_link=partial(_record_link, snapshot),
    )
    return job_page(page)


def _list_name(snapshot: Snapshot) -> str:
    settings = snapshot.settings
    if name := snapshot.env.display.list_name or settings.input_file:
        return snapshot.env.api.redact(name)
    if settings.input_urls_dataset_id:
        return f'dataset {settings.input_urls_dataset_id}'
    size = snapshot.facts.list_size + snapshot.facts.unlisted
    return f'a list of {count_of(size, "item")}'


def _record_link(snapshot: Snapshot, key: str) -> str:
    """Return a link to one of the job's JSON records. On Apify it leads to the store that lists them."""
    if isinstance(records := snapshot.env.records, StoreRecords) and not snapshot.env.worker.is_local:
        return f'https://console.apify.com/storage/key-value-stores/{records.store_id}'
    return f'{key}.json'


def _shares(snapshot: Snapshot, summary: Summary) -> list[Share]:
    """Return the parts of the bar. Items that may be missing from the output are never green."""
    total, finished, failed = summary.items.total, summary.items_finished, summary.items.failed
    if not total or summary.status == 'STARTED' or summary.worker_error:
        return []
    empty, is_sure = snapshot.items_empty, snapshot.state.traits.gives_receipts or finished <= snapshot.items_done
    if summary.status == 'RUNNING':
        parts = [
            Share(finished, Look('live', '✓', 'done' if is_sure else 'tried')),
            Share(empty, Look('warn', '!', 'without a row')),
        ]
        finished += empty
    else:
        named = snapshot.facts.count('done')
        # An item with a receipt is done even if it has no row.
        parts = [
            Share(named, Look('good', '✓', 'done' if snapshot.state.traits.gives_receipts else 'gave rows')),
            Share(finished - named - empty, Look('warn', '?', 'unchecked')),
            Share(empty, Look('warn', '!', 'gave no row')),
        ]
    is_running = summary.status == 'RUNNING'
    rest = max(0, total - finished - failed)
    parked = min(rest, snapshot.facts.retries) if is_running else 0
    parts += [
        Share(failed, Look('bad', '✕', 'failed')),
        Share(parked, Look('warn', '↻', 'to be tried again')),
        Share(rest - parked, Look('idle', '', 'to go' if is_running else 'not done')),
    ]
    return [part for part in parts if part.size or (part is parts[0] and not snapshot.items_unchecked)]


def _next_step(snapshot: Snapshot, summary: Summary) -> NextStep:
    env, items, empty = snapshot.env, summary.items, snapshot.items_empty
    not_done = ' or '.join(
        words for words, count in (('failed', items.failed), ('did not finish', items.waiting)) if count
    )
    lists = [(items.failed + items.waiting, not_done, summary.failed_items_dataset_id)]
    if empty:  # Or else they are all among the failed ones.
        lists.append((snapshot.items_without_rows, 'gave no row', summary.items_without_rows_dataset_id))
    may_double = not snapshot.rules.exactly_once and any(run.outcome not in ('kept', 'probe') for run in snapshot.runs)
    doubling = ''
    if may_double and summary.rows and not snapshot.settings.skip_done:
        rows = 'Rows that unfinished runs wrote are in the output already'
        doubling = f'{rows}, and come again unless you set {setting("skipDone")}.'
    return NextStep(
        is_on_apify=not env.worker.is_local and env.display.rows_place is None,
        before_resuming=before_resuming(summary),
        resume_command=env.display.resume_command and command_to_go_on(env.display.resume_command, summary),
        redos=[Redo(count, what, id_, *_input(snapshot, id_)) for count, what, id_ in lists if id_ and count],
        doubling=doubling,
    )


def _input(snapshot: Snapshot, dataset_id: str) -> tuple[list[str], list[str]]:
    """Return the job's input with a dataset of missing items for its list, and the fields to fill in."""
    env, settings, header = snapshot.env, snapshot.settings, snapshot.checkpoint.header
    if env.display.redo_input is None:
        return [], []
    changes: Json = {'inputUrlsDatasetId': dataset_id, 'outputDatasetId': header.output.dataset_id}
    # Or else links would lead to the pages that the output has, and two redos would both run the items with errors.
    if snapshot.facts.is_crawl or 0 < snapshot.items_empty < snapshot.items_without_rows:
        changes['skipDone'] = True
    if header.items.text_field not in (None, 'text'):  # The items are rows of the user's dataset, as they came in.
        changes['urlColumn'] = header.items.text_field
    kept = {name: value for name, value in env.display.redo_input.items() if name not in (*LIST_FIELDS, *changes)}
    given = changes | {name: value for name, value in kept.items() if value != {}}
    if len(json.dumps(given)) > INPUT_CHARS_MAX:
        given['workerInput'] = MASK
    left_out = {'token': settings.other_token, 'workerOptions.webhooks': settings.worker_options.webhooks}
    to_fill_in = [*dict.fromkeys(_masked_fields(given)), *(name for name, value in left_out.items() if value)]
    return env.api.redact(json.dumps(given, ensure_ascii=False)).split(MASK), to_fill_in


def _masked_fields(value: Any, path: str = '') -> Iterator[str]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _masked_fields(each, f'{path}.{name}' if path else name)
    elif isinstance(value, list):
        for each in value:
            yield from _masked_fields(each, path)
    elif isinstance(value, str) and MASK in value:
        yield path
