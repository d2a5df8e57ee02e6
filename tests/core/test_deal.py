"""How a list is dealt into hands, and cut into ranges."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stores import new_state

from spawn_workers.ranges.core.rules import Rules
from spawn_workers.ranges.core.starts.cutter import RangeCutter
from spawn_workers.ranges.core.starts.shuffle import Deal

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
stops = st.lists(st.integers(1, 150), min_size=1, max_size=3).map(lambda sizes: tuple(itertools.accumulate(sizes)))
deals = st.builds(Deal, st.integers(1, 40), stops, st.integers(0, 2**32))


def stretches(deal):
    return itertools.pairwise((0, *deal.stops))


def hands(deal, stretch):
    return [[deal.index(position) for position in range(*hand)] for hand in deal.hands_of(stretch)]


def cut_all(total, rules, share, most_items):
    state = new_state(total)
    cuts, spans = RangeCutter(state, rules, share), []
    while state.items_waiting:
        [span] = cuts.take(most_items).spans()
        spans.append(span)
    return spans


@seeded
@given(deals)
def test_a_deal_gives_out_each_item_once_in_equal_hands_that_keep_the_lists_order(deal):
    for stretch in stretches(deal):
        dealt = hands(deal, stretch)
        assert sorted(itertools.chain(*dealt)) == list(range(*stretch))
        assert max(map(len, dealt)) - min(map(len, dealt)) <= 1
        assert all(hand == sorted(hand) for hand in dealt)
    assert deal.index(deal.size + 3) == deal.size + 3
    assert all(deal.id_of(deal.index(id_)) == id_ for id_ in range(deal.size + 3))


@pytest.mark.parametrize('period', [2, 4, 8, 16])
@pytest.mark.parametrize('seed', [0, 77])
def test_hands_are_fair_on_a_list_with_a_period(period, seed):
    for hand in hands(Deal(8, (16_000,), seed), (0, 16_000)):
        assert sum(index % period == 0 for index in hand) == pytest.approx(2000 / period, rel=0.25)


def test_the_deal_that_stored_jobs_depend_on_is_unchanged():
    assert [Deal(3, (8, 14), 5).index(position) for position in range(14)] == [
        0,
        4,
        6,
        1,
        5,
        7,
        2,
        3,
        9,
        13,
        10,
        11,
        8,
        12,
    ]
    large = Deal(250, (10**6, 10**7), 2**32 - 1)
    assert [large.index(position) for position in (0, 4000, 999_999, 7_654_321)] == [44, 45, 999_799, 8_580_323]


@seeded
@given(st.integers(1, 2000), st.integers(1, 300), st.none() | st.integers(1, 700))
def test_an_even_split_covers_the_list_in_sizes_within_one(total, workers, batch_size):
    spans = cut_all(total, Rules(workers, batch_size=batch_size), total, batch_size or total)
    sizes = [stop - start for start, stop in spans]
    assert spans == list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))
    assert max(sizes) - min(sizes) <= 1
    assert max(sizes) <= (batch_size or total)
    assert len(sizes) == max(min(workers, total), -(-total // (batch_size or total)))


@seeded
@given(deals, st.integers(1, 200), st.integers(1, 200))
def test_balanced_cuts_cover_the_list_head_first_and_each_lies_in_one_hand(deal, share, most_items):
    spans = cut_all(deal.size, Rules(deal.hands, balanced=True, deal=deal), share, most_items)
    assert sorted(position for span in spans for position in range(*span)) == list(range(deal.size))
    depths = []
    for start, stop in spans:
        [hand] = [hand for hand in deal.hands_of(deal.stretch(start)) if hand[0] <= start < hand[1]]
        assert stop <= min(hand[1], start + most_items)
        depths.append((deal.stretch(start), start - hand[0]))
    assert depths == sorted(depths)
