"""Makes the job's list a dataset that workers can read, counts it, and decides how it is shuffled."""

import itertools
import logging
import random
from array import array
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial

from ... import clock
from ...apify_api import datasets
from ...apify_api.bodies import PAGE_BYTES, item_to_json, parse_object, to_json
from ...apify_api.client import Api
from ...apify_api.runs import Json, number, section
from ...environment import JobEnvironment
from ...errors import JobError
from ...given_list import Batches, Row, describe_first_non_get, log_duplicates, read_given_list, record_reader
from ...results.done_items import DoneItems
from ...results.earlier_result import EarlierResult
from ...runner.messages import unseen_request
from ...settings import Settings
from ...sources import Deduplicator, RecordReader, SkippedRow
from ...sources.limits import SAMPLE_ROWS
from ...sources.rows import DELIVERED_FIELD, ERROR_FIELD
from ...store.on_ranges.ids import Ids
from ...store.on_ranges.range_store import Listed, RangeStore
from ...store.schema import LeftOut
from ...wording.setting_names import setting
from ..header import ItemList, Worker
from ..job_list import host_in, shuffle_of
from ..spool import Spool
from .host_partitions import Partitions

SAMPLE_BYTES = 500_000
UPLOAD_SAMPLE_ROWS = 20
FIRST_CHUNK_ITEMS_MIN = 100_000
FIRST_SHARD_ITEMS = 2000
"""The first chunk of a user's dataset is short, since all of it is read before a worker can start."""
CHUNK_BYTES_MAX = 100_000_000
CHUNK_ITEMS_MAX = 1_000_000
WRITTEN_AT_ONCE = 2000

logger = logging.getLogger(__name__)


@dataclass
class Listing:
    """Where the job's items are, how many there are, and a sample of them."""

    items: ItemList
    store: RangeStore
    total: int = 0
    sample: list[Json] = field(default_factory=list)
    is_upload: bool = False
    host_warning: str | None = None


class _Rows:
    """Entries of the list, on disk until they are written in another order."""

    def __init__(self) -> None:
        self.bodies, self.numbers, self.lines = Spool(), array('q'), array('q')

    def extend(self, rows: list[Row]) -> None:
        self.bodies.extend(row.body for row in rows)
        self.numbers.extend(row.number for row in rows)
        self.lines.extend(row.line for row in rows)


async def read_dataset(api: Api, listing: Listing, reader: RecordReader | None, output_id: str | None) -> Batches:
    """Read a dataset. Rows of plain items stay as they are, since their worker may know their fields."""
    numbers, is_converted = itertools.count(), reader and not listing.items.text_field
    async for page in datasets.pages(api, listing.items.dataset_id, 0, listing.total):
        batch: list[Row | SkippedRow] = []
        for body, index in zip(page, numbers, strict=False):
            record = parse_object(body)
            has_error, delivered = ERROR_FIELD in record, section(record.pop(DELIVERED_FIELD, None))
            record.pop(ERROR_FIELD, None)
            entry = reader.read(record, index + 1) if reader else record
            if isinstance(entry, SkippedRow):
                batch.append(entry)
            elif entry:
                kept = item_to_json({**entry}) if is_converted else item_to_json(record) if has_error else body
                rows = number(delivered.get('count')) if delivered and delivered.get('datasetId') == output_id else 0
                batch.append(Row(entry, kept, index, 0, int(rows or 0)))
        yield batch


