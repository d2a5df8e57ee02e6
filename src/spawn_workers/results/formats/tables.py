"""Lays rows out as a table's columns and cells, for CSV, xlsx and Parquet, and reads them back."""

import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ...apify_api.runs import Json
from ...rows.names import value_at
from .json_rows import RowsToWrite

NESTING_MAX = 4
"""How deep a setting such as `matchField` can reach into a cell that holds JSON."""

_BATCH_BYTES_MIN, _BATCH_BYTES_PER_COLUMN, _BATCH_BYTES_MAX = 2**14, 2**10, 2**22
"""How much JSON is laid out at a time. A small batch stays in the CPU's cache, but pays for each column."""
_BYTES_PER_CELL = 8
"""What a cell takes in memory even if it is empty."""
_WHOLE_FLOAT = re.compile(r'-?[0-9]+\.0')
json_text = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Changes(NamedTuple):
    """How a file's cells differ from the rows' values."""

    escaped_cells: int = 0
    """How many cells got an apostrophe, so that a spreadsheet does not take them for formulas."""
    cut_cells: Sequence[str] = ()
    """Each cell that was too long, as in `B17 (description)`."""


class Table:
    """Rows that are added under a table's columns. Their new fields become further columns."""

    def __init__(self, old_columns: Sequence[str], rows: RowsToWrite, encode_name: Callable[[str], str] = str) -> None:
        """`encode_name` returns a field's name as the format can hold it."""
        self._rows = rows
        own, item_fields = self._fields()
        old = set(old_columns)
        self._titles = {
            name: long_name if (long_name := f'{rows.item_field}.{name}') in old or name in own else name
            for name in item_fields
        }
        names = {encode_name(name): name for name in (*own, *self._titles.values())}
        self.columns = [*old_columns, *(column for column in names if column not in old)]
        self._names = [names.get(column, column) for column in self.columns]

    def batches(self, size: int | None = None) -> Iterator[list[list[Any]]]:
        """Yield some rows at a time, as the values of each column. A table without columns gives one of None."""
        size = size or min(_BATCH_BYTES_MIN + _BATCH_BYTES_PER_COLUMN * len(self.columns), _BATCH_BYTES_MAX)
        step = size // (_BYTES_PER_CELL * len(self.columns) + 1) + 1
        for batch in self._rows.batches(size):
            for start in range(0, len(batch), step):
                rows = batch[start : start + step]
                if self._rows.item_field:
                    rows = [self._titled(item) | row for row, item in zip(rows, self._take_items(rows), strict=True)]
                yield [[row.get(name) for row in rows] for name in self._names] or [[None] * len(rows)]

    def _fields(self) -> tuple[Json, Json]:
        """Return the fields of the rows and those of their items, as keys in the order of their first use."""
        own: Json = {}
        item_fields: Json = {}
        for rows in self._rows.batches(_BATCH_BYTES_MIN):
            for fields, found in ((item_fields, self._take_items(rows)), (own, rows)):
                if not set().union(*found) <= fields.keys():
                    fields.update(dict.fromkeys(itertools.chain.from_iterable(found)))
        return own, item_fields

    def _take_items(self, rows: list[Json]) -> list[Json]:
        """Remove each row's item, and return the list's own columns from it."""
        field = self._rows.item_field
        return [_item_columns(row.pop(field, None), field) for row in rows] if field else []

    def _titled(self, item: Json) -> Json:
        return {self._titles[name]: value for name, value in item.items()}


def cell_text(value: Any) -> str:
    """Return a value as a cell shows it."""
    if value is None or isinstance(value, str):
        return value or ''
    if isinstance(value, bool | dict | list):
        return json_text(value)
    return str(value)


def cell_texts(values: Sequence[Any]) -> list[str]:
    """Return `cell_text` of each value. Nested ones are encoded in one call, which is much faster."""
    if set(map(type, values)) <= {list, dict}:
        separated = itertools.chain.from_iterable(zip(values, itertools.repeat('\0')))
        texts = json_text(list(separated)[:-1])[1:-1].split(', "\\u0000", ')
        if len(texts) == len(values):  # Otherwise a value has the separator in it.
            return texts
    return list(map(cell_text, values))


def as_row(columns: Sequence[str], cells: Sequence[str]) -> Json:
    """Return a record as a row of texts. A cell that holds a JSON object also gives its fields, as `cell.field`."""
    if any(cells[len(columns) :]):
        raise ValueError('a row has more cells than the header')
    row = {name: text for name, text in zip(columns, cells, strict=False) if text}
    nested: Json = {}
    for name, text in row.items():
        if text.startswith('{'):
            with suppress(ValueError, RecursionError):
                nested |= _nested_fields(name, json.loads(text), NESTING_MAX)
    return nested | row


def text_at(row: Json, field: str, item_field: str | None) -> str:
    """Return the text of a field, in a row that is yet to be written or that was read back."""
    value = value_at(row, field)
    if value is None and item_field and item_field not in row and field.startswith(f'{item_field}.'):
        name = field.removeprefix(f'{item_field}.').removeprefix('userData.')
        value = row.get(f'{item_field}.{name}', row.get(name))
    return cell_text(value)


def comparable_at(row: Json, field: str, item_field: str | None) -> str:
    """Return a field's text, which is equal for values that a table cannot tell apart, such as 7, 7.0 and "7"."""
    text = text_at(row, field, item_field)
    return text.removesuffix('.0') if _WHOLE_FLOAT.fullmatch(text) else text


def _nested_fields(name: str, value: Any, depth: int) -> Json:
    fields: Json = {}
    for key, inner in value.items() if depth and isinstance(value, dict) else ():
        fields |= {f'{name}.{key}': cell_text(inner)} | _nested_fields(f'{name}.{key}', inner, depth - 1)
    return fields


def _item_columns(item: Any, field: str) -> Json:
    """Return the list's own columns from an item that is attached to a row under `field`."""
    if not isinstance(item, dict):
        return {} if item is None else {field: item}
    if not isinstance(user_data := item.get('userData'), dict):
        return item
    own = {name: value for name, value in item.items() if name != 'userData'}
    return own | {f'userData.{name}' if name in own else name: value for name, value in user_data.items()}
