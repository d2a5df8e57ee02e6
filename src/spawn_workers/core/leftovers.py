"""Sorts the items that a run left without a row, by what should become of them."""

import math
import random
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from .piles import Pile
from .state import Delivery

NO_ROW, HAS_ROW, GAVE_UP, BLANK = range(4)
"""What is known of the item at a position."""

RETRIES_SPENT = 1000
"""More than any job allows."""
CHANCE_MAX = 1e-4
"""A run's last items are taken to be unreached if chance would leave them all without a row more rarely than this."""


@dataclass(frozen=True)
class Group:
    """Items that go to one pile together."""

    pile: Pile
    positions: Sequence[int]
    suspicion: Literal['named', 'unfinished'] | None = None


@dataclass(frozen=True)
class Leftovers:
    """The items of a delivery that have no row."""

    groups: list[Group] = field(default_factory=list)
    unreached_from: int | None = None
    """From here on no item was reached. These stay where they are."""
    items_reached: int | None = None
    """Set if the run stopped at a limit."""


def sort_leftovers(delivery: Delivery, marks: bytes, *, has_nameless_rows: bool = False) -> Leftovers:
    """Sort a delivery's items, given a mark for each of its positions.

    A row that lacks the matching field could not be recognised if it came again, so the items that may be behind one
    get no retry.
    """
    source = Pile.at(delivery.start)
    if delivery.row_limit is not None:
        return Leftovers(_unfinished(delivery, marks, Pile(source.retries, 'rest')))

    frontier = max(marks.rfind(HAS_ROW), marks.rfind(GAVE_UP)) + 1
    reached, missing = marks.count(HAS_ROW) + marks.count(GAVE_UP), marks.count(NO_ROW)
    has_tail = _is_unlikely(marks.count(NO_ROW, frontier), marks.count(NO_ROW, 0, frontier), reached)
    says_short = delivery.pages is not None and delivery.pages < reached + missing
    says_whole = delivery.pages is not None and not says_short
    errors = Group(Pile(source.retries + 1, 'error'), _positions(delivery, marks, GAVE_UP))

    # In a sorted list, a tail without rows can also be the work of a filter. In a shuffled pile it cannot.
    stopped = delivery.met_limit or (has_tail and (says_short or (source.is_shuffled and not says_whole)))
    if stopped and reached and missing:
        rest = Group(Pile(source.retries, 'rest'), _positions(delivery, marks[:frontier], NO_ROW))
        unreached_from = delivery.start + frontier if frontier < len(marks) else None
        limit = max(reached, delivery.pages or 0) if says_short else reached
        return Leftovers(_shuffled([errors, rest], delivery), unreached_from, limit)
    may_be_short = reached and (says_short or (has_tail and not says_whole))
    pile = Pile(source.retries, 'tail') if may_be_short else Pile(source.retries + 1, 'silent')
    pile = Pile(RETRIES_SPENT, 'silent') if has_nameless_rows else pile
    return Leftovers(_shuffled([errors, Group(pile, _positions(delivery, marks, NO_ROW))], delivery))


def _unfinished(delivery: Delivery, marks: bytes, pile: Pile) -> list[Group]:
    positions = _positions(delivery, marks.replace(bytes([GAVE_UP]), bytes([NO_ROW])), NO_ROW)
    named = [position for position in delivery.named if position in positions]
    others = array('q', (position for position in positions if position not in named))
    groups = [Group(pile, named, 'named'), Group(pile, others, 'unfinished' if delivery.has_crashed else None)]
    return [group for group in groups if group.positions]


def _is_unlikely(tail: int, holes: int, reached: int) -> bool:
    miss_rate = (holes + 1) / (holes + reached + 2)
    return tail * math.log(miss_rate) < math.log(CHANCE_MAX)


def _positions(delivery: Delivery, marks: bytes, wanted: int) -> 'array[int]':
    found = (position for position, mark in enumerate(marks, delivery.start) if mark == wanted)
    return array('q', found if wanted in marks else ())


def _shuffled(groups: list[Group], delivery: Delivery) -> list[Group]:
    for group in groups:
        if group.pile.is_shuffled and isinstance(group.positions, array):
            random.Random(delivery.start).shuffle(group.positions)
    return [group for group in groups if group.positions]
