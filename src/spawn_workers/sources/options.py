"""Holds how the user asked for a list to be read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypedDict


class ReadSettings(TypedDict, total=False):
    """How a caller asks for a list to be read."""

    url_column: str | None
    """The name or number of the column that holds the items, if it should not be looked for."""
    plain: bool
    """Whether the items are any text rather than URLs."""
    encoding: str | None
    """The encoding of a text that has no byte-order mark. The default is UTF-8."""
    notify: Callable[[str], None] | None
    """Called with a message for each choice or repair that was made while reading."""


@dataclass(frozen=True)
class Options:
    """The settings for reading one list, and every list that it links to. See `ReadSettings`."""

    url_column: str | None = None
    plain: bool = False
    encoding: str | None = None
    notify: Callable[[str], None] | None = None
    is_table: bool = False
    """Whether the file says that it is a table, as a workbook or a name that ends in .csv does."""
    takes_domains: bool = True
    """Whether a bare domain such as `example.com` is accepted as a URL."""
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
