"""Remembers the rows that the output has, on disk, so that none is delivered a second time."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...apify_api.runs import Json
from ...rows.names import error_in, is_error_row, name_at
from ...scratch import ScratchDatabase


def address_of(row: Json, field: str | None) -> str:
    """Return the key by which a repeat of a row is recognised: the address that it names, or else its content."""
    if is_error_row(row):
        return f'#error {name_at(row, "#debug.url") or name_at(row, field or "url") or error_in(row)}'
    return name_at(row, field or 'url') or repr(row)


class Earlier(NamedTuple):
    """The first row in the output that has some address."""

    offset: int
    """Its approximate offset: the output's length before its push."""
    run_id: str | None
    """None if an earlier process delivered it."""


class OutputIndex:
    """Indexes the output's rows by their addresses, and by their content where that is needed.

    The keys are hashes that hold only in this process, so this is no part of the store, and is rebuilt after a restart.
    """

    def __init__(self) -> None:
        self._database = ScratchDatabase('CREATE TABLE names (key INTEGER PRIMARY KEY, offset INTEGER, run TEXT)')

    def add_earlier(self, keys: Iterable[int], offset: int) -> None:
        """Add the keys of rows that are in the output, the first at `offset`."""
        values = sorted((key, each) for each, key in enumerate(keys, offset))
        self._database.executemany('INSERT OR IGNORE INTO names VALUES (?, ?, NULL)', values)

    def has(self, key: int, before: int) -> bool:
        return bool(
            self._database.execute('SELECT 1 FROM names WHERE key = ? AND offset < ?', [key, before]).fetchone()
        )

    def add_addresses(self, addresses: Sequence[str | None], offset: int, run_id: str) -> list[Earlier | None]:
        """Add the addresses of a run's rows, and return for each the row that had it before."""
        keys = [hash(each) if each else None for each in addresses]
        query = 'SELECT * FROM names WHERE key IN (SELECT value FROM json_each(?))'
        found = {key: Earlier(*rest) for key, *rest in self._database.execute(query, [json.dumps(keys)])}
        new = sorted({key for key in keys if key is not None} - found.keys())
        self._database.executemany('INSERT INTO names VALUES (?, ?, ?)', ((key, offset, run_id) for key in new))
        return [found.get(key) for key in keys]
