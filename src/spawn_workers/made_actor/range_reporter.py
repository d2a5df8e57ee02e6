"""Passes on to a range's output what the pool has finished, and whether it waits."""

import math

from ..pool.pool import Pool
from .output import Output
from .range_queue import RangeQueue

WAITING_STATUS_SECS = 5
FAILURES_EVERY_SECS = 0.5
HOLD_SECS = 30
"""A failure that no success has followed is held back this long, in case it is the start of an outage."""


class RangeReporter:
    """An item gets one receipt, so a failure gets none while the pool may still restore its retries."""

    def __init__(self, queue: RangeQueue, pool: Pool, output: Output) -> None:
        self._queue, self._pool, self._output = queue, pool, output
        self._failures_at = self._waiting_at = -math.inf
        self._slowed_count = 0

    def report(self) -> None:
        """Pass on what the last commit has finished. Blocks while the output is behind."""
        now, slowed_hosts = self._queue.facts.saved_at, self._queue.slowed_hosts
        if len(slowed_hosts) > self._slowed_count:
            self._slowed_count = len(slowed_hosts)
            self._output.add_status(slowedHosts=slowed_hosts[:])
        if self._pool.waits_for_hosts and now >= self._waiting_at + WAITING_STATUS_SECS:
            self._waiting_at = now
            self._output.add_status(isWaiting=True, waitsFor=self._pool.wait_message if self._pool.is_in_outage else '')
        self._output.add(self._queue.take_done())
        if self._pool.has_ended or now >= self._failures_at + FAILURES_EVERY_SECS:
            self._failures_at = now
            for results in self._queue.take_failed(self._should_hold):
                self._output.add(results)

    def _should_hold(self, item_id: int, host: str, failed_at: float) -> bool:
        is_old = self._queue.facts.saved_at >= failed_at + HOLD_SECS
        return not self._pool.has_ended and self._pool.health.may_restore_retries(item_id, host, only_if_paused=is_old)
