"""Finds items by their names. The index is kept on disk, so memory does not grow with their number."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..scratch import ScratchDatabase, execute_for
from .names import normalised

PADDING = -1
"""The position of a padding item, which only brings a run's input up to its minimum size."""


class Match(NamedTuple):
    """The items that have a name. There can be several, since a list can repeat an item."""

    positions: list[int]
    is_exact: bool


class ItemIndex:
    """Indexes some items by their names. Each is known by its position among them."""

    def __init__(self) -> None:
        self.size = 0
        self.has_names = False
        self._database = ScratchDatabase(
            'CREATE TABLE items (normalised INT, position INT, exact INT, PRIMARY KEY (normalised, position)) '
            'WITHOUT ROWID;'
            'CREATE TABLE bodies (position INTEGER PRIMARY KEY, body BLOB)'
        )

    def add(self, names: Sequence[str | None], bodies: Sequence[bytes] = ()) -> None:
        """Add the next items. One without a name only takes up its position."""
        self._insert((position, name) for position, name in enumerate(names, self.size) if name)
        self._database.executemany('INSERT INTO bodies VALUES (?, ?)', enumerate(bodies, self.size))
        self.size += len(names)
        self.has_names = self.has_names or any(names)

    def add_padding(self, names: Iterable[str | None]) -> None:
        self._insert((PADDING, name) for name in names if name)

    def body(self, position: int) -> bytes:
        return bytes(self._database.execute('SELECT body FROM bodies WHERE position = ?', [position]).fetchone()[0])

    def count_names(self) -> int:
        """Return how many different items there are."""
        return int(
            self._database.execute('SELECT count(DISTINCT normalised) FROM items WHERE position >= 0').fetchone()[0]
        )

    def has_duplicate_names(self) -> bool:
        """Return whether several items have the same name."""
        return bool(self._database.execute('SELECT 1 FROM items GROUP BY normalised HAVING count(*) > 1').fetchone())

    def find(self, names: Sequence[str | None]) -> list[Match | None]:
        """Return the items that each name stands for: those spelt exactly so, or else those equal once normalised."""
        keys = {name: hash(normalised(name)) for name in set(names) if name}
        found = defaultdict[int, list[tuple[int, int]]](list)
        query = 'SELECT normalised, position, exact FROM items WHERE normalised IN (SELECT value FROM json_each(?))'
        for key, position, exact in self._database.execute(query, [json.dumps(list(keys.values()))]):
            found[key].append((position, exact))
        matches: dict[str | None, Match] = {}
        for name, key in keys.items():
            if near := found.get(key):
                same = [position for position, exact in near if exact == hash(name)]
                positions = same or [position for position, _ in near]
                without_padding = [position for position in positions if position != PADDING]
                matches[name] = Match(without_padding or positions, bool(same))
        return [matches.get(name) for name in names]

    def _insert(self, items: Iterable[tuple[int, str]]) -> None:
        keys = sorted((hash(normalised(name)), position, hash(name)) for position, name in items)
        execute_for(self._database, 'INSERT OR IGNORE INTO items VALUES {}', keys)
