"""Explains why a job's files cannot be read or written."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import JobError
from ..wording.text import short_path
from .views.job_view import JobView


@contextmanager
def explain_disk_errors(view: JobView) -> Iterator[None]:
    """Turn a file's or a database's error into a `JobError` that says what to do."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        folder = view.folder
        path = getattr(error, 'filename', None) or (short_path(folder.path) if folder else "the job's folder")
        reason = getattr(error, 'strerror', None) or error
        reassurance = 'The job has stopped and lost nothing. ' if folder and folder.has_begun else ''
        if getattr(error, 'errno', None) in (errno.ENOSPC, errno.EDQUOT) or 'disk is full' in str(error):
            problem, fix = f'The disk is full, at {path}', 'Free some space'
        else:
            problem, fix = f'Cannot use {path}: {reason}', 'Fix that'
        raise JobError(f'{problem}. {reassurance}{fix}, and run the same command.') from None
