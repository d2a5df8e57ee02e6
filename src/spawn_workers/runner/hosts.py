"""Says when the next item of a host may begin: by the job's rates, and by the host's own refusals."""

from __future__ import annotations

import bisect
import math
import re
import sys
import zlib
from dataclasses import dataclass
from typing import Any

GIVEN_UP = 'refused again and again'
"""How the reason of an item begins that the job does not try again."""
FIRST_GAP_SECS = 0.25
GAP_SECS_MAX = 60
GAP_SECS_LEAST = 0.002
SLOWER = 1.2
"""The gap between a host's items grows by this with each refusal."""
RECOVERY_SECS, RECOVERY_GAPS = 8, 4
"""It then shrinks, slowly at first and then ever faster: to about a third in so long, or in so many gaps."""
PAUSE_SECS_LEAST, PAUSE_SECS_MOST = 0.5, 300
PAUSE_SHARE = 0.5
"""Of the time for which a host has refused everything, the pause before the next try."""
LATE_SECS_LEAST = 0.02
_HOST = re.compile(r'\s*[a-z]+://(?:[^/?#]*@)?(?:www\.)?(\[[^\]]*\]|[^/?#:]*)', re.IGNORECASE)


def host_of(url: str) -> str:
    """Return a URL's host, without its port and `www.`. All that is no URL has the same host, ''."""
    found = _HOST.match(url)
    return found[1].lower().rstrip('.') if found else ''


@dataclass
class _Slowed:
    """A host that has refused."""

    gap_secs: float = 0
    widest_secs: float = 0
    """The gap after its last refusal."""
    recovering_at: float = 0
    """When it first answered after that."""
    ready_at: float = 0
    paused_until: float = 0
    slowed_at: float = -math.inf
    """What comes of an item that began before this says nothing new."""
    served_at: float = -math.inf
    refused_since: float | None = None
    """Set for as long as it has answered nothing."""
    given_up: str = ''
    """The reason of its items, once it has refused for too long."""


