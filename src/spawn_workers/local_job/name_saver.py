"""Saves the names of a job's items to its folder, as the list is read and as links are found."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress

from ..apify_api import datasets
from ..apify_api.bodies import parse_object
from ..apify_api.client import Api
from ..errors import AbortedError, JobError
from ..given_list import Entry
from ..job_folder import JobFolder
from ..ranges.checkpoint import checkpoint as checkpoints
from ..rows.names import name_at
from ..sources import SkippedRow
from ..upgrade.item_names import ItemNames, NamesWriter, Source
from ..waiting import unless_stopped

FETCH_EVERY_SECS = 3
LAST_FETCH_SECS = 2
"""How long the last fetch may hold up a job that was asked to stop."""


def read_and_save_names(read: Callable[[], Iterator[Entry]], folder: JobFolder, field: str) -> Iterator[Entry]:
    """Yield the entries of the user's list, and save each item's `field`."""
    names = ItemNames(folder, 'list')
    names.clear()
    writer = NamesWriter(names)
    for entry in read():
        if not isinstance(entry, SkippedRow):
            writer.add(name_at(entry, field) or '', getattr(entry, 'line', 0))
        yield entry
    writer.flush()


@asynccontextmanager
async def fetching_names(api: Api, folder: JobFolder, stop_requested: asyncio.Event) -> AsyncIterator[None]:
    """Fetch the names of the items that are only in datasets, while the block runs and once more after it."""

    async def keep_fetching() -> None:
        while True:
            await asyncio.sleep(FETCH_EVERY_SECS)
            await _fetch_new_names(api, folder)

    task = asyncio.create_task(keep_fetching())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
    with suppress(AbortedError, TimeoutError):
        if stop_requested.is_set():
            await asyncio.wait_for(_fetch_new_names(api, folder), LAST_FETCH_SECS)
        else:
            async with unless_stopped(stop_requested):
                await _fetch_new_names(api, folder)


async def _fetch_new_names(api: Api, folder: JobFolder) -> None:
    with suppress(JobError, OSError):  # The job does not need the names, and `item` says when it lacks some.
        if not (checkpoint := await checkpoints.load(folder, with_journal=False)):
            return
        items, total = checkpoint.header.items, checkpoint.state.total
        listed = items.found.first_id if items.found else total
        wanted: list[tuple[Source, str, int]] = []
        if not items.is_empty and not ItemNames(folder, 'list').exists():
            wanted.append(('dataset', items.dataset_id, listed))
        if items.found and items.found.dataset_id:
            wanted.append(('links', items.found.dataset_id, total - listed))
        for source, dataset_id, count in wanted:
            writer = NamesWriter(ItemNames(folder, source))
            async for rows in datasets.pages(api, dataset_id, writer.count, count):
                for row in rows:
                    writer.add(name_at(parse_object(row), items.text_field or 'url') or '')
                writer.flush()
