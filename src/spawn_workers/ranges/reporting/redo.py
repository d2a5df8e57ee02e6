"""The input of a job that adds the rows of the missing items to the same output."""

import json
from collections.abc import Iterator
from typing import Any

from ...apify_api.runs import Json
from ...reports.masking import masked
from ...reports.records import Redo, Summary
from ...reports.view import View
from ...runner.secrets import MASK
from ...settings import Settings
from ...wording.setting_names import setting

INPUT_CHARS_MAX = 100_000
LIST_FIELDS = ('inputUrls', 'inputFile', 'inputUrlsDatasetId', 'urlColumn', 'encoding', 'deduplicate')
_RECOMMENDED = {'split_strategy', 'output_mode', 'max_retries', 'isolate_failures'}


def redos(view: View, summary: Summary, text_field: str | None) -> list[Redo]:
    items, settings, duplicates_warning = summary.items, view.settings, ''
    not_done = [words for words, count in (('failed', items.failed), ('did not finish', items.waiting)) if count]
    lists = [(items.failed + items.waiting, ' or '.join(not_done), summary.failed_items_dataset_id)]
    if view.items_empty:  # Otherwise the items without rows are all among the failed ones.
        lists.append((view.items_without_rows, 'gave no row', summary.items_without_rows_dataset_id))
    may_duplicate = not settings.exactly_once and any(run.outcome not in ('kept', 'probe') for run in view.runs)
    if may_duplicate and summary.rows and not settings.skip_done:
        rows = 'Rows that unfinished runs wrote are in the output already'
        duplicates_warning = f'{rows}, and a redo duplicates them unless you set {setting("skipDone")}.'
    changes: Json = {'outputDatasetId': summary.output_dataset_id}
    # Without this, links would lead to pages that the output has, and both redos would run the items with errors.
    if view.facts.is_crawl or 0 < view.items_empty < view.items_without_rows:
        changes['skipDone'] = True
    if summary.link_hosts:  # The missing items may be on fewer hosts than the list was.
        changes['allowedHosts'] = summary.link_hosts
    if text_field not in (None, 'text'):  # The items are rows of the user's dataset, as they came in.
        changes['urlColumn'] = text_field
    return [
        Redo(count, what, id_, *_input(view, {'inputUrlsDatasetId': id_} | changes), duplicates_warning)
        for count, what, id_ in lists
        if id_ and count
    ]


def _input(view: View, changes: Json) -> tuple[list[str], list[str]]:
    """Return the job's input with some changes, and the fields to fill in."""
    if not view.display.shows_redo_input:
        return [], []
    kept = {name: value for name, value in shown_input(view.settings).items() if name not in (*LIST_FIELDS, *changes)}
    given = changes | {name: value for name, value in kept.items() if value != {}}
    if len(json.dumps(given)) > INPUT_CHARS_MAX:
        given['workerInput'] = MASK
    left_out = {'token': view.settings.other_token, 'workerOptions.webhooks': view.settings.worker_options.webhooks}
    to_fill_in = [*dict.fromkeys(_masked_fields(given)), *(name for name, value in left_out.items() if value)]
    return view.redact(json.dumps(given, ensure_ascii=False)).split(MASK), to_fill_in


def shown_input(settings: Settings) -> Json:
    """Return the input without tokens and webhooks, and with secrets masked.

    The recommended settings are spelled out, since a job on a dataset might not get them by default.
    """
    options = {'token', 'webhooks', *(settings.worker_options.model_extra or {})}
    left_out: Json = dict.fromkeys(['token', *(settings.model_extra or {})], True) | {'worker_options': options}
    given = settings.model_dump(by_alias=True, exclude_defaults=True, exclude=left_out)
    given |= settings.model_dump(by_alias=True, include=_RECOMMENDED & settings.model_fields_set)
    if settings.secret_worker_input:
        given['secretWorkerInput'] = dict.fromkeys(settings.secret_worker_input, MASK)
    return {name: masked(value) for name, value in given.items()}


def _masked_fields(value: Any, path: str = '') -> Iterator[str]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _masked_fields(each, f'{path}.{name}' if path else name)
    elif isinstance(value, list):
        for each in value:
            yield from _masked_fields(each, path)
    elif isinstance(value, str) and MASK in value:
        yield path
