"""Hands out items as their hosts allow, so that a host that has to wait holds up no other."""

from __future__ import annotations

import heapq
import itertools
import json
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .hosts import GIVEN_UP, Hosts, host_of
from .messages import name_in

WAITING_BYTES_MAX = 64_000_000
"""So much is read ahead in search of other hosts."""
ITEM_BYTES = 150
"""What a waiting item takes besides its text."""
READ_AT_ONCE = 1000
REFUSALS_MAX = 10
REFUSALS_ALONE = 3
"""An item that is refused so often between served ones is at fault itself, and does not slow its host."""
ROTATE_FROM_SECS = 2
LATEST_ITEMS = 200
LAST_ITEMS_SECS = 60
"""A host that refuses for so long does not get more tries of the items that it has refused while it served others."""
GOLDEN_SHARE = 0.618

Item = tuple[int, bytes]
"""A place in the range, and the item as the dataset has it."""


@dataclass
class _Refused:
    """An item that its host has refused."""

    gap_before_secs: float
    last_at: float = math.inf
    tries: int = 0
    alone: int = 0
    """How often the host has served another item since the try before."""


class Backlog:
    """Items that have not begun. While no host has a limit, they pass through without being looked at."""

    def __init__(self, items: Iterable[Item], hosts: Hosts, field: str, give_up: Callable[[Item, str], None]) -> None:
        self._unread, self._is_read = iter(items), False
        self._hosts, self._field, self._give_up = hosts, field, give_up
        self._waiting: dict[str, deque[Item]] = {}
        self._waiting_bytes = 0
        self._due: list[tuple[float, str]] = []
        """A heap of the hosts that have waiting items, each with a time before which it is not ready."""
        self._begun: dict[int, tuple[str, float]] = {}
        self._refusals: dict[int, _Refused] = {}
        self._latest = deque[Item](maxlen=LATEST_ITEMS)
        """The items that were handed out last."""

    @property
    def is_empty(self) -> bool:
        return self._is_read and not self._waiting

    @property
    def is_paced(self) -> bool:
        return self._hosts.have_limits

    def take(self, count: int, now: float) -> list[Item]:
        """Return up to so many items that may begin now."""
        if not (self.is_paced or self._waiting):
            self._latest.extend(items := self._read(count))
            return items
        taken: list[Item] = []
        for _ in range(READ_AT_ONCE):
            if len(taken) >= count or self._hosts.run_ready_at > now:
                break
            if self._due and self._due[0][0] <= now:
                taken += self._take_from(heapq.heappop(self._due)[1], now)
            elif self._may_read:
                for item in self._read(1):
                    self._queue_of(item).append(item)
            else:
                break
        return taken

    def ready_at(self) -> float:
        """Return a time before which `take` has nothing."""
        return max(self._hosts.run_ready_at, 0 if self._may_read else self._due[0][0] if self._due else math.inf)

    def pause(self) -> tuple[float, float] | None:
        """If all that is left waits for hosts that have refused, return until when, and since when they all have."""
        if not (self._is_read and self._waiting):
            return None
        ends, starts = zip(*map(self._hosts.pause_of, self._waiting))
        return min(ends), max(starts)

    def put_back(self, items: list[Item]) -> None:
        """Take items back that were handed out, but never began."""
        for item in reversed(items):
            self._begun.pop(item[0], None)
            self._queue_of(item).appendleft(item)

    def note_answers(self, places: Iterator[int], now: float) -> None:
        """Take items that have ended, well or not, without being refused."""
        for place in places if self._begun else ():
            self._refusals.pop(place, None)
            if begun := self._begun.pop(place, None):
                self._hosts.note_answer(*begun, now)

    def note_refusal(self, item: Item, asked_secs: float, reason: str, now: float) -> None:
        """Queue an item again that its host has refused, unless the fault seems to be the item's."""
        host, began_at = self._begun.pop(item[0], None) or (self._host_of(item), 0)
        refused = self._refusals.setdefault(item[0], _Refused(self._hosts.gap_secs(host)))
        is_alone = self._hosts.has_served_between(host, refused.last_at, now)
        refused.last_at, refused.tries, refused.alone = now, refused.tries + 1, refused.alone + is_alone
        refusing_secs = self._hosts.refusing_secs(host, now)
        is_spent = refused.tries >= REFUSALS_MAX or refusing_secs >= LAST_ITEMS_SECS
        is_hopeless = is_spent and (refused.alone or (refused.tries >= REFUSALS_MAX and self._is_last_of_served(host)))
        if is_hopeless or (is_alone and refused.alone >= REFUSALS_ALONE):
            self._hosts.note_bad_item(host, asked_secs, refused.gap_before_secs, now)
        else:
            self._hosts.note_refusal(host, began_at, asked_secs, reason, now)
        if is_hopeless:
            self._give_up(item, f'{GIVEN_UP}: {reason}')
            return
        # The first item after a pause has the best chance under a rate limit. Another shows if the host serves any.
        goes_first = refused.tries % 2 if asked_secs else refused.tries in (1, REFUSALS_MAX - 1)
        (queue := self._queue_of(item)).insert(0 if goes_first else 1, item)
        if refusing_secs > ROTATE_FROM_SECS:  # Its neighbours may be as bad as it is, so the next try is far off.
            queue.rotate(round(GOLDEN_SHARE * len(queue)))

    def _is_last_of_served(self, host: str) -> bool:
        """Return whether a host has no other item left that could show it to serve, but has served its latest ones."""
        others = (item for item in self._latest if item[0] not in self._refusals)
        return self._is_read and host not in self._waiting and host in map(self._host_of, others)

    @property
    def _may_read(self) -> bool:
        return not self._is_read and self._waiting_bytes < WAITING_BYTES_MAX

    def _read(self, count: int) -> list[Item]:
        items = list(itertools.islice(self._unread, count))
        self._is_read |= len(items) < count
        return items

    def _host_of(self, item: Item) -> str:
        return host_of(name_in(json.loads(item[1].decode(errors='replace')), self._field))

    def _queue_of(self, item: Item) -> deque[Item]:
        """Return the queue that an item is about to join."""
        if (host := self._host_of(item)) not in self._waiting:
            self._waiting[host] = deque()
            heapq.heappush(self._due, (0, host))
        self._waiting_bytes += len(item[1]) + ITEM_BYTES
        return self._waiting[host]

    def _take_from(self, host: str, now: float) -> list[Item]:
        """Return the next item of a host that was due, if it still is and has not been given up."""
        queue, reason, taken = self._waiting[host], self._hosts.given_up(host), []
        if reason or self._hosts.ready_at(host, now) <= now:
            item = queue.popleft()
            self._waiting_bytes -= len(item[1]) + ITEM_BYTES
            if reason:
                self._give_up(item, reason)
            else:
                self._hosts.begin(host, now)
                self._begun[item[0]] = host, now
                self._latest.append(item)
                taken.append(item)
        if queue:
            heapq.heappush(self._due, (now if reason else self._hosts.ready_at(host, now), host))
        else:
            del self._waiting[host]
        return taken
