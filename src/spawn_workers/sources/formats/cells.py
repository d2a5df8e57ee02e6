"""Decides whether text is a table and what separates its cells, and splits its lines into cells."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from enum import IntEnum
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from ...errors import JobError
from ...wording.setting_names import setting
from ..columns import is_item_name, is_wanted, suggests_urls
from ..limits import ROW_CHARS_MAX
from ..options import Options
from ..urls import SITE_LABEL, as_url, full_url, has_scheme, resembles_url, split_urls, trim

SEPARATORS = '\t;,|'
NEARLY_ALL_SHARE = 0.8
"""The share of the lines from which a pattern counts as the file's layout. A few lines may be irregular."""
COMMENT_NOTICE = '{}: left out comments, which begin with #, first on line {}.'

Lines = Iterable[tuple[int, str]]
"""Lines with their numbers."""
_SplitRow = tuple[int, list[str], list[str]]
"""The number of a row's first line, its cells and its lines."""


class _SampleRow(NamedTuple):
    """A row of the sample, split at the separator that is being tried."""

    cells: list[str]
    line: str
    """Its last line, as it was before the split."""


_Rows = list[_SampleRow]


class _Certainty(IntEnum):
    """How sure it is that a character separates the cells. The most certain character is taken."""

    NO = 0
    UNCLEAR = 1
    YES = 2
    SPLITS_HEADER = 3  # It also splits a row above the URLs into as many cells.
    BESIDE_NAME = 4  # The header has it next to the name of the wanted column.


def find_separator(sample: Sequence[str], source: str, options: Options) -> str | None:
    """Return the character that separates the cells, or None if each line is one item.

    An item can contain any of these characters, so it is not enough that one occurs: without a header,
    `https://example.com/a,b` may be one URL or two cells.
    """
    score = _score_for_plain_items if options.plain else _score_for_urls
    scores = {each: score(_try_split(sample, each, options), each, options) for each in SEPARATORS}
    separator = max(scores, key=scores.__getitem__)
    certainty, _ = scores[separator]
    if certainty == _Certainty.UNCLEAR and not options.column_number:
        raise ambiguous_separator_error(f'"{separator}"', source)
    return separator if certainty else None


def ambiguous_separator_error(separator: str, source: str) -> JobError:
    return JobError(
        f'{source}: the {separator} in each line may start a column or belong to the URL. '
        f'If it starts a column, set {setting("urlColumn")} to 1. '
        'If it belongs to the URL, add a first line that says: url'
    )


def _try_split(sample: Sequence[str], separator: str, options: Options) -> _Rows:
    rows: _Rows = []
    with suppress(JobError):  # A quote that never ends is reported when the list is read.
        lines = enumerate(filter(trim, sample))
        for _, cells, raw in split_rows(lines, separator, '', replace(options, notify=None)):
            rows.append(_SampleRow(cells, trim(raw[-1])))
    return rows


def _usual_width(rows: _Rows) -> tuple[int, float]:
    """Return the most common number of cells, and the share of the rows that have it."""
    [(width, count)] = Counter(len(cells) for cells, _ in rows).most_common(1) or [(1, 0)]
    return width, count / (len(rows) or 1)


def _score_for_plain_items(rows: _Rows, _separator: str, options: Options) -> tuple[_Certainty, float]:
    """Score a separator for plain items: by the header, or without one by whether it splits most rows."""
    width, share = _usual_width(rows)
    if options.url_column and not options.column_number:
        headers = [cells for cells, _ in rows if _has_name(cells, options)]
    else:
        headers = [cells for cells, _ in rows[:1] if any(map(is_item_name, cells))]
    if headers:
        return _Certainty.BESIDE_NAME if len(headers[0]) > 1 else _Certainty.NO, share
    return _Certainty.YES if width > 1 else _Certainty.NO, share


def _score_for_urls(rows: _Rows, separator: str, options: Options) -> tuple[_Certainty, float]:
    """Score a separator for a list of URLs. Also return the share of rows of the usual width, which breaks a tie."""
    url_rows = [row for row in rows if any(map(as_url, row.cells))]
    url_rows = url_rows or [row for row in rows if any(map(has_scheme, row.cells))]
    width, share = _usual_width(url_rows)
    wanted_header = next((row.cells for row in _rows_above_urls(rows) if _has_name(row.cells, options)), [])
    ending_in_separator = [row for row in url_rows if len(row.cells) > 1 and not any(row.cells[1:])]

    if len(wanted_header) > 1:
        return _Certainty.BESIDE_NAME, share
    if 2 * len(ending_in_separator) > len(url_rows):
        return _Certainty.YES, share
    if wanted_header or width == 1:
        return _Certainty.NO, share
    return _score_split_lines(rows, url_rows, separator, options), share