class Hosts:
    """The limits of all hosts.

    For a rate per host, time is cut into turns of one item each, and each run of the job is given some of every round
    of turns. So the runs keep the rate together, evenly spaced, without talking to each other.
    """

    def __init__(self, given: dict[str, Any]) -> None:
        self._turn_secs = 60 / given.get('maxRequestsPerMinutePerHost', math.inf)
        self._turns, self._round = sorted(given.get('turns') or [0]), given.get('turnsInRound') or 1
        self._last_turns: dict[str, int] = {}
        self._run_gap_secs = 60 / (given.get('maxRequestsPerMinute') or math.inf)
        self.run_ready_at = 0.0
        """When the run's own rate lets the next item begin, whatever its host."""
        self._outage_secs = given.get('maxOutageSecs', 1800)
        self._refused_since: float | None = given.get('refusedSince')
        """An earlier run has handed these items back, since their hosts have refused from then on."""
        self._slowed: dict[str, _Slowed] = {}

    @property
    def have_limits(self) -> bool:
        return bool(self._slowed or self._turn_secs or self._run_gap_secs or self._refused_since)

    def ready_at(self, host: str, now: float) -> float:
        """Return when the host's next item may begin."""
        slowed = self._state(host)
        at = max(now, slowed.ready_at, slowed.paused_until) if slowed else now
        return max(at, self._next_turn(host, at)[1]) if self._turn_secs else at

    def given_up(self, host: str) -> str:
        """Return the reason of a host's items if it has refused for too long, or else ''."""
        return self._slowed[host].given_up if host in self._slowed else ''

    def pause_of(self, host: str) -> tuple[float, float]:
        """Return until when a host is paused, and since when it has refused. Both are 0 if it has not."""
        slowed = self._slowed.get(host)
        return (slowed.paused_until, slowed.refused_since or slowed.slowed_at) if slowed else (0, 0)

    def has_served_between(self, host: str, since: float, now: float) -> bool:
        """Return whether a host has answered an item after some time. One that is not slowed any more has."""
        return since < (self._slowed[host].served_at if host in self._slowed else now)

    def gap_secs(self, host: str) -> float:
        return self._slowed[host].gap_secs if host in self._slowed else 0

    def refusing_secs(self, host: str, now: float) -> float:
        """Return for how long a host has answered nothing."""
        return now - (self._slowed[host].refused_since or now) if host in self._slowed else 0

    def begin(self, host: str, now: float) -> None:
        self.run_ready_at = max(self.run_ready_at, now - LATE_SECS_LEAST) + self._run_gap_secs
        if self._turn_secs:
            self._last_turns[host] = self._next_turn(host, now)[0]
        if slowed := self._slowed.get(host):
            slowed.ready_at = now + slowed.gap_secs

    def note_answer(self, host: str, began_at: float, now: float) -> None:
        """Speed a host up after an item that it has not refused."""
        if (slowed := self._slowed.get(host)) and began_at >= slowed.slowed_at:
            if slowed.refused_since is not None:
                slowed.refused_since, slowed.recovering_at = None, now
            age = (now - slowed.recovering_at) / max(RECOVERY_SECS, RECOVERY_GAPS * slowed.widest_secs)
            slowed.served_at, slowed.gap_secs = now, slowed.widest_secs * math.exp(-(age**2))
            if slowed.gap_secs < GAP_SECS_LEAST and not self._refused_since:
                del self._slowed[host]

    def note_refusal(self, host: str, began_at: float, asked_secs: float, reason: str, now: float) -> None:
        """Pause a host and slow it down, or give it up if that pause would end after `maxOutageSecs`."""
        slowed = self._slowed.setdefault(host, _Slowed())
        if slowed.refused_since is None and began_at >= slowed.slowed_at:
            if not slowed.gap_secs:
                sys.stderr.write(f'INFO {host or "The site"} asks for fewer requests, and is slowed down.\n')
            slowed.gap_secs = slowed.widest_secs = min(SLOWER * slowed.gap_secs or FIRST_GAP_SECS, GAP_SECS_MAX)
            slowed.refused_since = slowed.slowed_at = now
        since = slowed.refused_since or now
        own_secs = min(max(PAUSE_SHARE * (now - since), 0 if asked_secs else PAUSE_SECS_LEAST), PAUSE_SECS_MOST)
        deadline = since + self._outage_secs
        if now + asked_secs >= deadline:
            slowed.given_up, slowed.paused_until, slowed.ready_at = f'{GIVEN_UP}, as was its whole host: {reason}', 0, 0
        else:
            slowed.paused_until = max(slowed.paused_until, now + asked_secs, min(now + own_secs, deadline))

    def note_bad_item(self, host: str, asked_secs: float, gap_before_secs: float, now: float) -> None:
        """Take the refusal of an item that is at fault itself. Undo the slowing, but keep a pause that is asked for."""
        slowed = self._slowed.setdefault(host, _Slowed(served_at=now))
        slowed.gap_secs = slowed.widest_secs = min(slowed.gap_secs, gap_before_secs)
        slowed.ready_at = min(slowed.ready_at, now + slowed.gap_secs)
        slowed.paused_until = max(slowed.paused_until, now + min(asked_secs, self._outage_secs))

    def _state(self, host: str) -> _Slowed | None:
        if self._refused_since and host not in self._slowed:
            self._slowed[host] = _Slowed(FIRST_GAP_SECS, FIRST_GAP_SECS, refused_since=self._refused_since)
        return self._slowed.get(host)

    def _next_turn(self, host: str, at: float) -> tuple[int, float]:
        """Return the number and the time of this run's next turn. An item may begin in the first half of its turn."""
        # Hosts take their turns at different moments, so that all are not due at once.
        shift_secs = zlib.crc32(host.encode(errors='replace')) / 2**32 * self._turn_secs * self._round
        late_secs = max(self._turn_secs / 2, LATE_SECS_LEAST)
        first = max(math.ceil((at - shift_secs - late_secs) / self._turn_secs), self._last_turns.get(host, 0) + 1)
        rounds, place = divmod(first, self._round)
        more_rounds, index = divmod(bisect.bisect_left(self._turns, place), len(self._turns))
        turn = (rounds + more_rounds) * self._round + self._turns[index]
        return turn, turn * self._turn_secs + shift_secs
