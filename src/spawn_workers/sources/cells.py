"""Decides whether text is a table and what separates its cells, and cuts its lines into them."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from enum import IntEnum
from functools import partial
from itertools import takewhile

from ..errors import JobError
from .columns import is_item_name, is_wanted, suggests_urls
from .limits import ROW_CHARS_MAX
from .options import Options
from .urls import as_url, full_url, has_scheme, resembles_url, split_urls, trim

SEPARATORS = '\t;,|'
NEARLY_ALL = 0.8
COMMENT_NOTICE = '{}: left out comments, which begin with #, first on line {}.'

Lines = Iterable[tuple[int, str]]
"""Lines with their numbers."""
_Rows = list[tuple[list[str], str]]
"""Each row's cells, and its last line."""
_CutRow = tuple[int, list[str], list[str]]
"""The number of a row's first line, its cells and its lines."""


class _Verdict(IntEnum):
    """What a sample says of a separator. The highest wins."""

    NO = 0
    UNCLEAR = 1
    YES = 2
    HEADED = 3  # It also cuts a row above the URLs into as many cells.
    NAMED = 4  # A header has it beside the name of the column.


def find_separator(sample: Sequence[str], source: str, options: Options) -> str | None:
    """Return the separator, or None for one item a line. An item may contain one, so finding one proves nothing."""
    judge = _judge_plain if options.plain else _judge
    judged = {each: judge(_try_cut(sample, each, options), each, options) for each in SEPARATORS}
    separator = max(judged, key=judged.__getitem__)
    verdict, _ = judged[separator]
    if verdict == _Verdict.UNCLEAR and not options.column_number:
        raise column_question(f'"{separator}"', source)
    return separator if verdict else None


def column_question(separator: str, source: str) -> JobError:
    return JobError(
        f'{source}: the {separator} in each line may start a column or belong to the URL. '
        'If it starts a column, set urlColumn to 1. If it belongs to the URL, add a first line that says: url'
    )


def _try_cut(sample: Sequence[str], separator: str, options: Options) -> _Rows:
    rows: _Rows = []
    with suppress(JobError):  # A quote that never ends is reported when the list is read.
        for _, cells, raw in cut(enumerate(filter(trim, sample)), separator, '', replace(options, notify=None)):
            rows.append((cells, trim(raw[-1])))
    return rows


def _usual_width(rows: _Rows) -> tuple[int, float]:
    """Return the most common number of cells, and the share of the rows that have it."""
    [(width, count)] = Counter(len(cells) for cells, _ in rows).most_common(1) or [(1, 0)]
    return width, count / (len(rows) or 1)


def _judge_plain(rows: _Rows, _separator: str, options: Options) -> tuple[_Verdict, float]:
    """Judge by the header, and where there is none by whether most rows are cut."""
    width, share = _usual_width(rows)
    if options.url_column and not options.column_number:
        headers = [cells for cells, _ in rows if _has_name(cells, options)]
    else:
        headers = [cells for cells, _ in rows[:1] if any(map(is_item_name, cells))]
    if headers:
        return _Verdict.NAMED if len(headers[0]) > 1 else _Verdict.NO, share
    return _Verdict.YES if width > 1 else _Verdict.NO, share


