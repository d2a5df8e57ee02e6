"""Decodes a list's bytes into lines."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

import webencodings

from ...errors import JobError
from ...wording.setting_names import setting
from ..limits import EMPTY_LINES_MAX, ROW_CHARS_MAX
from ..urls import trim

COMMENT_SIGNS = ('//', '#')

_CODE_FENCE = re.compile(r'\ufeff?```\w*\s*')  # A list that is copied from a chat comes in a code fence.


def encoding_fix() -> str:
    return f'Set {setting("encoding")} to the one it was saved in, or save it as "CSV UTF-8" or xlsx.'


def decode_start(head: bytes, name: str | None) -> tuple[str, str]:
    """Decode a file's first bytes, and return the text and the codec.

    A byte-order mark decides the codec. Without one, `name` is looked up as browsers do, and then as Python does.
    The codec is never guessed, since a wrong guess would change items silently.
    """
    name = name or 'utf-8'
    try:
        encoding = webencodings.lookup(name) or webencodings.lookup(codecs.lookup(name).name)
        if not encoding or encoding.name == 'replacement':  # That stands for the encodings that browsers refuse.
            ''.encode(name)  # Python has codecs such as base64 too.
            encoding = webencodings.Encoding(name, codecs.lookup(name))
        if not encoding.codec_info.name.startswith('utf-32'):  # Its mark begins like that of UTF-16.
            encoding = webencodings.decode(head, encoding)[1]
        codec = encoding.codec_info.name
        return head.decode(codec, 'replace').removeprefix('\ufeff'), codec
    except (LookupError, ValueError):
        raise JobError(
            f'{setting("encoding")} "{name}" is not known. Give a name such as windows-1252, cp949 or utf-16le.'
        ) from None


def read_pieces(stream: IO[bytes], source: str, codec: str) -> Iterator[str]:
    """Yield the lines. One that is over the limit, as a whole JSON document may be, comes in several pieces."""
    text = io.TextIOWrapper(stream, codec)
    number, empty_lines = 1, 0
    try:
        while piece := text.readline(ROW_CHARS_MAX + 2):  # It is still over the limit without a byte-order mark.
            empty_lines = empty_lines + 1 if piece.isspace() else 0
            if empty_lines > EMPTY_LINES_MAX:
                raise JobError(f'{source} has more than {EMPTY_LINES_MAX:,} empty lines in a row. Remove them.')
            yield '\n' if '`' in piece and _CODE_FENCE.fullmatch(piece) else piece.removeprefix('\ufeff')
            number += piece[-1] == '\n'
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            number += error.object[: error.start].decode(codec, 'replace').count('\n')
        raise JobError(
            f'{source}, line {number}: the text is not {codec.upper()}. {encoding_fix()} '
            'Excel on Windows saves Western European text as windows-1252.'
        ) from None


def content_lines(lines: Iterable[str]) -> list[str]:
    """Return the lines that are neither blank nor comments, trimmed."""
    return [line for line in map(trim, lines) if line and not line.startswith(COMMENT_SIGNS)]


def whole_lines(pieces: Iterable[str], source: str) -> Iterator[str]:
    """Yield the pieces, and refuse one that is part of a line over the limit."""
    for number, line in enumerate(pieces, 1):
        if len(line) > ROW_CHARS_MAX:
            limit = f'{ROW_CHARS_MAX:,} characters'
            raise JobError(f'{source}, line {number}: the line is longer than {limit}. Give each item its own line.')
        yield line
