"""Retries unfinished items, or gives them up, by their causes."""

from ....store.on_ranges.ids import Ids
from ..state import State
from .health import HealthCheck

SAMPLE_MIN = 50
SAMPLE_MAX = 1000
SAMPLE_SHARE = 0.04
"""The share of one cause's items that is retried first. It keeps the cost low for a worker that filters pages."""


class RetryPolicy:
    """Where many items share a cause, a sample is retried first, and the rest only if that gave rows."""

    def __init__(self, state: State, health: HealthCheck) -> None:
        self._state, self._store, self._health = state, state.store, health
        self._samples: dict[str, Ids] = {}
        self._outages = 0

    def review(self, now: float) -> bool:
        """Work off the queue of retries, once no other work is left. Return whether any item was given up."""
        state, store = self._state, self._store
        if self._outages != self._health.outages:  # A sample that ran in an outage shows nothing.
            self._outages, self._samples = self._health.outages, {}
        groups = store.retries() if store.facts.retries else {}
        exhausted = groups.pop(None, Ids())
        picked = {cause: self._pick_retries(cause or '', ids, groups) for cause, ids in groups.items()}
        again = Ids()
        for cause, ids in picked.items():
            if ids:
                again |= ids
            else:
                exhausted |= groups[cause]
        state.retry(again)
        if again or not exhausted or (store.has_known_error(exhausted) and self._health.check_before_giving_up(now)):
            return False
        store.give_up(exhausted)
        return True

    def give_up_exhausted(self) -> None:
        """Give up the items that have no retry left, in a job that is stopping."""
        if self._store.facts.retries:
            self._store.give_up(self._store.retries().get(None, Ids()))

    def _pick_retries(self, cause: str, ids: Ids, groups: dict[str | None, Ids]) -> Ids:
        """Return those of one cause's items that run next: none, if its sample has shown that none should."""
        sample = self._samples.get(cause)
        if sample is None and len(ids) > 2 * SAMPLE_MIN:
            size = int(min(max(SAMPLE_MIN, SAMPLE_SHARE * len(ids)), SAMPLE_MAX))
            self._samples[cause] = Ids.of(part[0] for part in ids.divide(size))
            return self._samples[cause]
        if sample is None or self._store.in_states('done', 'unchecked', among=sample):
            self._samples.pop(cause, None)
            return ids
        # The cause of a sampled item may have changed.
        return Ids.of(id_ for id_ in sample if any(id_ in each for each in groups.values()))
