"""Tells which of the links that workers find were done by an earlier job, for `skipDone` and for a redo."""

from collections.abc import Iterator

from ..apify_api.runs import Json
from ..environment import ResultNotes
from ..rows.links import is_next_page, shares_url
from ..rows.names import name_at
from ..sources import Deduplicator
from ..sources.deduplication import unique_key
from .earlier_result import EarlierResult


def link_note(request: Json, *, has_rows: bool) -> str:
    """Return the name by which a result file's notes know a crawled page, however a later link spells its URL."""
    return f'{"#rows" if has_rows else "#links"} {unique_key(request)}'


def is_further_request(item: Json, notes: ResultNotes | None) -> bool:
    """Return whether a crawl has found an item that shares its URL, so that rows with that URL say nothing of it."""
    if not shares_url(item):
        return False
    return is_next_page(item) or bool(notes and notes.is_open(link_note(item, has_rows=True)))


def open_links(notes: ResultNotes, text_field: str | None, max_depth: int | None) -> Iterator[tuple[Json, int]]:
    """Yield the links that earlier crawls have left open and that this one may take up, each with its depth."""
    key = 'text' if text_field else 'url'
    for item, depth in notes.open_links():
        if key in item and (max_depth is None or depth <= max_depth):
            yield item | {text_field or key: item[key]}, depth


class DoneLinks:
    """A page is done if it has given rows. For a redo, so is one that gave only links, since those were followed."""

    def __init__(self, earlier: EarlierResult, done_field: str | None, *, is_plain: bool) -> None:
        self._earlier, self._field, self._key = earlier, done_field, 'text' if is_plain else 'url'
        self._with_rows = Deduplicator() if done_field else None

    async def load(self, output_id: str | None = None, rows_before: int | None = None) -> None:
        if self._with_rows and self._field:
            async for rows in self._earlier.pages(output_id, rows_before):
                for row in rows:
                    self._with_rows.is_new({self._key: name_at(row, self._field)})

    def has(self, request: Json) -> bool:
        name = None if shares_url(request) else request[self._key]
        if name and self._with_rows and self._with_rows.has({self._key: name}):
            return True
        if not (notes := self._earlier.notes) or notes.unexplained_rows is None:
            return False
        names = [name, link_note(request, has_rows=True), self._earlier.is_redo and link_note(request, has_rows=False)]
        return any(notes.has_finished(each) for each in names if each)
