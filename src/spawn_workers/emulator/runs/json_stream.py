"""Finds the rows in a command's output, which is JSON in any layout with other text in between."""

import codecs
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field

from ..storages.rows import ROW_BYTES_MAX, PushedRow, printed_row_at

# What may stand between two rows: an array's punctuation, a byte-order mark, and the separator of `jq --seq`.
_SEPARATOR = re.compile(r'([ \t]*)([ \t\r\[\],\x1e\ufeff]*)')
_LINE_WITH_A_VALUE = re.compile(r'^([ \t]*)[\[{]', re.MULTILINE)


@dataclass
class ParsedOutput:
    """The rows and the other text in one chunk of the output."""

    rows: list[PushedRow] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    """Everything that is not a row."""
    has_long_row: bool = False


class JsonStream:
    """Parses output as it arrives. A row is an object, alone or in an array, and is returned once it is complete."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder('utf-8')(errors='surrogateescape')
        self._rest = ''
        self._is_in_text = False
        """Whether the current line has turned out not to be a row."""
        self._broken_indent: int | None = None
        """The indentation of a truncated value. Objects that are indented further are its parts, not rows."""

    def feed(self, chunk: bytes, *, is_last: bool = False) -> ParsedOutput:
        text, output = self._rest + self._decoder.decode(chunk, is_last), ParsedOutput()
        position = 0
        while position < len(text) and (end := self._consume(text, position, output, is_last=is_last)) is not None:
            position = end
        self._rest = text[position:]
        return output

    def _consume(self, text: str, position: int, output: ParsedOutput, *, is_last: bool) -> int | None:
        """Consume the row or text at `position`, and return where it ends, or None if more input is needed."""
        if self._is_in_text:
            end = text.find('\n', position) + 1
            output.text.append(text[position : end or None])
            self._is_in_text = not end
            return end or len(text)

        separator = _SEPARATOR.match(text, position)
        assert separator
        start, indent = separator.end(), len(separator[1])
        if start == len(text):
            return None
        begins_value = text[separator.end(1)] in '[{'
        if begins_value and self._broken_indent is not None and indent <= self._broken_indent:
            self._broken_indent = None
        if text[start] == '\n':
            return start + 1
        if text[start] != '{' or self._broken_indent is not None:
            self._is_in_text = True
            return position
        return self._consume_object(text, separator, output, is_last=is_last)

    def _consume_object(
        self, text: str, separator: re.Match[str], output: ParsedOutput, *, is_last: bool
    ) -> int | None:
        position, start = separator.span()
        try:
            row, end = printed_row_at(text, start)
        except ValueError as error:
            error_position = error.pos if isinstance(error, json.JSONDecodeError) and error.doc is text else len(text)
            # No token spans lines, so an error in an unfinished line may only mean that more is to come.
            if not is_last and text.find('\n', error_position) < 0:
                if len(text) - start <= ROW_BYTES_MAX:
                    return None
                output.has_long_row = True
            return self._skip_broken(text, range(position, error_position), len(separator[1]), output)
        self._add_row(row, output)
        return end + 1 if text.startswith('\n', end) else end

    def _add_row(self, row: PushedRow, output: ParsedOutput) -> None:
        with suppress(UnicodeError):  # The row is not UTF-8.
            if len(row.text.encode()) <= ROW_BYTES_MAX:
                output.rows.append(row)
                return
            output.has_long_row = True
        output.text.append(f'{row.text}\n')

    def _skip_broken(self, text: str, valid: range, indent: int, output: ParsedOutput) -> int:
        """Skip a value that is valid JSON only within the positions `valid`, and return where to continue."""
        start = _row_after_truncated(text, valid, indent)
        if start is not None:
            output.text.append(f'{text[valid.start : start].rstrip()}\n')
            return start
        self._is_in_text = True
        if text.find('\n', valid.start, valid.stop) >= 0:
            self._broken_indent = indent
        return valid.start


def _row_after_truncated(text: str, valid: range, indent: int) -> int | None:
    """Return the start of a whole row that was printed right after a truncated value, on the same line."""
    # The parser fails within two characters of where such a row begins.
    start = text.find('{"', max(valid.start + 1, valid.stop - 2), valid.stop + 2)
    line_end = text.find('\n', valid.stop)
    if not 0 <= start < line_end:
        return None
    if any(len(line[1]) <= indent for line in _LINE_WITH_A_VALUE.finditer(text, valid.start + 1, start)):
        return None  # Another value begins on an earlier line, and has to be read first.
    try:
        _, end = printed_row_at(text, start)
    except ValueError:
        return None
    return start if text[end : line_end + 1].isspace() else None
