"""Matches rows to the items that they name. The items are kept on disk, so memory does not grow with their number."""

import itertools
import json
import re
import sqlite3
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..api.runs import Json
from ..core.events import Tally
from ..core.leftovers import BLANK, GAVE_UP, HAS_ROW, NO_ROW

SAMPLE_ROWS = 1000
DEPTH_MAX = 4
MATCH_SHARE_LEAST = 0.2
"""A field names the items if it does so in this share of the rows, or for this share of the items."""
PROVEN_MAX = 16
REASONS_MAX = 50_000
CACHE_KIB = 2000
PADDING = -1
"""The position of an item that only filled an input."""

_URL_PARTS = re.compile(r'https?://(?:www\.)?([^/?#]*)([^?#]*?)/*([?#].*)?', re.IGNORECASE | re.DOTALL)
_INPUT_NAME = re.compile(r'input|request|start|original|search|query|^#debug\.url$', re.IGNORECASE)


def open_scratch_database(*statements: str) -> sqlite3.Connection:
    """Open a database in a temporary file, which goes when it is closed."""
    database = sqlite3.connect('', isolation_level=None, check_same_thread=False)  # Any thread may collect it.
    for statement in (f'PRAGMA cache_size = -{CACHE_KIB}', 'PRAGMA journal_mode = OFF', *statements, 'BEGIN'):
        database.execute(statement)
    return database


def loose(name: str) -> str:
    """Return a name without what redirects and crawlers change: the scheme, www., a last slash, percent-encoding."""
    if not (parts := _URL_PARTS.fullmatch(name)):
        return name.strip()
    text = f'{parts[1].lower()}{parts[2]}{parts[3] or ""}'
    return unquote(text) if '%' in text else text


def value_at(row: Json, field: str) -> Any:
    """Return a row's value in a field, in whose name dots stand for nesting."""
    if field in row or '.' not in field:
        return row.get(field)
    value: Any = row
    for key in field.split('.'):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def name_at(row: Json, field: str) -> str | None:
    return _as_name(value_at(row, field))


def _as_name(value: Any) -> str | None:
    return value or None if isinstance(value, str) else str(value) if type(value) is int else None


def names_in(row: Json, prefix: str = '') -> Iterator[tuple[str, str]]:
    """Yield each field of a row that could name an item, with its value."""
    for key, value in row.items():
        if isinstance(value, dict) and prefix.count('.') + 1 < DEPTH_MAX:
            yield from names_in(value, f'{prefix}{key}.')
        elif key.isprintable() and (name := _as_name(value)):
            yield prefix + key, name


def is_error_row(row: Json) -> bool:
    return row.get('#error') is True


class Match(NamedTuple):
    """The items that a name stands for. A list can repeat itself."""

    positions: list[int]
    is_exact: bool


