"""Finds the items of a list that are done already, for `skipDone` and for a redo."""

import itertools
import logging
import re
from array import array
from collections.abc import Callable
from contextlib import aclosing

from ..apify_api.runs import Json
from ..environment import ResultIndex
from ..errors import JobError
from ..given_list import Batches, Row
from ..rows.index import ItemIndex, Match
from ..rows.links import is_next_page
from ..rows.match_field import find_field
from ..rows.names import line_name, name_at, names_in
from ..runner.links import shares_url
from ..settings import Settings
from ..store.records import Facts
from ..wording.setting_names import setting
from .done_links import link_key, row_key
from .earlier_result import EarlierResult

_USUAL_FIELDS = {
    'url': (r'#debug\.url|input|(input|request|original)[._]?url', 'url', r'(start|page|source)_?url|metadata\.url'),
    'text': (r'input(\.text)?|search_?(string|term|query)', 'query|term|keyword', 'text'),
}
"""Patterns for the field that has a row's URL or text, from the most reliable to the least."""

CRAWL_CHECKS = 1000
"""How many skipped items are checked for being crawled pages, whose new links this job would not see."""

logger = logging.getLogger(__name__)


class DoneItems:
    """Tells which items are done: from a result file's index, and from the rows of an output dataset."""

    def __init__(self, earlier: EarlierResult, settings: Settings, *, sees_columns: bool) -> None:
        self._settings, self._earlier, self._index_file = settings, earlier, earlier.index
        self.field: str | None = None
        """The field in which the earlier rows name their items, if there are such rows without an index."""
        self._key = 'text' if settings.plain_items else 'url'
        self._tells_lines_apart = sees_columns or bool(settings.attach_item_as)
        """Lines of the list that share a URL can give different rows, by their other columns."""
        self._items, self._has_row = ItemIndex(), bytearray()
        self._shared_name_hashes = set[int]()
        self._crawl_checks_left, self._has_skipped_crawled = CRAWL_CHECKS, False
        self._ambiguous_skips = 0
        """Items that were skipped for a row that may belong to another line with the same URL."""

    def record_in(self, facts: Facts) -> None:
        """Record in a new store what the earlier rows leave uncertain, once the list has been read."""
        facts.done_field, facts.has_skipped_crawled = self.field, self._has_skipped_crawled
        facts.rows_gone = self._index_file.rows_gone if self._index_file else 0
        facts.is_redo, facts.skipped_namesakes = self._earlier.is_redo, self._ambiguous_skips

    async def load(self, output_id: str | None, read: Callable[[], Batches]) -> None:
        """Match the earlier rows to the list, or refuse if it is unclear which of their fields names the items."""
        if self._index_file:
            await self._find_shared_names(read())
        if not self._settings.skip_done:
            return
        await self._earlier.wait_for_counts(output_id)
        if not (sample := await anext(self._earlier.pages(output_id), None)):
            return
        async for batch in read():
            self._items.add([name_at(row.item, self._key) or '' for row in batch if isinstance(row, Row)])
        self._has_row = bytearray(self._items.size)
        if not self._items.size:
            return
        given, usual = self._settings.named_match_field, self._usual_field(sample)
        field = given or usual or (self._items.has_names and find_field(self._items, sample, len(sample)).field)
        if not (field and self._items.has_names):
            raise _field_error('no field of the rows so far names an item')
        await self._match_rows(output_id, field)
        if not given:
            await self._confirm(output_id, field, is_usual=bool(usual))
        if self._index_file and self._index_file.needs_field:  # From here on, the index decides, and not the rows.
            self._index_file.compare(field)
            self._has_row = bytearray(self._items.size)
            await self._match_rows(output_id, field)
        self.field = field
        logger.info(f'Items that the field "{field}" of an earlier row names are left out.')

    def without_done(self, rows: list[Row]) -> list[Row]:
        names = [name_at(row.item, self._key) or '' for row in rows]
        matches = self._items.find(names) if any(self._has_row) else [None] * len(rows)
        return [
            row
            for row, name, match in zip(rows, names, matches, strict=True)
            if row.rows_delivered or not self._is_done(row.item, name, match)
        ]

    def _is_done(self, item: Json, name: str, match: Match | None) -> bool:
        if self._index_file and self._is_in_file(self._index_file, item, name):
            return True
        if not (match and self._has_row[match.positions[0]]) or is_next_page(item):
            return False
        self._ambiguous_skips += len(match.positions) > 1 and self._has_own_rows(item)
        return True

    def _is_in_file(self, index: ResultIndex, item: Json, name: str) -> bool:
        """Look an item up by its name, or by its `link_key` or `line_name` if other items may have that name."""
        key = link_key(item, has_rows=True) if shares_url(item) else ''
        # If a crawl found the item, rows of its URL say nothing.
        if key and (is_next_page(item) or index.is_in_frontier(key)):
            return index.has_key(key) and not index.has_lost(name)
        is_shared = hash(name) in self._shared_name_hashes or (self._has_own_rows(item) and index.is_shared(name))
        line = (line_name(name, item) if self._tells_lines_apart else name) if is_shared else ''
        if not (index.has_finished(name, line) if line else index.has_finished(name)):
            return False
        if key and not (index.has_key(key) or index.has_key(row_key({'url': name}))):
            return False  # Another payload makes another item, unless the URL is known only from a row.
        if not key and self._crawl_checks_left:
            self._crawl_checks_left -= 1
            self._has_skipped_crawled |= index.has_key(link_key(item, has_rows=True))
        self._ambiguous_skips += bool(line) and self._has_own_rows(item) and not index.has_key(key or line)
        return True

    def _has_own_rows(self, item: Json) -> bool:
        """Return whether an item may give other rows than a line with the same URL."""
        return shares_url(item) or (self._tells_lines_apart and 'userData' in item)

    async def _find_shared_names(self, batches: Batches) -> None:
        """Find the names that several lines have. Stop early if the first batch has nothing but URLs."""
        hashes = array('q')
        async with aclosing(batches):  # type: ignore[type-var]
            async for batch in batches:
                rows = [row for row in batch if isinstance(row, Row)]
                if not hashes and rows and not any(self._has_own_rows(row.item) for row in rows):
                    return
                hashes.extend(hash(name_at(row.item, self._key) or '') for row in rows)
        self._shared_name_hashes = {one for one, other in itertools.pairwise(sorted(hashes)) if one == other}

    def _usual_field(self, sample: list[Json]) -> str | None:
        """Return the field whose name suggests that it holds the item. No row matches a list that is all new."""
        fields = dict.fromkeys(field for row in sample for field, _ in self._possible_names(row))
        usual = (
            field for name in _USUAL_FIELDS[self._key] for field in fields if re.fullmatch(name, field, re.IGNORECASE)
        )
        return next(usual, None)

    def _possible_names(self, row: Json) -> list[tuple[str, str]]:
        return [(field, name) for field, name in names_in(row) if self._key == 'text' or '://' in name]

    async def _match_rows(self, output_id: str | None, field: str) -> None:
        """Flag the items that this field names. A redo's items lacked a row, so a near match is another item's."""
        has_field = None
        async for rows in self._earlier.pages(output_id):
            names = [name_at(row, field) for row in rows]
            has_field = bool(has_field or any(names))
            for match in filter(None, self._items.find(names)):
                if (match.is_exact or not self._earlier.is_redo) and not self._has_row[match.positions[0]]:
                    for index in match.positions:
                        self._has_row[index] = True
        if has_field is False:
            raise _field_error(f'no row so far has the field "{field}"')

    async def _confirm(self, output_id: str | None, field: str, *, is_usual: bool) -> None:
        """Refuse an inferred field, if another field would leave out other items.

        A field with an unusual name could be a link to a neighbour. So it must also name an item in most rows, and no
        row may name two.
        """
        row_count = match_count = 0
        async for rows in self._earlier.pages(output_id):
            own = self._items.find([name_at(row, field) for row in rows])
            row_count, match_count = row_count + len(rows), match_count + len(own) - own.count(None)
            others = [
                (match, *pair) for row, match in zip(rows, own, strict=True) for pair in self._possible_names(row)
            ]
            other_matches = self._items.find([name for *_, name in others])
            for (match, other, _), other_match in zip(others, other_matches, strict=True):
                if not other_match or (match and match.positions == other_match.positions):
                    continue
                if not (is_usual and self._has_row[other_match.positions[0]]):
                    raise _field_error(f'the fields "{field}" and "{other}" of the rows so far name different items')
        if not is_usual and 2 * match_count < row_count:
            raise _field_error(
                f'the field "{field}" names an item in only {match_count:,} of the {row_count:,} rows so far'
            )


def _field_error(reason: str) -> JobError:
    return JobError(
        f'{setting("skipDone")} cannot tell which items are done, because {reason}. '
        f"Set {setting('matchField')} to the field that has each row's own item, or drop {setting('skipDone')}."
    )
