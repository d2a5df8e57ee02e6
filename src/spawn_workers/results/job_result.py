"""What a job has for a result file: its rows in order, and what the file's index must know of each item."""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from ..apify_api.bodies import item_to_json, parse_object
from ..apify_api.runs import Json
from ..rows.links import is_next_page
from ..rows.names import line_name, name_at
from ..runner.errors import GONE_STATUSES
from ..runner.links import shares_url
from ..store.queries import Outcome, StoreReader
from .done_links import link_key
from .finished_items import FinishedItems, ItemResult, ItemResultKind
from .formats.json_rows import lines, parse_row
from .index_file import IndexFile
from .index_format import PARTIAL, WHOLE, RowsEntry, item_key
from .item_rows import RowsByItem

USUAL_FIELDS = ('input', 'inputUrl', 'url')
FEW_ROWS_MAX = 10_000


@dataclass
class JobResult:
    """A job's rows, and its store. Without a store, as for a parent Actor, the rows have no items."""

    path: Path
    count: int
    store: StoreReader | None = None
    match_field: str | None = None
    has_result: bool = True
    """Whether the job gave a row or finished an item. If not, its unchecked items do not count as finished."""
    finished: FinishedItems = field(default_factory=FinishedItems)
    """The finished items, which are complete once `write_in_order` has ended."""

    @property
    def done_field(self) -> str | None:
        """The field by which the job has matched the rows of a file without an index."""
        return self.store.facts.done_field if self.store else None

    @property
    def naming_field(self) -> str | None:
        """The field in which the rows name their items, if any does."""
        return self.match_field or ('input' if self.store and not self.store.executor() else None)

    def usual_field(self) -> str | None:
        """Return a usual field in which every row names an item exactly, if the job had too few rows to be sure of it.

        With that field, the unchecked items that no row names do not count as finished.
        """
        if not (self.store and self.store.facts.count('unchecked') and self.count <= FEW_ROWS_MAX):
            return None
        rows = list(map(parse_row, lines(self.path)))
        names = {name: [name_at(row, name) for row in rows] for name in USUAL_FIELDS}
        wanted = {each for values in names.values() for each in values}
        found = wanted.intersection(self.store.name_in(request) for _, request in self.store.items_with_possible_rows())
        return next((name for name, values in names.items() if values and found.issuperset(values)), None)

    def write_in_order(self, file: BinaryIO, index: IndexFile, first_without_item: int) -> Iterator[tuple[Any, ...]]:
        """Write the rows as JSON Lines, and yield the fields of a `RowsEntry` for each group with one label."""
        match_field = self.naming_field or index.match_field
        with closing(RowsByItem(self.store, self.path, match_field, index.item_field or '')) as rows:
            yield from self._write_items(file, rows, index) if self.store else ()
            for name, same in itertools.groupby(rows.without_item(first_without_item), _name_reader(index)):
                count = sum(bool(file.write(line)) for line in same)
                yield RowsEntry(item_key(name), count, None, None, WHOLE, 0, None)

    def _write_items(self, file: BinaryIO, rows: RowsByItem, index: IndexFile) -> Iterator[tuple[Any, ...]]:
        assert self.store
        name_field, name_in = self.store.facts.name_field, _name_reader(index)
        result_of = functools.cache(self._result_of)
        is_by_input = index.match_field == self.naming_field == 'input'
        needs_row = bool(index.match_field and not self.naming_field)  # A job of a few items may not find the field.
        for id_, request, rows_at, rows_bytes, outcome in self.store.outcomes():
            item, result = parse_object(request), result_of(outcome)
            own = rows.of(id_, rows_at, rows_bytes)
            file.write(own)
            if name_field not in ('url', 'text'):
                kept = item.keys() & {'userData', 'uniqueKey'}
                item = {key: item[key] for key in kept} | {'text': name_at(item, name_field)}
            name = name_at(item, 'url') or name_at(item, 'text') or ''
            key = item_key(name)
            line = item_key(line_name(name, item)) if 'userData' in item else key
            is_unconfirmed = needs_row and not own and result.kind == 'finished' and not any(rows.without_item())
            self.finished.add(item, result._replace(kind='missing') if is_unconfirmed else result, key, line)
            # A row with this prefix needs no parsing. No row begins with a line break.
            prefix = b'{"input":' + item_to_json(name) if is_by_input else b'\n'
            labels = [
                key if row.startswith(prefix) or (text := name_in(row)) == name else item_key(text)
                for row in own.splitlines()
            ]
            if labels:
                yield from _entries(item, result, labels, key, line)
            elif result.kind in ('finished', 'crawled') and (line != key or shares_url(item)):
                # The rows of its URL may be its own too, so they are replaced only if it is run again as well.
                yield RowsEntry(key, 0, *_entries(item, result, [key], key, line)[0][2:])

    def _result_of(self, text: str | None) -> ItemResult:
        assert self.store
        outcome = Outcome.parse(text)
        kind: ItemResultKind = 'partial' if outcome.is_partial else 'missing'
        if outcome.state in ('done', 'unchecked') and self.has_result and not outcome.is_partial:
            kind = ('crawled' if outcome.has_data else 'links') if self.store.facts.is_crawl else 'finished'
        return ItemResult(kind, outcome.depth, bool(outcome.was_run), outcome.http_status in GONE_STATUSES)


def _name_reader(index: IndexFile) -> Callable[[bytes], str]:
    return lambda line: index.name_in(parse_row(line)) if index.match_field else ''


def _entries(item: Json, result: ItemResult, labels: list[int], name: int, line: int) -> list[tuple[Any, ...]]:
    """Return the fields of each `RowsEntry` of an item, given the label of each of its rows."""
    key = item_key(link_key(item, has_rows=True)) if shares_url(item) else line
    state = PARTIAL if result.kind in ('partial', 'missing') else WHOLE
    request = item_to_json(item) if result.depth or is_next_page(item) else 0
    if labels.count(labels[0]) == len(labels):
        return [(labels[0], len(labels), key, name, state, result.depth, request)]
    return [(label, len([*same]), key, None, state, result.depth, request) for label, same in itertools.groupby(labels)]
