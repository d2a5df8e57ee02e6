"""Matches a run's rows, and what its log says, to its items."""

import asyncio
import logging
from collections.abc import Sequence

from ... import clock
from ...apify_api import datasets
from ...apify_api.bodies import parse_object
from ...apify_api.client import ApiError, if_found
from ...rows.index import ItemIndex
from ...rows.match_field import SAMPLE_ROWS, Search, find_field
from ...store.on_ranges.ids import Ids
from ..core.evidence import Evidence
from ..core.work import Attempt, Range
from ..job import Job
from ..runs import logs
from ..runs.live_run import LiveRun
from .row_count import RowCount

LIVE_SAMPLES_MAX = 3
LIVE_SAMPLE_FROM_ITEMS = 3
SCANS_AT_ONCE = 4
SAMPLE_PAGES = 20
"""If a run's first rows are inconclusive, its rows are sampled at so many offsets."""

logger = logging.getLogger(__name__)


class Matcher:
    """Finds the field in which rows name their items, and reads runs' rows with it."""

    def __init__(self, job: Job, *, is_wanted: bool) -> None:
        self._job, self._api, self._input_mode = job, job.api, job.input_mode
        self.is_on = is_wanted and job.rules.exactly_once and not job.rules.empty_dataset
        self._live_samples, self._is_sampling = 0, False
        self._scans = asyncio.Semaphore(SCANS_AT_ONCE)

    @property
    def field(self) -> str | None:
        return self._job.state.capabilities.match_field

    @property
    def may_match(self) -> bool:
        """Whether rows may name their items: a field is known, or no run has shown yet that they name nothing."""
        return self.is_on and bool(self.field or not self._job.store.facts.count('unchecked'))

    async def open(self, ids: Ids, padding: Sequence[int]) -> tuple[ItemIndex, bytes]:
        """Load some items into an index. Return it with each item's initial evidence: silent or blank."""
        index, evidence = ItemIndex(), bytearray()
        async for page in self._job.items.pages(ids):
            names = [self._input_mode.name(row) for row in page]
            index.add(names, page if self._job.store.policy.attach_item_as else ())
            evidence += bytes(Evidence.BLANK if name is None else Evidence.SILENT for name in names)
        async for page in self._job.items.pages(Ids.of(sorted(padding))):
            index.add_padding(map(self._input_mode.name, page))
        return index, bytes(evidence)

    def new_count(self, index: ItemIndex, evidence: bytes) -> RowCount:
        return RowCount(index, evidence, self.field, self._job.store.policy.required_fields or ())

    # Finding the field

    async def search(self, index: ItemIndex, dataset_id: str, first: list[bytes], row_count: int | None) -> Search:
        """Look for the field in a run's first rows, unless it is known. `row_count` is the run's, if it is final."""
        if self.field:
            return Search(self.field, has_candidates=True)
        rows = [parse_object(row) for row in first[:SAMPLE_ROWS]]
        found = find_field(index, rows, row_count)
        if found.has_candidates and not found.field and row_count and row_count > len(rows):
            size = SAMPLE_ROWS // SAMPLE_PAGES
            offsets = range(0, row_count, max(size, row_count // SAMPLE_PAGES))
            rows = [parse_object(row) for offset in offsets for row in await self._api.read(dataset_id, offset, size)]
            found = find_field(index, rows, row_count)
        if found.field and not self.field:
            self._job.state.capabilities.match_field = found.field
            logger.info(f'Rows are matched to items by their field "{found.field}".')
        return found

    async def sample_live_run(self, range_: Range, attempt: Attempt) -> None:
        """Look for the field in the first rows of a live run, so that the core knows early what it could keep."""
        is_due = (
            attempt.items_done >= LIVE_SAMPLE_FROM_ITEMS * 10**self._live_samples
            and self._live_samples < LIVE_SAMPLES_MAX
        )
        if self.field or not (self.may_match and is_due and attempt.dataset_id) or self._is_sampling:
            return
        self._is_sampling = True
        try:
            if first := await self._first_rows(attempt.dataset_id):
                self._live_samples += 1
                index, _ = await self.open(range_.ids, attempt.padding)
                await self.search(index, attempt.dataset_id, first, None)
        finally:
            self._is_sampling = False

    # Reading an ended run

    async def scan(self, live: LiveRun, *, waits: bool) -> RowCount | None:
        """Count the rows of an ended run, once they have settled or else at once. None means that they are gone."""
        range_, attempt, settles_at = live.range, live.attempt, live.ended_at + self._api.settle_secs
        if not (dataset_id := attempt.dataset_id):
            return None
        while waits and clock.now() < settles_at:
            if range_.is_probe and await self._first_rows(dataset_id):
                break
            await clock.sleep_until(min(settles_at, clock.now() + 0.5) if range_.is_probe else settles_at)
        has_settled = waits and clock.now() >= settles_at
        async with self._scans:
            try:
                rows = await datasets.count(self._api, dataset_id, readable=not has_settled)
                index, evidence = await self.open(range_.ids, attempt.padding)
                if rows and self.may_match and not (self.field or range_.is_probe):
                    first = await anext(datasets.pages(self._api, dataset_id, 0, rows))
                    await self.search(index, dataset_id, first, rows if has_settled else None)
                return await self.count(self.new_count(index, evidence), dataset_id, 0, rows)
            except ApiError as error:
                if error.status != 404:
                    raise
                return None

    async def count(self, count: RowCount, dataset_id: str, start: int, stop: int) -> RowCount:
        """Add some rows of a dataset to a count."""
        async for page in datasets.pages(self._api, dataset_id, start, stop):
            for first in range(0, len(page), SAMPLE_ROWS):
                count.take([parse_object(row) for row in page[first : first + SAMPLE_ROWS]])
        return count

    def read_log(self, count: RowCount, lines: list[str], *, has_succeeded: bool) -> None:
        """Record each log line that names an item, or reports an error on a further page of one that has a row.

        If a run succeeded without a row, its last error counts for all items.
        """
        has_silent = Evidence.SILENT in count.stats().evidence
        for message in logs.messages(lines):
            if message.is_routine or not (has_silent or message.is_logged_error):
                continue
            names = message.names(plain=self._input_mode.has_plain_items)
            positions = [match.positions for match in count.index.find(names) if match]
            if names and message.is_logged_error and not (positions or self._input_mode.has_plain_items):
                parent = next(filter(None, count.index.find(logs.parents_of(names[0]))), None)
                positions = (
                    [[position for position in parent.positions if not count.lacks_row(position)]] if parent else []
                )
            for same in positions:
                count.add_log_line(same, message.reason, is_logged_error=message.is_logged_error)
        stats = count.stats()
        if has_succeeded and not (stats.unmatched_rows or stats.reached_count) and (error := logs.last_error(lines)):
            count.add_log_line(range(len(stats.evidence)), error.reason, is_logged_error=True)

    async def _first_rows(self, dataset_id: str) -> list[bytes]:
        """Return the first rows that can be read. A dataset that is gone has none."""
        return await if_found(self._api.read(dataset_id, 0, SAMPLE_ROWS, 1_000_000)) or []
