"""Joins a job's rows to its list, as a pandas table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..apify_api.bodies import parse_object
from ..apify_api.runs import Json
from ..errors import JobError
from ..reports import left_out
from ..rows.index import ItemIndex
from ..rows.names import name_at
from ..sources import Item, Request, SkippedRow
from ..sources.urls import as_url
from ..store.queries import Entry, StoreReader
from ..store.schema import STATES
from .formats.json_rows import parse_row

ERROR = 'error'


@dataclass(frozen=True)
class GivenTable:
    """A list that was given as a table, whose columns keep their names and types in the result."""

    table: Any
    """Of pandas or Polars."""
    read: Callable[[], Iterator[Request | SkippedRow]]
    """Reads it as the job did."""


class _Line(NamedTuple):
    """A row of the table to be."""

    entry: Entry | None
    row: Json
    error: str | None = None
    position: int | None = None
    """In the given table."""


def to_pandas(store: StoreReader, rows_file: Path | None, match_field: str | None, given: GivenTable | None) -> Any:
    try:
        import pandas as pd  # noqa: PLC0415 - only this needs it
    except ImportError:
        raise JobError('to_pandas needs pandas: run pip install pandas') from None

    lines = list(_lines(store, rows_file, match_field))
    names = [line.entry and store.name_in(line.entry.request) for line in lines]
    if given:
        lines, names, own = _beside_table(pd, lines, names, given)
    else:
        items = (parse_object(line.entry.request) if line.entry else {} for line in lines)
        own = pd.DataFrame([item.get('userData') or {} for item in items], index=range(len(lines)))
        own = own.rename(columns={store.facts.name_field: f'{store.facts.name_field}_list'})
        own.insert(0, store.facts.name_field, names)
    scraped = pd.DataFrame([line.row for line in lines], index=own.index)
    for field in [field for field in scraped.columns if field == 'input' or field in own.columns]:
        if all(line.row.get(field, name) == name for line, name in zip(lines, names, strict=True)):
            del scraped[field]
    own = own.rename(columns={ERROR: f'{ERROR}_list'})
    scraped = scraped.rename(columns={name: f'{name}_scraped' for name in (*own.columns, ERROR)})
    return pd.concat([own, scraped], axis=1).assign(**{ERROR: pd.Series([line.error for line in lines], dtype=object)})


def _lines(store: StoreReader, rows_file: Path | None, match_field: str | None) -> Iterator[_Line]:
    """Yield the rows in the order of their items. Those that cannot be tied to one come last."""
    entries = list(store.entries(*STATES, 'disallowed'))
    rows = _rows_by_item(store, entries, rows_file, match_field)
    for place, entry in enumerate(entries):
        error = _error_of(entry)
        yield from (_Line(entry, row, error) for row in rows.get(place) or [{}] * bool(error or not entry.depth))
    yield from (_Line(None, row) for row in rows.get(None, ()))


def _error_of(entry: Entry) -> str | None:
    if entry.state == 'disallowed':
        return left_out.reason_of(entry.state)
    if entry.state in ('done', 'unchecked'):
        return None
    return entry.error.reason if entry.error else 'the job stopped before it was run'


def _rows_by_item(
    store: StoreReader, entries: list[Entry], rows_file: Path | None, match_field: str | None
) -> dict[int | None, list[Json]]:
    """The pool knows where each item's rows lie. Other rows are tied to items by the field that names them."""
    starts = {each.rows_at: place for place, each in enumerate(entries) if each.rows_bytes and each.run_id is not None}
    rows, others = defaultdict[int | None, list[Json]](list), list[Json]()
    place, position, stop = 0, 0, 0
    for line in _read(rows_file):
        if position in starts:
            stop = position + (entries[place := starts[position]].rows_bytes or 0)
        (rows[place] if position < stop else others).append(parse_row(line))
        position += len(line)
    if others:
        (index := ItemIndex()).add([store.name_in(each.request) for each in entries])
        for row, match in zip(
            others, index.find([name_at(row, match_field or 'input') for row in others]), strict=True
        ):
            rows[match.places[0] if match else None].append(row)
    return rows


def _read(path: Path | None) -> Iterable[bytes]:
    if path and path.exists():
        with path.open('rb') as file:
            yield from file


def _beside_table(
    pd: Any, lines: list[_Line], names: list[str | None], given: GivenTable
) -> tuple[list[_Line], list[str | None], Any]:
    """Put in the table's rows that were no items. Return the lines, their names, and the table's cells for each."""
    table = given.table if isinstance(given.table, pd.DataFrame) else pd.DataFrame(given.table.to_dict(as_series=False))
    positions, first, named = [], '', list[tuple[_Line, str | None]]()
    for each in given.read():
        if isinstance(each, Item):
            positions.append(each.line - 1)
            first = first or str(each.get('url') or each.get('text'))
        elif isinstance(each, SkippedRow):
            named.append((_Line(None, {}, each.reason, each.line - 1), None))
    for line, name in zip(lines, names, strict=True):
        named.append(
            (
                line._replace(position=positions[line.entry.number]) if line.entry and not line.entry.depth else line,
                name,
            )
        )
    named.sort(key=lambda each: len(table) if each[0].position is None else each[0].position)
    cells = table.iloc[positions[0]]
    positions = [-1 if line.position is None else line.position for line, _ in named]
    own = table.reset_index(drop=True).reindex(positions).reset_index(drop=True)
    if found := [place for place, (line, _) in enumerate(named) if line.entry and line.position is None]:
        column = next((name for name, cell in cells.items() if first in (str(cell), as_url(cell))), 'url')
        own[column] = own[column].astype(object) if column in own else None
        own.loc[found, column] = [named[place][1] for place in found]
    return [line for line, _ in named], [name for _, name in named], own
