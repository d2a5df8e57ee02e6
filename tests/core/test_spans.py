import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
    assert spans.size == len(model)
    assert [index for span in spans.within(20, 40) for index in range(*span)] == sorted(model & set(range(20, 40)))
    assert {index for index in range(70) if index in spans} == model
    assert len(spans.spans) == sum(index - 1 not in model for index in model)
