"""Writes what a job on the pool leaves in its folder at its end, and the result file."""

import functools
from contextlib import ExitStack
from typing import BinaryIO

from ..apify_api.bodies import parse_object, to_json
from ..environment import ItemResult, ItemResultKind
from ..job_folder import FAILED_ITEMS, ITEMS_WITHOUT_ROWS, MISSING_ITEM_FILES, MISSING_ITEMS, JobFolder
from ..reports.records import Summary
from ..results.finished_items import FinishedItems
from ..results.out_file import JobRows
from ..runner.errors import GONE_STATUSES
from ..sources.rows import ERROR_FIELD
from ..store.files import RESULTS
from ..store.queries import StoreReader


def write_missing_items(store: StoreReader, folder: JobFolder) -> None:
    """List the items that are not done, as they came in and with their reasons. A file with none is left out."""
    for name in MISSING_ITEM_FILES:
        (folder.path / name).unlink(missing_ok=True)
    if not store.facts.count('failed', 'waiting'):
        return
    with ExitStack() as stack:
        names = [FAILED_ITEMS, MISSING_ITEMS, *[ITEMS_WITHOUT_ROWS] * bool(store.facts.count('failed'))]
        files: list[BinaryIO] = [stack.enter_context((folder.path / name).open('wb')) for name in names]
        for entry in store.entries('failed', 'waiting'):
            line = (
                to_json(parse_object(entry.request) | {ERROR_FIELD: entry.error.reason})
                if entry.error
                else entry.request
            )
            for file in files if entry.state == 'failed' else files[:2]:
                file.write(line + b'\n')


def job_rows(store: StoreReader, folder: JobFolder, summary: Summary) -> JobRows:
    """Return the rows, with what the index file of the result must know of each item."""
    finished, is_crawl = FinishedItems(), store.facts.is_crawl

    @functools.cache
    def result_of(state: str, depth: int, was_run: int, has_data: int | None, http_status: int | None) -> ItemResult:
        kind: ItemResultKind = 'missing'
        if state == 'done':
            kind = ('crawled' if has_data else 'links') if is_crawl else 'finished'
        is_open = depth > 0 and state != 'done' and http_status not in GONE_STATUSES
        return ItemResult(kind, depth, bool(was_run), is_open)

    for row in store.outcomes():
        finished.add(parse_object(row[0]), result_of(*row[1:]))
    finished.close()
    return JobRows(folder.path / RESULTS, summary.rows, summary.match_field, finished.keys, finished.links())
