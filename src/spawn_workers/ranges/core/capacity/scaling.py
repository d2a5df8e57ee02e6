"""Decides how many workers may run, from the account's capacity and from how the runs are going."""

import math
from collections import deque

from ....apify_api.capacity import Capacity
from ..rules import Rules
from ..work import Attempt, Load, Range, Running

WORKERS_AT_ONCE_MAX = 1000
"""Each run holds a connection open. The largest Apify plan allows 256."""
FIRST_STARTS = 4
"""How many starts are sent at once while the account's limits are unknown."""
PAUSE_SECS_MAX = 30
PROOF_SECS = 10
REGROWTH = 0.34
"""How many workers each healthy run adds, after their number has been cut."""


class Autoscaler:
    """Sets the number of slots. Nothing here is saved, since a few starts after a restart measure it again."""

    def __init__(self, load: Load, rules: Rules) -> None:
        self._load, self._rules = load, rules
        self.capacity = Capacity()
        self._ceiling: float = FIRST_STARTS
        """How many runs the API is expected to accept. It grows while starts succeed."""
        self._refusals = 0
        self._refusal_message = ''
        """What the last refused start means to the user."""
        self._refused_since = math.inf
        self.paused_until = 0.0
        self._workers_max = min(rules.worker_count, rules.max_requests_per_minute or math.inf, WORKERS_AT_ONCE_MAX)
        self._target: float = min(rules.desired_workers or rules.worker_count, self._workers_max)
        self._cut_at = self._changed_at = -math.inf
        self._failed_after_secs = 0.0
        self._recent: deque[int | None] = deque()
        """For each run that ended recently, its range's id if it failed, and otherwise None."""

    def slots(self, memory_mbytes: int) -> int:
        """Return how many workers can be counted on."""
        fitting = min(self.capacity.runs, self.capacity.mbytes / memory_mbytes)
        accepted = self._ceiling if self._refusals else math.inf
        return max(1, int(min(self._target, fitting, accepted)))

    def obstacle(self, running: Running, memory_mbytes: int, now: float) -> str | None:
        """Return why no worker of this size can start now: '' if that needs no explaining, None if one can."""
        count = len(running)
        if count >= int(self._target):
            return '' if count >= self._workers_max else 'more start as the runs prove healthy'
        if count + 1 > self.capacity.runs:
            return "the account's limit of concurrent runs is reached"
        if sum(attempt.memory_mbytes for _, attempt in running) + memory_mbytes > self.capacity.mbytes:
            return f'the account has no {memory_mbytes} MB free'
        if count >= self._ceiling:  # Beyond it, starts go one at a time.
            if now < self.paused_until:
                return self._refusal_message
            if self._started() < count:
                return ''
        return None

    # The account

    def on_capacity(self, capacity: Capacity) -> None:
        self.capacity = capacity
        if not self._refusals:
            self._ceiling = math.inf

    def on_start(self) -> None:
        self._refused_since = math.inf
        if self._started() > self._ceiling:
            self._refusals = 0
        if not self._refusals:
            self._ceiling = max(self._ceiling + 1, self._started())

    def on_refusal(self, now: float, *, lacks_memory: bool) -> None:
        self._refusal_message = (
            'no memory is free for more' if lacks_memory else 'the API refused a start, and is asked again shortly'
        )
        self._ceiling = self._started()
        is_new = now >= self.paused_until  # Starts that were sent together are refused together, and count once.
        if is_new:
            self.paused_until = now + min(2**self._refusals, PAUSE_SECS_MAX)
        self._refusals = max(1, self._refusals + is_new)

    def has_waited_too_long(self, now: float) -> bool:
        """Record that the smallest possible run was refused, and return whether to stop waiting for memory."""
        self._refused_since = min(self._refused_since, now)
        is_alone = self.capacity.worker_mbytes_max <= self.capacity.mbytes < math.inf
        return now - self._refused_since >= (PAUSE_SECS_MAX / 2 if is_alone else self._rules.max_outage_secs)

    def _started(self) -> int:
        return sum(attempt.run_id is not None for _, attempt in self._load.running())

    # Health

    def on_success(self) -> None:
        self._remember(None)
        self._grow(1)

    def on_failure(self, range_: Range, attempt: Attempt, now: float) -> None:
        """Halve the workers when half of the recent runs failed, each on a range of its own."""
        if range_.role == 'suspect' or attempt.began_at <= self._cut_at:
            return
        self._remember(range_.id)
        self._changed_at, self._failed_after_secs = now, now - attempt.began_at
        in_use = min(self._target, len(self._load.running()) + len(self._recent))
        if len(set(self._recent) - {None}) >= max(2, in_use / 2):
            self._cut(in_use / 2, now)

    def on_recovery(self, now: float) -> None:
        """Continue with half of the workers after an outage, which their number may have caused."""
        self._changed_at = now
        self._cut(min(max(self._target, self._rules.desired_workers or self._workers_max), self._workers_max / 2), now)

    def _cut(self, workers: float, now: float) -> None:
        self._target = max(min(self._rules.min_workers, self._workers_max), workers)
        self._cut_at = now
        self._recent.clear()

    def review(self, now: float) -> None:
        """Add a worker for each run that has lived well past the age at which others failed."""
        proof_secs = max(PROOF_SECS, 2 * self._failed_after_secs)
        if self._target < self._workers_max and now - self._changed_at >= proof_secs:
            running = self._load.running()
            if proven := sum(bool(each.run_id) and now - each.began_at >= proof_secs for _, each in running):
                self._grow(proven)
                self._changed_at = now

    def _grow(self, proofs: int) -> None:
        self._target = min(self._workers_max, self._target + proofs * (1 if self._cut_at < 0 else REGROWTH))

    def _remember(self, failed_range_id: int | None) -> None:
        self._recent.append(failed_range_id)
        while len(self._recent) > max(2, self._target):
            self._recent.popleft()

    # The request rate

    def request_share(self, running: Running, workers: int) -> int | None:
        """Return a new worker's requests a minute, out of those not given to others. 0 means that it must wait."""
        if not (rate := self._rules.max_requests_per_minute):
            return None
        share = max(1, rate // workers)
        free = rate - sum(attempt.requests_per_minute or 0 for _, attempt in running)
        return min(share, free) if free >= share / 2 else 0
