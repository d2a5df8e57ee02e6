"""Writes rows as CSV that a spreadsheet opens safely, and reads them back."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ...apify_api.runs import Json
from .changes import Changes
from .json_rows import RowsToWrite
from .tables import Table, as_row, cell_text

CELL_CHARS_MAX = 2**25
"""The longest cell that is read, which is well over the size limit of a row."""

# Excel takes full-width signs too. Text with apostrophes of its own before a formula gets one more, to read back whole.
_FORMULA = re.compile(r"(?!-[0-9]+(?:\.[0-9]+)?\Z)'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def read(path: Path) -> Iterator[Json]:
    records = _records(path)
    columns, _ = next(records, ([], ''))
    return (as_row(columns, cells) for cells, _ in records)


def write(file: BinaryIO, old: Path | None, rows: RowsToWrite) -> Changes:
    """Write the records of `old` as they are, and then the rows."""
    records = _records(old) if old else iter(())
    table, escaped = Table(next(records, ([], ''))[0], rows), 0

    def cell(value: Any) -> Any:
        nonlocal escaped
        if type(value) in (int, float):
            return value
        if not _FORMULA.match(text := cell_text(value)):
            return text
        escaped += 1
        return f"'{text}"

    output = io.TextIOWrapper(file, 'utf-8', 'replace', newline='')
    output.write('\ufeff')  # Without a byte-order mark, Excel reads the file in a legacy encoding.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    if table.columns:
        writer.writerow(map(cell, table.columns))
    for cells, text in records:
        if not (rows.drops and rows.drops(as_row(table.columns, cells))):
            output.write(text + ',""' * (len(table.columns) - len(cells)) + '\r\n')
    for values in table.records():
        # Most cells begin with a letter or a digit, as no formula does.
        writer.writerow([value if type(value) is str and value[:1].isalnum() else cell(value) for value in values])
    output.detach()
    return Changes(escaped_cells=escaped)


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
