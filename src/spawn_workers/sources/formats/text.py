"""Reads text: one item a line, or cells with a separator between them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from ..columns import is_wanted
from ..headers import Cells
from ..limits import peek
from ..options import Options
from ..rows import Row, make_row
from ..tables import read_table
from ..urls import as_url, split_urls, trim
from .cells import (
    COMMENT_NOTICE,
    NEARLY_ALL_SHARE,
    SEPARATORS,
    Lines,
    ambiguous_separator_error,
    find_separator,
    split_rows,
)

_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\s]*', re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_TRAILING_COMMENT = re.compile(rf'(?<![{SEPARATORS}\s])(?: ++#|\s++# )')
_NO_SEPARATOR = '\x1f'  # The CSV parser needs one, so this is a character that no list has.


def read_text(lines: Iterable[str], source: str, options: Options) -> Iterator[Row]:
    sample, lines = peek(lines)
    numbered = enumerate(lines, 1)
    if declared := _SEPARATOR_LINE.fullmatch(sample[0] if sample else ''):
        next(numbered)
        return _read_cells(numbered, declared[1], source, options)
    if options.plain:
        most_have_tabs = 2 * sum('\t' in trim(line) for line in sample) > len(sample)
        if options.is_table or options.url_column or most_have_tabs:
            return _read_cells(numbered, find_separator(sample, source, options) or _NO_SEPARATOR, source, options)
        return (make_row(text, {}, source, number, options) for number, line in numbered if (text := trim(line)))
    uncommented = [line if '\t#' in line else _without_comment(line) for line in sample]  # A cell may begin with # too.
    if separator := find_separator(uncommented, source, options):
        return _read_cells(numbered, separator, source, options)
    content = [text for text in map(trim, uncommented) if text and not text.startswith('#')]
    rows = _url_lines(numbered, source, options, has_notes=_has_notes(content, source, options))
    return read_table(rows, source, options)


def _has_notes(lines: Sequence[str], source: str, options: Options) -> bool:
    """Tell whether a space separates each URL from a note, or belongs to the URL.

    Notes are possible if every URL is followed by a space, or nearly every one by a number such as a status or a date.
    They are certain if no such line can be one URL, as with `https://example.com [200]`. Otherwise the header or the
    options must decide, or a `JobError` is raised.
    """
    above = list(takewhile(lambda line: not as_url(line.partition(' ')[0]), lines))
    below = [line for line in lines if as_url(line.partition(' ')[0].strip('"'))]
    spaced = [line for line in below if ' ' in split_urls(line)[0] and line[0] != '"']
    with_number = sum(not any(map(str.isalpha, line.partition(' ')[2])) for line in spaced)
    is_regular = len(spaced) == len(below) or with_number >= NEARLY_ALL_SHARE * len(below) or options.column_number
    if 2 * len(spaced) <= len(below) or not is_regular:
        return False
    if any(is_wanted(line, options.url_column) for line in above):
        return False
    is_named = any(is_wanted(line.partition(' ')[0], options.url_column) for line in above)
    if (is_named and options.url_column) or options.column_number or not any(map(as_url, spaced)):
        return True
    if above and not is_named and (options.is_table or options.url_column):  # A table of one column.
        return False
    raise ambiguous_separator_error('space', source)


def _without_comment(line: str) -> str:
    """Cut off a comment that follows a URL."""
    if '#' in line and (comment := _TRAILING_COMMENT.search(line)) and as_url(_unquote(line[: comment.start()])):
        return line[: comment.start()]
    return line


def _unquote(line: str) -> str:
    quoted = '"' in (text := trim(line)) and _QUOTED.fullmatch(text)
    return trim(quoted[1].replace('""', '"')) if quoted else text


def _url_lines(lines: Lines, source: str, options: Options, *, has_notes: bool) -> Iterator[tuple[int, Cells]]:
    for number, line in lines:
        urls = split_urls(text := _unquote(_without_comment(line)))
        if text[:1] == '#':
            options.notice(COMMENT_NOTICE.format(source, number), topic='comment')
        elif has_notes and len(urls[0].split()) > 1 and not trim(line).startswith('"'):
            yield number, text.split(maxsplit=1)
        else:
            if len(urls) > 1:
                options.notice(f'{source}: took several URLs from one line, first on line {number}.', topic='joined')
            for url in urls:
                yield number, [url]


def _read_cells(lines: Lines, separator: str, source: str, options: Options) -> Iterator[Row]:
    def rows() -> Iterator[tuple[int, Cells]]:
        for number, cells, row_lines in split_rows(lines, separator, source, options, is_strict=True):
            if separator == _NO_SEPARATOR and len(row_lines) == 1:
                yield number, [_unquote(row_lines[0])]
            else:
                yield number, [trim(cell) for cell in cells]

    return read_table(rows(), source, options, items_may_have_separator=separator != '\t')
