"""Notices a function that fails on everything, long before it has been called for the whole list."""

from collections import Counter

from ...runner.errors import Error
from ...store.records import Item

FAILURES_TO_SAMPLE = 10
SAMPLE_ITEMS = 100
SAMPLE_RETRIES = 5


class FunctionCheck:
    """While no item has succeeded, failures are followed by items from all over the list, and then by retries."""

    def __init__(self, max_retries: int) -> None:
        self._retries_wanted = SAMPLE_RETRIES if max_retries else 0
        self._failures = Counter[object]()
        self._retries = self._commonest_count = 0

    @property
    def wants_sample(self) -> bool:
        return self._commonest_count >= FAILURES_TO_SAMPLE

    @property
    def wants_retry(self) -> bool:
        return self._commonest_count >= SAMPLE_ITEMS

    @property
    def is_broken(self) -> bool:
        return self.wants_retry and self._retries >= self._retries_wanted

    def record(self, item: Item, error: Error) -> None:
        """Count an error that no outage explains."""
        if item.failed_attempts:
            self._retries += 1
        else:
            self._failures[error.signature] += 1
            self._commonest_count = max(self._commonest_count, self._failures[error.signature])
