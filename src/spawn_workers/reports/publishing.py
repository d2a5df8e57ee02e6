"""The rules that both executors follow when they write their reports."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import JobError

HTML = 'text/html; charset=utf-8'
WORK_SHARE = 0.05
"""The largest share of the job's time that reports may take, where writes cost no money."""

logger = logging.getLogger(__name__)


@contextmanager
def best_effort(what: str) -> Iterator[None]:
    """Log an error instead of raising it: a report is not worth stopping a job for."""
    try:
        yield
    except sqlite3.Error:  # The job's own state may not have been saved.
        raise
    except Exception as error:
        logger.warning(f'{what} could not be written: {error}', exc_info=not isinstance(error, JobError | OSError))
