"""Reads what earlier jobs have put in this job's output or result file."""

import itertools
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import TYPE_CHECKING

from .. import clock
from ..apify_api.bodies import parse_object
from ..apify_api.runs import Json
from ..environment import UserFiles
from ..rows.match_field import SAMPLE_ROWS
from ..rows.names import has_fields, is_error_row

if TYPE_CHECKING:
    from ..apify_api.client import Api


async def earlier_rows(
    api: 'Api | None', file_rows: Iterator[Json], output_id: str | None, first: int = 0, stop: int | None = None
) -> AsyncIterator[tuple[list[Json], int]]:
    """Yield pages of a result file's rows, and then of the output's from `first` on.

    Each comes with its offset in the output, which is negative for the file's.
    """
    while page := list(itertools.islice(file_rows, SAMPLE_ROWS)):
        yield page, -len(page)
    if api and output_id:
        from ..apify_api import datasets  # noqa: PLC0415 - a job without an API need not wait for its client

        stop = await datasets.count(api, output_id) if stop is None else stop
        async for bodies in datasets.pages(api, output_id, first, stop):
            for start in range(0, len(bodies), SAMPLE_ROWS):
                yield [parse_object(body) for body in bodies[start : start + SAMPLE_ROWS]], first + start
            first += len(bodies)


class EarlierResult:
    """A result file's index, and the rows that have none: those of a dataset, or of a file that no job has written."""

    def __init__(self, files: UserFiles, required: Sequence[str] | None, api: 'Api | None' = None) -> None:
        self._api, self._file_rows = api, files.done_rows
        self.is_redo, self.index = files.is_redo, files.index
        self._required = required or ()

    async def wait_for_counts(self, output_id: str | None) -> None:
        """Wait until the output's count has the rows that were written a moment ago."""
        await clock.sleep_until((clock.now() + self._api.settle_secs) if self._api and output_id else 0)

    async def pages(self, output_id: str | None, stop: int | None = None) -> AsyncIterator[list[Json]]:
        """Yield the rows that no index covers, and that can be matched to items only by their fields."""
        file_rows = iter(()) if self.index and not self.index.needs_field else self._file_rows()
        async for rows, _ in earlier_rows(self._api, file_rows, output_id, stop=stop):
            if results := [row for row in rows if not is_error_row(row) and has_fields(row, self._required)]:
                yield results
