"""What the reader can do next: find the rows, go on with the job, or redo what is missing."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...api.runs import Json
from ...setting_names import setting
from ..masking import MASK
from ..records import Summary, command_to_go_on
from ..snapshot import Snapshot

INPUT_CHARS_MAX = 100_000
LIST_FIELDS = ('inputUrls', 'inputFile', 'inputUrlsDatasetId', 'urlColumn', 'encoding', 'deduplicate')


class Redo(NamedTuple):
    """Some missing items, and the input of a run that adds their rows to the same output."""

    size: int
    what: str
    dataset_id: str
    input_parts: list[str]
    """The input as JSON, cut at each masked secret. Empty for a job on the user's machine."""
    to_fill_in: list[str]
    """The fields that are masked or left out."""


class NextStep(NamedTuple):
    """What the page's section of that name shows."""

    is_on_apify: bool
    """The job itself is a run on Apify, not only its workers."""
    before_resuming: str
    resume_command: str | None
    redos: list[Redo]
    doubling: str
    """A warning that a redo would double some rows, or ''."""


def next_step(snapshot: Snapshot, summary: Summary) -> NextStep:
    env, items, empty = snapshot.env, summary.items, snapshot.items_empty
    not_done = ' or '.join(
        words for words, count in (('failed', items.failed), ('did not finish', items.waiting)) if count
    )
    lists = [(items.failed + items.waiting, not_done, summary.failed_items_dataset_id)]
    if not snapshot.rules.require_rows:  # Or else they are among the failed ones.
        lists.append((empty, 'gave no row', summary.items_without_rows_dataset_id))
    may_double = not snapshot.rules.exactly_once and any(run.outcome not in ('kept', 'probe') for run in snapshot.runs)
    doubling = ''
    if may_double and summary.rows and not snapshot.settings.skip_done:
        rows = 'Rows that unfinished runs wrote are in the output already'
        doubling = f'{rows}, and come again unless you set {setting("skipDone")}.'
    return NextStep(
        is_on_apify=not env.worker.is_local and env.display.rows_place is None,
        before_resuming=_before_resuming(summary),
        resume_command=env.display.resume_command and command_to_go_on(env.display.resume_command, summary),
        redos=[Redo(count, what, id_, *_input(snapshot, id_)) for count, what, id_ in lists if id_ and count],
        doubling=doubling,
    )


def _before_resuming(summary: Summary) -> str:
    return {
        'budget': f'First raise {setting("maxCostUsd")}, which counts what has been spent already.',
        'totalItems': f'The list is full. The other links are followed once {setting("maxTotalItems")} is higher.',
        'usage': "First raise the account's monthly usage limit.",
        'outage': 'First see that the site answers again.',
        'failedRuns': 'First look at why the runs failed.',
    }.get(summary.stopped_by or '', '')


def _input(snapshot: Snapshot, dataset_id: str) -> tuple[list[str], list[str]]:
    """Return the job's input with a dataset of missing items for its list, and the fields to fill in."""
    env, settings, header = snapshot.env, snapshot.settings, snapshot.checkpoint.header
    if env.display.redo_input is None:
        return [], []
    changes: Json = {'inputUrlsDatasetId': dataset_id, 'outputDatasetId': header.output.dataset_id}
    if header.items.found:  # Or else links would lead to the pages that the output has.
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
