"""Tells a list's format from its content, and hands it to the reader of that format."""

import io
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

import webencodings

from ..errors import JobError
from .json_lists import is_json, read_json
from .limits import peek
from .lines import ENCODING_FIX, read_pieces
from .options import Options, find_encoding
from .rows import Row
from .sitemaps import SitemapLink, read_sitemap
from .streams import unpack
from .text import read_text

_MARKUP = re.compile(r'\s*<(?:!doctype|!--|\?xml|[a-z][a-z0-9]*(?::\w+)?[\s>])', re.IGNORECASE)
_SAVE_AS = 'Save it as "CSV UTF-8", as UTF-8 text or as xlsx.'
_REFUSED = {
    rb'\xd0\xcf\x11\xe0': f'is an old .xls workbook, or has a password. {_SAVE_AS}',
    rb'%PDF|\{\\rtf': f'is a PDF or RTF document, not a list. {_SAVE_AS}',
}


def read_stream(
    stream: io.BufferedIOBase, source: str, file_name: str, options: Options
) -> Iterator[Row | SitemapLink]:
    encoding = find_encoding(options.encoding)
    head, content = unpack(stream, source)
    if head.startswith(b'PK\x03\x04'):
        from .workbook import read_workbook  # noqa: PLC0415 - openpyxl is slow to import.

        return read_workbook(content, source, options)
    for pattern, problem in _REFUSED.items():
        if re.match(pattern, head):
            raise JobError(f'{source} {problem}')
    start, _ = webencodings.decode(head, encoding)
    if '\0' in start:
        raise JobError(f'{source} is binary, or is text in an encoding such as utf-16le. {ENCODING_FIX}')
    if _MARKUP.match(start):
        return read_sitemap(content, source, options)

    suffix = PurePosixPath(file_name.lower().removesuffix('.gz')).suffix
    sample, pieces = peek(read_pieces(content, source, encoding))
    if is_json(sample, suffix, options):
        return read_json(pieces, source, options)
    return read_text(pieces, source, options, named_table=suffix in {'.csv', '.tsv'})
