"""Writes rows as CSV that a spreadsheet opens safely, and reads them back."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from ...apify_api.runs import Json
from .json_rows import RowsToWrite
from .tables import Changes, Table, as_row, cell_text, cell_texts

CELL_CHARS_MAX = 2**25
"""The longest cell that is read, which is well over the size limit of a row."""

# Excel takes full-width signs too. Text with apostrophes of its own before a formula gets one more, to read back whole.
_FORMULA = re.compile(r"(?!-[0-9]+(?:\.[0-9]+)?\Z)'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_POSSIBLE_FORMULA = re.compile(r"\0[\s'=+\-@\uff1d\uff0b\uff0d\uff20]")
"""In cells that each follow a NUL, the start of one that `_FORMULA` might match."""


def read(path: Path) -> Iterator[Json]:
    records = _records(path)
    columns, _ = next(records, ([], ''))
    return (as_row(columns, cells) for cells, _ in records)


def write(file: BinaryIO, old: Path | None, rows: RowsToWrite) -> Changes:
    """Write the records of `old` as they are, and then the rows."""
    records = _records(old) if old else iter(())
    table, formatter = Table(next(records, ([], ''))[0], rows), _CellFormatter()

    def write_record(text: str) -> None:
        file.write(f'{text}\r\n'.encode(errors='replace'))

    file.write(codecs.BOM_UTF8)  # Without it, Excel reads the file in a legacy encoding.
    if table.columns:
        write_record(','.join(map(formatter.cell, table.columns)))
        for cells, text in records:
            if not (rows.drops and rows.drops(as_row(table.columns, cells))):
                write_record(text + ',""' * (len(table.columns) - len(cells)))
        for batch in table.batches():
            write_record('\r\n'.join(map(','.join, zip(*map(formatter.column, batch), strict=True))))
    return Changes(escaped_cells=formatter.escaped)


class _CellFormatter:
    """Formats values as `csv.QUOTE_NONNUMERIC` does, and escapes formulas. Whole columns go much faster."""

    def __init__(self) -> None:
        self.escaped = 0

    def column(self, values: Sequence[Any]) -> list[str]:
        kinds = set(map(type, values))
        if kinds <= {int, float}:
            return list(map(repr, values))
        if kinds.isdisjoint((int, float)):
            text = '\0'.join(values if kinds == {str} else cell_texts(values))
            if text.count('\0') == len(values) - 1 and not _POSSIBLE_FORMULA.search(f'\0{text}'):
                return _quoted(text).replace('\0', '"\0"').split('\0')
        return list(map(self.cell, values))

    def cell(self, value: Any) -> str:
        if type(value) in (int, float):
            return repr(value)
        if not _FORMULA.match(text := cell_text(value)):
            return _quoted(text)
        self.escaped += 1
        return _quoted(f"'{text}")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _records(path: Path) -> Iterator[tuple[list[str], str]]:
    """Yield each record's unescaped cells, and the record as it is written. The first is the header."""
    lines: list[str] = []

    def recorded(line: str) -> str:
        lines.append(line)
        return line

    with path.open(encoding='utf-8-sig', newline='') as file:
        if re.fullmatch(r'[^,]*[;\t][^,]*', header := file.readline()) and not re.fullmatch(r'"[^"]*"\s*', header):
            raise ValueError('its cells are not separated by commas')
        file.seek(0)
        reader = csv.reader(map(recorded, file), strict=True)
        while (cells := _next_record(reader)) is not None:
            if cells:
                yield list(map(_unescaped, cells)), ''.join(lines).rstrip('\r\n')
            lines.clear()


def _next_record(reader: Iterator[list[str]]) -> list[str] | None:
    limit = csv.field_size_limit(CELL_CHARS_MAX)  # It is the whole process's, so it is put back at once.
    try:
        return next(reader, None)
    except csv.Error:
        raise ValueError('a cell has a stray quote') from None
    finally:
        csv.field_size_limit(limit)


def _unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text
