"""Writes a running job's records and rows to its folder, and deals with a disk that refuses them."""

import asyncio
import errno
import functools
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from ...checkpoint.checkpoint import KEY as CHECKPOINT
from ...errors import JobError
from ...reports.records import Summary
from ..job_folder.folder import JobFolder
from ..job_folder.job_rows import JobRowsFile
from ..result_file.finished_items import FinishedItems
from ..text import short_path
from .job_view import JobView

logger = logging.getLogger(__name__)


class JobWriter:
    """Writes a running job's records and rows. A failed write ends the job, unless it is that of the report."""

    def __init__(self, folder: JobFolder, view: JobView) -> None:
        self.results = JobRowsFile(folder)
        self.finished_items = FinishedItems()
        self._folder, self._view = folder, view
        self._failure: asyncio.Future[OSError] = asyncio.Future()
        self._warn_once = functools.cache(logger.warning)

    async def get(self, key: str) -> bytes | None:
        return await self._folder.get(key)

    async def put(self, key: str, body: bytes, content_type: str) -> None:
        if key == 'REPORT':
            await self._put_report(body, content_type)
        else:
            with self._writing():
                await self._folder.put(key, body, content_type)
        if not key.startswith(CHECKPOINT):
            await self._view.show_record(key, body, content_type)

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

    async def _put_report(self, body: bytes, content_type: str) -> None:
        try:
            await self._folder.put('REPORT', body, content_type)
        except OSError as error:
            self._warn_once(f'REPORT could not be written: {error.strerror}. The job goes on without it.')

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._failure.done():
                self._failure.set_result(error)
            raise asyncio.CancelledError from None  # No part of the job is to handle or report it.


@contextmanager
def explain_disk_errors(view: JobView) -> Iterator[None]:
    """Turn a file's or a database's error into a `JobError` that says what to do."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        folder = view.folder
        place = getattr(error, 'filename', None) or (short_path(folder.path) if folder else "the job's folder")
        reason = getattr(error, 'strerror', None) or error
        then = 'The job has stopped and lost nothing. ' if folder and folder.has_begun else ''
        if getattr(error, 'errno', None) in (errno.ENOSPC, errno.EDQUOT) or 'disk is full' in str(error):
            raise JobError(f'The disk is full, at {place}. {then}Free some space, and run the same command.') from None
        raise JobError(f'Cannot use {place}: {reason}. {then}Put that right, and run the same command.') from None