class Lister:
    """Uses the user's dataset as it is where it can, and otherwise copies the list to a new one."""

    def __init__(
        self, env: JobEnvironment, settings: Settings, store: RangeStore, worker: Worker, *, shards: int
    ) -> None:
        self._env, self._api, self._settings, self._store = env, env.api, settings, store
        self._shards, self._min_items = shards, worker.min_items
        self._sees_columns = worker.batches_receipts
        self._skips_done = settings.skip_done or env.files.index is not None
        self._rows_delivered: dict[int, int] = {}
        """By their number: the items of a redo that have failed halfway, and how many rows the output has of each."""

    async def prepare(self, output_id: str | None) -> Listing:
        env, settings = self._env, self._settings
        if env.files.local_list or not settings.input_urls_dataset_id:
            text_field = 'text' if settings.plain_items else None
            return await self._upload(partial(read_given_list, env.files, settings), output_id, text_field)

        listing = await self._count(settings.input_urls_dataset_id)
        reader = record_reader(listing.sample, settings)
        text_field = listing.items.text_field = reader.column if reader and settings.plain_items else None
        if listing.items.dataset_id == output_id:
            raise JobError(
                f'{setting("outputDatasetId")} is the input dataset, '
                'whose rows would be taken for URLs. Choose another.'
            )
        is_changed = settings.deduplicate or self._skips_done or settings.max_workers_per_host
        is_changed = is_changed or any(ERROR_FIELD in row for row in listing.sample)  # As in a list of failed items.
        if not listing.total or not ((reader and not text_field) or is_changed):
            self._shuffle_dataset(listing)
            return listing
        await self._settle(listing)
        return await self._upload(lambda _: read_dataset(self._api, listing, reader, output_id), output_id, text_field)

    # The user's dataset

    async def _count(self, name: str) -> Listing:
        api = self._api
        if not (dataset := await datasets.find(api, name)):
            raise JobError(
                f'{setting("inputUrlsDatasetId")} "{name}" was not found. '
                'Give the id or name of a dataset in this account.'
            )
        listing = Listing(ItemList(dataset_id=dataset['id'], settles_at=clock.now() + api.settle_secs), self._store)
        listing.total = await datasets.count_and_wait(api, dataset['id'])
        if not listing.total or self._settings.fire_and_forget:  # For these, a later look would come too late.
            await self._settle(listing)
        rows = [parse_object(row) for row in await api.read(dataset['id'], 0, SAMPLE_ROWS, SAMPLE_BYTES)]
        listing.sample = [row for row in rows if row]
        clean_count, count = number(dataset.get('cleanItemCount')), number(dataset.get('itemCount')) or 0
        listing.items.has_blanks = not all(rows) or (clean_count is not None and clean_count < count)
        listing.items.is_empty = not listing.total
        return listing

    async def _settle(self, listing: Listing) -> None:
        if listing.items.settles_at:
            await clock.sleep_until(listing.items.settles_at)
            listing.total = await datasets.count_and_wait(self._api, listing.items.dataset_id)
            listing.items.settles_at = None

    def _shuffle_dataset(self, listing: Listing) -> None:
        """Plan the shuffle of a dataset, in chunks that each fit on the disk and are about equally long."""
        items, total = listing.items, listing.total
        shards = min(self._shards, total // self._min_items)
        if not 1 < shards < total:
            return
        row_bytes = len(to_json(listing.sample)) / max(1, len(listing.sample))
        most = max(min(CHUNK_ITEMS_MAX, int(CHUNK_BYTES_MAX / row_bytes)), shards * self._min_items)
        stops = [min(most, max(FIRST_CHUNK_ITEMS_MIN, shards * max(FIRST_SHARD_ITEMS, self._min_items)))]
        if total < 1.5 * stops[0]:
            stops = []
        first = stops[0] if stops else 0
        count = max(1, round((total - first) / most))
        stops += [first + (total - first) * chunk // count for chunk in range(1, count + 1)]
        items.shards, items.chunk_stops, items.seed = shards, tuple(stops), _seed()

    # A new dataset

    async def _upload(
        self, read: Callable[[Callable[[str], None]], Batches], output_id: str | None, text_field: str | None
    ) -> Listing:
        """Copy the list, shuffling it on the way. A dry run reads all of it too, but stores nothing."""
        api, settings, done = self._api, self._settings, None
        if self._skips_done:
            done = DoneItems(
                EarlierResult(self._env.files, settings.required_fields, api), settings, sees_columns=self._sees_columns
            )
            await done.load(output_id, partial(read, lambda _: None))
        writer = None if settings.dry_run else datasets.Writer(api, await api.create_dataset())
        items = ItemList(dataset_id=writer.dataset_id if writer else '(a new dataset)', text_field=text_field)
        listing = Listing(items, self._store, is_upload=True)
        try:
            with Deduplicator() if settings.deduplicate else nullcontext() as seen:
                batches = self._counted(read(logger.info), listing, seen, done)
                write = self._write_partitions if settings.max_workers_per_host else self._write_shuffled
                await write(batches, listing, writer)
        except JobError:
            if writer:
                await api.delete_dataset(writer.dataset_id)
            raise
        if done:
            done.record_in(self._store.facts)
        self._store.facts.is_redo |= bool(self._rows_delivered)
        if writer:
            await datasets.wait_until_readable(api, items.dataset_id, listing.total)
        log_duplicates(self._store.facts.count('duplicate'))
        return listing

    async def _counted(
        self, batches: Batches, listing: Listing, seen: Deduplicator | None, done: DoneItems | None
    ) -> AsyncIterator[list[Row]]:
        """Yield the rows that become items, and count them."""
        async for batch in batches:
            rows = self._rows_to_run(batch, seen, done)
            listing.total += len(rows)
            self._add_to_sample(listing, rows)
            yield rows

    async def _write_shuffled(
        self, batches: AsyncIterator[list[Row]], listing: Listing, writer: datasets.Writer | None
    ) -> None:
        spooled = _Rows()
        async for rows in batches:
            spooled.extend(rows if writer else [])
            if writer and (spooled.bodies.size_bytes > CHUNK_BYTES_MAX or len(spooled.bodies) >= CHUNK_ITEMS_MAX):
                await self._write_chunk(spooled, writer, listing.items)
                spooled = _Rows()
        if writer:
            await self._write_chunk(spooled, writer, listing.items)

    async def _write_partitions(
        self, batches: AsyncIterator[list[Row]], listing: Listing, writer: datasets.Writer | None
    ) -> None:
        """Write the list sorted into host partitions. All of it is read first: a host's share depends on its size."""
        partitions, spooled = Partitions(self._shards, self._settings.max_workers_per_host or 1), _Rows()
        async for rows in batches:
            partitions.add(str(row.item.get('url')) for row in rows)
            spooled.extend(rows if writer else [])
        listing.host_warning, listing.items.shards = partitions.warning(), self._shards
        order, listing.items.partition_stops = partitions.sort(self._min_items)
        if writer:
            await self._write(spooled, iter(order), writer)

    def _rows_to_run(
        self, batch: list[Row | SkippedRow], seen: Deduplicator | None, done: DoneItems | None
    ) -> list[Row]:
        """Return the rows that become items, and tell the store of the others."""
        rows, duplicates = list[Row](), list[Row]()
        for row in batch:
            if isinstance(row, SkippedRow):
                self._store.frontier.skip(row)
            else:
                (duplicates if seen and not seen.is_new(row.item) else rows).append(row)
        if self._env.worker.rows_target and (which := describe_first_non_get(rows)):  # A command gets only the URLs.
            raise JobError(unseen_request(which))
        new = done.without_done(rows) if done else rows
        self._rows_delivered |= {row.number: row.rows_delivered for row in new if row.rows_delivered}
        self._leave_out(duplicates, 'duplicate')
        if done:
            kept = {row.number for row in new}
            self._leave_out([row for row in rows if row.number not in kept], 'done_earlier')
        return new

    def _leave_out(self, rows: list[Row], state: LeftOut) -> None:
        self._store.add([Listed(row.number, row.line, row.body, '') for row in rows], state)

    def _add_to_sample(self, listing: Listing, rows: list[Row]) -> None:
        missing = max(UPLOAD_SAMPLE_ROWS, self._min_items) - len(listing.sample)
        listing.sample += [parse_object(row.body) for row in rows[: max(0, missing)]]

    async def _write_chunk(self, rows: _Rows, writer: datasets.Writer, items: ItemList) -> None:
        """Write the rows, shuffled if they are enough to give every shard some."""
        first, size = shuffle_of(items).size, len(rows.bodies)
        shards = items.shards if first else min(self._shards, size // self._min_items)
        if first == writer.length and shards > 1 and size >= max(shards + 1, shards * self._min_items):
            items.shards, items.chunk_stops = shards, (*items.chunk_stops, first + size)
            items.seed, items.shuffled_dataset_id = items.seed or _seed(), items.dataset_id
        shuffle = shuffle_of(items)
        await self._write(rows, (shuffle.index(id_) - first for id_ in range(first, first + size)), writer)

    async def _write(self, rows: _Rows, order: Iterator[int], writer: datasets.Writer) -> None:
        """Write the rows to the dataset and to the store, in this order."""
        has_hosts = self._store.folder and not self._settings.plain_items
        step = max(1, min(WRITTEN_AT_ONCE, PAGE_BYTES * len(rows.bodies) // max(1, rows.bodies.size_bytes)))
        while indexes := list(itertools.islice(order, step)):
            bodies = [rows.bodies[index] for index in indexes]
            hosts = map(host_in, bodies) if has_hosts else itertools.repeat('')
            numbers, lines = [rows.numbers[index] for index in indexes], map(rows.lines.__getitem__, indexes)
            first_id = self._store.facts.next_id
            self._store.add(list(map(Listed, numbers, lines, bodies, hosts)))
            for id_, each in enumerate(numbers if self._rows_delivered else (), first_id):
                if count := self._rows_delivered.get(each):
                    self._store.update(Ids.of([id_]), 'row_count = :count', count=count)
            await writer.add(bodies)
        await writer.flush()


def _seed() -> int:
    return random.getrandbits(32)
