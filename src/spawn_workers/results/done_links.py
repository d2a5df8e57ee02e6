"""Tells which of the links that workers find were done by an earlier job, for `skipDone` and for a redo."""

from collections.abc import Iterator

from ..apify_api.runs import Json
from ..environment import ResultIndex
from ..rows.names import name_at
from ..runner.links import shares_url
from ..sources import Deduplicator
from ..sources.deduplication import unique_key
from .earlier_result import EarlierResult


def link_key(request: Json, *, has_rows: bool) -> str:
    """Return the name by which a result file's index knows a crawled page, however a later link spells its URL."""
    return f'{"#rows" if has_rows else "#links"} {unique_key(request)}'


def row_key(request: Json) -> str:
    """Return the name by which a result file's index knows a page that it has seen only in a row."""
    return f'#named {unique_key(request)}'


def frontier_links(index: ResultIndex, text_field: str | None, max_depth: int | None) -> Iterator[tuple[Json, int]]:
    """Yield the frontier of earlier crawls, as far as this one may follow it, each link with its depth."""
    key = 'text' if text_field else 'url'
    for item, depth in index.frontier_links():
        if key in item and (max_depth is None or depth <= max_depth):
            yield item | {text_field or key: item[key]}, depth


class DoneLinks:
    """Tells which found links are done, which they are once their page has given rows.

    A page that gave only links is fetched again, since it may list new pages. A redo wants only the missing pages, so
    there it is done too.
    """

    def __init__(self, earlier: EarlierResult, done_field: str | None, *, is_plain: bool) -> None:
        self._earlier, self._field, self._key = earlier, done_field, 'text' if is_plain else 'url'
        self._with_rows = Deduplicator() if done_field else None

    async def load(self, output_id: str | None = None, rows_before: int | None = None) -> None:
        if self._field and (index := self._earlier.index) and index.needs_field:  # The job is resumed.
            index.compare(self._field)
        if self._with_rows and self._field:
            async for rows in self._earlier.pages(output_id, rows_before):
                for row in rows:
                    self._with_rows.is_new({self._key: name_at(row, self._field)})

    def has(self, request: Json) -> bool:
        name, index, is_shared = request[self._key], self._earlier.index, shares_url(request)
        if not is_shared and self._with_rows and self._with_rows.has({self._key: name}):
            return True
        keys = [link_key(request, has_rows=True)]
        if self._earlier.is_redo:
            keys.append(link_key(request, has_rows=False))
        if is_shared:
            return bool(index and any(map(index.has_key, keys)) and not index.has_lost(name))
        return bool(index and index.has_finished(name, name, row_key(request), *keys))

    def has_lost(self, request: Json) -> bool:
        return bool((index := self._earlier.index) and index.has_lost(request[self._key]))
