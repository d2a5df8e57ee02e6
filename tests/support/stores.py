"""The store and the state of a job on ranges, for tests that need no platform."""

from spawn_workers.ranges.core.state import SavedState, State
from spawn_workers.store.on_ranges.range_store import RangeStore
from spawn_workers.store.policy import Policy
from spawn_workers.store.records import Facts


def new_store(total, folder=None, **policy):
    store = RangeStore.create_staged(folder, Facts(began_at=0), Policy(**policy))
    store.add_unread(total)
    return store


def new_state(total, **policy):
    return State(SavedState(total), new_store(total, **policy))
