"""Sorts rows into results and rejected rows, for either executor, and finds their links."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from ..apify_api.bodies import BODY_BYTES_MAX, parse_object, to_json
from ..apify_api.runs import Json
from ..rows.names import FOLLOW, FOLLOW_KEY, data_of, lacking_field, value_at
from ..runner.errors import Error
from ..runner.messages import REDIRECTED_TO
from .policy import Policy

NO_ROWS = Error('no_rows', 'the worker finished it without a row')


@dataclass
class SortedRows:
    """Rows by where they go."""

    results: list[bytes] = field(default_factory=list)
    rejected: list[bytes] = field(default_factory=list)
    duplicates: int = 0
    """How many results `uniqueBy` has left out."""
    lacking: str | None = None
    """The first required field that a rejected row lacks."""

    @property
    def has_results(self) -> bool:
        return bool(self.results or self.duplicates)


def error_without_results(policy: Policy, lacking: str | None, *, has_links: bool) -> Error | None:
    """Return why an item that the worker has finished without a result has failed after all, if it has."""
    if lacking:
        return Error('missing_fields', lacks(lacking))
    return NO_ROWS if policy.require_rows and not has_links else None


def lacks(name: str) -> str:
    return f'its rows lack the required field "{name}"'


class RowSorter:
    """Applies `requiredFields`, `attachItemAs` and `uniqueBy`."""

    def __init__(self, db: sqlite3.Connection, policy: Policy) -> None:
        self._db, self._policy = db, policy
        self._parses_rows = bool(policy.required_fields or policy.unique_by or policy.attach_item_as)

    def keeps_unchanged(self, rows: list[bytes]) -> bool:
        """Return whether the rows are all results as they are, which is the usual case and needs no parsing."""
        if self._parses_rows or not rows:
            return not (rows or self._policy.require_rows)
        return b'"#' not in (rows[0] if len(rows) == 1 else b''.join(rows))

    def sort(self, rows: Iterable[bytes], into: SortedRows, request: bytes | None, item_id: int | None = None) -> None:
        """Sort rows, without their receipts and links. `request` is their item, if that is known."""
        policy, bodies = self._policy, filter(None, map(data_of, rows))
        if not self._parses_rows:
            into.results += bodies
            return
        for body in bodies:
            row = parse_object(body)
            if lacking := lacking_field(row, policy.required_fields or ()):
                into.rejected.append(body)
                into.lacking = into.lacking or lacking
                continue
            kept = _attach(body, row, policy.attach_item_as, request) if policy.attach_item_as and request else body
            if self.is_first(row, item_id):
                into.results.append(kept)
            else:
                into.duplicates += 1

    def is_result(self, body: bytes) -> bool:
        """Return whether a row has data, and the required fields."""
        return bool(data_of(body)) and not lacking_field(parse_object(body), self._policy.required_fields or ())

    def forget_unique_rows(self) -> None:
        self._db.execute('DELETE FROM unique_rows')

    def is_first(self, row: Json, item_id: int | None) -> bool:
        """Remember a row's values in the `uniqueBy` fields, and return whether no other row has had them."""
        values = [value_at(row, name) for name in self._policy.unique_by or ()]
        if values.count(None) == len(values):
            return True
        digest = blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).digest()
        return self._db.execute('INSERT OR IGNORE INTO unique_rows VALUES (?, ?)', [digest, item_id]).rowcount == 1


def rows_with_links(rows: Iterable[bytes]) -> list[Json]:
    return [row for body in rows if FOLLOW_KEY in body and FOLLOW in (row := parse_object(body))]


def links_in(rows: Iterable[bytes]) -> list[Any]:
    """Return the value of each `#follow`."""
    return [row[FOLLOW] for row in rows_with_links(rows)]


def has_links(value: Any) -> bool:
    """Return whether the value of a `#follow` has anything but a redirect."""
    entries = value if isinstance(value, list) else [value]
    return any(each and not (isinstance(each, dict) and REDIRECTED_TO in each) for each in entries)


def _attach(body: bytes, row: Json, name: str, item: bytes) -> bytes:
    """Add an item to a row and to its bytes, whose rest stays as written, unless that would make it too large."""
    if len(body) + len(item) + len(name) > BODY_BYTES_MAX:
        return body
    is_replaced, row[name] = name in row, parse_object(item)
    return to_json(row) if is_replaced else b'%s,%s:%s}' % (body.rstrip()[:-1], to_json(name), item)
