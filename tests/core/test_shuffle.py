"""How a list is shuffled into shards, and cut into ranges."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stores import new_state

from spawn_workers.ranges.core.rules import Rules
from spawn_workers.ranges.core.starts.cutter import RangeCutter
from spawn_workers.ranges.core.starts.shuffle import Shuffle

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
stops = st.lists(st.integers(1, 150), min_size=1, max_size=3).map(lambda sizes: tuple(itertools.accumulate(sizes)))
shuffles = st.builds(Shuffle, st.integers(1, 40), stops, st.integers(0, 2**32))


def chunks(shuffle):
    return itertools.pairwise((0, *shuffle.stops))


def shards(shuffle, chunk):
    return [[shuffle.index(id_) for id_ in range(*shard)] for shard in shuffle.shards_of(chunk)]


def cut_all(total, rules, share, most_items):
    state = new_state(total)
    cuts, spans = RangeCutter(state, rules, share), []
    while state.items_waiting:
        [span] = cuts.take(most_items).spans()
        spans.append(span)
    return spans


@seeded
@given(shuffles)
def test_a_shuffle_gives_out_each_item_once_in_equal_shards_that_keep_the_lists_order(shuffle):
    for chunk in chunks(shuffle):
        shuffled = shards(shuffle, chunk)
        assert sorted(itertools.chain(*shuffled)) == list(range(*chunk))
        assert max(map(len, shuffled)) - min(map(len, shuffled)) <= 1
        assert all(shard == sorted(shard) for shard in shuffled)
    assert shuffle.index(shuffle.size + 3) == shuffle.size + 3
    assert all(shuffle.id_of(shuffle.index(id_)) == id_ for id_ in range(shuffle.size + 3))


@pytest.mark.parametrize('period', [2, 4, 8, 16])
@pytest.mark.parametrize('seed', [0, 77])
def test_shards_are_fair_on_a_list_with_a_period(period, seed):
    for shard in shards(Shuffle(8, (16_000,), seed), (0, 16_000)):
        assert sum(index % period == 0 for index in shard) == pytest.approx(2000 / period, rel=0.25)


def test_the_shuffle_that_stored_jobs_depend_on_is_unchanged():
    small = Shuffle(3, (8, 14), 5)
    assert [small.index(id_) for id_ in range(14)] == [0, 4, 6, 1, 5, 7, 2, 3, 9, 13, 10, 11, 8, 12]
    large = Shuffle(250, (10**6, 10**7), 2**32 - 1)
    assert [large.index(id_) for id_ in (0, 4000, 999_999, 7_654_321)] == [44, 45, 999_799, 8_580_323]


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
@given(shuffles, st.integers(1, 200), st.integers(1, 200))
def test_balanced_cuts_cover_the_list_head_first_and_each_lies_in_one_shard(shuffle, share, most_items):
    spans = cut_all(shuffle.size, Rules(shuffle.shards, balanced=True, shuffle=shuffle), share, most_items)
    assert sorted(id_ for span in spans for id_ in range(*span)) == list(range(shuffle.size))
    offsets = []
    for start, stop in spans:
        [shard] = [shard for shard in shuffle.shards_of(shuffle.chunk(start)) if shard[0] <= start < shard[1]]
        assert stop <= min(shard[1], start + most_items)
        offsets.append((shuffle.chunk(start), start - shard[0]))
    assert offsets == sorted(offsets)
