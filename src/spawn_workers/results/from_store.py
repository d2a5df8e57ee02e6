"""Writes what a job leaves in its folder at its end, and gathers what the result file needs."""

import functools
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from ..apify_api.bodies import parse_object, to_json
from ..job_folder import FAILED_ITEMS, ITEMS_WITHOUT_ROWS, LEFT_OUT_ITEMS, MISSING_ITEM_FILES, MISSING_ITEMS, JobFolder
from ..reports import left_out
from ..reports.records import Summary
from ..sources.rows import ERROR_FIELD
from ..store.queries import StoreReader
from .job_result import JobResult


def write_missing_items(store: StoreReader, folder: JobFolder, *, requires_rows: bool) -> None:
    """List the items that have no row, as they came in and with their reasons. No file is left empty."""
    for name in (*MISSING_ITEM_FILES, LEFT_OUT_ITEMS):
        (folder.path / name).unlink(missing_ok=True)
    with ExitStack() as stack:

        @functools.cache
        def file(name: str) -> BinaryIO:
            return stack.enter_context((folder.path / name).open('wb'))

        for entry in store.missing_entries():
            names = [FAILED_ITEMS] * entry.is_failed_or_unfinished(requires_rows=requires_rows)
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


def job_result(store: StoreReader, rows: Path, summary: Summary) -> JobResult:
    has_result = bool(summary.rows or summary.duplicate_rows or store.facts.count('done'))
    return JobResult(rows, summary.rows, store, summary.match_field, has_result)
