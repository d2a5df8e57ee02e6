"""Finds the rows in a command's output, which is JSON in any layout with other text in between."""

import codecs
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field

from ..storages.rows import ROW_BYTES_MAX, PushedRow, printed_row_at

# What may stand between two rows: an array's punctuation, a byte-order mark, and the separator of `jq --seq`.
_GAP = re.compile(r'([ \t]*)([ \t\r\[\],\x1e\ufeff]*)')
_LINE_WITH_A_VALUE = re.compile(r'^([ \t]*)[\[{]', re.MULTILINE)


@dataclass
class Found:
    """What a piece of the output held."""

    rows: list[PushedRow] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    """All that is no row."""
    has_long_row: bool = False


class JsonStream:
    """A row is an object, alone or in an array. It is returned as soon as its last brace has come."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder('utf-8')(errors='surrogateescape')
        self._rest = ''
        self._is_in_text = False
        """Whether the current line has turned out to be no row."""
        self._broken_indent: int | None = None
        """The indentation of a value that broke off. Objects that are indented further are its parts, not rows."""

    def feed(self, chunk: bytes, *, is_last: bool = False) -> Found:
        text, found = self._rest + self._decoder.decode(chunk, is_last), Found()
        position = 0
        while position < len(text) and (end := self._take(text, position, found, is_last=is_last)) is not None:
            position = end
        self._rest = text[position:]
        return found

    def _take(self, text: str, position: int, found: Found, *, is_last: bool) -> int | None:
        """Take the row or the text at `position`, and return where it ends, or None if more has to come first."""
        if self._is_in_text:
            end = text.find('\n', position) + 1
            found.text.append(text[position : end or None])
            self._is_in_text = not end
            return end or len(text)

        gap = _GAP.match(text, position)
        assert gap
        start, indent = gap.end(), len(gap[1])
        if start == len(text):
            return None
        if self._broken_indent is not None and indent <= self._broken_indent and text[gap.end(1)] in '[{':
            self._broken_indent = None
        if text[start] == '\n':
            return start + 1
        if text[start] != '{' or self._broken_indent is not None:
            self._is_in_text = True
            return position
        return self._take_object(text, gap, found, is_last=is_last)

    def _take_object(self, text: str, gap: re.Match[str], found: Found, *, is_last: bool) -> int | None:
        position, start = gap.span()
        try:
            row, end = printed_row_at(text, start)
        except ValueError as error:
            fault = error.pos if isinstance(error, json.JSONDecodeError) and error.doc is text else len(text)
            if text.find('\n', fault) < 0 and not is_last:  # No token spans lines, so only a whole line can be wrong.
                if len(text) - start <= ROW_BYTES_MAX:
                    return None
                found.has_long_row = True
            return self._skip_broken(text, range(position, fault), len(gap[1]), found)
        self._keep(row, found)
        return end + text.startswith('\n', end)

    def _keep(self, row: PushedRow, found: Found) -> None:
        if row.text.isascii() and len(row.text) <= ROW_BYTES_MAX:
            found.rows.append(row)
            return
        with suppress(UnicodeError):  # The row is not UTF-8.
            if len(row.text.encode()) <= ROW_BYTES_MAX:
                found.rows.append(row)
                return
            found.has_long_row = True
        found.text.append(f'{row.text}\n')

    def _skip_broken(self, text: str, good: range, indent: int, found: Found) -> int:
        """Pass over a value that is JSON only as far as `good` goes, and return where to read on."""
        # A row that follows on the line where the value was cut off begins just before the fault.
        start, line_end = text.find('{"', max(good.start + 1, good.stop - 2), good.stop + 2), text.find('\n', good.stop)
        starts_between = (len(line[1]) <= indent for line in _LINE_WITH_A_VALUE.finditer(text, good.start + 1, start))
        if 0 <= start < line_end and not any(starts_between):
            with suppress(ValueError):
                if text[printed_row_at(text, start)[1] : line_end + 1].isspace():
                    found.text.append(f'{text[good.start : start].rstrip()}\n')
                    return start
        self._is_in_text = True
        if text.find('\n', good.start, good.stop) >= 0:
            self._broken_indent = indent
        return good.start
