"""Decodes a list's bytes into lines."""

import io
import re
from collections.abc import Iterable, Iterator

import webencodings

from ..errors import JobError
from .limits import EMPTY_LINES_MAX, ROW_CHARS_MAX

ENCODING_FIX = 'Set encoding to the one it was saved in, or save it as "CSV UTF-8" or xlsx.'

_CHUNK_BYTES = 65_536
_CODE_FENCE = re.compile(r'```\w*\s*')  # It comes along with a list that is copied from a chat.


def read_pieces(stream: io.BufferedIOBase, source: str, encoding: webencodings.Encoding) -> Iterator[str]:
    """Yield the lines. One that is over the limit, as a whole JSON document may be, comes in several pieces."""
    decoder = webencodings.IncrementalDecoder(encoding, errors='strict')
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    number = 1
    empty_lines = 0
    rest = ''
    while True:
        chunk = stream.read(_CHUNK_BYTES)
        try:
            text = newlines.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            number += error.object[: error.start].decode(error.encoding, errors='replace').count('\n')
            raise JobError(
                f'{source}, line {number}: the text is not {decoder.encoding.name.upper()}. {ENCODING_FIX} '
                'Excel on Windows saves Western European text as windows-1252.'
            ) from None
        *lines, rest = (rest + text).split('\n')
        number += len(lines)
        empty_lines = empty_lines + len(lines) if text.isspace() else 0
        if empty_lines > EMPTY_LINES_MAX:
            raise JobError(f'{source} has more than {EMPTY_LINES_MAX:,} empty lines in a row. Remove them.')
        for line in lines:
            yield '\n' if _CODE_FENCE.fullmatch(line) else f'{line}\n'
        if rest and (not chunk or len(rest) > ROW_CHARS_MAX):
            yield '\n' if _CODE_FENCE.fullmatch(rest) else rest
            rest = ''
        if not chunk:
            return


def whole_lines(pieces: Iterable[str], source: str) -> Iterator[str]:
    """Pass the pieces on, and refuse one that is part of a line over the limit."""
    for number, line in enumerate(pieces, 1):
        if len(line) > ROW_CHARS_MAX:
            raise JobError(
                f'{source}, line {number}: the line is longer than {ROW_CHARS_MAX:,} characters. '
                'Put each item on a line of its own.'
            )
        yield line
