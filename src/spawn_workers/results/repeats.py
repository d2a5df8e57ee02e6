"""Finds the rows of a job that a result file has already, and those that it has lost."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..apify_api.runs import Json
from ..rows.names import has_fields, name_at, repeats_among, value_at
from .formats import export
from .formats.json_rows import RowsToWrite, lines, parse_row
from .formats.tables import text_at

_ItemKey = tuple[str, int]
"""The name in a row, and a hash of the list's columns that are attached to it."""


class Known(NamedTuple):
    """What is known of the names in rows."""

    is_finished: Callable[[str], bool]
    shared: Collection[int]
    """The hashes of the URLs under which the job has run further pages, whose rows the file's do not stand for."""


def find_repeats(
    path: Path, rows: RowsToWrite, match_field: str | None, unique_by: Sequence[str], known: Known
) -> set[int]:
    """Return the numbers of the rows that another job has put in the file, by their names or their unique values."""
    if not export.has_content(path):
        return set()
    repeats = _by_name(path, rows, match_field, known) if match_field else set()
    if unique_by:
        repeats |= _by_values(path, rows, unique_by)
    return repeats


def _by_name(path: Path, rows: RowsToWrite, field: str, known: Known) -> set[int]:
    """Find repeats by the item that rows name. All rows of a finished item are repeats, and others are compared."""
    fields, columns = _fields_of(rows)

    def item_of(row: Json) -> _ItemKey:
        return name_at(row, field) or '', hash(tuple(text_at(row, each, rows.item_field) for each in columns))

    def content(row: Json) -> int:
        return hash((item_of(row), *(text_at(row, each, None) for each in fields)))

    numbers = defaultdict[_ItemKey, list[int]](list)
    for number, line in rows.numbered():
        numbers[item_of(parse_row(line))].append(number)
    for each in set(map(item_of, _earlier(rows))) & numbers.keys():
        if not known.is_finished(each[0]):  # The job itself has left out the rows that it added before it was stopped.
            del numbers[each]
    counts, contents = Counter[_ItemKey](), set[int]()
    for row in _valid_rows(path, rows.required):
        if (each := item_of(row))[0] and each in numbers:
            counts[each] += 1
            contents.add(content(row))
    equal = {number for number, line in rows.numbered() if content(parse_row(line)) in contents} if contents else ()
    repeats = set[int]()
    for each, count in counts.items():
        own = numbers[each]
        if hash(each[0]) in known.shared:
            repeats.update(number for number in own if number in equal)
        else:
            repeats.update(
                own if known.is_finished(each[0]) else repeats_among(own, [number in equal for number in own], count)
            )
    return repeats


def _fields_of(rows: RowsToWrite) -> tuple[set[str], set[str]]:
    """Return the rows' own fields, and those in which the list's columns are attached."""
    fields, columns = set[str](), set[str]()
    for row in map(parse_row, rows):
        fields.update(row.keys() - {rows.item_field})
        if rows.item_field and isinstance(user_data := value_at(row, f'{rows.item_field}.userData'), dict):
            columns.update(f'{rows.item_field}.userData.{name}' for name in user_data)
    return fields, columns


def _by_values(path: Path, rows: RowsToWrite, unique_by: Sequence[str]) -> set[int]:
    is_table = export.is_table(path)

    def values(row: Json) -> int:
        if is_table:
            return hash(tuple(text_at(row, field, rows.item_field) for field in unique_by))
        return hash(json.dumps([value_at(row, field) for field in unique_by], sort_keys=True))

    parsed = ((number, parse_row(line)) for number, line in rows.numbered())
    new = {number: values(row) for number, row in parsed if any(value_at(row, each) is not None for each in unique_by)}
    known = set(new.values()).intersection(map(values, _valid_rows(path, rows.required)))
    return {number for number, each in new.items() if each in known}


def _valid_rows(path: Path, required: Sequence[str]) -> Iterator[Json]:
    return (row for row in export.read_rows(path) if has_fields(row, required))


def find_lost(path: Path, rows: RowsToWrite, match_field: str) -> set[int]:
    """Return the numbers of the rows that the job has added before, and whose name is no longer in the file."""
    lost = {hash(name) for row in _earlier(rows) if (name := name_at(row, match_field))}
    lost.difference_update(hash(name_at(row, match_field)) for row in export.read_rows(path))
    return {number for number, row in enumerate(_earlier(rows)) if hash(name_at(row, match_field)) in lost}


def _earlier(rows: RowsToWrite) -> Iterator[Json]:
    return map(parse_row, islice(lines(rows.path), rows.first))
