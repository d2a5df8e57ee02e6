"""Reads the user's list, from whichever source, in batches of bounded size."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from typing import NamedTuple

from .apify_api.bodies import item_to_json
from .apify_api.runs import Json
from .environment import UserFiles
from .errors import JobError
from .runner.messages import request_part
from .settings import Settings
from .sources import RecordReader, Request, SkippedRow, read_inline, read_link
from .sources.options import ReadSettings
from .waiting import DaemonThreads
from .wording.setting_names import setting
from .wording.words import count_of

BATCH_ENTRIES = 2000
BATCH_BYTES = 1_000_000

logger = logging.getLogger(__name__)

Entry = Request | SkippedRow


class Row(NamedTuple):
    """An item of the user's list."""

    item: Request
    """The parsed item."""
    body: bytes
    """The item as JSON, as the workers get it."""
    number: int
    """The item's index in the list."""
    line: int
    """The line in the file, or 0 if the list is no file."""
    rows_delivered: int = 0
    """In a redo: how many rows the output has of an item that failed halfway."""


Batches = AsyncIterator[list[Row | SkippedRow]]


def read_given_list(files: UserFiles, settings: Settings, notify: Callable[[str], None]) -> Batches:
    """Read a list that is not a dataset of the API."""
    entries = files.local_list() if files.local_list else read_input(settings, files.link_headers, notify)
    return _batches(entries, has_lines=bool(settings.input_file))


def read_input(
    settings: Settings, link_headers: Callable[[str], dict[str, str]], notify: Callable[[str], None]
) -> Iterator[Entry]:
    """Read the list in `inputFile` or `inputUrls`."""
    if link := settings.input_file:
        return read_link(link, headers=link_headers(link), **read_settings(settings, notify))
    return read_inline(settings.input_urls or [], **read_settings(settings, notify))


def read_settings(given: Settings, notify: Callable[[str], None]) -> ReadSettings:
    return {'url_column': given.url_column, 'plain': given.plain_items, 'encoding': given.encoding, 'notify': notify}


def describe_first_non_get(rows: list[Row]) -> str:
    """Describe the first row that is more than a GET of its URL, or return ''."""
    for row in rows:
        if len(row.item) > 1 and (part := request_part(row.item)):
            where = f'Line {row.line:,}' if row.line else f'Item {row.number + 1:,}'
            return f'{where} of the list has {part}'
    return ''


def log_duplicates(count: int) -> None:
    if count:
        logger.info(f'Dropped {count_of(count, "duplicate")}.')


def check_total_items(total: int, max_total_items: int | None) -> None:
    if max_total_items and total > max_total_items:
        raise JobError(
            f'{setting("maxTotalItems")} is how long links may make the list, which has {total:,} items already. '
            'Raise it, or shorten the list.'
        )


def record_reader(sample: list[Json], settings: Settings) -> RecordReader | None:
    """Return a reader that finds the item in each row of a dataset, or None if rows are passed on as they are."""
    lacks_urls = settings.named_items_field and not any('url' in row for row in sample)
    if not (sample and (settings.url_column or settings.plain_items or lacks_urls)):
        return None
    return RecordReader(sample, source='the dataset', **read_settings(settings, logger.info))


async def _batches(entries: Iterator[Entry], *, has_lines: bool) -> Batches:
    numbers = itertools.count()

    def next_batch() -> list[Row | SkippedRow]:
        batch, size = list[Row | SkippedRow](), 0
        for entry in itertools.islice(entries, BATCH_ENTRIES):
            if isinstance(entry, SkippedRow):
                batch.append(entry)
                continue
            body = item_to_json({**entry})  # A subclass of dict takes several times as long.
            batch.append(Row(entry, body, next(numbers), getattr(entry, 'line', 0) if has_lines else 0))
            if (size := size + len(body)) > BATCH_BYTES:
                break
        return batch

    while batch := await asyncio.get_running_loop().run_in_executor(DaemonThreads(), next_batch):
        yield batch
