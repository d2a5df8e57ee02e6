"""Decodes a list's bytes into lines."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

import webencodings

from ..errors import JobError
from .limits import CHUNK_BYTES, EMPTY_LINES_MAX, ROW_CHARS_MAX
from .urls import trim

COMMENT_SIGNS = ('//', '#')
ENCODING_FIX = 'Set encoding to the one it was saved in, or save it as "CSV UTF-8" or xlsx.'

_CODE_FENCE = re.compile(r'```\w*\s*')  # It comes along with a list that is copied from a chat.


def find_encoding(name: str | None, head: bytes) -> webencodings.Encoding:
    """Return the encoding of the byte-order mark, or else the one that browsers or Python know by this name."""
    name = name or 'utf-8'
    try:
        web = webencodings.lookup(name) or webencodings.lookup(codecs.lookup(name).name)
        if not web or web.name == 'replacement':  # That stands for the encodings that browsers refuse.
            ''.encode(name)  # Python has codecs such as base64 too.
            web = webencodings.Encoding(name, codecs.lookup(name))
        is_utf32 = web.codec_info.name.startswith('utf-32')  # Its mark begins like that of UTF-16.
        return web if is_utf32 else webencodings.decode(head, web)[1]
    except (LookupError, ValueError):
        raise JobError(
            f'encoding "{name}" is not known. Give a name such as windows-1252, cp949 or utf-16le.'
        ) from None


def read_pieces(stream: io.BufferedIOBase, source: str, encoding: webencodings.Encoding) -> Iterator[str]:
    """Yield the lines. One that is over the limit, as a whole JSON document may be, comes in several pieces."""
    newlines = io.IncrementalNewlineDecoder(encoding.codec_info.incrementaldecoder(), translate=True)
    number = 1
    empty_lines = 0
    rest = ''
    while True:
        chunk = stream.read(CHUNK_BYTES)
        try:
            text = newlines.decode(chunk, final=not chunk)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                number += error.object[: error.start].decode(error.encoding, errors='replace').count('\n')
            raise JobError(
                f'{source}, line {number}: the text is not {encoding.name.upper()}. {ENCODING_FIX} '
                'Excel on Windows saves Western European text as windows-1252.'
            ) from None
        *lines, rest = (rest + text).removeprefix('\ufeff').split('\n')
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


def content_lines(lines: Iterable[str]) -> list[str]:
    """Return the lines that are neither blank nor comments, trimmed."""
    return [line for line in map(trim, lines) if line and not line.startswith(COMMENT_SIGNS)]


def whole_lines(pieces: Iterable[str], source: str) -> Iterator[str]:
    """Pass the pieces on, and refuse one that is part of a line over the limit."""
    for number, line in enumerate(pieces, 1):
        if len(line) > ROW_CHARS_MAX:
            limit = f'{ROW_CHARS_MAX:,} characters'
            raise JobError(f'{source}, line {number}: the line is longer than {limit}. Give each item its own line.')
        yield line
