"""Finds the items of a list that are done already, for `skipDone` and for a redo."""

import logging
import re

from ..apify_api.runs import Json
from ..errors import JobError
from ..given_list import Batches, Row
from ..rows.index import ItemIndex
from ..rows.match_field import find_field
from ..rows.names import line_name, name_at, names_in
from ..setting_names import setting
from ..settings import Settings
from .done_links import is_further_request, link_note
from .earlier_result import EarlierResult

_USUAL_FIELDS = {
    'url': (r'#debug\.url|input|(input|request|original)[._]?url', 'url', r'(start|page|source)_?url|metadata\.url'),
    'text': (r'input(\.text)?|search_?(string|term|query)', 'query|term|keyword', 'text'),
}
"""What workers call the field that has a row's URL or text, from the surest name to the least sure."""

logger = logging.getLogger(__name__)


class DoneItems:
    """Tells which items are done, from a result file's notes and from the earlier rows that no notes explain."""

    def __init__(self, earlier: EarlierResult, settings: Settings, *, sees_columns: bool) -> None:
        self._settings, self._earlier = settings, earlier
        self._notes = self._earlier.notes
        self.field: str | None = None
        """The field in which the earlier rows name their items, if there are such rows."""
        self._key = 'text' if settings.plain_items else 'url'
        self._tells_lines_apart = sees_columns or bool(settings.attach_item_as)
        """Lines of the list that share a URL can give different rows, by their other columns."""
        self._index, self._has_row = ItemIndex(), bytearray()

    async def load(self, output_id: str | None, batches: Batches) -> None:
        """Match the earlier rows to the list, or refuse if it is in doubt which of their fields names the items."""
        if not self._settings.skip_done:
            return
        await self._earlier.wait_for_counts(output_id)
        sample = await anext(self._earlier.pages(output_id), None)
        if not (sample or (self._notes and self._tells_lines_apart)):
            return
        has_names = False
        async for batch in batches:
            names = [name_at(row.item, self._key) or '' for row in batch if isinstance(row, Row)]
            self._index.add(names)
            self._has_row += bytes(len(names))
            has_names = has_names or any(names)
        if not (sample and self._has_row):
            return
        given = self._settings.named_match_field or self._remembered_field(sample)
        usual = self._usual_field(sample)
        if not (has_names and (field := given or usual or find_field(self._index, sample, len(sample)).field)):
            raise _doubt_error('no field of the rows so far names an item')
        await self._mark(output_id, field)
        if not given:
            await self._confirm(output_id, field, is_usual=bool(usual))
        self.field = field
        if self._notes:
            self._notes.match_field = field
        logger.info(f'Items that the field "{field}" of an earlier row names are left out.')

    def without_done(self, rows: list[Row]) -> list[Row]:
        names, notes = [name_at(row.item, self._key) for row in rows], self._notes
        matches = self._index.find(names) if self._index.size else [None] * len(rows)
        are_done = [bool(match and self._has_row[match.places[0]]) for match in matches]
        if notes and notes.unexplained_rows is not None:
            for number, (row, name, match) in enumerate(zip(rows, names, matches, strict=True)):
                is_shared = self._tells_lines_apart and match and len(match.places) > 1
                are_done[number] |= notes.has_finished(line_name(name or '', row.item) if is_shared else name or '')
        elif notes and not self._settings.skip_done and any(notes.has_finished(name or '') for name in names):
            raise JobError(
                'Rows of these items have been added to the file before. It has changed since, and its rows name no '
                f'items, so they might be added twice. Choose another {setting("outFile")}.'
            )
        for number, row in enumerate(rows):
            if is_further_request(row.item, notes):
                are_done[number] = bool(notes and notes.has_finished(link_note(row.item, has_rows=True)))
        return [row for row, is_done in zip(rows, are_done, strict=True) if not is_done]

    def _remembered_field(self, sample: list[Json]) -> str | None:
        """Return the field of the notes. If the file has changed, it must still name items that they know."""
        if not (self._notes and (field := self._notes.match_field)):
            return None
        names = [name for row in sample if (name := name_at(row, field))]
        is_current = self._notes.unexplained_rows is not None
        return field if any(is_current or self._notes.has_finished(name) for name in names) else None

    def _usual_field(self, sample: list[Json]) -> str | None:
        """Return the field whose name suggests that it holds the item.

        For a list that is all new, only that can tell.
        """
        fields = dict.fromkeys(field for row in sample for field, _ in self._possible_names(row))
        usual = (
            field for name in _USUAL_FIELDS[self._key] for field in fields if re.fullmatch(name, field, re.IGNORECASE)
        )
        return next(usual, None)

    def _possible_names(self, row: Json) -> list[tuple[str, str]]:
        return [(field, name) for field, name in names_in(row) if self._key == 'text' or '://' in name]

    async def _mark(self, output_id: str | None, field: str) -> None:
        """Mark the items that this field names. A redo's items lacked a row, so a near match is another item's."""
        has_field = False
        async for rows in self._earlier.pages(output_id):
            names = [name_at(row, field) for row in rows]
            has_field = has_field or any(names)
            for match in filter(None, self._index.find(names)):
                if (match.is_exact or not self._earlier.is_redo) and not self._has_row[match.places[0]]:
                    for place in match.places:
                        self._has_row[place] = True
        if not has_field:
            raise _doubt_error(f'no row so far has the field "{field}"')

    async def _confirm(self, output_id: str | None, field: str, *, is_usual: bool) -> None:
        """Refuse a field that was only worked out, if another would leave out other items.

        A field with an unusual name could be a link to a neighbour. So it must also name an item in most rows, and no
        row may name two.
        """
        row_count = match_count = 0
        async for rows in self._earlier.pages(output_id):
            own = self._index.find([name_at(row, field) for row in rows])
            row_count, match_count = row_count + len(rows), match_count + len(own) - own.count(None)
            others = [
                (match, *pair) for row, match in zip(rows, own, strict=True) for pair in self._possible_names(row)
            ]
            for (match, other, _), rival in zip(others, self._index.find([name for *_, name in others]), strict=True):
                if not rival or (match and match.places == rival.places):
                    continue
                if not (is_usual and self._has_row[rival.places[0]]):
                    raise _doubt_error(f'the fields "{field}" and "{other}" of the rows so far name different items')
        if not is_usual and 2 * match_count < row_count:
            raise _doubt_error(
                f'the field "{field}" names an item in only {match_count:,} of the {row_count:,} rows so far'
            )


def _doubt_error(doubt: str) -> JobError:
    return JobError(
        f'{setting("skipDone")} cannot tell which items are done, because {doubt}. '
        f"Set {setting('matchField')} to the field that has each row's own item, or drop {setting('skipDone')}."
    )
