"""The result that the Python API returns for a job."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..apify_api.runs import Json
from ..errors import JobError
from ..job_folder import FAILED_ITEMS, ITEMS_WITHOUT_ROWS, JobFolder, Origin
from ..reports.records import Failures, Summary
from ..store.queries import StoreReader
from .formats.json_rows import lines, parse_row
from .item_rows import RowsByItem
from .table import GivenTable, to_pandas


@dataclass(frozen=True)
class Result:
    """What a job gave. The rows and items are read from its folder, as often as wanted."""

    summary: Summary
    folder: Path
    """The job's folder, with its report."""
    rows_file: Path | None
    """The job's own rows as JSON Lines. A job that only plans or starts workers has none."""
    given_table: GivenTable | None = field(default=None, repr=False, compare=False)

    def rows(self) -> Iterator[Json]:
        """Yield the rows that this job delivered."""
        return _read(self.rows_file)

    def to_pandas(self) -> Any:
        """Return the rows in the list's order, beside its own columns. A missing item has one row, with an `error`."""
        if not self.rows_file:
            raise JobError('This job has run nothing, so it has no table.')
        origin, naming = JobFolder(self.folder).read_state_file('origin', Origin), self.summary.match_field or 'input'
        with (
            closing(StoreReader(self.folder)) as store,
            closing(RowsByItem(store, self.rows_file, naming, (origin and origin.item_field) or '')) as rows,
        ):
            return to_pandas(store, rows, self.given_table)

    def failed_items(self) -> Iterator[Json]:
        """Yield the items that failed or were never run, as they came in."""
        return _read(self.folder / FAILED_ITEMS)

    def items_without_rows(self) -> Iterator[Json]:
        """Yield the items that were run and gave no row, as they came in."""
        return _read(self.folder / ITEMS_WITHOUT_ROWS)

    def failures(self) -> Failures:
        """Return why items failed or gave no row."""
        return Failures.model_validate(json.loads(JobFolder(self.folder).file('FAILURES').read_bytes()))


def _read(path: Path | None) -> Iterator[Json]:
    if path and path.exists():
        yield from map(parse_row, lines(path))
