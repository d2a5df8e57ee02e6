"""Remembers the rows that the output has, on disk, so that none is delivered a second time."""

import json
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...api.runs import Json
from ...items.matching import loose, name_at, open_scratch_database, value_at


class Earlier(NamedTuple):
    """The first row in the output that has some name."""

    place: int
    """The output's length before it."""
    run_id: str | None
    """None if an earlier process delivered it."""


class OutputIndex:
    """The names of the rows, and their values in the `uniqueBy` fields. It is rebuilt after a restart."""

    def __init__(self, unique_by: Sequence[str]) -> None:
        self._unique_by = [field.strip() for field in unique_by]
        self._database = open_scratch_database(
            'CREATE TABLE names (key INTEGER PRIMARY KEY, place INTEGER, run TEXT)',
            'CREATE TABLE combinations (key INTEGER PRIMARY KEY)',
        )
        weakref.finalize(self, self._database.close)

    def add_earlier(self, rows: Sequence[Json], field: str | None, place: int) -> None:
        """Add rows that the output had when this process began, the first at `place`."""
        self.are_new(rows)
        names = [name_at(row, field) for row in rows] if field else []
        values = sorted((hash(loose(name)), each) for each, name in enumerate(names, place) if name)
        self._database.executemany('INSERT OR IGNORE INTO names VALUES (?, ?, NULL)', values)

    def add_names(self, names: Sequence[str | None], place: int, run_id: str) -> list[Earlier | None]:
        """Add the names of a run's rows, and return for each the row that had it before."""
        keys = [hash(loose(name)) if name else None for name in names]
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
