"""What becomes of the items that a run left without a row."""

from hypothesis import given, settings
from hypothesis import strategies as st

from spawn_workers.core.leftovers import BLANK, GAVE_UP, HAS_ROW, NO_ROW, RETRIES_SPENT, sort_leftovers
from spawn_workers.core.piles import Pile
from spawn_workers.core.state import Delivery

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
streaks = st.lists(st.tuples(st.sampled_from([NO_ROW, HAS_ROW, GAVE_UP, BLANK]), st.integers(1, 20)), min_size=1)
starts = st.sampled_from([0, 500, Pile(1, 'silent').start, Pile(0, 'rest').start + 7])


def sort(marks, start=0, has_nameless_rows=False, **fields):
    delivery = Delivery(start, start + len(marks), 'run', 'dataset', 0, **fields)
    return sort_leftovers(delivery, bytes(marks), has_nameless_rows=has_nameless_rows)


def piles(leftovers):
    return {group.pile: sorted(group.positions) for group in leftovers.groups}


@seeded
@given(streaks, starts, st.none() | st.integers(0, 200), st.booleans(), st.booleans())
def test_each_item_without_a_row_goes_to_exactly_one_place(streaks, start, pages, met_limit, has_died):
    marks = [mark for mark, count in streaks for _ in range(count)]
    missing = [position for position, mark in enumerate(marks, start) if mark in (NO_ROW, GAVE_UP)]
    death = {'row_limit': 1, 'has_crashed': True, 'named': missing[:2]} if has_died else {}
    leftovers, stop = sort(marks, start, pages=pages, met_limit=met_limit, **death), start + len(marks)
    unreached = [each for each in range(leftovers.unreached_from or stop, stop) if marks[each - start] != BLANK]
    assert sorted([*unreached, *(each for group in leftovers.groups for each in group.positions)]) == missing
    assert not has_died or all(pile.retries == Pile.at(start).retries for pile in piles(leftovers))


def test_scattered_items_use_a_retry_and_errors_stay_apart():
    leftovers = sort([HAS_ROW, NO_ROW, GAVE_UP, HAS_ROW, NO_ROW], pages=5)
    assert piles(leftovers) == {Pile(1, 'silent'): [1, 4], Pile(1, 'error'): [2]}


def test_the_tail_of_a_run_that_stopped_short_stays_where_it_is():
    leftovers = sort([HAS_ROW] * 10 + [NO_ROW] * 20, pages=10)
    assert (leftovers.groups, leftovers.unreached_from, leftovers.items_reached) == ([], 10, 10)


def test_a_tail_that_a_filter_could_explain_teaches_no_limit():
    marks = [HAS_ROW] * 10 + [NO_ROW] * 20
    assert sort(marks).items_reached is None
    assert list(piles(sort(marks))) == [Pile(0, 'tail')]
    assert list(piles(sort(marks, pages=30))) == [Pile(1, 'silent')]


def test_items_that_may_be_behind_a_nameless_row_get_no_retry():
    assert piles(sort([HAS_ROW, NO_ROW, HAS_ROW], has_nameless_rows=True)) == {Pile(RETRIES_SPENT, 'silent'): [1]}
