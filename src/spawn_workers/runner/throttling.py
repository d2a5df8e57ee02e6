"""Decides when the next item of a host may begin, from the job's rate limits and the host's refusals.

A host refuses an item when it answers with status 429 or 503, or asks for a pause. Any other result, even an error,
counts as served.
"""

from __future__ import annotations

import bisect
import math
import sys
import zlib
from dataclasses import dataclass
from typing import Any

GIVEN_UP = 'refused again and again'
"""The start of a failure reason which tells the job not to retry the item."""
FIRST_GAP_SECS = 0.25
GAP_SECS_MAX = 60
GAP_SECS_MIN = 0.002
GAP_GROWTH = 1.2
"""The gap between a host's items grows by this factor each time the host begins to refuse."""
RECOVERY_SECS, RECOVERY_GAPS = 8, 4
"""The gap then shrinks, slowly at first: to about a third after this many seconds or gaps, whichever is longer."""
PAUSE_SECS_MIN, PAUSE_SECS_MAX = 0.5, 300
PAUSE_SHARE = 0.5
"""The pause before the next try, as a fraction of the time for which the host has refused everything."""
LATE_SECS_MIN = 0.02
"""An item may always begin this late without losing its turn."""
SLOWED_HOSTS_MAX = 50


@dataclass
class _Backoff:
    """The state of a host that has refused an item, and is slowed down."""

    gap_secs: float = 0
    widest_gap_secs: float = 0
    """The gap after its last refusal."""
    recovering_at: float = 0
    """When it first served an item after that refusal."""
    ready_at: float = 0
    paused_until: float = 0
    slowed_at: float = -math.inf
    """When it was last slowed down. The results of items that began earlier do not change its gap."""
    served_at: float = -math.inf
    refused_since: float | None = None
    """When it began to refuse, or None once it has served an item again."""
    give_up_reason: str = ''
    """The failure reason for all its items, set once it has refused for too long."""


