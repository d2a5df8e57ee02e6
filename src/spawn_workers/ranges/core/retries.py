"""Tries unfinished items again, or gives them up, by their reasons."""

from ...store.ids import Ids
from .health import HealthCheck
from .ledger import FINISHED, Entry, ItemState
from .reasons import cause_of
from .rules import Rules
from .state import State

SAMPLE_LEAST = 50
SAMPLE_MOST = 1000
SAMPLE_SHARE = 0.04


class RetryPolicy:
    """Retries parked items. Where many share a cause, a sample is tried first, and the rest only if that gave rows."""

    def __init__(self, state: State, rules: Rules, health: HealthCheck) -> None:
        self._ledger, self._rules, self._health = state.ledger, rules, health
        self._samples: dict[str, Ids] = {}
        self._outages = 0

    def review(self, now: float) -> bool:
        """Retry or give up the parked items, once no other work is left. Return whether any was given up."""
        ledger = self._ledger
        if self._outages != self._health.outages:  # A sample that ran in an outage shows nothing.
            self._outages, self._samples = self._health.outages, {}
        groups = ledger.group(ledger.find(ItemState.PARKED), self._cause)
        exhausted = groups.pop(None, Ids())
        for cause, ids in groups.items():
            if (again := self._pick_retries(cause or '', ids)) is None:
                exhausted |= ids
            else:
                ledger.update(again, state=ItemState.AGAIN)
        if ledger.count(ItemState.AGAIN) or not exhausted:
            return False
        if any(entry.is_error for entry in ledger.entries(exhausted)) and self._health.check_before_giving_up(now):
            return False
        ledger.update(exhausted, state=ItemState.NO_ROW)
        return True

    def give_up_exhausted(self) -> None:
        """Give up the items that have no try left, in a job that is stopping."""
        spent = self._ledger.group(self._ledger.find(ItemState.PARKED), self._has_tries_left).get(False, Ids())
        self._ledger.update(spent, state=ItemState.NO_ROW)

    def _has_tries_left(self, entry: Entry) -> bool:
        return entry.tries <= self._rules.max_retries

    def _cause(self, entry: Entry) -> str | None:
        """Return the group of an item, or None if it has no try left."""
        return cause_of(entry.reason) if self._has_tries_left(entry) else None

    def _pick_retries(self, cause: str, ids: Ids) -> Ids | None:
        """Return those of one cause's items that run next, or None if its sample has shown that none should."""
        ledger, sample = self._ledger, self._samples.get(cause)
        if sample is None and len(ids) > 2 * SAMPLE_LEAST:
            size = int(min(max(SAMPLE_LEAST, SAMPLE_SHARE * len(ids)), SAMPLE_MOST))
            self._samples[cause] = Ids.of(part[0] for part in ids.divide(size))
            return self._samples[cause]
        if sample is None or ledger.find(*FINISHED, among=sample):
            self._samples.pop(cause, None)
            return ids
        parked = ledger.find(ItemState.PARKED, ItemState.AGAIN, among=sample)  # Their causes may have changed.
        return ledger.group(parked, self._has_tries_left).get(True)
