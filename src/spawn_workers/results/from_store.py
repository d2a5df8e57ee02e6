"""Writes what a job leaves in its folder at its end, and gathers what the result file needs."""

import functools
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from ..apify_api.bodies import parse_object, to_json
from ..job_folder import FAILED_ITEMS, ITEMS_WITHOUT_ROWS, LEFT_OUT_ITEMS, MISSING_ITEM_FILES, MISSING_ITEMS, JobFolder
from ..reports import left_out
from ..reports.records import Summary
from ..rows.names import name_at
from ..runner.errors import GONE_STATUSES
from ..sources.rows import ERROR_FIELD
from ..store.queries import Outcome, StoreReader
from .finished_items import FinishedItems, ItemResult, ItemResultKind
from .out_file import JobRows


def write_missing_items(store: StoreReader, folder: JobFolder, *, requires_rows: bool) -> None:
    """List the items that have no row, as they came in and with their reasons. A file with none is left out."""
    for name in (*MISSING_ITEM_FILES, LEFT_OUT_ITEMS):
        (folder.path / name).unlink(missing_ok=True)
    with ExitStack() as stack:

        @functools.cache
        def file(name: str) -> BinaryIO:
            return stack.enter_context((folder.path / name).open('wb'))

        for entry in store.missing_entries():
            names = [FAILED_ITEMS] * entry.is_failed_or_open(requires_rows=requires_rows)
            names += [ITEMS_WITHOUT_ROWS] * entry.is_without_rows
            for name in (*names, MISSING_ITEMS) if names and entry.request else ():
                file(name).write(entry.with_reason() + b'\n')
        for entry in left_out.entries(store):
            listed = parse_object(entry.request) | {ERROR_FIELD: left_out.reason_of(entry.state)}
            file(LEFT_OUT_ITEMS).write(to_json(listed) + b'\n')


def is_worth_writing(summary: Summary, *, adds: bool) -> bool:
    """Return whether a job may write its result file. One without rows replaces a file only if it missed nothing."""
    misses_items = summary.items.failed or summary.items_without_rows or summary.left_out.robots_txt
    return bool(summary.rows) or (summary.succeeded and (adds or not misses_items))


def job_rows(store: StoreReader, rows: Path, summary: Summary) -> JobRows:
    """Return the rows, with what the index file of the result must know of each item."""
    finished, facts = FinishedItems(), store.facts
    has_result = summary.rows or summary.duplicate_rows or facts.count('done')  # Or else unchecked items are in doubt.

    @functools.cache
    def result_of(values: tuple[Any, ...]) -> ItemResult:
        outcome = Outcome._make(values)
        kind: ItemResultKind = 'partial' if outcome.is_partial else 'missing'
        if outcome.state in ('done', 'unchecked') and has_result and not outcome.is_partial:
            kind = ('crawled' if outcome.has_data else 'links') if facts.is_crawl else 'finished'
        return ItemResult(kind, outcome.depth, bool(outcome.was_run), outcome.http_status in GONE_STATUSES)

    for row in store.outcomes():
        item = parse_object(row[0])
        if facts.name_field not in ('url', 'text'):
            item = {key: item[key] for key in item.keys() & {'userData', 'uniqueKey'}} | {
                'text': name_at(item, facts.name_field)
            }
        finished.add(item, result_of(row[1:]))
    finished.close()
    return JobRows(rows, summary.rows, summary.match_field, finished.keys, finished.links(), finished.shared_names)
