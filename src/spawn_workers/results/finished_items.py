"""Collects a job's finished items and its frontier, for the index beside its result file."""

from array import array
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..apify_api.bodies import item_to_json
from ..apify_api.runs import Json
from ..runner.links import shares_url
from ..scratch import ScratchDatabase
from .done_links import link_key
from .index_format import NO_LABEL, LinkEntry, item_key

ItemResultKind = Literal['missing', 'partial', 'finished', 'crawled', 'links']
"""A `partial` item may have more rows. In a crawl, a finished page is `crawled`, or `links` if it gave no row."""


class ItemResult(NamedTuple):
    """The outcome of an item, for the index of a result file."""

    kind: ItemResultKind
    depth: int
    was_run: bool
    is_gone: bool
    """The site answered 404 or 410, so a later crawl need not try the link again."""


class FinishedItems:
    """Keeps a key for each finished item. Where the list has a name twice, it is finished only if both items are."""

    def __init__(self) -> None:
        self._finished, self._missing, self._partial = array('q'), set[int](), set[int]()
        self._names = array('q')
        """For each key in `_finished`, the key of its item's bare name."""
        self._links = ScratchDatabase('CREATE TABLE links (item INTEGER, depth INTEGER, was_run INTEGER, request BLOB)')

    def add(self, item: Json, result: ItemResult, name: int, line: int) -> None:
        """Record an item's outcome. `name` and `line` are the keys of its URL or text, and of its `line_name`."""
        if result.depth:
            # An unfinished link stays in the frontier, since the page that has it may not be fetched again.
            is_frontier = result.kind in ('partial', 'missing') and (shares_url(item) or not result.is_gone)
            key, request = item_key(link_key(item, has_rows=True)), item_to_json(item) if is_frontier else None
            self._links.execute('INSERT INTO links VALUES (?, ?, ?, ?)', [key, result.depth, result.was_run, request])
        # A missing link is no duplicate of an item in the list, so it must not undo a finished one.
        if name == NO_LABEL or (result.depth and result.kind == 'missing'):
            return
        keys = [name] if line == name else [name, line]
        if result.kind == 'links':  # A page that gave only links is not done for `skipDone`.
            keys = [item_key(link_key(item, has_rows=False))]
        elif result.kind == 'crawled' or shares_url(item):
            keys.append(item_key(link_key(item, has_rows=True)))
        if result.kind == 'partial':
            self._partial.add(keys[0])
        elif result.kind == 'missing':
            self._missing.update(keys)
        else:
            self._finished.fromlist(keys)
            self._names.fromlist([keys[0]] * len(keys))

    def keys(self) -> Iterator[int]:
        """Yield the keys of what is finished, once every item has been added."""
        pairs = zip(self._finished, self._names, strict=True)
        return (key for key, name in pairs if key not in self._missing and name not in self._partial)

    def links(self) -> Iterator[LinkEntry]:
        """Yield an entry for each link that the job has found."""
        yield from self._links.execute('SELECT * FROM links ORDER BY item')
