"""Reads the user's list, from whichever source, in batches of bounded size."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

from ..api import datasets
from ..api.bodies import item_to_json, parse_object
from ..api.client import Api
from ..environment import JobEnvironment
from ..inputs import Settings
from ..sources import RecordReader, Request, SkippedRow, read_inline, read_link
from .waiting import DaemonThreads

BATCH_ENTRIES = 2000
BATCH_BYTES = 1_000_000

Entry = Request | SkippedRow


class Row(NamedTuple):
    """An item of the user's list."""

    item: Request
    """As a reader understood it."""
    body: bytes
    """As the workers get it."""
    number: int
    line: int
    """0 if the list is no file."""


Batches = AsyncIterator[list[Row | SkippedRow]]


def read_given_list(env: JobEnvironment, settings: Settings, notify: Callable[[str], None]) -> Batches:
    """Read a list that is not a dataset of the API."""
    options: dict[str, Any] = {'url_column': settings.url_column, 'plain': settings.plain_items, 'notify': notify}
    if env.files.local_list:
        return _batches(env.files.local_list(), has_lines=bool(settings.input_file))
    if link := settings.input_file:
        entries = read_link(link, headers=env.files.link_headers(link), encoding=settings.encoding, **options)
        return _batches(entries, has_lines=True)
    return _batches(read_inline(settings.input_urls or [], encoding=settings.encoding, **options), has_lines=False)


async def read_dataset(api: Api, dataset_id: str, total: int, reader: RecordReader | None, *, plain: bool) -> Batches:
    """Read a dataset. Rows of plain items stay as they are, since their worker may know their fields."""
    numbers = itertools.count()
    async for page in datasets.pages(api, dataset_id, 0, total):
        batch: list[Row | SkippedRow] = []
        for body, number in zip(page, numbers, strict=False):
            entry = reader.read(parse_object(body), number + 1) if reader else parse_object(body)
            if isinstance(entry, SkippedRow):
                batch.append(entry)
            elif entry:
                batch.append(Row(entry, item_to_json(entry) if reader and not plain else body, number, 0))
        yield batch


async def _batches(entries: Iterator[Entry], *, has_lines: bool) -> Batches:
    numbers = itertools.count()

    def next_batch() -> list[Row | SkippedRow]:
        batch, size = list[Row | SkippedRow](), 0
        for entry in itertools.islice(entries, BATCH_ENTRIES):
            if isinstance(entry, SkippedRow):
                batch.append(entry)
                continue
            batch.append(row := Row(entry, item_to_json(entry), next(numbers), has_lines * getattr(entry, 'line', 0)))
            if (size := size + len(row.body)) > BATCH_BYTES:
                break
        return batch

    while batch := await asyncio.get_running_loop().run_in_executor(DaemonThreads(), next_batch):
        yield batch
