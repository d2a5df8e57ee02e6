"""Finds the items that have a row in the output already, for `skipDone`."""

import itertools
import logging
import re
from collections.abc import AsyncIterator

from .. import clock
from ..api import datasets
from ..api.client import parse_object
from ..api.runs import Json
from ..errors import JobError
from ..host import Host
from ..inputs import Settings
from ..items.matching import SAMPLE_ROWS, Receipts, name_at, names_in
from .reading import Batches, Row

_USUAL_NAME = re.compile(r'(.*\.)?((input|request|start|page|source)_?)?(url|text)|searchString|query', re.IGNORECASE)

logger = logging.getLogger(__name__)


async def earlier_rows(
    host: Host, output_id: str | None, first: int = 0, *, with_hosts: bool = True
) -> AsyncIterator[tuple[list[Json], int]]:
    """Yield the host's own rows, and then the output's from `first` on. A page comes with its place in the output."""
    rows = host.files.done_rows() if host.files.done_rows and with_hosts else iter(())
    while page := list(itertools.islice(rows, SAMPLE_ROWS)):
        yield page, -len(page)
    if output_id:
        async for bodies in datasets.pages(host.api, output_id, first, await datasets.count(host.api, output_id)):
            for start in range(0, len(bodies), SAMPLE_ROWS):
                yield [parse_object(body) for body in bodies[start : start + SAMPLE_ROWS]], first + start
            first += len(bodies)


class DoneItems:
    """Tells which items of a list have a row."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._receipts = settings, Receipts(0)
        self._key = 'text' if settings.plain_items else 'url'

    async def load(self, host: Host, output_id: str | None, batches: Batches) -> None:
        """Match the output's rows to the list, or refuse if they name no items."""
        settles_at = clock.now() + host.api.settle_secs
        async for batch in batches:
            self._receipts.add([name_at(row.item, self._key) or '' for row in batch if isinstance(row, Row)])
        if output_id:
            await clock.sleep_until(settles_at)
        field, has_rows, has_names = None, False, False
        async for rows, _ in earlier_rows(host, output_id):
            has_rows = has_rows or not all(row.get('#error') for row in rows)
            if field := field or self._field(rows):
                has_names = has_names or any(name_at(row, field) for row in rows)
                self._receipts.take(rows, field)
        if has_rows and not (has_names and self._receipts.has_names) and self._receipts.marks:
            raise JobError(
                'skipDone cannot tell which items are done, because no field of the rows so far names an item. '
                'Set matchField to the field that does, or drop skipDone.'
            )
        if field:
            logger.info(f'Items that the field "{field}" of an earlier row names are left out.')

    def _field(self, rows: list[Json]) -> str | None:
        """Return the field that names items. If the whole list is new, only its name can tell."""
        usual = (field for row in rows for field, _ in names_in(row) if _USUAL_NAME.fullmatch(field))
        return self._settings.named_match_field or self._receipts.find_field(rows) or min(usual, key=len, default=None)

    def without_done(self, rows: list[Row]) -> list[Row]:
        matches = self._receipts.find([name_at(row.item, self._key) for row in rows])
        return [
            row
            for row, match in zip(rows, matches, strict=True)
            if not match or self._receipts.lacks_row(match.positions[0])
        ]
