"""Finds the rows of a job that a result file has already, and those that it has lost."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from ..api.runs import Json
from ..items.names import name_at, value_at
from ..items.row_count import repeats_among
from . import export
from .json_rows import NewRows, lines, parse_row
from .tables import text_at


def find_repeats(
    path: Path, rows: NewRows, match_field: str | None, unique_by: Sequence[str], is_finished: Callable[[str], bool]
) -> set[int]:
    """Return the numbers of the rows that another job has put in the file, by their names or their unique values."""
    if not export.has_content(path):
        return set()
    repeats = _by_name(path, rows, match_field, is_finished) if match_field else set()
    return repeats | _by_values(path, rows, unique_by) if unique_by else repeats


def _by_name(path: Path, rows: NewRows, field: str, is_finished: Callable[[str], bool]) -> set[int]:
    """Find all rows of an item that a job has finished. Of any other name, the file may have only some."""
    numbers, fields = defaultdict[str | None, list[int]](list), set[str]()
    for number, line in rows.numbered():
        numbers[name_at(row := parse_row(line), field)].append(number)
        fields.update(row.keys() - {rows.item_field})
    numbers.pop(None, None)
    for name in {name_at(row, field) for row in _earlier(rows)} & numbers.keys():
        if not is_finished(name or ''):  # The job itself has left out the rows that it added before it was stopped.
            del numbers[name]

    def content(row: Json) -> int:
        return hash(tuple(text_at(row, each, None) for each in fields))

    counts, contents = Counter[str](), set[int]()
    for row in export.read_rows(path):
        if (name := name_at(row, field)) and name in numbers:
            counts[name] += 1
            contents.add(content(row))
    known = {number for number, line in rows.numbered() if contents and content(parse_row(line)) in contents}
    repeats = set[int]()
    for name, count in counts.items():
        own = numbers[name]
        repeats.update(own if is_finished(name) else repeats_among(own, [each in known for each in own], count))
    return repeats


def _by_values(path: Path, rows: NewRows, unique_by: Sequence[str]) -> set[int]:
    is_table = export.is_table(path)

    def values(row: Json) -> int:
        if is_table:
            return hash(tuple(text_at(row, field, rows.item_field) for field in unique_by))
        return hash(json.dumps([value_at(row, field) for field in unique_by], sort_keys=True))

    parsed = ((number, parse_row(line)) for number, line in rows.numbered())
    new = {number: values(row) for number, row in parsed if any(value_at(row, each) is not None for each in unique_by)}
    known = set(new.values()).intersection(map(values, export.read_rows(path)))
    return {number for number, each in new.items() if each in known}


def find_lost(path: Path, rows: NewRows, match_field: str) -> set[int]:
    """Return the numbers of the rows that the job has added before, and whose name is no longer in the file."""
    lost = {hash(name) for row in _earlier(rows) if (name := name_at(row, match_field))}
    lost.difference_update(hash(name_at(row, match_field)) for row in export.read_rows(path))
    return {number for number, row in enumerate(_earlier(rows)) if hash(name_at(row, match_field)) in lost}


def _earlier(rows: NewRows) -> Iterator[Json]:
    return map(parse_row, islice(lines(rows.path), rows.first))
