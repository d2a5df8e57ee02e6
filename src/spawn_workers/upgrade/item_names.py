"""Keeps the URL or text of each item in the job's folder, so that `spawn-workers item` needs no platform."""

import gzip
import itertools
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..errors import JobError
from ..job_folder import JobFolder, replace_file

FORMAT_VERSION = 1
PAGE_ITEMS = 20_000

Source = Literal['list', 'dataset', 'links']
"""Where names come from, which decides what their positions mean.

- `list`: the user's list as this machine read it, with the items that the job then skipped.
- `dataset`: the job's dataset of items, if this machine has not read the list.
- `links`: the links that workers have found, in the order of their ids.
"""


@dataclass
class Page:
    """Up to `PAGE_ITEMS` names, which are stored as one file."""

    first: int
    """The position of the first name."""
    names: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """The line of each name in its file, or 0 if it is from no file."""


@dataclass(frozen=True)
class ItemNames:
    """The names from one source, as gzipped JSON in `state/items/`. A page is replaced whole, so it is safe to read."""

    folder: JobFolder
    source: Source

    def exists(self) -> bool:
        return self._path(0).exists()

    def pages(self) -> Iterator[Page]:
        return map(self.page_at, range(0, self._page_count() * PAGE_ITEMS, PAGE_ITEMS))

    def last_page(self) -> Page:
        return self.page_at(max(0, self._page_count() - 1) * PAGE_ITEMS)

    def count(self) -> int:
        last = self.last_page()
        return last.first + len(last.names)

    def name_at(self, position: int) -> str | None:
        page = self.page_at(position)
        return page.names[position - page.first] if position - page.first < len(page.names) else None

    def page_at(self, position: int) -> Page:
        """Return the page for a position. It is empty if it has not been written."""
        first, path = position - position % PAGE_ITEMS, self._path(position // PAGE_ITEMS)
        if not path.exists():
            return Page(first)
        try:
            stored = json.loads(gzip.decompress(path.read_bytes()))
            if stored['formatVersion'] > FORMAT_VERSION:
                raise JobError(f'{self.folder.path} is from a newer spawn-workers: use that version.')
            return Page(first, stored['names'], stored['lines'])
        except (ValueError, KeyError, TypeError, EOFError, zlib.error, gzip.BadGzipFile):
            raise JobError(f'{path} is damaged, so the items cannot be looked up.') from None

    def write(self, page: Page) -> None:
        body = json.dumps({'formatVersion': FORMAT_VERSION, 'names': page.names, 'lines': page.lines})
        replace_file(self._path(page.first // PAGE_ITEMS), gzip.compress(body.encode(), compresslevel=1))

    def clear(self) -> None:
        for number in reversed(range(self._page_count())):
            self._path(number).unlink()

    def _page_count(self) -> int:
        return next(number for number in itertools.count() if not self._path(number).exists())

    def _path(self, number: int) -> Path:
        return self.folder.state / 'items' / f'{self.source}-{number}.json.gz'


class NamesWriter:
    """Appends names to those that are stored."""

    def __init__(self, names: ItemNames) -> None:
        self._names, self._page = names, names.last_page()

    @property
    def count(self) -> int:
        return self._page.first + len(self._page.names)

    def add(self, name: str, line: int = 0) -> None:
        if len(self._page.names) == PAGE_ITEMS:
            self.flush()
            self._page = Page(self.count)
        self._page.names.append(name)
        self._page.lines.append(line)

    def flush(self) -> None:
        self._names.write(self._page)
