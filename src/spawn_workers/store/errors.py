"""The table of errors, which has a row for each attempt that failed."""

import re
import sqlite3

from ..runner.errors import Error, Kind
from ..wording.words import without_details
from .policy import Policy

SILENT_KINDS: tuple[Kind, ...] = ('silent', 'unreached')
"""The kinds of error for which the worker gave neither a row nor a reason."""
UNCHECKED_KINDS: tuple[Kind, ...] = ('unchecked', 'cut_off', 'redirected')
RUN_KINDS: tuple[Kind, ...] = ('run_failed', 'no_memory', 'isolated')
"""The kinds of error for which the item's whole run failed."""

_EXCEPTION = re.compile(r'(?P<type>\w+): .* (?P<line>\([^()]+, line \d+\))')


def insert_error(  # noqa: PLR0913, PLR0917
    db: sqlite3.Connection, policy: Policy, error: Error, items: int | str | None, run_id: int | None, now: float
) -> int | None:
    """Store the error of one item, or of several whose ids are packed, and return its id."""
    redact = policy.redact
    error = error._replace(message=redact(error.message), file=redact(error.file), traceback=redact(error.traceback))
    query = 'INSERT INTO errors VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)'
    return db.execute(query, [items, run_id, now, cause_of(error), *error]).lastrowid


def cause_of(error: Error) -> str:
    """Return what errors of one kind have in common. For an exception that is its type and its line."""
    if error.http_status:
        lead = 'not tried, since its host kept answering with ' if error.kind == 'host_down' else ''
        return f'{lead}status {error.http_status}'
    if error.kind in ('exception', 'gave_up') and (found := _EXCEPTION.fullmatch(error.reason)):
        return f'{found["type"]}: … {found["line"]}'
    return without_details(error.reason)
