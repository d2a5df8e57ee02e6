"""Matches a run's rows, and what its log says, to its items."""

import asyncio
import logging
from collections.abc import Sequence

from ... import clock
from ...api import datasets
from ...api.client import Api, ApiError, parse_object
from ...api.runs import Json
from ...core.events import FieldFound, ManyRowsSeen
from ...core.state import Attempt, Range
from ...items.handover import Handover
from ...items.job_list import JobList
from ...items.matching import SAMPLE_ROWS, Receipts
from ..dispatcher import Dispatcher
from ..runs import logs

NAMELESS_RUNS_MAX = 2
"""After so many runs whose rows name nothing, no field is looked for any more."""
PEEKS_MAX = 2
PEEK_FROM_ITEMS = 3
SCANS_AT_ONCE = 4
NAMED_MAX = 3
LAST_MESSAGES = 3

logger = logging.getLogger(__name__)


class Matcher:
    """Finds the field in which rows name their items, and reads runs' rows with it."""

    def __init__(self, api: Api, core: Dispatcher, job_list: JobList, handover: Handover, *, is_on: bool) -> None:
        self._api, self._core, self._job_list, self._handover = api, core, job_list, handover
        self._is_on = is_on and core.rules.exactly_once and not core.rules.empty_dataset
        self._peeks, self._is_peeking = 0, False
        self._scans = asyncio.Semaphore(SCANS_AT_ONCE)

    @property
    def field(self) -> str | None:
        return self._core.state.accounts.match_field

    @property
    def may_match(self) -> bool:
        """Whether a field is known, or may yet be found."""
        return self._is_on and (bool(self.field) or self._core.state.accounts.nameless_runs < NAMELESS_RUNS_MAX)

    async def open(self, start: int, stop: int, padding: Sequence[int], *, keeps_items: bool = False) -> Receipts:
        """Load the items at some positions, with no row matched yet."""
        receipts = Receipts(start)
        async for page in self._job_list.pages(start, stop):
            receipts.add([self._handover.name(row) for row in page], page if keeps_items else ())
        for position in padding:
            async for page in self._job_list.pages(position, position + 1):
                receipts.add_padding(map(self._handover.name, page))
        return receipts

    def search(self, receipts: Receipts, rows: Sequence[Json]) -> str | None:
        """Return the field, looking for it in these rows if it is not known yet."""
        if not self.field and (field := receipts.find_field(rows)):
            self._core.tell(FieldFound(field))
            logger.info(f'Rows are matched to items by their field "{field}".')
        return self.field

    async def peek(self, range_: Range, attempt: Attempt) -> None:
        """Look for the field in the first rows of a live run, so that the core knows early what it could keep."""
        is_due = attempt.items_done >= PEEK_FROM_ITEMS * 10**self._peeks and self._peeks < PEEKS_MAX
        if self.field or not (self.may_match and is_due and attempt.dataset_id) or self._is_peeking:
            return
        self._is_peeking = True
        try:
            if rows := await self._first_rows(attempt.dataset_id):
                self._peeks += 1
                receipts = await self.open(range_.start, range_.stop, attempt.padding)
                if field := self.search(receipts, rows):
                    receipts.take(rows, field)
                if receipts.has_repeats:
                    self._core.tell(ManyRowsSeen())
        finally:
            self._is_peeking = False

    async def scan(self, range_: Range, attempt: Attempt, settles_at: float) -> tuple[Receipts, int] | None:
        """Match all the rows that an ended run shows at a time. Return them with their number, or None if nameless."""
        if not (self.may_match and attempt.dataset_id):
            return None
        while clock.now() < settles_at:
            if range_.is_probe and await self._first_rows(attempt.dataset_id):
                break
            await clock.sleep_until(min(settles_at, clock.now() + 0.5) if range_.is_probe else settles_at)
        async with self._scans:
            rows = await self._first_rows(attempt.dataset_id)
            if rows is None or not (rows or self.field):
                return None
            receipts = await self.open(range_.start, range_.stop, attempt.padding)
            if not (receipts.has_names and (field := self.search(receipts, rows))):
                return None
            try:
                count = await datasets.count(self._api, attempt.dataset_id, readable=not clock.now() >= settles_at > 0)
                await self.take(receipts, attempt.dataset_id, count, field)
            except ApiError as error:
                if error.status != 404:
                    raise
                return None
            return receipts, count

    async def take(self, receipts: Receipts, dataset_id: str, count: int, field: str) -> None:
        async for page in datasets.pages(self._api, dataset_id, 0, count):
            for first in range(0, len(page), SAMPLE_ROWS):
                receipts.take([parse_object(row) for row in page[first : first + SAMPLE_ROWS]], field)

    async def _first_rows(self, dataset_id: str) -> list[Json] | None:
        """Return the first rows that can be read, or None if the dataset is gone."""
        try:
            return [parse_object(row) for row in await self._api.read(dataset_id, 0, SAMPLE_ROWS, 1_000_000)]
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def read_complaints(self, receipts: Receipts, lines: list[str]) -> None:
        """Give the items without a row the reasons that the log has. If no item has a row, any error is theirs."""
        for message in logs.messages(lines):
            if message.is_complaint:
                for match in filter(None, receipts.find(message.names(plain=self._handover.has_plain_items))):
                    receipts.give_reason(match, message.reason)
        if not (receipts.rows or receipts.reasons) and (error := logs.last_error(lines)):
            receipts.give_all_reason(error.reason)

    def named_last(self, receipts: Receipts, lines: list[str]) -> tuple[int, ...]:
        """Return the unfinished items that the last messages of a dead run's log name."""
        plain = self._handover.has_plain_items
        last = list(logs.messages(lines[-200:]))[-LAST_MESSAGES:]
        matches = receipts.find([name for message in reversed(last) for name in message.names(plain=plain)])
        positions = dict.fromkeys(match.positions[0] for match in matches if match)
        return tuple(position for position in positions if receipts.lacks_row(position))[:NAMED_MAX]