class Receipts:
    """The items at some positions, and which of them rows have named."""

    def __init__(self, start: int) -> None:
        self.start, self.marks = start, bytearray()
        self.reasons: dict[int, str] = {}
        self.rows = self.nameless_rows = self.strays = 0
        self.has_names = self.has_repeats = False
        self._database = open_scratch_database(
            'CREATE TABLE items (loose INTEGER, position INTEGER, exact INTEGER, PRIMARY KEY (loose, position)) '
            'WITHOUT ROWID',
            'CREATE TABLE bodies (position INTEGER PRIMARY KEY, body BLOB)',
        )
        weakref.finalize(self, self._database.close)

    # The items

    def add(self, names: Sequence[str | None], bodies: Sequence[bytes] = ()) -> None:
        """Add the next items. None stands for a position with no item, and '' for an item with no name."""
        first = self.start + len(self.marks)
        self.marks += bytes(BLANK if name is None else NO_ROW for name in names)
        self._insert((position, name) for position, name in enumerate(names, first) if name)
        self._database.executemany('INSERT INTO bodies VALUES (?, ?)', enumerate(bodies, first))
        self.has_names = self.has_names or any(names)

    def add_padding(self, names: Iterable[str | None]) -> None:
        self._insert((PADDING, name) for name in names if name)

    def _insert(self, items: Iterable[tuple[int, str]]) -> None:
        keys = sorted((hash(loose(name)), position, hash(name)) for position, name in items)
        self._database.executemany('INSERT OR IGNORE INTO items VALUES (?, ?, ?)', keys)

    def body(self, position: int) -> bytes:
        return bytes(self._database.execute('SELECT body FROM bodies WHERE position = ?', [position]).fetchone()[0])

    def find(self, names: Sequence[str | None]) -> list[Match | None]:
        """Return the items that each name stands for: those spelt just so, or else those spelt nearly so."""
        keys = [hash(loose(name)) if name else 0 for name in names]
        found = defaultdict[int, list[tuple[int, int]]](list)
        query = 'SELECT loose, position, exact FROM items WHERE loose IN (SELECT value FROM json_each(?))'
        for key, position, exact in self._database.execute(query, [json.dumps(keys)]):
            found[key].append((position, exact))
        matches: dict[str | None, Match | None] = {None: None}
        for name, key in zip(names, keys, strict=True):
            if name not in matches:
                near, own = found.get(key, ()), hash(name)
                same = [position for position, exact in near if exact == own]
                positions = same or [position for position, _ in near]
                matches[name] = Match(positions[positions[0] == PADDING :] or positions, bool(same)) if near else None
        return [matches[name] for name in names]

    # The rows

    def find_field(self, rows: Sequence[Json], share_least: float = MATCH_SHARE_LEAST) -> str | None:
        """Return the field whose values are these items, if the rows have one."""
        rows = [row for row in rows[:SAMPLE_ROWS] if not is_error_row(row)]
        pairs = [pair for row in rows for pair in names_in(row)]
        hits, items = Counter[str](), defaultdict[str, set[int]](set)
        for (field, _), match in zip(pairs, self.find([name for _, name in pairs]), strict=True):
            if match:
                hits[field] += 1
                items[field].add(match.positions[0])
        shares = {field: max(hits[field] / len(rows), len(items[field]) / len(self.marks)) for field in hits}
        return max(
            (field for field, share in shares.items() if share >= share_least),
            key=lambda field: (len(items[field]), bool(_INPUT_NAME.search(field)), field == 'url', hits[field]),
            default=None,
        )

    def take(self, rows: Sequence[Json], field: str) -> list[Match | None]:
        """Note rows, and return the items that each names. An error row is its item's reason, and no receipt."""
        names = [None if is_error_row(row) else name_at(row, field) for row in rows]
        matches = self.find(names)
        for place, (row, name, match) in enumerate(zip(rows, names, matches, strict=True)):
            if match:
                self._mark(match)
            elif is_error_row(row):
                matches[place] = self._take_error(row)
            else:
                self.rows += 1
                self.strays += name is not None
                self.nameless_rows += name is None
        return matches

    def _mark(self, match: Match) -> None:
        first = match.positions[0]
        if first == PADDING:
            return
        self.rows += 1
        if self.marks[first - self.start] != HAS_ROW:
            for position in match.positions:
                self.marks[position - self.start] = HAS_ROW
        elif match.is_exact and len(match.positions) == 1:
            self.has_repeats = True

    def _take_error(self, row: Json) -> Match | None:
        match = next(filter(None, self.find([name for _, name in names_in(row)])), None)
        messages = value_at(row, '#debug.errorMessages')
        reason = str(messages[-1] if isinstance(messages, list) and messages else row.get('error') or 'an error row')
        status = value_at(row, '#debug.statusCode')
        if match:
            self.give_reason(match, f'status {status}: {reason}' if type(status) is int and status >= 400 else reason)
        return match

    def give_reason(self, match: Match, reason: str) -> None:
        """Note that the worker gave up on these items, unless they have a row."""
        for position in match.positions:
            if position != PADDING and self.marks[position - self.start] in (NO_ROW, GAVE_UP):
                self.marks[position - self.start] = GAVE_UP
                if len(self.reasons) < REASONS_MAX:
                    self.reasons[position] = reason[:1000]

    def give_all_reason(self, reason: str) -> None:
        first = self.marks.find(NO_ROW)
        self.marks = self.marks.replace(bytes([NO_ROW]), bytes([GAVE_UP]))
        self.reasons[self.start + first] = reason

    def lacks_row(self, position: int) -> bool:
        return position != PADDING and self.marks[position - self.start] in (NO_ROW, GAVE_UP)

    def tally(self, rows_read: int) -> Tally:
        marks = self.marks
        items = marks.count(HAS_ROW)
        with_rows = (position for position, mark in enumerate(marks, self.start) if mark == HAS_ROW)
        return Tally(
            rows=rows_read,
            items=items,
            frontier=self.start + marks.rfind(HAS_ROW) + 1,
            has_many_rows=self.has_repeats or self.rows > len(marks) - marks.count(BLANK),
            proven=tuple(itertools.islice(with_rows, PROVEN_MAX)),
        )
