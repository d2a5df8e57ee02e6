"""Builds the report on an item from its job's store: its status, where it came from, its runs and its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ...job_folder import MISSING_ITEMS, JobFolder
from ...reports import left_out
from ...rows.names import name_at
from ...store.errors import RUN_KINDS
from ...store.queries import Entry, StoreReader
from ...wording.setting_names import setting
from ...wording.text import Line, short_path
from ...wording.words import count_of
from .history import History
from .search import Query

BLOCK_ITEMS = 20_000
MATCHES_SHOWN = 5

Status = Literal[
    'Done',
    'Done without a row',
    'Missing',
    'Unchecked',
    'In progress',
    'Waiting',
    'Left out',
    'Skipped',
    'Not in the job',
    'Unknown',
]


@dataclass(frozen=True)
class ItemReport:
    """What `spawn-workers item` prints for one item."""

    status: Status
    name: str
    lines: list[Line]


def item_reports(store: StoreReader, folder: JobFolder, history: History, text: str) -> list[ItemReport]:
    """Return a report for each item that has this URL or text, or else one that says why there is none."""
    query = Query(text)
    if not (matches := query.best_matches(_candidates(store, query))):
        return [_without_match(store, folder, history, query)]
    entries = sorted(((store.entry(id_), name) for id_, name in matches[:BLOCK_ITEMS]), key=lambda each: each[0].number)
    reports = [_report(store, folder, history, entry, name) for entry, name in entries[:MATCHES_SHOWN]]
    if reports[0].name != text:
        reports[0].lines.insert(0, ('Match', f'No item is exactly "{text}".'))
    if len(matches) > len(reports):
        reports[-1].lines.append(('More', f'{len(matches):,} items match. These are the first {len(reports)}.'))
    return reports


def _candidates(store: StoreReader, query: Query) -> Iterator[tuple[int, str]]:
    requests = store.requests()
    while block := requests.fetchmany(BLOCK_ITEMS):
        for index in query.with_all_words([request.decode(errors='replace') for _, request in block]):
            id_, request = block[index]
            yield id_, store.name_in(request)


def _report(store: StoreReader, folder: JobFolder, history: History, entry: Entry, name: str) -> ItemReport:
    status, why = _status(entry, folder)
    lines: list[Line] = [('Why', why)] if why else []
    lines += [('Reason', entry.error.reason)] if entry.error else []
    lines.append(_origin(store, entry))
    if status not in ('Skipped', 'Left out'):
        lines += [*history.run_lines(entry), *history.row_lines(name, entry)]
    return ItemReport(status, name, lines)


def _origin(store: StoreReader, entry: Entry) -> Line:
    if entry.depth or entry.parent_id is not None:
        page = None if entry.parent_id is None else store.name_in(store.entry(entry.parent_id).request)
        return 'Found on', f'{page or "an unknown page"} ({count_of(entry.depth, "link")} away from the list)'
    if entry.line:
        return 'From', f'line {entry.line:,} of the list'
    return 'From', f'item {entry.number:,} of the list, counted from 0'


def _status(entry: Entry, folder: JobFolder) -> tuple[Status, str]:
    """Return an item's status, and a sentence that explains it where one is needed."""
    if entry.state == 'done' and entry.has_data and entry.rows_bytes == 0:
        return 'Done', 'Its rows were dropped as duplicates of those of another item.'
    if entry.is_partial or (entry.error and entry.error.kind == 'cut_off'):
        return 'Unchecked', 'It has rows, but some may be missing.'
    failed_with_run = entry.error and entry.error.kind in RUN_KINDS
    final_statuses: dict[str, tuple[Status, str]] = {
        'done': ('Done', '') if entry.has_data else ('Done without a row', 'The worker finished it without a row.'),
        'failed': ('Missing', 'Its runs failed.' if failed_with_run else 'It failed.'),
        'no_row': ('Missing', 'It was run, and gave no row.'),
        'unchecked': ('Unchecked', 'Its run succeeded, but no row could be matched to it.'),
        'duplicate': ('Skipped', f'It repeats an earlier item, and {setting("deduplicate")} dropped it.'),
        'done_earlier': ('Skipped', 'An earlier job has done it.'),
        'blank': ('Skipped', 'Its row of the list is empty.'),
        'twin': ('Skipped', 'It differs from another item only by a trailing slash.'),
        'redirect': ('Skipped', 'The page on which it was found redirects to it, so that page counts for both.'),
        **{kind: ('Left out', f'It was not run, because {left_out.reason_of(kind)}.') for kind in left_out.KINDS},
    }
    return final_statuses.get(entry.state) or _unfinished_status(entry, folder)


def _unfinished_status(entry: Entry, folder: JobFolder) -> tuple[Status, str]:
    if folder.summary().get('status') == 'STARTED':
        return 'Unchecked', 'The job started its workers, and did not wait for them.'
    if not folder.is_locked():
        if folder.is_finished:
            return 'Missing', 'The job ended before this item was finished.'
        return 'Waiting', 'The job has stopped. Resume it to run this item.'
    if entry.state == 'running':
        return 'In progress', 'A worker has it, and the job has not received its result yet.'
    return 'Waiting', 'It is waiting for a retry.' if entry.error else 'It is waiting for a worker.'


def _without_match(store: StoreReader, folder: JobFolder, history: History, query: Query) -> ItemReport:
    """Report on a text that names no item of the store: a skipped line or link, an item without a name, or nothing."""
    for row, name in query.best_matches((row, row.text) for row in store.skipped_rows()):
        origin = ('From', f'line {row.line:,} of {row.source}') if row.line else ('Found on', row.source)
        return ItemReport('Skipped', name, [('Why', f'It was not taken as an item: {row.reason}'), origin])
    if not (unnamed := store.count_unread()):
        lines = [('Why', 'No item of the job has this URL or text, or a similar one.')]
        if store.facts.is_crawl and not folder.is_finished:
            lines.append(('', 'The job is unfinished, so a worker may still find it as a link.'))
        return ItemReport('Not in the job', query.text, lines)
    why = (
        f'The folder lacks the URL or text of {count_of(unnamed, "item")}, so it cannot tell the line or the runs. '
        'Older versions did not save them, and those of a dataset are fetched a moment after the start.'
    )
    path = folder.path / MISSING_ITEMS
    for _, name in query.rows_in(path, lambda item: [name_at(item, store.facts.name_field)]):
        lines = [('Why', f'It is in {short_path(path)}'), ('Unknown', why)]
        return ItemReport('Missing', name, [*lines, *history.row_lines(name, None)])
    return ItemReport('Unknown', query.text, [('Why', why), *history.row_lines(query.text, None)])
