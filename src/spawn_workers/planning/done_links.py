"""Tells which of the links that workers find were done by an earlier job, for `skipDone` and for a redo."""

from ..api.runs import Json
from ..checkpoint.format import Header
from ..environment import JobEnvironment
from ..inputs import Settings
from ..items.names import name_at
from ..sources import Deduplicator
from ..sources.deduplication import unique_key
from .earlier_result import EarlierResult


def link_note(request: Json, *, has_rows: bool) -> str:
    """Return the name by which a result file's notes know a crawled page, however a later link spells its URL."""
    return f'{"#rows" if has_rows else "#links"} {unique_key(request)}'


class DoneLinks:
    """A page is done if it has given rows. For a redo, so is one that gave only links, since those were followed."""

    def __init__(self, env: JobEnvironment, settings: Settings, header: Header) -> None:
        self._header, self._is_redo, self._earlier = header, env.files.is_redo, EarlierResult(env, settings)
        self._key = 'text' if header.items.text_field else 'url'
        self._with_rows = Deduplicator() if header.items.done_field else None

    async def load(self) -> None:
        output, field = self._header.output, self._header.items.done_field
        if self._with_rows and field:
            async for rows in self._earlier.pages(output.dataset_id, output.rows_before):
                for row in rows:
                    self._with_rows.is_new({self._key: name_at(row, field)})

    def has(self, request: Json) -> bool:
        name = None if 'payload' in request else request[self._key]  # Requests with a body can share their URL.
        if name and self._with_rows and self._with_rows.has({self._key: name}):
            return True
        if not (notes := self._earlier.notes) or notes.unexplained_rows is None:
            return False
        names = [name, link_note(request, has_rows=True), self._is_redo and link_note(request, has_rows=False)]
        return any(notes.has_finished(each) for each in names if each)
