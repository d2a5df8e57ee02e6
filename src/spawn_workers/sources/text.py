"""Reads text: one URL a line, or cells with a separator between them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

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
    if sample and (declared := _DECLARATION.fullmatch(sample[0])):
        next(lines)
        rows = _split(lines, declared[1], source=source, first_line=2)
    elif separator := _find_separator(sample, source=source, url_column=url_column, named_csv=named_csv):
        rows = _split(lines, separator, source=source, first_line=1)
    else:
        rows = ((number, [_unquote(line)]) for number, line in enumerate(lines, 1))
    return read_table(rows, source=source, url_column=url_column, delimited=True)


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


def _find_separator(sample: Sequence[str], *, source: str, url_column: str | None, named_csv: bool) -> str | None:
    """Return None for one URL a line. URLs may contain separators, so only a header or a misfit line proves one."""
    evidence = {separator: _evidence(sample, separator, url_column) for separator in _SEPARATORS}
    separator = max(evidence, key=evidence.__getitem__)
    _, proven, regularity = evidence[separator]
    if proven or (regularity == 1 and url_column and url_column.isdecimal()):
        return separator
    if regularity == 1 and named_csv and as_url(next(filter(trim, sample))):
        raise JobError(
            f'{source} has no header, and the "{separator}" in each line may start a column or belong to the URL. '
            'If it starts a column, set urlColumn to 1. If it belongs to the URL, add a first line that says: url'
        )
    return None


def _evidence(sample: Sequence[str], separator: str, url_column: str | None) -> tuple[bool, bool, float]:
    """Whether a header names the URL column, whether this is surely a table, and the share of rows of one width."""
    reader = csv.reader(sample, delimiter=separator, skipinitialspace=True)
    rows = [(cells, sample[reader.line_num - 1]) for cells in reader]
    above = list(takewhile(lambda cells: not any(map(as_url, cells)), (cells for cells, _ in rows)))
    data = [(cells, line) for cells, line in rows if any(map(as_url, cells))]
    data = data or [(cells, line) for cells, line in rows if any(map(resembles_url, cells))]
    named = any(len(cells) > 1 and is_wanted(cell, url_column) for cells in above for cell in cells)

    width, count = Counter(len(cells) for cells, _ in data).most_common(1)[0] if data else (1, 0)
    if width == 1:
        return named, named, 0
    misfits = sum(len(cells) > 1 and not _is_one_url(line, cells) for cells, line in data)
    headed = 2 * count > len(data) and any(len(cells) == width for cells in above)
    proven = named or headed or 2 * misfits > len(data) or (misfits > 0 and count == len(data))
    return named, proven, count / len(data)


def _is_one_url(line: str, cells: Cells) -> bool:
    return bool(as_url(line) and trim(cells[-1])) and not any(as_url(cell) for cell in cells[1:])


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
