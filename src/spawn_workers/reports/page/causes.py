"""The missing items as the page names them: a few for each cause, and then the rest in lists."""

from collections.abc import Callable
from typing import NamedTuple

from ..records import Cause, FailedRange, Failures, ItemWithoutRows

LISTED_MAX = 200


class Card(NamedTuple):
    """A cause, with what is known of its examples."""

    cause: Cause
    ranges: list[FailedRange]
    empty: list[ItemWithoutRows]


class Entry(NamedTuple):
    """A missing item, or neighbours that failed together."""

    name: str
    """Of the first one. Empty if it has none."""
    number: int
    size: int
    line: int | None
    reason: str
    link: str | None


class MissingList(NamedTuple):
    """The first entries of a list in `FAILURES`, and the number of the others."""

    title: str
    entries: list[Entry]
    left_out: int


def cause_cards(failures: Failures) -> list[Card]:
    ranges = {each.urls[0]: each for each in reversed(failures.ranges) if each.urls}
    empty = {each.url: each for each in reversed(failures.items_without_rows)}
    cards = []
    for cause in failures.causes:
        names = dict.fromkeys(cause.examples)
        failed = [ranges[name] for name in names if name in ranges and cause.is_failure]
        cards.append(Card(cause, failed, [] if failed else [empty[name] for name in names if name in empty]))
    return cards


def missing_lists(failures: Failures, cards: list[Card], run_link: Callable[[str], str]) -> list[MissingList]:
    """Return the lists that hold more than the cards show."""
    lists = []
    if (count := len(failures.ranges) + failures.ranges_left_out) > sum(len(card.ranges) for card in cards):
        entries = [
            Entry(
                next(iter(each.urls), ''),
                each.offset,
                each.limit,
                each.line,
                each.cause or each.reason or '',
                each.link,
            )
            for each in failures.ranges[:LISTED_MAX]
        ]
        lists.append(MissingList('Every failure', entries, count - len(entries)))
    count = len(failures.items_without_rows) + failures.items_without_rows_left_out
    if count > sum(len(card.empty) for card in cards):
        entries = [
            Entry(each.url, each.number, 1, each.line, each.reason, each.run_id and run_link(each.run_id))
            for each in failures.items_without_rows[:LISTED_MAX]
        ]
        lists.append(MissingList('Every item without a row', entries, count - len(entries)))
    return lists
