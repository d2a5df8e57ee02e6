"""Joins a job's rows to its list, as a pandas table."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..apify_api.bodies import parse_object
from ..apify_api.runs import Json
from ..errors import JobError
from ..reports import left_out
from ..rows.links import is_next_page
from ..sources import Item, Request, SkippedRow
from ..sources.urls import as_url
from ..store.queries import Entry, StoreReader
from ..store.schema import STATES
from .formats.json_rows import parse_row
from .item_rows import RowsByItem

ERROR = 'error'
EXACT_FLOAT_MAX = 2**53


@dataclass(frozen=True)
class GivenTable:
    """A list that was given as a table, whose columns keep their names and types in the result."""

    table: Any
    """A data frame of pandas or Polars."""
    read: Callable[[], Iterator[Request | SkippedRow]]
    """Reads the table as the job did."""


class _Line(NamedTuple):
    """A row of the resulting table."""

    entry: Entry | None
    name: str | None
    row: Json
    error: str | None = None
    position: int | None = None
    """The index in the list of the row's item, or of the item whose next page it is. None for any other link."""


def to_pandas(store: StoreReader, rows: RowsByItem, given: GivenTable | None) -> Any:
    try:
        import pandas as pd  # noqa: PLC0415 - only this needs it
    except ImportError:
        raise JobError('to_pandas needs pandas: run pip install pandas') from None

    lines, name_field = list(_lines(store, rows)), store.facts.name_field
    if given:
        lines, own = _beside_table(pd, lines, given)
    else:
        lines.sort(key=_order)
        own = _frame(pd, [(line.entry and parse_object(line.entry.request).get('userData')) or {} for line in lines])
        own = own.rename(columns={name_field: f'{name_field}_list'})
        own.insert(0, name_field, [line.name for line in lines])
    scraped = _frame(pd, [line.row for line in lines])
    for field in [field for field in scraped.columns if field == 'input' or field in own.columns]:
        if all(line.row.get(field, line.name) == line.name for line in lines):
            del scraped[field]
    own = own.rename(columns={ERROR: f'{ERROR}_list'})
    scraped = scraped.rename(columns={name: f'{name}_scraped' for name in (*own.columns, ERROR)})
    return pd.concat([own, scraped], axis=1).assign(**{ERROR: pd.Series([line.error for line in lines], dtype=object)})


def _frame(pd: Any, rows: list[Json]) -> Any:
    """Return rows as a table. pandas makes floats of whole numbers with missing values, which would round a long id."""
    frame = pd.DataFrame(rows, index=range(len(rows)))
    for name in frame.columns:
        if frame[name].dtype.kind == 'f' and frame[name].abs().max() >= EXACT_FLOAT_MAX:
            frame[name] = pd.Series([row.get(name) for row in rows], dtype=object)
    return frame


def _order(line: _Line) -> float:
    return math.inf if line.position is None else line.position


def _lines(store: StoreReader, rows: RowsByItem) -> Iterator[_Line]:
    """Yield the rows of each item, and then those that cannot be matched to one."""
    positions: dict[int | None, int] = {}
    for entry in store.entries(*STATES, 'disallowed'):
        if entry.parent_id is None and not entry.depth:
            positions[entry.id] = entry.number
        elif entry.parent_id in positions and is_next_page(parse_object(entry.request)):
            positions[entry.id] = positions[entry.parent_id]
        name, error = store.name_in(entry.request), _error_of(entry)
        own = list(map(parse_row, rows.of(entry.id, entry.rows_at, entry.rows_bytes).splitlines()))
        needs_empty_row = not own and (error or not entry.depth)
        for row in [{}] if needs_empty_row else own:
            yield _Line(entry, name, row, error, positions.get(entry.id))
    yield from (_Line(None, None, parse_row(line)) for line in rows.without_item())


def _error_of(entry: Entry) -> str | None:
    if entry.state == 'disallowed':
        return left_out.reason_of(entry.state)
    if entry.state in ('done', 'unchecked'):
        return None
    return entry.error.reason if entry.error else 'the job stopped before it was run'


def _beside_table(pd: Any, lines: list[_Line], given: GivenTable) -> tuple[list[_Line], Any]:
    """Add the table's skipped rows. Return all lines in order, and the table's cells for each."""
    table = given.table if isinstance(given.table, pd.DataFrame) else _frame(pd, given.table.to_dicts())
    positions, first, skipped = [], '', []
    for each in given.read():
        if isinstance(each, Item):
            positions.append(each.line - 1)
            first = first or str(each.get('url') or each.get('text'))
        elif isinstance(each, SkippedRow):
            skipped.append(_Line(None, None, {}, each.reason, each.line - 1))
    lines = [line if line.position is None else line._replace(position=positions[line.position]) for line in lines]
    lines = sorted(lines + skipped, key=_order)
    wanted = [-1 if line.position is None else line.position for line in lines]
    if -1 in wanted:  # The cells of links are empty, and pandas would make floats of whole numbers.
        table = table.astype({name: 'Int64' for name, kind in table.dtypes.items() if kind == 'int64'})
    own = table.reset_index(drop=True).reindex(wanted).reset_index(drop=True)
    if found := [index for index, line in enumerate(lines) if line.entry and line.position is None]:
        cells = table.iloc[positions[0]].items()
        column = next((name for name, cell in cells if first in (str(cell), as_url(cell))), 'url')
        own[column] = own[column].astype(object) if column in own else None
        own.loc[found, column] = [lines[index].name for index in found]
    return lines, own
