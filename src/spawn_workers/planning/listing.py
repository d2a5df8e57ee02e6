"""Makes the job's list a dataset that workers can read, and counts it."""

import asyncio
import itertools
import json
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field

from .. import clock
from ..api import datasets
from ..api.client import Api, to_json
from ..errors import JobError
from ..inputs import Settings
from ..sources import Deduplicator, RecordReader, Request, SkippedRow, read_inline, read_link
from .host import Host

SAMPLE_ROWS = 200
BATCH_ENTRIES = 2000

Entry = Request | SkippedRow
logger = logging.getLogger(__name__)


@dataclass
class Listing:
    """The job's items."""

    dataset_id: str
    total: int = 0
    settles_at: float | None = None
    """When to count again, if rows may still be on their way."""
    duplicates: int = 0
    sample: list[Request] = field(default_factory=list)


async def prepare_list(host: Host, settings: Settings, skip: Callable[[SkippedRow], None]) -> Listing:
    """The user's dataset is used as it is where it can be. Otherwise the list is copied to a new one."""
    api = host.api
    if host.local_list:
        return await _copy(api, settings, _batches(host.local_list()), skip)
    if settings.input_urls:
        return await _copy(
            api, settings, _batches(read_inline(settings.input_urls, url_column=settings.url_column)), skip
        )
    if settings.input_file:
        headers = host.link_headers(settings.input_file)
        entries = read_link(settings.input_file, url_column=settings.url_column, headers=headers)
        return await _copy(api, settings, _batches(entries), skip)

    listing = await _count(api, settings)
    reader = record_reader(listing.sample, settings)
    if not listing.total or not (reader or settings.deduplicate):
        return listing
    await _settle(api, listing)
    return await _copy(api, settings, _dataset_batches(api, listing, reader), skip)


def record_reader(sample: list[Request], settings: Settings) -> RecordReader | None:
    """A reader for a dataset whose URLs must be looked for. A worker's own dataset may hold anything."""
    if sample and (settings.url_column or (settings.items_field and not any('url' in row for row in sample))):
        return RecordReader(sample, source='inputUrlsDatasetId', url_column=settings.url_column)
    return None


async def _count(api: Api, settings: Settings) -> Listing:
    name = settings.input_urls_dataset_id or ''
    if not (dataset := await datasets.find(api, name)):
        raise JobError(f'inputUrlsDatasetId "{name}" was not found. Give the id or name of a dataset in this account.')
    listing = Listing(dataset['id'], settles_at=clock.now() + api.settle_secs)
    listing.total = await count_readable(api, listing.dataset_id)
    if not listing.total or settings.fire_and_forget:  # For these, a later look would come too late.
        await _settle(api, listing)
    listing.sample = [json.loads(row) for row in await api.read(listing.dataset_id, 0, SAMPLE_ROWS, 500_000)]
    listing.sample = [row for row in listing.sample if row]
    return listing


async def count_readable(api: Api, dataset_id: str) -> int:
    total = await datasets.count(api, dataset_id)
    await datasets.wait_until_readable(api, dataset_id, total)
    return total


async def _settle(api: Api, listing: Listing) -> None:
    if listing.settles_at:
        await clock.sleep_until(listing.settles_at)
        listing.total, listing.settles_at = await count_readable(api, listing.dataset_id), None


async def _batches(entries: Iterator[Entry]) -> AsyncIterator[list[Entry]]:
    while batch := await asyncio.to_thread(list, itertools.islice(entries, BATCH_ENTRIES)):
        yield batch


async def _dataset_batches(api: Api, listing: Listing, reader: RecordReader | None) -> AsyncIterator[list[Entry]]:
    lines = itertools.count(1)
    async for page in datasets.pages(api, listing.dataset_id, 0, listing.total):
        rows = map(json.loads, page)
        yield [entry for row in rows if (entry := reader.read(row, next(lines)) if reader else row)]


async def _copy(
    api: Api, settings: Settings, batches: AsyncIterator[list[Entry]], skip: Callable[[SkippedRow], None]
) -> Listing:
    """A dry run reads the whole list too, but stores nothing."""
    writer = None if settings.dry_run else datasets.Writer(api, await api.create_dataset())
    listing = Listing(writer.dataset_id if writer else '(a new dataset)')
    try:
        with Deduplicator() if settings.deduplicate else nullcontext() as seen:
            async for batch in batches:
                requests = []
                for entry in batch:
                    if isinstance(entry, SkippedRow):
                        skip(entry)
                    elif seen and not seen.is_new(entry):
                        listing.duplicates += 1
                    else:
                        requests.append(entry)
                listing.total += len(requests)
                listing.sample += requests[: SAMPLE_ROWS - len(listing.sample)]
                if writer:
                    await writer.add([to_json(request) for request in requests])
    except JobError:
        await api.delete_dataset(listing.dataset_id) if writer else None
        raise
    if writer:
        await writer.flush()
        await datasets.wait_until_readable(api, listing.dataset_id, listing.total)
    if settings.deduplicate:
        logger.info(f'Dropped {listing.duplicates:,} duplicates.')
    return listing
