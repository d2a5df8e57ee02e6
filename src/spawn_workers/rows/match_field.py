"""Finds the field in which rows name their items, without mistaking a counter, a price or a link for it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import correlation
from typing import NamedTuple

from ..apify_api.runs import Json
from .index import PADDING, ItemIndex
from .names import DONE, has_no_data, is_error_row, names_in

SAMPLE_ROWS = 1000
SHARE_MIN = 0.2
"""A field must name an item in this share of the rows, or name this share of the items."""
SURE_SHARE = 0.9
"""Names must follow the order of the items with this correlation, and this share of a field's numbers must be items."""

_INPUT_NAME = re.compile(r'input|request|start|original|search|query|^#debug\.url$', re.IGNORECASE)
_USUAL_NAME = re.compile(rf'{_INPUT_NAME.pattern}|^(?:url|text|term|item|id)$', re.IGNORECASE)
_ADDRESS_NAME = re.compile(r'url|link|source', re.IGNORECASE)
_NEIGHBOUR_NAME = re.compile(r'(?:^|[._])(?:next|prev|related|similar)', re.IGNORECASE)
_SMALL_NUMBER = re.compile(r'\d{1,6}')
_NAME_OF_NUMBERS = re.compile(r'input(\.text|_?id)?|item|text|term|query|search_?(string|term|query)|id', re.IGNORECASE)
"""Small numbers match items by chance, as a position does a page's number. They count only under such a field name."""


class Search(NamedTuple):
    """The result of a search for the field."""

    field: str | None
    has_candidates: bool
    """Some field names an item, so more rows could still show one."""


@dataclass
class _Candidate:
    """The values of one field."""

    values: list[str] = field(default_factory=list)
    hits: list[tuple[int, int]] = field(default_factory=list)
    """For each value that names an item: its number among the values, and the item's position."""


def find_field(index: ItemIndex, rows: Sequence[Json], row_count: int | None) -> Search:
    """Search some rows of a run, given in their order. `row_count` is how many it has in all, if that is known."""
    rows = [row for row in rows if not (is_error_row(row) or DONE in row or has_no_data(row))]
    pairs, candidates = [pair for row in rows for pair in names_in(row)], defaultdict[str, _Candidate](_Candidate)
    for (name, value), match in zip(pairs, index.find([value for _, value in pairs]), strict=True):
        candidate = candidates[name]
        if match and match.positions[0] != PADDING:
            candidate.hits.append((len(candidate.values), match.positions[0]))
        candidate.values.append(value)
    items = index.count_names()
    ranks = {
        name: (
            len({position for _, position in each.hits}),
            bool(_INPUT_NAME.search(name)),
            name == 'url',
            len(each.hits),
        )
        for name, each in candidates.items()
        if each.hits and _names_items(name, each, len(rows), items, row_count)
    }
    return Search(max(ranks, key=ranks.__getitem__, default=None), any(each.hits for each in candidates.values()))


def possible_names(row: Json, *, in_usual_fields: bool = False) -> list[str]:
    """Return the values by which a row may name an item."""
    pairs = [(name, value) for name, value in names_in(row) if not in_usual_fields or _USUAL_NAME.search(name)]
    return [value for name, value in pairs if _NAME_OF_NUMBERS.fullmatch(name) or not _SMALL_NUMBER.fullmatch(value)]


def _names_items(name: str, candidate: _Candidate, rows: int, items: int, row_count: int | None) -> bool:
    hits, counts = candidate.hits, Counter(position for _, position in candidate.hits)
    most_items = items if row_count is None else min(items, rows)
    is_usual = bool(_USUAL_NAME.search(name))
    is_constant = len(set(candidate.values) if is_usual else counts) < min(2, most_items)
    if is_constant or max(len(hits) / rows, len(counts) / items) < SHARE_MIN:
        return False
    if all(map(_SMALL_NUMBER.fullmatch, candidate.values)):
        is_counter = {int(value) - number for number, value in enumerate(candidate.values)} in ({0}, {1})
        is_named = bool(_NAME_OF_NUMBERS.fullmatch(name)) and not (is_counter and name.lower() == 'id')
        return is_named and len(hits) >= SURE_SHARE * len(candidate.values)
    if is_usual:
        return True
    may_be_constant = len(counts) == 1 and not _ADDRESS_NAME.search(name)
    is_sparse = len(counts) < SHARE_MIN * min(rows, max(counts) + 1)
    # With a row for each item, a name cannot always be ahead of its row, or always behind it.
    is_shifted = all(position > number for number, position in hits) or all(
        position < number for number, position in hits
    )
    is_neighbour = _NEIGHBOUR_NAME.search(name) or (is_shifted and (row_count is None or row_count >= items))
    if may_be_constant or is_sparse or is_neighbour:
        return False
    return len(set(counts.values())) == 1 or _follows_order(list(counts))


def _follows_order(positions: list[int]) -> bool:
    """Return whether items come in about the order in which they were given, or in the reverse."""
    return len(positions) < 2 or abs(correlation(positions, range(len(positions)))) >= SURE_SHARE
