import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spawn_workers.core.rules import Rules
from spawn_workers.core.scheduler import new_state
from spawn_workers.core.sizing import cut_even
from spawn_workers.core.spans import Spans

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@seeded
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 9))))
def test_spans_agree_with_a_set(steps):
    spans, model = Spans(), set()
    for start, size in steps:
        indexes = set(range(start, start + size))
        if indexes <= model:
            spans.remove(start, start + size)
            model -= indexes
        elif indexes & model:
            with pytest.raises(AssertionError):
                spans.add(start, start + size)
        else:
            spans.add(start, start + size)
            model |= indexes
    assert [spans.nth(position) for position in range(spans.size)] == sorted(model)
    assert {index for index in range(70) if index in spans} == model
    assert len(spans.spans) == sum(index - 1 not in model for index in model)


@seeded
@given(st.integers(1, 5000), st.integers(1, 300), st.none() | st.integers(1, 700))
def test_an_even_split_covers_the_list_in_sizes_within_one(total, workers, batch_size):
    state, sizes = new_state(total), []
    while state.waiting:
        start, stop = cut_even(state, Rules(workers, batch_size=batch_size), batch_size or total)
        assert start == sum(sizes)
        state.waiting.remove(start, stop)
        sizes.append(stop - start)
    assert max(sizes) - min(sizes) <= 1
    assert max(sizes) <= (batch_size or total)
    assert len(sizes) == max(min(workers, total), -(-total // (batch_size or total)))
