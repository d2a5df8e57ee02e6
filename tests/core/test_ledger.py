"""Sets of ids, and the ledger, against plain sets and lists."""

from hypothesis import given, settings
from hypothesis import strategies as st

from spawn_workers.ranges.core.ledger import Entry, ItemState, Ledger
from spawn_workers.store.ids import Ids

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
id_lists = st.sets(st.integers(0, 39)).map(sorted)
values = st.fixed_dictionaries({}, optional={'state': st.sampled_from(ItemState), 'tries': st.integers(0, 2)})


@seeded
@given(id_lists, id_lists, st.integers(0, 40), st.integers(0, 40))
def test_ids_agree_with_a_sorted_list(numbers, others, first, last):
    ids = Ids.of(numbers)
    assert list(ids) == [ids[place] for place in range(len(ids))] == [n for n in range(41) if n in ids] == numbers
    assert list(ids.part(first, last)) == numbers[first:last]
    assert list(ids.pick(bytes(n % 3 for n in numbers), 0, 2)) == [n for n in numbers if n % 3 != 1]
    assert ids.overlaps(Ids.of(others)) == bool(set(numbers) & set(others))
    assert [n for part in ids.divide(first + 1) for n in part] == numbers


@seeded
@given(st.lists(st.tuples(id_lists, values), max_size=6), st.sampled_from(ItemState))
def test_the_ledger_agrees_with_a_list_of_entries_and_its_changes_rebuild_it(steps, state):
    ledger, rebuilt, entries = Ledger(30), Ledger(40), [Entry()] * 40
    ledger.grow(40)
    for numbers, new in steps:
        ledger.update(Ids.of(numbers), **new)
        entries = [entry._replace(**new) if n in numbers else entry for n, entry in enumerate(entries)]
    for change in ledger.changes:
        rebuilt.update(change.ids, **change.values)
    assert [ledger[n] for n in range(40)] == [rebuilt[n] for n in range(40)] == entries
    assert list(ledger.find(state)) == [n for n, entry in enumerate(entries) if entry.state == state]
    assert ledger.count(state) == len(ledger.find(state))
    assert ledger.count_standing('open') == sum(entry.standing == 'open' for entry in entries)
