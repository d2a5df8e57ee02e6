"""Decides whether text is a table, and what separates its cells."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from itertools import takewhile

from ..errors import JobError
from .columns import is_item_name, is_wanted
from .csv_parser import parse_csv
from .options import Options
from .urls import as_url, full_url, has_scheme, resembles_url, split_urls, trim

SEPARATORS = '\t;,|'

Rows = list[tuple[list[str], str]]
"""Each row's cells, and its last line."""


class _Verdict(IntEnum):
    """Whether a character separates cells."""

    NO = 0
    PERHAPS = 1
    """Every line reads as well with it as without it."""
    UNCLEAR = 2
    """Something speaks for it, but too little."""
    YES = 3
    HEADED = 4
    """It also cuts a row above the URLs into as many cells."""
    NAMED = 5
    """A header has it beside the name of the column."""


def find_separator(sample: Sequence[str], source: str, options: Options, *, named_table: bool) -> str | None:
    """Return None for one item a line. An item may contain a separator, so finding one proves nothing."""
    judged = {
        each: _judge_plain(_cut(sample, each), options)
        if options.plain
        else _judge(_cut(sample, each), each, options, named_table=named_table)
        for each in SEPARATORS
    }
    separator = max(judged, key=judged.__getitem__)
    verdict, _ = judged[separator]
    if verdict >= _Verdict.YES or (verdict and options.column_number):
        return separator
    if verdict == _Verdict.UNCLEAR or (verdict and named_table and as_url(next(filter(trim, sample)))):
        raise JobError(
            f'{source}: the "{separator}" in each line may start a column or belong to the URL. '
            'If it starts a column, set urlColumn to 1. If it belongs to the URL, add a first line that says: url'
        )
    return None


def _cut(sample: Sequence[str], separator: str) -> Rows:
    reader = parse_csv(sample, separator)
    return [(cells, trim(sample[reader.line_num - 1])) for cells in reader if cells]


def _usual_width(rows: Rows) -> tuple[int, float]:
    """Return the most common number of cells, and the share of the rows that have it."""
    if not rows:
        return 1, 0
    [(width, count)] = Counter(len(cells) for cells, _ in rows).most_common(1)
    return width, count / len(rows)


def _judge_plain(rows: Rows, options: Options) -> tuple[_Verdict, float]:
    """Judge by the header, and where there is none by whether most rows are cut."""
    width, share = _usual_width(rows)
    if options.url_column and not options.column_number:
        headers = [cells for cells, _ in rows if _has_name(cells, options)]
    else:
        headers = [cells for cells, _ in rows[:1] if any(map(is_item_name, cells))]
    if headers:
        return _Verdict.NAMED if len(headers[0]) > 1 else _Verdict.NO, share
    return _Verdict.YES if width > 1 else _Verdict.NO, share


def _judge(rows: Rows, separator: str, options: Options, *, named_table: bool) -> tuple[_Verdict, float]:
    """Judge by the header, and then by whether the lines are URLs when left whole. Regular rows break a tie."""
    above = list(takewhile(lambda row: not any('/' in cell and resembles_url(cell) for cell in row[0]), rows))
    named = next((cells for cells, _ in above if _has_name(cells, options)), [])
    data = [row for row in rows if any(map(as_url, row[0]))] or [row for row in rows if any(map(has_scheme, row[0]))]
    width, share = _usual_width(data)
    cut = [(cells, line) for cells, line in data if len(cells) > 1]
    misfits = sum(_is_misfit(cells, line) for cells, line in cut)
    headers = [line for cells, line in above if len(cells) == width and not any(map(as_url, cells))]
    is_regular = width > 1 and share == 1

    if len(named) > 1:
        verdict = _Verdict.NAMED
    elif 2 * sum(not any(cells[1:]) for cells, _ in cut) > len(data):  # Each URL is followed by a separator.
        verdict = _Verdict.YES
    elif named or width == 1 or (not headers and not options.url_column and _are_joined_urls(data)):
        verdict = _Verdict.NO
    elif share > 0.5 and any(named_table or misfits or not _is_prose(line, separator) for line in headers):
        verdict = _Verdict.HEADED
    elif 2 * misfits > len(data) or (is_regular and any(_has_quotes(line, separator) for _, line in cut)):
        verdict = _Verdict.YES
    elif (is_regular and misfits) or (share > 0.5 and headers):
        verdict = _Verdict.UNCLEAR
    else:
        verdict = _Verdict.PERHAPS if is_regular else _Verdict.NO
    return verdict, share


def _has_name(cells: list[str], options: Options) -> bool:
    """Whether the cells name the wanted column. Some programs put a # in front of the header."""
    return any(is_wanted(name, options.url_column) for name in [*cells, cells[0].lstrip('# ')])


def _is_misfit(cells: list[str], line: str) -> bool:
    """Whether the whole line is a poor URL: not valid, or with a space or another URL after its first cell."""
    return not as_url(line) or (' ' in line and ' ' not in cells[0]) or any(map(full_url, cells[1:]))


def _is_prose(line: str, separator: str) -> bool:
    """Whether a line may be a title rather than a header."""
    return line.startswith('#') or f'{separator} ' in line


def _has_quotes(line: str, separator: str) -> bool:
    return line.startswith('"') or f'{separator}"' in line


def _are_joined_urls(rows: Rows) -> bool:
    """Whether the lines hold nothing but URLs, which do not line up in columns."""
    if len(rows) > 1 and _usual_width(rows)[1] == 1:
        return False
    return all(len(cells) == 1 or len(split_urls(line)) > 1 for cells, line in rows)
