"""The missing items as the page shows them: a card with examples for each cause, and one list of them all."""

import html
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..records import Cause, FailedRange, Failures
from .result import truncated

LIST_CHARS_MAX = 3_000_000
MARKUP_CHARS = 120
"""About what an entry of the list takes besides its text."""
REASON_CHARS_MAX = 300


class Entry(NamedTuple):
    """A missing item, or a contiguous range of items that failed together."""

    name: str
    """The URL or text of the first item. Empty if it has none."""
    number: int = 0
    size: int = 1
    line: int | None = None
    reason: str = ''
    link: str | None = None
    found_on: str | None = None
    cause: str = ''
    """The heading of the entry's card, so that a search for the heading finds the entry."""


class Card(NamedTuple):
    """A cause, with its examples."""

    cause: Cause
    examples: list[Entry]
    first_range: FailedRange | None
    """The first example's failure, if its run failed."""


class MissingList(NamedTuple):
    """The entries of `FAILURES` that fit on the page, and the number of the others."""

    entries: list[Entry]
    left_out: int


def cause_cards(failures: Failures, run_link: Callable[[str], str]) -> list[Card]:
    ranges = {each.urls[0]: each for each in reversed(failures.ranges) if each.urls}
    wanted = {name for cause in failures.causes for name in cause.examples}
    entries = {each.name: each for each in reversed([*_entries(failures, run_link)]) if each.name in wanted}
    cards = []
    for cause in failures.causes:
        names = list(dict.fromkeys(cause.examples))
        failed = [ranges[name] for name in names if name in ranges and cause.is_failure]
        # The later examples of a range that failed whole have no entries of their own.
        names = [each.urls[0] for each in failed] or names
        cards.append(Card(cause, [entries.get(name) or Entry(name) for name in names], failed[0] if failed else None))
    return cards


def missing_list(failures: Failures, cards: list[Card], run_link: Callable[[str], str]) -> MissingList | None:
    """Return the list, unless the cards show all of it."""
    count = len(failures.ranges) + failures.ranges_left_out
    count += len(failures.items_without_rows) + failures.items_without_rows_left_out
    if count <= sum(len(card.examples) for card in cards):
        return None
    entries, chars = [], 0
    for entry in _entries(failures, run_link):
        reason = truncated(entry.reason, REASON_CHARS_MAX)
        chars += MARKUP_CHARS + len(html.escape(f'{entry.name}{reason}{entry.link}{entry.found_on}{entry.cause}'))
        if chars > LIST_CHARS_MAX:
            break
        entries.append(entry._replace(reason=reason, cause='' if entry.cause in reason else entry.cause))
    return MissingList(entries, count - len(entries))


def _entries(failures: Failures, run_link: Callable[[str], str]) -> Iterator[Entry]:
    for each in failures.ranges:
        name, reason = each.urls[0] if each.urls else '', each.cause or each.reason or ''
        yield Entry(name, each.offset, each.limit, each.line, reason, each.link, each.found_on, each.failure or '')
    for item in failures.items_without_rows:
        link = run_link(item.run_id) if item.run_id else None
        yield Entry(item.url, item.number, 1, item.line, item.reason, link, item.found_on, item.cause or '')
