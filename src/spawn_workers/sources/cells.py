"""Cuts lines of text into cells, and tells comments from rows."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial

from ..errors import JobError
from .columns import is_wanted, suggests_urls
from .limits import ROW_CHARS_MAX
from .options import Options
from .urls import as_url, full_url

Lines = Iterable[tuple[int, str]]
"""Lines with their numbers."""
CutRow = tuple[int, list[str], list[str]]
"""The number of a row's first line, its cells and its lines."""


def notice_comment(source: str, line: int, options: Options) -> None:
    options.notice(f'{source}: left out comments, which begin with #, first on line {line}.', topic='comment')


def _is_comment(line: str, separator: str, options: Options, *, in_table: bool) -> bool:
    """Whether the line is a comment. A header or a row, such as `# 1 best seller,https://…`, may begin with # too."""
    if options.plain or not line.lstrip(' ').startswith('#'):
        return False
    first, *others = cells = line.lstrip('# ').replace('"', '').split(separator)
    if not others or full_url(first):
        return True
    if any(map(full_url, others)):
        return False
    if as_url(first):
        return True
    is_prose = all(cell.startswith(' ') for cell in others)
    has_name = any(suggests_urls(cell) or is_wanted(cell, options.url_column) for cell in cells)
    if in_table:
        return is_prose and not has_name
    return is_prose or not (has_name or options.is_table or any(map(as_url, others)))


def cut(lines: Lines, separator: str, source: str, options: Options, *, is_trial: bool) -> Iterator[CutRow]:
    """Cut lines into rows. In a trial of a separator, a # line needs more to be a row, and quoting may be loose."""
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    first_line = 0
    row_lines: list[str] = []

    def recorded() -> Iterator[str]:
        nonlocal first_line
        chars = 0
        for number, line in lines:
            if not row_lines:
                if '#' in line and _is_comment(line, separator, options, in_table=not is_trial):
                    notice_comment(source, number, options)
                    continue
                first_line, chars = number, 0
            if (chars := chars + len(line)) > ROW_CHARS_MAX:
                raise csv.Error
            if chars > csv.field_size_limit():  # That limit is the whole process's, so only this row may lift it.
                long_row.callback(csv.field_size_limit, csv.field_size_limit(ROW_CHARS_MAX))
            row_lines.append(line)
            yield line

    try:
        with ExitStack() as long_row:
            for cells in parse(recorded()):
                if not is_trial and len(row_lines) > 1:  # A stray quote swallows the rows below it.
                    next(parse(row_lines, strict=True))
                long_row.close()
                yield first_line, cells, row_lines
                row_lines = []
    except csv.Error:
        raise JobError(
            f'{source}, line {first_line}: a double quote opens a cell and is not closed. Close it.'
        ) from None