def _score_split_lines(rows: _Rows, url_rows: _Rows, separator: str, options: Options) -> _Certainty:
    """Score a separator that splits most lines with a URL, where no header names the wanted column."""
    width, share = _usual_width(url_rows)
    split = [row for row in url_rows if len(row.cells) > 1]
    headers = _possible_headers(rows, width, separator, options)
    if not headers:
        # `https://example.com/a (old, but good)` is a URL with a note, and a line of several URLs is no table either.
        are_notes = all(f'{separator} ' in line and ' ' in cells[0] and has_scheme(line) for cells, line in split)
        may_be_uneven = len(url_rows) == 1 or share < 1
        are_several_urls = may_be_uneven and all(len(split_urls(row.line)) > 1 for row in split)
        if are_notes or (are_several_urls and not options.url_column):
            return _Certainty.NO

    unlikely_urls = sum(_is_unlikely_url(cells, line) for cells, line in split)
    has_quotes = any(row.line.startswith('"') or f'{separator}"' in row.line for row in split)
    if headers and share > 0.5:
        are_like_prose = all(f'{separator} ' in line for line in headers)  # Such a line may be a title.
        looks_like_table = options.is_table or unlikely_urls or has_quotes
        return _Certainty.UNCLEAR if are_like_prose and not looks_like_table else _Certainty.SPLITS_HEADER
    if 2 * unlikely_urls > len(url_rows) or (share >= NEARLY_ALL_SHARE and has_quotes):
        return _Certainty.YES

    is_regular = share >= NEARLY_ALL_SHARE or (options.column_number and 2 * len(split) > len(url_rows))
    expects_columns = options.column_number or (options.is_table and as_url(rows[0].line))
    return _Certainty.UNCLEAR if is_regular and (unlikely_urls or expects_columns) else _Certainty.NO


def _rows_above_urls(rows: _Rows) -> _Rows:
    """Return the rows above the first URL that has a slash. A bare domain could still be the name of a column."""

    def is_url(cell: str) -> bool:
        is_name = ' ' in cell and (SITE_LABEL.match(cell) or suggests_urls(cell.rpartition(' ')[2]))
        return '/' in cell and resembles_url(cell) and not is_name

    return list(takewhile(lambda row: not any(map(is_url, row.cells)), rows))


def _possible_headers(rows: _Rows, width: int, separator: str, options: Options) -> list[str]:
    """Return the lines above the URLs that have as many cells as the table, and are neither domains nor comments."""
    above = _rows_above_urls(rows)
    has_urls_below = len(above) < len(rows)
    headers = []
    for cells, line in above:
        are_domains = not has_urls_below and all(map(as_url, cells))
        is_comment = line.startswith('#') and (not options.is_table or f'{separator} ' in line)
        if len(cells) == width and not are_domains and not is_comment:
            headers.append(line)
    return headers


def _has_name(cells: list[str], options: Options) -> bool:
    """Tell whether the cells name the wanted column. Some programs put a # in front of the header."""
    return any(is_wanted(name, options.url_column) for name in [*cells, cells[0].lstrip('# ')])


def _is_unlikely_url(cells: list[str], line: str) -> bool:
    """Tell whether the line is unlikely to be one URL: it is invalid, or a later cell has a space or a URL."""
    return not as_url(line) or (' ' in line and ' ' not in cells[0]) or any(map(full_url, cells[1:]))


def _is_comment(line: str, separator: str, options: Options) -> bool:
    """Tell a comment from a header or a row that begins with #, such as `# 1 best seller,https://…`.

    A comment is a row that was commented out, has no separator, or reads like a sentence: `# later, perhaps`.
    """
    first, *others = cells = line.lstrip('# ').replace('"', '').split(separator)
    if full_url(first):
        return True
    is_header = bool(others) and (_has_name(cells, options) or any(map(suggests_urls, cells)))
    if is_header or any(map(as_url, others)):
        return False
    return bool(as_url(first)) or all(cell.startswith(' ') for cell in others)


def split_rows(
    lines: Lines, separator: str, source: str, options: Options, *, is_strict: bool = False
) -> Iterator[_SplitRow]:
    """Parse lines as CSV, and leave out comments. With `is_strict`, check each row that spans several lines."""
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    first_line = width = 0
    row_lines: list[str] = []

    def feed_lines() -> Iterator[str]:
        """Yield lines to the CSV parser, and keep those of the current row in `row_lines`."""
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
            for cells in parse(feed_lines()):
                if is_strict and len(row_lines) > 1:
                    next(parse(row_lines, strict=True))
                    rows = [line.replace('"', '').split(separator) for line in row_lines if trim(line)]
                    _check_multiline_row(rows, cells, width, f'{source}, line {first_line}', options)
                long_row.close()
                yield first_line, cells, row_lines
                row_lines, width = [], len(cells) or width
    except csv.Error:
        raise JobError(f'{source}, line {first_line}: a double quote opens a cell and never ends. Close it.') from None


def _check_multiline_row(lines: list[list[str]], cells: list[str], width: int, where: str, options: Options) -> None:
    """Warn or raise if a quoted cell joins lines that mostly look like rows of the table.

    Two unrelated quotes, as in `"Big TV` and a later `TV 24"`, would swallow all the rows between them.
    `lines` are the row's lines, split without regard to quotes, and `cells` is the row as it was parsed.
    """
    rows = [row for row in lines if len(row) in {width, len(cells)} - {1}]
    url_counts = Counter(at for row in rows for at, cell in enumerate(row, 1) if as_url(cell))
    url_columns = [
        at for row in (cells, lines[0]) for at, cell in enumerate(row, 1) if url_counts[at] > 1 and as_url(cell)
    ]
    if 2 * len(rows) > len(lines) and (url_columns or options.plain):
        text = f'{where}: a quoted cell joins {len(rows):,} lines that look like rows. If they are, remove the quotes.'
        if not options.plain and not options.url_column:
            raise JobError(f'{text} If they belong to the cell, set {setting("urlColumn")} to {url_columns[0]}.')
        options.notice(f'{text} Later cells like it are not reported.', topic='multiline')