def _judge(rows: _Rows, separator: str, options: Options) -> tuple[_Verdict, float]:
    """Judge by the header, and then by whether the lines are URLs when left whole. Regular rows break a tie."""
    above = list(takewhile(lambda row: not any('/' in cell and resembles_url(cell) for cell in row[0]), rows))
    named = next((cells for cells, _ in above if _has_name(cells, options)), [])
    data = [row for row in rows if any(map(as_url, row[0]))] or [row for row in rows if any(map(has_scheme, row[0]))]
    width, share = _usual_width(data)
    wide = [(cells, line) for cells, line in data if len(cells) > 1]
    misfits = sum(_is_misfit(cells, line) for cells, line in wide)
    has_paths = len(above) < len(rows)  # Above those, dotted words may be names.
    headers = [line for cells, line in above if len(cells) == width and (has_paths or not all(map(as_url, cells)))]
    headers = [line for line in headers if line[:1] != '#' or (options.is_table and f'{separator} ' not in line)]
    has_quotes = any(line.startswith('"') or f'{separator}"' in line for _, line in wide)
    is_in_notes = all(f'{separator} ' in line and ' ' in cells[0] and has_scheme(line) for cells, line in wide)
    is_joined = (len(data) == 1 or share < 1) and all(len(split_urls(line)) > 1 for _, line in wide)
    is_expected = options.column_number or (options.is_table and rows and as_url(rows[0][1]))
    is_regular = share >= NEARLY_ALL or (options.column_number and 2 * len(wide) > len(data))

    if len(named) > 1:
        verdict = _Verdict.NAMED
    elif 2 * sum(not any(cells[1:]) for cells, _ in wide) > len(data):  # Each URL is followed by a separator.
        verdict = _Verdict.YES
    elif named or width == 1 or (not headers and (is_in_notes or (is_joined and not options.url_column))):
        verdict = _Verdict.NO
    elif share > 0.5 and headers:
        may_be_titles = not options.is_table and not misfits and all(f'{separator} ' in line for line in headers)
        verdict = _Verdict.UNCLEAR if may_be_titles and not has_quotes else _Verdict.HEADED
    elif 2 * misfits > len(data) or (share >= NEARLY_ALL and has_quotes):
        verdict = _Verdict.YES
    else:
        verdict = _Verdict.UNCLEAR if is_regular and (misfits or is_expected) else _Verdict.NO
    return verdict, share


def _has_name(cells: list[str], options: Options) -> bool:
    """Tell whether the cells name the wanted column. Some programs put a # in front of the header."""
    return any(is_wanted(name, options.url_column) for name in [*cells, cells[0].lstrip('# ')])


def _is_misfit(cells: list[str], line: str) -> bool:
    """Tell whether the whole line is a poor URL: not valid, or with a space or another URL after its first cell."""
    return not as_url(line) or (' ' in line and ' ' not in cells[0]) or any(map(full_url, cells[1:]))


def _is_comment(line: str, separator: str, options: Options) -> bool:
    """Tell a comment from a header or a row that begins with #, such as `# 1 best seller,https://…`."""
    first, *others = cells = line.lstrip('# ').replace('"', '').split(separator)
    if full_url(first):
        return True
    if any(map(as_url, others)) or (others and (_has_name(cells, options) or any(map(suggests_urls, cells)))):
        return False
    return bool(as_url(first)) or all(cell.startswith(' ') for cell in others)


def cut(lines: Lines, separator: str, source: str, options: Options, *, is_strict: bool = False) -> Iterator[_CutRow]:
    """Cut lines into rows, and leave out comments. Only a trial of a separator allows loose quoting."""
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    first_line = width = 0
    row_lines: list[str] = []

    def recorded() -> Iterator[str]:
        nonlocal first_line
        chars = 0
        for number, line in lines:
            if not row_lines:
                if not options.plain and line.lstrip(' ')[:1] == '#' and _is_comment(line, separator, options):
                    options.notice(COMMENT_NOTICE.format(source, number), topic='comment')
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
                if is_strict and len(row_lines) > 1:  # A stray quote swallows the rows below it.
                    next(parse(row_lines, strict=True))
                    rows = [line.replace('"', '').split(separator) for line in row_lines if trim(line)]
                    _check_swallowed(rows, cells, width, f'{source}, line {first_line}', options)
                long_row.close()
                yield first_line, cells, row_lines
                row_lines, width = [], len(cells) or width
    except csv.Error:
        raise JobError(f'{source}, line {first_line}: a double quote opens a cell and never ends. Close it.') from None


def _check_swallowed(lines: list[list[str]], cells: list[str], width: int, place: str, options: Options) -> None:
    """Ask about a row of several lines, given as cut without regard to quotes, if most are like the table's rows."""
    rows = [row for row in lines if len(row) in {width, len(cells)} - {1}]
    columns = Counter(at for row in rows for at, cell in enumerate(row, 1) if as_url(cell))
    found = [at for row in (cells, lines[0]) for at, cell in enumerate(row, 1) if columns[at] > 1 and as_url(cell)]
    if 2 * len(rows) > len(lines) and (found or options.plain):
        doubt = f'{place}: a quoted cell joins {len(rows):,} lines that look like rows. If they are, remove the quotes.'
        if not options.plain and not options.url_column:
            raise JobError(f'{doubt} If they belong to the cell, set urlColumn to {found[0]}.')
        options.notice(f'{doubt} Later cells like it are not reported.', topic='swallowed')
