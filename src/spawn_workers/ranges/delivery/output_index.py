"""Remembers the rows that the output has, on disk, so that none is delivered a second time."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...apify_api.runs import Json
from ...rows.names import error_in, is_error_row, name_at, value_at
from ...scratch import ScratchDatabase


def address_of(row: Json, field: str | None) -> str:
    """Return the key by which a repeat of a row is recognised: the address that it names, or else its content."""
    if is_error_row(row):
        return f'#error {name_at(row, "#debug.url") or name_at(row, field or "url") or error_in(row)}'
    return name_at(row, field or 'url') or repr(row)


class Earlier(NamedTuple):
    """The first row in the output that has some address."""

    place: int
    """About where in the output it is: the output's length before its push."""
    run_id: str | None
    """None if an earlier process delivered it."""


class OutputIndex:
    """Indexes the output's rows by their addresses and their `uniqueBy` values. It is rebuilt after a restart."""

    def __init__(self, unique_by: Sequence[str]) -> None:
        self._unique_by = unique_by
        self._database = ScratchDatabase(
            'CREATE TABLE names (key INTEGER PRIMARY KEY, place INTEGER, run TEXT);'
            'CREATE TABLE combinations (key INTEGER PRIMARY KEY)'
        )

    def add_earlier(self, rows: Sequence[Json], field: str | None, place: int) -> None:
        """Add rows that the output had when this process began, the first at `place`."""
        self.are_new(rows)
        values = sorted((hash(address_of(row, field)), each) for each, row in enumerate(rows, place) if field)
        self._database.executemany('INSERT OR IGNORE INTO names VALUES (?, ?, NULL)', values)

    def add_addresses(self, addresses: Sequence[str | None], place: int, run_id: str) -> list[Earlier | None]:
        """Add the addresses of a run's rows, and return for each the row that had it before."""
        keys = [hash(each) if each else None for each in addresses]
        found = {key: Earlier(*rest) for key, *rest in self._select('names', keys)}
        new = sorted({key for key in keys if key is not None} - found.keys())
        self._database.executemany('INSERT INTO names VALUES (?, ?, ?)', ((key, place, run_id) for key in new))
        return [found.get(key) for key in keys]

    def are_new(self, rows: Sequence[Json]) -> list[bool]:
        """Add rows, and return for each whether it is the first with its values in the `uniqueBy` fields."""
        if not self._unique_by:
            return [True] * len(rows)
        keys = [self._combination(row) for row in rows]
        seen = {key for (key,) in self._select('combinations', keys)}
        new = sorted({key for key in keys if key is not None} - seen)
        self._database.executemany('INSERT INTO combinations VALUES (?)', zip(new))
        answers = []
        for key in keys:
            answers.append(key is None or key not in seen)
            seen.add(key)
        return answers

    def _combination(self, row: Json) -> int | None:
        values = [value_at(row, field) for field in self._unique_by]
        if values.count(None) == len(values):
            return None
        return hash(tuple(each if isinstance(each, str) else (json.dumps(each, sort_keys=True),) for each in values))

    def _select(self, table: str, keys: Sequence[int | None]) -> list[Any]:
        query = f'SELECT * FROM {table} WHERE key IN (SELECT value FROM json_each(?))'  # noqa: S608 - our own names
        return self._database.execute(query, [json.dumps(keys)]).fetchall()
