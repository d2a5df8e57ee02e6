"""The table of errors, which has a row for each attempt that failed."""

import sqlite3

from ..runner.errors import Error, Kind
from ..words import without_details
from .policy import Policy

SILENT_KINDS: tuple[Kind, ...] = ('silent', 'unreached')
"""The worker gave neither a row nor an error."""
UNCHECKED_KINDS: tuple[Kind, ...] = ('unchecked', 'cut_off', 'redirected')
RUN_KINDS: tuple[Kind, ...] = ('run_failed', 'no_memory', 'isolated')
"""The item's run failed."""


def insert_error(  # noqa: PLR0913, PLR0917
    db: sqlite3.Connection, policy: Policy, error: Error, items: int | str | None, run_id: int | None, now: float
) -> int | None:
    """Store the error of one item, or of several whose ids are packed, and return its id."""
    redact = policy.redact
    error = error._replace(message=redact(error.message), file=redact(error.file), traceback=redact(error.traceback))
    cause = f'status {error.http_status}' if error.http_status else without_details(error.reason)
    if error.kind == 'host_down' and error.http_status:
        cause = f'not tried, since its host kept answering with {cause}'
    query = 'INSERT INTO errors VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)'
    return db.execute(query, [items, run_id, now, cause, *error]).lastrowid
