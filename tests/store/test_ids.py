"""Sets of ids, against plain sets and lists."""

from hypothesis import given, settings
from hypothesis import strategies as st

from spawn_workers.store.on_ranges.ids import Ids, pack, unpack

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
id_lists = st.sets(st.integers(0, 39)).map(sorted)


@seeded
@given(id_lists, id_lists, st.integers(0, 40), st.integers(0, 40))
def test_ids_agree_with_a_sorted_list(numbers, others, first, last):
    ids = Ids.of(numbers)
    assert list(ids) == [ids[index] for index in range(len(ids))] == [n for n in range(41) if n in ids] == numbers
    assert list(ids.part(first, last)) == numbers[first:last]
    assert list(ids.pick(bytes(n % 3 for n in numbers), 0, 2)) == [n for n in numbers if n % 3 != 1]
    assert ids.overlaps(Ids.of(others)) == bool(set(numbers) & set(others))
    assert [n for part in ids.divide(first + 1) for n in part] == numbers
    within = Ids.of(n for n in numbers if first <= n <= first + last)
    assert ids.first_within((first, first + last + 1)) == next(within.spans(), None)
    assert list(Ids.unpack(ids.packed)) == numbers


@seeded
@given(id_lists, id_lists)
def test_ids_combine_as_sets_do(numbers, others):
    ids, theirs = Ids.of(numbers), Ids.of(others)
    for combined, expected in zip(
        (ids | theirs, ids - theirs, ids & theirs),
        ({*numbers, *others}, set(numbers) - set(others), set(numbers) & set(others)),
        strict=True,
    ):
        assert (combined.bounds, len(combined)) == (Ids.of(sorted(expected)).bounds, len(expected))


@seeded
@given(st.lists(st.integers(0, 10**16)))
def test_packed_numbers_come_back(numbers):
    assert unpack(pack(numbers)) == numbers


def test_stored_numbers_stay_readable_and_a_regular_run_of_them_is_short():
    assert unpack('eJxjZYCAf/8h4C//0isvgHwAeA8Lag==') == [5, 3, 10**12]
    assert len(pack(range(0, 70_000, 7))) < 300