class HostThrottle:
    """Applies the rate limits, and backs off from hosts that refuse.

    For a rate per host, time is cut into turns of one item each, and each run of the job is given some of every round
    of turns. So the runs keep the rate together, evenly spaced, without talking to each other.
    """

    def __init__(self, run_input: dict[str, Any]) -> None:
        self._turn_secs = 60 / run_input.get('maxRequestsPerMinutePerHost', math.inf)
        self._turns, self._turns_in_round = sorted(run_input.get('turns') or [0]), run_input.get('turnsInRound') or 1
        self._last_turns: dict[str, int] = {}
        self._run_gap_secs = 60 / (run_input.get('maxRequestsPerMinute') or math.inf)
        self.run_ready_at = 0.0
        """When the run's own rate lets the next item begin, whatever its host."""
        self._outage_secs = run_input.get('maxOutageSecs', 1800)
        self._refused_since: float | None = run_input.get('refusedSince')
        """If an earlier run handed these items back to the job, the time at which their hosts began to refuse."""
        self._backoffs: dict[str, _Backoff] = {}
        self.slowed_hosts: list[str] = []
        """The first hosts that were slowed down, for the job's report."""

    @property
    def has_limits(self) -> bool:
        return bool(self._backoffs or self._turn_secs or self._run_gap_secs or self._refused_since)

    def ready_at(self, host: str, now: float) -> float:
        """Return when the host's next item may begin."""
        backoff = self._backoff_of(host)
        at = max(now, backoff.ready_at, backoff.paused_until) if backoff else now
        return max(at, self._next_turn(host, at)[1]) if self._turn_secs else at

    def give_up_reason(self, host: str) -> str:
        """Return the failure reason for a host's items if it has refused for too long, or else ''."""
        return self._backoffs[host].give_up_reason if host in self._backoffs else ''

    def pause_of(self, host: str) -> tuple[float, float]:
        """Return until when a host is paused, and since when it has refused. Both are 0 if it has not."""
        backoff = self._backoffs.get(host)
        return (backoff.paused_until, backoff.refused_since or backoff.slowed_at) if backoff else (0, 0)

    def has_served_between(self, host: str, since: float, now: float) -> bool:
        """Return whether a host has served an item after `since`. One that is not slowed down counts as serving now."""
        return since < (self._backoffs[host].served_at if host in self._backoffs else now)

    def gap_secs(self, host: str) -> float:
        return self._backoffs[host].gap_secs if host in self._backoffs else 0

    def refusing_secs(self, host: str, now: float) -> float:
        """Return for how long a host has refused every item."""
        return now - (self._backoffs[host].refused_since or now) if host in self._backoffs else 0

    def begin(self, host: str, now: float) -> None:
        self.run_ready_at = max(self.run_ready_at, now - LATE_SECS_MIN) + self._run_gap_secs
        if self._turn_secs:
            self._last_turns[host] = self._next_turn(host, now)[0]
        if backoff := self._backoffs.get(host):
            backoff.ready_at = now + backoff.gap_secs

    def note_served(self, host: str, began_at: float, now: float) -> None:
        """Speed a host up after it has served an item."""
        if (backoff := self._backoffs.get(host)) and began_at >= backoff.slowed_at:
            if backoff.refused_since is not None:
                backoff.refused_since, backoff.recovering_at = None, now
            age = (now - backoff.recovering_at) / max(RECOVERY_SECS, RECOVERY_GAPS * backoff.widest_gap_secs)
            backoff.served_at, backoff.gap_secs = now, backoff.widest_gap_secs * math.exp(-(age**2))
            if backoff.gap_secs < GAP_SECS_MIN and not self._refused_since:
                del self._backoffs[host]

    def note_refusal(self, host: str, began_at: float, asked_secs: float, reason: str, now: float) -> None:
        """Pause a host and slow it down, or give it up if that pause would end after `maxOutageSecs`."""
        backoff = self._backoffs.setdefault(host, _Backoff())
        if backoff.refused_since is None and began_at >= backoff.slowed_at:
            if not backoff.gap_secs:
                sys.stderr.write(f'INFO {host or "The site"} asks for fewer requests, and is slowed down.\n')
            if host and host not in self.slowed_hosts and len(self.slowed_hosts) < SLOWED_HOSTS_MAX:
                self.slowed_hosts.append(host)
            wider_secs = GAP_GROWTH * backoff.gap_secs if backoff.gap_secs else FIRST_GAP_SECS
            backoff.gap_secs = backoff.widest_gap_secs = min(wider_secs, GAP_SECS_MAX)
            backoff.refused_since = backoff.slowed_at = now
        since = backoff.refused_since or now
        shortest_secs = 0 if asked_secs else PAUSE_SECS_MIN
        backoff_secs = min(max(PAUSE_SHARE * (now - since), shortest_secs), PAUSE_SECS_MAX)
        deadline = since + self._outage_secs
        if now + asked_secs >= deadline:
            backoff.give_up_reason = f'{GIVEN_UP}, as was its whole host: {reason}'
            backoff.paused_until = backoff.ready_at = 0
        else:
            backoff.paused_until = max(backoff.paused_until, now + asked_secs, min(now + backoff_secs, deadline))

    def note_bad_item(self, host: str, asked_secs: float, gap_before_secs: float, now: float) -> None:
        """Handle a refusal that is the item's fault: undo the slowdown, but keep any pause that the host asked for."""
        backoff = self._backoffs.setdefault(host, _Backoff(served_at=now))
        backoff.gap_secs = backoff.widest_gap_secs = min(backoff.gap_secs, gap_before_secs)
        backoff.ready_at = min(backoff.ready_at, now + backoff.gap_secs)
        backoff.paused_until = max(backoff.paused_until, now + min(asked_secs, self._outage_secs))

    def _backoff_of(self, host: str) -> _Backoff | None:
        if self._refused_since and host not in self._backoffs:
            self._backoffs[host] = _Backoff(FIRST_GAP_SECS, FIRST_GAP_SECS, refused_since=self._refused_since)
        return self._backoffs.get(host)

    def _next_turn(self, host: str, at: float) -> tuple[int, float]:
        """Return the number and the time of this run's next turn. An item may begin in the first half of its turn."""
        # Hosts take their turns at different moments, so that all are not due at once.
        shift_secs = zlib.crc32(host.encode(errors='replace')) / 2**32 * self._turn_secs * self._turns_in_round
        late_secs = max(self._turn_secs / 2, LATE_SECS_MIN)
        first = max(math.ceil((at - shift_secs - late_secs) / self._turn_secs), self._last_turns.get(host, 0) + 1)
        rounds, place = divmod(first, self._turns_in_round)
        more_rounds, index = divmod(bisect.bisect_left(self._turns, place), len(self._turns))
        turn = (rounds + more_rounds) * self._turns_in_round + self._turns[index]
        return turn, turn * self._turn_secs + shift_secs
