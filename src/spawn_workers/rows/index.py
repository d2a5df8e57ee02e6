"""Finds items by their names. They are kept on disk, so memory does not grow with their number."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..scratch import ScratchDatabase, execute_for
from .names import normalised

PADDING = -1
"""The place of an item that only filled an input."""


class Match(NamedTuple):
    """The items that have a name. There can be several, since a list can repeat an item."""

    places: list[int]
    is_exact: bool


class ItemIndex:
    """Indexes some items by their names. Each is known by its place among them."""

    def __init__(self) -> None:
        self.size = 0
        self.has_names = False
        self._database = ScratchDatabase(
            'CREATE TABLE items (loose INT, place INT, exact INT, PRIMARY KEY (loose, place)) WITHOUT ROWID;'
            'CREATE TABLE bodies (place INTEGER PRIMARY KEY, body BLOB)'
        )

    def add(self, names: Sequence[str | None], bodies: Sequence[bytes] = ()) -> None:
        """Add the next items. One without a name only takes up its place."""
        self._insert((place, name) for place, name in enumerate(names, self.size) if name)
        self._database.executemany('INSERT INTO bodies VALUES (?, ?)', enumerate(bodies, self.size))
        self.size += len(names)
        self.has_names = self.has_names or any(names)

    def add_padding(self, names: Iterable[str | None]) -> None:
        self._insert((PADDING, name) for name in names if name)

    def body(self, place: int) -> bytes:
        return bytes(self._database.execute('SELECT body FROM bodies WHERE place = ?', [place]).fetchone()[0])

    def count_names(self) -> int:
        """Return how many different items there are."""
        return int(self._database.execute('SELECT count(DISTINCT loose) FROM items WHERE place >= 0').fetchone()[0])

    def has_duplicate_names(self) -> bool:
        """Return whether several items have the same name."""
        return bool(self._database.execute('SELECT 1 FROM items GROUP BY loose HAVING count(*) > 1').fetchone())

    def find(self, names: Sequence[str | None]) -> list[Match | None]:
        """Return the items that each name stands for: those spelt just so, or else those spelt nearly so."""
        keys = {name: hash(normalised(name)) for name in set(names) if name}
        found = defaultdict[int, list[tuple[int, int]]](list)
        query = 'SELECT loose, place, exact FROM items WHERE loose IN (SELECT value FROM json_each(?))'
        for key, place, exact in self._database.execute(query, [json.dumps(list(keys.values()))]):
            found[key].append((place, exact))
        matches: dict[str | None, Match] = {}
        for name, key in keys.items():
            if near := found.get(key):
                same = [place for place, exact in near if exact == hash(name)]
                places = same or [place for place, _ in near]
                matches[name] = Match(places[places[0] == PADDING :] or places, bool(same))
        return [matches.get(name) for name in names]

    def _insert(self, items: Iterable[tuple[int, str]]) -> None:
        keys = sorted((hash(normalised(name)), place, hash(name)) for place, name in items)
        execute_for(self._database, 'INSERT OR IGNORE INTO items VALUES {}', keys)
