"""Brings the rows of a job on ranges into its folder."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..apify_api import datasets
from ..apify_api.client import Api
from ..job_folder import HELD_ROWS, RESULTS_WITH_OTHERS, JobFolder
from ..reports.records import Summary
from ..store.files import REJECTED_ROWS, RESULTS
from ..wording.words import count_of
from .formats.json_rows import parse_row

logger = logging.getLogger(__name__)


class JobRowsFile:
    """`results.jsonl`, which grows while the job runs. Line n holds the job's row n.

    A row that the job has not seen is an empty line until the job ends and fetches it. That goes for the rows of a
    `shared` output, and for those from before an upgrade.
    """

    def __init__(self, folder: JobFolder) -> None:
        self.path = folder.path / RESULTS
        self._flag_file = folder.state / 'rows-kept'
        """Without this file, the rows are from the first release, may be another writer's, and are fetched again."""
        self._count: int | None = None

    def keep(self, rows_before: int, rows: list[bytes]) -> None:
        """Store rows under their numbers, in place of all from `rows_before` on."""
        count, self._count = self._count, None
        if count != rows_before:
            self._resize(rows_before)
        with self.path.open('ab') as file:
            file.writelines(row + b'\n' for row in rows)
        self._count = rows_before + len(rows)

    async def complete(self, api: Api, dataset_id: str, first: int, count: int) -> Path:
        """Return a file of the job's `count` rows, having fetched those that were not kept. They begin at `first`."""
        self._resize(count)
        with self.path.open('rb') as file:
            missing = max((number for number, line in enumerate(file, 1) if line == b'\n'), default=0)
        if not missing:
            return self.path

        # The missing rows lie in the output between `first` and the first row that was kept.
        boundary = next(map(parse_row, self._rows_from(missing)), None)
        temp_path, fetched = self.path.with_name('.results.part'), 0
        stop = max(first + count, await datasets.count(api, dataset_id))
        with temp_path.open('wb') as file:
            async for row in (row async for page in datasets.pages(api, dataset_id, first, stop) for row in page):
                if boundary is not None and fetched >= missing and parse_row(row) == boundary:
                    break
                file.write(row + b'\n')
                fetched += 1
            file.writelines(self._rows_from(missing))
        if fetched == missing:
            return temp_path.replace(self.path)
        logger.warning(
            f'Another writer added {count_of(fetched - missing, "row")} to the output dataset. Its rows cannot be '
            "told from this job's, so the result has them too."
        )
        return temp_path.replace(self.path.with_name(RESULTS_WITH_OTHERS))

    def _rows_from(self, number: int) -> Iterator[bytes]:
        with self.path.open('rb') as file:
            yield from islice(file, number, None)

    def _resize(self, count: int) -> None:
        """Truncate the file to `count` whole lines, or pad it with empty ones."""
        with self.path.open('a+b') as file:
            file.seek(0)
            size = have = 0
            for line in islice(file, count if self._flag_file.exists() else 0):
                if line.endswith(b'\n'):
                    size, have = size + len(line), have + 1
            file.truncate(size)
            file.write(b'\n' * (count - have))
        self._flag_file.touch()


async def fetch_other_rows(api: Api, folder: JobFolder, summary: Summary) -> None:
    """Write the rows that stay out of the output: the rejected rows, and all rows of each run that has held rows."""
    for name, dataset_ids in (
        (HELD_ROWS, summary.held_rows_dataset_ids),
        (REJECTED_ROWS, [summary.rejected_rows_dataset_id]),
    ):
        (path := folder.path / name).unlink(missing_ok=True)
        for dataset_id in filter(None, dataset_ids):
            with path.open('ab') as file:
                async for page in datasets.pages(api, dataset_id, 0, await datasets.count(api, dataset_id)):
                    file.writelines(row + b'\n' for row in page)
