"""Finds the rows of a job that a result file has already, and those that it has lost."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ..api.runs import Json
from ..items.names import name_at, value_at
from . import export
from .json_rows import NewRows, lines, parse_row
from .tables import text_at


def find_repeats(path: Path, rows: NewRows, match_field: str | None, unique_by: Sequence[str]) -> set[int]:
    """Return the numbers of the rows whose name another job has put in the file, or whose unique values are there."""
    if not (export.has_content(path) and (match_field or unique_by)):
        return set()
    is_table = export.is_table(path)

    def name(row: Json) -> int | None:
        return hash(text) if match_field and (text := name_at(row, match_field)) else None

    def combination(row: Json) -> int:
        if is_table:
            return hash(tuple(text_at(row, field, rows.item_field) for field in unique_by))
        return hash((json.dumps([value_at(row, field) for field in unique_by], sort_keys=True),))

    def keys(row: Json) -> set[int]:
        has_values = any(value_at(row, field) is not None for field in unique_by)
        return {key for key in (name(row), combination(row) if has_values else None) if key is not None}

    new = {key for row in map(parse_row, rows) for key in keys(row)}
    # A job that was stopped may have more rows for an item than those that it added then.
    new -= set(map(name, _earlier(rows)))
    known = {key for row in export.read_rows(path) for key in (name(row), combination(row)) if key in new}
    return {number for number, row in rows.numbered() if known and not known.isdisjoint(keys(parse_row(row)))}


def find_lost(path: Path, rows: NewRows, match_field: str) -> set[int]:
    """Return the numbers of the rows that the job has added before, and whose name is no longer in the file."""
    lost = {hash(name) for row in _earlier(rows) if (name := name_at(row, match_field))}
    lost.difference_update(hash(name_at(row, match_field)) for row in export.read_rows(path))
    return {number for number, row in enumerate(_earlier(rows)) if hash(name_at(row, match_field)) in lost}


def _earlier(rows: NewRows) -> Iterator[Json]:
    return map(parse_row, islice(lines(rows.path), rows.first))
