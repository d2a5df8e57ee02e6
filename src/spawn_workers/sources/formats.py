"""Tells a list's format from its content, and hands it to the reader of that format."""

import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from ..errors import JobError
from .json_lists import is_json, read_json
from .limits import ROW_CHARS_MAX, check_bytes, peek
from .rows import Request, SkippedRow
from .text import read_text

_HEAD_BYTES = 1024
_CODE_FENCE = re.compile(r'```\w*\s*')  # It comes along with a list that is copied from a chat.
_SAVE_AS = 'Save it as "CSV UTF-8", as UTF-8 text or as xlsx.'
_REFUSED = {
    rb'(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|!--|\?xml|[a-z][a-z0-9]*[\s>])': (
        'is a web page or XML, not a list of URLs. Give the text, CSV, JSON or xlsx file, or a direct link to it.'
    ),
    rb'\xd0\xcf\x11\xe0': f'is an old .xls workbook, or has a password. {_SAVE_AS}',
    rb'\x1f\x8b': 'is compressed with gzip. Unpack it first.',
    rb'%PDF|\{\\rtf': f'is a PDF or RTF document, not a list of URLs. {_SAVE_AS}',
    rb'[^\x00]*\x00': f'is not UTF-8 text: it may be UTF-16 ("Unicode"), or binary. {_SAVE_AS}',
}


def read_stream(
    stream: io.BufferedIOBase, *, source: str, url_column: str | None, named_csv: bool
) -> Iterator[Request | SkippedRow]:
    head = stream.read(_HEAD_BYTES)
    whole = io.BufferedReader(_Rewound(head, stream, source))
    if head.startswith(b'PK\x03\x04'):
        from .workbook import read_workbook  # noqa: PLC0415 - openpyxl is slow to import.

        return read_workbook(whole, source=source, url_column=url_column)
    for pattern, problem in _REFUSED.items():
        if re.match(pattern, head):
            raise JobError(f'{source} {problem}')

    sample, pieces = peek(_pieces(whole, source))
    if is_json(sample):
        return read_json(pieces, source=source, url_column=url_column)
    return read_text(pieces, source=source, url_column=url_column, named_csv=named_csv)


def _pieces(stream: BinaryIO, source: str) -> Iterator[str]:
    """The lines of the text. One that is over the limit, as a whole JSON document may be, comes in several pieces."""
    line = 1
    try:
        with io.TextIOWrapper(stream, encoding='utf-8-sig') as text:
            while piece := text.readline(ROW_CHARS_MAX + 1):
                yield '\n' if _CODE_FENCE.fullmatch(piece) else piece
                line += piece.endswith('\n')
    except UnicodeDecodeError as error:
        line += error.object.count(b'\n', 0, error.start)
        raise JobError(f'{source}, line {line}: the text is not UTF-8. {_SAVE_AS}') from None


class _Rewound(io.RawIOBase):
    """A stream whose first bytes were read already, from its start again and up to the size limit."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase, source: str) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest
        self._source = source
        self._size_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._head.readinto(buffer) or self._rest.readinto(buffer)
        self._size_bytes += count
        check_bytes(self._size_bytes, self._source)
        return count
