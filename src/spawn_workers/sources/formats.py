"""Tells a list's format from its content, and hands it to the reader of that format."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from ..errors import JobError
from .json_lists import is_json, read_json
from .limits import peek
from .lines import ENCODING_FIX, content_lines, find_encoding, read_pieces, whole_lines
from .options import Options
from .rows import Row
from .sitemaps import SitemapLink, is_robots, read_robots, read_sitemap
from .streams import Read, unpack
from .text import read_text

_MARKUP = re.compile(r'\s*<(?:!doctype|!--|\?xml|[a-z][a-z0-9]*(?::\w+)?[\s>])', re.IGNORECASE)
_SAVE_AS = 'Save it as "CSV UTF-8", as UTF-8 text or as xlsx.'
_REFUSED = {
    rb'\xd0\xcf\x11\xe0': f'is an old .xls workbook, or has a password. {_SAVE_AS}',
    rb'%PDF|\{\\rtf': f'is a PDF or RTF document, not a list. {_SAVE_AS}',
}


def read_stream(read: Read, source: str, file_name: str, options: Options) -> Iterator[Row | SitemapLink]:
    head, content = unpack(read, source)
    encoding = find_encoding(options.encoding, head)
    if head.startswith(b'PK\x03\x04'):
        from .workbook import read_workbook  # noqa: PLC0415 - openpyxl is slow to import.

        return read_workbook(content, source, replace(options, is_table=True))
    for pattern, problem in _REFUSED.items():
        if re.match(pattern, head):
            raise JobError(f'{source} {problem}')
    start = encoding.codec_info.decode(head, 'replace')[0].removeprefix('\ufeff')
    if '\0' in start:
        raise JobError(f'{source} is binary, or is text in an encoding such as utf-16le. {ENCODING_FIX}')
    if _MARKUP.match(start):
        return read_sitemap(content, source, options)

    suffix = PurePosixPath(file_name.lower().removesuffix('.gz')).suffix
    sample, pieces = peek(read_pieces(content, source, encoding))
    if is_json(content_lines(sample), suffix, options):
        return read_json(pieces, source, options)
    if not options.plain and is_robots(content_lines(sample)):
        return read_robots(whole_lines(pieces, source), source)
    return read_text(whole_lines(pieces, source), source, replace(options, is_table=suffix in {'.csv', '.tsv'}))
