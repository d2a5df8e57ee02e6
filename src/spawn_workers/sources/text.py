"""Reads text: one item a line, or cells with a separator between them."""

import re
from collections.abc import Iterable, Iterator

from ..errors import JobError
from .columns import is_url_name, is_wanted
from .csv_parser import CsvError, parse_csv
from .headers import Cells
from .limits import ROW_CHARS_MAX, peek
from .lines import whole_lines
from .options import Options
from .rows import Row, make_row
from .separators import SEPARATORS, find_separator
from .tables import read_table
from .urls import as_url, split_urls, trim

_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\s]*', re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_ANY_SEPARATOR = re.compile(f'[{SEPARATORS}]')
_NUMBER_SIGN_CELL = re.compile(rf'#[\w/.-]*[{SEPARATORS}](?! )')
_REMARK = re.compile(rf'(?<![{SEPARATORS}\s])(?: ++#|\s++# )')
_NO_SEPARATOR = '\x1f'


def read_text(pieces: Iterable[str], source: str, options: Options, *, named_table: bool) -> Iterator[Row]:
    sample, lines = peek(whole_lines(pieces, source))
    numbered = enumerate(lines, 1)
    separator: str | None
    if declared := _DECLARATION.fullmatch(sample[0] if sample else ''):
        next(numbered)
        separator = declared[1]
    elif not options.plain:
        content = [_without_remark(line) for line in sample if not _is_comment(line, options)]
        separator = find_separator(content, source, options, named_table=named_table)
    elif named_table or options.url_column or 2 * sum('\t' in trim(line) for line in sample) > len(sample):
        separator = find_separator(sample, source, options, named_table=named_table) or _NO_SEPARATOR
    else:
        return (make_row(text, {}, source, number, options) for number, line in numbered if (text := trim(line)))
    rows = _split(numbered, separator, source, options) if separator else _url_lines(numbered, source, options)
    return read_table(rows, source, options, may_cut_items=separator != '\t')


def _is_comment(line: str, options: Options) -> bool:
    """Whether the line is a comment. A header or a first cell such as `#1 Pizza` may begin with the same sign."""
    if options.plain or not (text := line.lstrip(' ')).startswith('#') or _NUMBER_SIGN_CELL.match(text):
        return False
    cells = _ANY_SEPARATOR.split(text.replace('"', ''))
    if not text.startswith('# ') and not as_url(cells[0][1:]) and any(map(as_url, cells[1:])):
        return False
    names = [cell.lstrip('# ') for cell in cells if len(cells) > 1 and ', ' not in text]
    return not any(is_url_name(name) or is_wanted(name, options.url_column) for name in names)


def _notice_comment(source: str, line: int, options: Options) -> None:
    options.notice(f'{source}: left out comments, which begin with #, first on line {line}.', topic='comment')


def _without_remark(line: str) -> str:
    """Cut off a comment that follows a URL."""
    if '#' in line and (remark := _REMARK.search(line)) and as_url(_unquote(line[: remark.start()])):
        return line[: remark.start()]
    return line


def _url_lines(lines: Iterable[tuple[int, str]], source: str, options: Options) -> Iterator[tuple[int, Cells]]:
    for number, line in lines:
        text = _unquote(_without_remark(line))
        if text.startswith('#'):
            _notice_comment(source, number, options)
        elif text:
            urls = split_urls(text)
            if len(urls) > 1:
                options.notice(f'{source}: took several URLs from one line, first on line {number}.', topic='joined')
            for url in urls:
                yield number, [url]


def _unquote(line: str) -> str:
    text = trim(line)
    quoted = text.startswith('"') and _QUOTED.fullmatch(text)
    return trim(quoted[1].replace('""', '"')) if quoted else text


def _split(
    lines: Iterable[tuple[int, str]], separator: str, source: str, options: Options
) -> Iterator[tuple[int, Cells]]:
    first_line = 0
    row_lines: list[str] = []

    def unclosed_quote() -> JobError:
        return JobError(
            f'{source}, line {first_line}: a double quote opens a cell and is not closed. Close or remove it.'
        )

    def recorded() -> Iterator[str]:
        nonlocal first_line
        chars = 0
        for number, line in lines:
            if not row_lines:
                if _is_comment(line, options):
                    _notice_comment(source, number, options)
                    continue
                first_line, chars = number, 0
            if (chars := chars + len(line)) > ROW_CHARS_MAX:
                raise unclosed_quote()
            row_lines.append(line)
            yield line

    for cells in parse_csv(recorded(), separator):
        if len(row_lines) > 1:  # A stray quote swallows the rows below it, so only here must quoting be exact.
            try:
                next(parse_csv(row_lines, separator, strict=True))
            except CsvError:
                raise unclosed_quote() from None
        is_whole_line = separator == _NO_SEPARATOR and len(row_lines) == 1
        yield first_line, [_unquote(row_lines[0])] if is_whole_line else [trim(cell) for cell in cells]
        row_lines.clear()
