"""Holds how the user asked for a list to be read."""

import codecs
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import webencodings

from ..errors import JobError

Notify = Callable[[str], None]


@dataclass(frozen=True)
class Options:
    """The settings of one reading, which covers a list and every list that it links to."""

    url_column: str | None = None
    plain: bool = False
    encoding: str | None = None
    notify: Notify | None = None
    _topics: set[str] = field(default_factory=set)

    @property
    def key(self) -> str:
        """The field of an item that holds its value."""
        return 'text' if self.plain else 'url'

    @property
    def column_number(self) -> int | None:
        """The column that was asked for by its number, which counts from 1."""
        number = self.url_column or ''
        return int(number) if number.isdecimal() and len(number) < 10 else None

    def notice(self, message: str, *, topic: str | None = None) -> None:
        """Tell the user, unless this message or its topic has come up before."""
        topic = topic or message
        if self.notify and topic not in self._topics:
            self._topics.add(topic)
            self.notify(message)


def find_encoding(name: str | None) -> webencodings.Encoding:
    """Return the encoding of the web that has this name, there or in Python. The default is UTF-8."""
    with suppress(LookupError, ValueError):
        label = name or 'utf-8'
        if found := webencodings.lookup(label) or webencodings.lookup(codecs.lookup(label).name):
            return found
    raise JobError(f'encoding "{name}" is not known. Give a name such as windows-1252, shift_jis or utf-16le.')
