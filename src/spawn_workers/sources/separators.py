"""Decides whether text is a table, and what separates its cells."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum
from itertools import takewhile

from ..errors import JobError
from .cells import cut
from .columns import is_item_name, is_wanted, names_site
from .options import Options
from .urls import as_url, full_url, has_scheme, resembles_url, split_urls, trim

SEPARATORS = '\t;,|'

Rows = list[tuple[list[str], str]]
"""Each row's cells, and its last line."""


class _Verdict(IntEnum):
    """Whether a character separates cells."""

    NO = 0
    PERHAPS = 1  # Every line reads as well with it as without it.
    UNCLEAR = 2  # Something speaks for it, but too little.
    YES = 3
    HEADED = 4  # It also cuts a row above the URLs into as many cells.
    NAMED = 5  # A header has it beside the name of the column.


def find_separator(sample: Sequence[str], source: str, options: Options) -> str | None:
    """Return None for one item a line. An item may contain a separator, so finding one proves nothing."""
    judge = _judge_plain if options.plain else _judge
    judged = {each: judge(_cut(sample, each, options), each, options) for each in SEPARATORS}
    separator = max(judged, key=judged.__getitem__)
    verdict, _ = judged[separator]
    if verdict >= _Verdict.YES or (verdict and options.column_number):
        return separator
    if verdict == _Verdict.UNCLEAR or (verdict and options.is_table and as_url(_cut(sample, separator, options)[0][1])):
        raise _question(f'"{separator}"', source)
    return None


def has_text_after_urls(lines: Sequence[str], source: str, options: Options) -> bool:
    """Whether a space starts a second column, in a list of one URL a line where every URL is followed by one."""
    above = list(takewhile(lambda line: not as_url(line.partition(' ')[0]), lines))
    below = [line for line in lines if as_url(line.partition(' ')[0].strip('"'))]
    if not below or not all(' ' in line and line[0] != '"' and len(split_urls(line)) == 1 for line in below):
        return False
    is_named = any(' ' in line and is_wanted(line.partition(' ')[0], options.url_column) for line in above)
    if (is_named and options.url_column) or options.column_number or not any(map(as_url, below)):
        return True
    words = [line for line in above if ' ' not in line or is_wanted(line, options.url_column)]
    if (above and options.is_table) or any(options.url_column or names_site(word) for word in words):
        return False  # The list has the header of a single column.
    raise _question('space', source)


def _question(separator: str, source: str) -> JobError:
    return JobError(
        f'{source}: the {separator} in each line may start a column or belong to the URL. '
        'If it starts a column, set urlColumn to 1. If it belongs to the URL, add a first line that says: url'
    )


def _cut(sample: Sequence[str], separator: str, options: Options) -> Rows:
    rows: Rows = []
    lines = enumerate(filter(trim, sample))
    with suppress(JobError):  # A quote that never ends is reported when the list is read.
        for _, cells, raw in cut(lines, separator, '', replace(options, notify=None), is_trial=True):
            rows.append((cells, trim(raw[-1])))
    return rows


def _usual_width(rows: Rows) -> tuple[int, float]:
    """Return the most common number of cells, and the share of the rows that have it."""
    [(width, count)] = Counter(len(cells) for cells, _ in rows).most_common(1) or [(1, 0)]
    return width, count / (len(rows) or 1)


def _judge_plain(rows: Rows, _separator: str, options: Options) -> tuple[_Verdict, float]:
    """Judge by the header, and where there is none by whether most rows are cut."""
    width, share = _usual_width(rows)
    if options.url_column and not options.column_number:
        headers = [cells for cells, _ in rows if _has_name(cells, options)]
    else:
        headers = [cells for cells, _ in rows[:1] if any(map(is_item_name, cells))]
    if headers:
        return _Verdict.NAMED if len(headers[0]) > 1 else _Verdict.NO, share
    return _Verdict.YES if width > 1 else _Verdict.NO, share


def _judge(rows: Rows, separator: str, options: Options) -> tuple[_Verdict, float]:
    """Judge by the header, and then by whether the lines are URLs when left whole. Regular rows break a tie."""
    above = list(takewhile(lambda row: not any('/' in cell and resembles_url(cell) for cell in row[0]), rows))
    named = next((cells for cells, _ in above if _has_name(cells, options)), [])
    data = [row for row in rows if any(map(as_url, row[0]))] or [row for row in rows if any(map(has_scheme, row[0]))]
    width, share = _usual_width(data)
    wide = [(cells, line) for cells, line in data if len(cells) > 1]
    misfits = sum(_is_misfit(cells, line) for cells, line in wide)
    has_paths = len(above) < len(rows)  # Above those, dotted words may be names.
    headers = [line for cells, line in above if len(cells) == width and (has_paths or not all(map(as_url, cells)))]
    is_regular = width > 1 and share == 1
    has_quotes = any(line.startswith('"') or f'{separator}"' in line for _, line in wide)
    is_in_notes = all(f'{separator} ' in line and ' ' in cells[0] and has_scheme(line) for cells, line in wide)
    may_be_titles = all(line.startswith('#') or f'{separator} ' in line for line in headers)

    if len(named) > 1:
        verdict = _Verdict.NAMED
    elif 2 * sum(not any(cells[1:]) for cells, _ in wide) > len(data):  # Each URL is followed by a separator.
        verdict = _Verdict.YES
    elif named or width == 1 or (not headers and (is_in_notes or (not options.url_column and _are_joined_urls(data)))):
        verdict = _Verdict.NO
    elif share > 0.5 and headers and (options.is_table or misfits or not may_be_titles):
        verdict = _Verdict.HEADED
    elif 2 * misfits > len(data) or (is_regular and has_quotes):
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


def _are_joined_urls(rows: Rows) -> bool:
    """Whether the lines hold nothing but URLs, which do not line up in columns."""
    if len(rows) > 1 and _usual_width(rows)[1] == 1:
        return False
    return all(len(cells) == 1 or len(split_urls(line)) > 1 for cells, line in rows)
