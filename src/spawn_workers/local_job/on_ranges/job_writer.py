"""Writes a running job's records and rows to its folder, and ends the job if the disk fails."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from ...job_folder import JobFolder
from ...reports.records import Summary
from ...results.job_rows import JobRowsFile
from ..views.job_view import JobView


class JobWriter:
    """Writes a running job's records and rows. A failed write ends the job, unless it is that of the report."""

    def __init__(self, folder: JobFolder, view: JobView) -> None:
        self.results = JobRowsFile(folder)
        self._folder, self._view = folder, view
        self._failure: asyncio.Future[OSError] = asyncio.Future()

    async def get(self, key: str) -> bytes | None:
        return await self._folder.get(key)

    async def put(self, key: str, body: bytes, content_type: str) -> None:
        with self._writing():
            await self._view.put_record(key, body, content_type)

    def keep_rows(self, rows_before: int, rows: list[bytes]) -> None:
        with self._writing():
            self.results.keep(rows_before, rows)
        self._view.feed.offer(self.results.path, rows_before + len(rows))

    async def wait_for_job(self, job: asyncio.Task[Summary]) -> Summary:
        """Return the job's summary. If a write fails first, cancel the job as if killed, and raise the error."""
        either: list[asyncio.Future[Summary] | asyncio.Future[OSError]] = [job, self._failure]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not self._failure.done():
            return job.result()
        job.cancel()
        await asyncio.gather(job, return_exceptions=True)
        raise self._failure.result()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._failure.done():
                self._failure.set_result(error)
            raise asyncio.CancelledError from None  # No part of the job is to handle or report it.
