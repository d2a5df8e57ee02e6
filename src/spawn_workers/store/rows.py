"""Sorts the rows of an attempt into results and rejected rows, and finds its links."""

import json
import sqlite3
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, NamedTuple

from ..apify_api.bodies import BODY_BYTES_MAX, parse_object, to_json
from ..apify_api.runs import Json
from ..rows.names import FOLLOW, FOLLOW_KEY, data_of, lacking_field, value_at
from ..runner.errors import Error
from ..runner.messages import REDIRECTED_TO
from .policy import Policy
from .records import Item

NO_ROWS = Error('no_rows', 'the worker finished it without a row')


class SortedRows(NamedTuple):
    """The rows of one attempt."""

    results: list[bytes]
    rejected: list[bytes]
    duplicates: int
    """How many results `uniqueBy` has left out."""
    error: Error | None
    """Why the attempt has failed after all."""


class RowSorter:
    """Applies `requiredFields`, `requireRows`, `attachItemAs` and `uniqueBy`."""

    def __init__(self, db: sqlite3.Connection, policy: Policy) -> None:
        self._db, self._policy = db, policy
        self._parses_rows = bool(policy.required_fields or policy.unique_by or policy.attach_item_as)

    def keeps_unchanged(self, rows: list[bytes]) -> bool:
        """Return whether the rows are all results as they are, which is the usual case and needs no parsing."""
        if self._parses_rows or not rows:
            return not (rows or self._policy.require_rows)
        return b'"#' not in (rows[0] if len(rows) == 1 else b''.join(rows))

    def sort(self, item: Item, rows: list[bytes], *, has_links: bool) -> SortedRows:
        results, rejected, duplicates, lacking = [], [], 0, None
        for body in filter(None, map(data_of, rows)):
            row = parse_object(body) if self._parses_rows else {}
            if field := lacking_field(row, self._policy.required_fields or ()):
                rejected.append(body)
                lacking = lacking or field
                continue
            kept = attach_item(body, row, name, item.request) if (name := self._policy.attach_item_as) else body
            if self.is_first(row, item.id):
                results.append(kept)
            else:
                duplicates += 1
        error = None
        if lacking and not (results or duplicates):
            error = Error('missing_fields', f'its rows lack the required field "{lacking}"')
        elif self._policy.require_rows and not (results or duplicates or has_links):
            error = NO_ROWS
        return SortedRows(results, rejected, duplicates, error)

    def is_result(self, body: bytes) -> bool:
        """Return whether a row has data, and the required fields."""
        return bool(data_of(body)) and not lacking_field(parse_object(body), self._policy.required_fields or ())

    def forget_unique_rows(self) -> None:
        self._db.execute('DELETE FROM unique_rows')

    def is_first(self, row: Json, item_id: int | None) -> bool:
        """Remember a row's values in the `uniqueBy` fields, and return whether no other row has had them."""
        values = [value_at(row, field) for field in self._policy.unique_by or ()]
        if values.count(None) == len(values):
            return True
        digest = blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).digest()
        return self._db.execute('INSERT OR IGNORE INTO unique_rows VALUES (?, ?)', [digest, item_id]).rowcount == 1


def links_in(rows: Iterable[bytes]) -> list[Any]:
    """Return the value of each `#follow`."""
    return [row[FOLLOW] for body in rows if FOLLOW_KEY in body and FOLLOW in (row := parse_object(body))]


def has_links(value: Any) -> bool:
    """Return whether the value of a `#follow` has anything but a redirect."""
    entries = value if isinstance(value, list) else [value]
    return any(each and not (isinstance(each, dict) and REDIRECTED_TO in each) for each in entries)


def attach_item(body: bytes, row: Json, field: str, item: bytes) -> bytes:
    """Add an item to a row and to its bytes, whose rest stays as the worker wrote it. A row may have no room for it."""
    if len(body) + len(item) + len(field) > BODY_BYTES_MAX:
        return body
    is_replaced, row[field] = field in row, parse_object(item)
    return to_json(row) if is_replaced else b'%s,%s:%s}' % (body.rstrip()[:-1], to_json(field), item)
