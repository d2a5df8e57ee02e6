"""Reads text: one URL a line, or cells with a separator between them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from ..errors import JobError
from .columns import is_wanted
from .limits import ROW_CHARS_MAX, peek
from .rows import Request, SkippedRow
from .tables import Cells, read_table
from .urls import as_url, resembles_url, trim

_SEPARATORS = '\t;,|'
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\s]*', re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


def read_text(
    pieces: Iterable[str], *, source: str, url_column: str | None, named_csv: bool
) -> Iterator[Request | SkippedRow]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * ROW_CHARS_MAX))
    sample, lines = peek(whole_lines(pieces, source))
    if declared := _DECLARATION.fullmatch(sample[0] if sample else ''):
        next(lines)
        separator: str | None = declared[1]
    else:
        separator = _find_separator(sample, source=source, url_column=url_column, named_csv=named_csv)
    if separator:
        rows = _split(lines, separator, source=source, first_line=2 if declared else 1)
    else:
        rows = ((number, [_unquote(line)]) for number, line in enumerate(lines, 1))
    return read_table(rows, source=source, url_column=url_column, may_cut_urls=separator != '\t')


def whole_lines(pieces: Iterable[str], source: str) -> Iterator[str]:
    for number, line in enumerate(pieces, 1):
        if len(line) > ROW_CHARS_MAX:
            raise JobError(
                f'{source}, line {number}: the line is longer than {ROW_CHARS_MAX:,} characters. '
                'Put each URL on a line of its own.'
            )
        yield line


def _unquote(line: str) -> str:
    text = trim(line)
    quoted = _QUOTED.fullmatch(text)
    return trim(quoted[1].replace('""', '"')) if quoted else text


class _Evidence(NamedTuple):
    """What speaks for a separator, with the weightiest first."""

    named: bool = False
    """A header has it, beside the name of the URL column."""
    headed: bool = False
    """It cuts a row above the URLs into as many cells as most rows."""
    proven: bool = False
    regularity: float = 0
    """The share of rows that it cuts into the same number of cells."""
    misfits: int = 0
    """The lines that hold a URL only when they are cut."""


def _find_separator(sample: Sequence[str], *, source: str, url_column: str | None, named_csv: bool) -> str | None:
    """Return None for one URL a line. URLs may contain separators, so their presence alone proves nothing."""
    weighed = {separator: _weigh(sample, separator, url_column) for separator in _SEPARATORS}
    separator, evidence = max(weighed.items(), key=lambda pair: pair[1])
    if evidence.proven or (evidence.regularity == 1 and url_column and url_column.isdecimal()):
        return separator
    if evidence.regularity == 1 and (evidence.misfits or (named_csv and as_url(next(filter(trim, sample))))):
        raise JobError(
            f'{source}: the "{separator}" in each line may start a column or belong to the URL. '
            'If it starts a column, set urlColumn to 1. If it belongs to the URL, add a first line that says: url'
        )
    return None


def _weigh(sample: Sequence[str], separator: str, url_column: str | None) -> _Evidence:
    reader = csv.reader(sample, delimiter=separator, skipinitialspace=True)
    rows = [(cells, trim(sample[reader.line_num - 1])) for cells in reader]
    above = list(takewhile(_is_heading, (cells for cells, _ in rows)))
    header = next((cells for cells in above if any(is_wanted(cell, url_column) for cell in cells)), [])
    data = [(cells, line) for cells, line in rows if any(map(as_url, cells))]
    data = data or [(cells, line) for cells, line in rows if any(map(resembles_url, cells))]

    width, count = Counter(len(cells) for cells, _ in data).most_common(1)[0] if data else (1, 0)
    if len(header) > 1:
        return _Evidence(named=True, proven=True)
    if width == 1:
        return _Evidence()
    cut = [(cells, line) for cells, line in data if len(cells) > 1]
    if 2 * sum(not any(cells[1:]) for cells, _ in cut) > len(data):  # Each URL is followed by a separator.
        return _Evidence(proven=True, regularity=count / len(data))
    if header:
        return _Evidence()
    misfits = sum(not as_url(line) or any(map(as_url, cells[1:])) for cells, line in cut)
    quotes = any(line.startswith('"') or f'{separator}"' in line for _, line in cut)
    headed = 2 * count > len(data) and any(len(cells) == width for cells in above)
    proven = headed or 2 * misfits > len(data) or (quotes and count == len(data))
    return _Evidence(headed=headed, proven=proven, regularity=count / len(data), misfits=misfits)


def _is_heading(cells: Cells) -> bool:
    return not any('/' in cell and resembles_url(cell) for cell in cells)


def _split(lines: Iterable[str], separator: str, *, source: str, first_line: int) -> Iterator[tuple[int, Cells]]:
    number = first_line
    row_lines: list[str] = []

    def unclosed_quote() -> JobError:
        return JobError(f'{source}, line {number}: a double quote opens a cell and is not closed. Close or remove it.')

    def recorded() -> Iterator[str]:
        chars = 0
        for line in lines:
            chars = chars + len(line) if row_lines else len(line)
            if chars > ROW_CHARS_MAX:
                raise unclosed_quote()
            row_lines.append(line)
            yield line

    for cells in csv.reader(recorded(), delimiter=separator, skipinitialspace=True):
        if len(row_lines) > 1:  # A stray quote swallows the rows below it, so only here must quoting be exact.
            try:
                next(csv.reader(row_lines, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                raise unclosed_quote() from None
        yield number, [trim(cell) for cell in cells]
        number += len(row_lines)
        row_lines.clear()
