"""The checkpoint's format is declared apart from the core's classes, and must keep up with them."""

from dataclasses import is_dataclass
from typing import get_args, get_origin, get_type_hints

from hypothesis import given, settings
from hypothesis import strategies as st

from spawn_workers.ranges.checkpoint.format import Model, StoredState
from spawn_workers.ranges.checkpoint.journal import pack, unpack
from spawn_workers.ranges.core.ledger import Ledger
from spawn_workers.ranges.core.state import Attempt, State
from spawn_workers.store.ids import Ids

ESTIMATES = {
    Attempt: {'parts', 'points', 'active_secs', 'seen_secs', 'cost_usd', 'error_streak', 'is_throttled', 'is_looping'}
}


def shape(kind):
    """Return a type with each class replaced by its fields."""
    if kind is Ids:
        return str
    if get_origin(kind):
        return [shape(argument) for argument in get_args(kind)]
    if is_dataclass(kind):
        return {name: shape(hint) for name, hint in get_type_hints(kind).items() if name not in ESTIMATES.get(kind, ())}
    if isinstance(kind, type) and issubclass(kind, Model):
        assert all(field.is_required() for field in kind.model_fields.values()), f'{kind} has a default'
        return {name: shape(field.annotation) for name, field in kind.model_fields.items()}
    return kind


def test_the_stored_state_has_the_fields_and_types_of_the_cores():
    assert shape(StoredState) | {'ledger': Ledger} == shape(State) | {'total': int}


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 10**16)))
def test_packed_numbers_come_back(numbers):
    assert unpack(pack(numbers)) == numbers


def test_stored_numbers_stay_readable_and_a_regular_run_of_them_is_short():
    assert unpack('eJxjZYCAf/8h4C//0isvgHwAeA8Lag==') == [5, 3, 10**12]
    assert len(pack(range(0, 70_000, 7))) < 300
