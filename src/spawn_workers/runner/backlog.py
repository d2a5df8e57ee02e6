"""Queues the items by host, and hands each out when its host is ready, so that one slow host holds up no other."""

from __future__ import annotations

import heapq
import itertools
import json
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .host_names import host_of
from .messages import name_in
from .throttling import GIVEN_UP, HostThrottle

WAITING_BYTES_MAX = 64_000_000
"""The most that is read ahead in search of items whose host is ready."""
ITEM_OVERHEAD_BYTES = 150
"""The memory that a waiting item takes besides its text."""
READ_AT_ONCE = 1000
REFUSALS_MAX = 10
REFUSALS_TO_BLAME_ITEM = 3
"""An item that is refused this often while its host serves others is at fault itself, and does not slow the host."""
ROTATE_FROM_SECS = 2
"""Once a host has refused for this long, its next try is an item from another part of its queue."""
RECENT_ITEMS = 200
GIVE_UP_ITEM_SECS = 60
"""Once a host has refused for this long, an item that it refused while serving others is given up."""
ROTATE_SHARE = 0.618
"""How far a queue is rotated. With the golden ratio, repeated tries spread evenly over the queue."""

Item = tuple[int, bytes]
"""An item's place (its index in the run's range), and its JSON."""


@dataclass
class _RefusedItem:
    """The history of an item that its host has refused."""

    gap_before_secs: float
    """The gap between its host's items before its first refusal."""
    last_at: float = math.inf
    tries: int = 0
    tries_while_serving: int = 0
    """How many of its refusals came after the host had served another item since the previous one."""


class Backlog:
    """Holds the items that have not begun. While no host has a limit, they pass through without being parsed."""

    def __init__(
        self, items: Iterable[Item], throttle: HostThrottle, field: str, give_up: Callable[[Item, str], None]
    ) -> None:
        self._unread, self._is_all_read = iter(items), False
        self._throttle, self._field, self._give_up = throttle, field, give_up
        self._waiting: dict[str, deque[Item]] = {}
        self._waiting_bytes = 0
        self._due: list[tuple[float, str]] = []
        """A heap of the hosts that have waiting items, each with a time before which it is not ready."""
        self._begun: dict[int, tuple[str, float]] = {}
        self._refusals: dict[int, _RefusedItem] = {}
        self._recent = deque[Item](maxlen=RECENT_ITEMS)
        """The items that were handed out last."""

    @property
    def is_empty(self) -> bool:
        return self._is_all_read and not self._waiting

    @property
    def is_paced(self) -> bool:
        return self._throttle.has_limits

    def take(self, count: int, now: float) -> list[Item]:
        """Return up to `count` items that may begin now."""
        if not (self.is_paced or self._waiting):
            self._recent.extend(items := self._read(count))
            return items
        taken: list[Item] = []
        for _ in range(READ_AT_ONCE):
            if len(taken) >= count or self._throttle.run_ready_at > now:
                break
            if self._due and self._due[0][0] <= now:
                taken += self._take_from(heapq.heappop(self._due)[1], now)
            elif self._may_read:
                for item in self._read(1):
                    self._queue_for(item).append(item)
            else:
                break
        return taken

    def ready_at(self) -> float:
        """Return the earliest time at which `take` may have an item."""
        if self._may_read:
            return self._throttle.run_ready_at
        return max(self._throttle.run_ready_at, self._due[0][0]) if self._due else math.inf

    def pause(self) -> tuple[float, float] | None:
        """Return when the first of the waiting hosts' pauses ends, and since when they have all refused.

        Return None if some items are still unread, or none are waiting.
        """
        if not (self._is_all_read and self._waiting):
            return None
        ends, starts = zip(*map(self._throttle.pause_of, self._waiting))
        return min(ends), max(starts)

    def put_back(self, items: list[Item]) -> None:
        """Take items back that were handed out, but never began."""
        for item in reversed(items):
            self._begun.pop(item[0], None)
            self._queue_for(item).appendleft(item)

    def note_served(self, places: Iterator[int], now: float) -> None:
        """Record the items that have ended without being refused, whether they succeeded or failed."""
        if not self._begun:
            return
        for place in places:
            self._refusals.pop(place, None)
            if begun := self._begun.pop(place, None):
                self._throttle.note_served(*begun, now)

    def note_refusal(self, item: Item, asked_secs: float, reason: str, now: float) -> None:
        """Queue an item again that its host has refused, unless the fault seems to be the item's."""
        host, began_at = self._begun.pop(item[0], None) or (self._host_of(item), 0)
        refused = self._refusals.setdefault(item[0], _RefusedItem(self._throttle.gap_secs(host)))
        serves_others = self._throttle.has_served_between(host, refused.last_at, now)
        refused.last_at = now
        refused.tries += 1
        if serves_others:
            refused.tries_while_serving += 1
        refusing_secs = self._throttle.refusing_secs(host, now)
        should_give_up = self._should_give_up(refused, host, refusing_secs)
        is_items_fault = serves_others and refused.tries_while_serving >= REFUSALS_TO_BLAME_ITEM
        if should_give_up or is_items_fault:
            self._throttle.note_bad_item(host, asked_secs, refused.gap_before_secs, now)
        else:
            self._throttle.note_refusal(host, began_at, asked_secs, reason, now)
        if should_give_up:
            self._give_up(item, f'{GIVEN_UP}: {reason}')
            return
        # The first item after a pause has the best chance under a rate limit. Trying another item first shows
        # whether the host serves any, so the refused item goes first only on some of its tries.
        goes_first = refused.tries % 2 == 1 if asked_secs else refused.tries in (1, REFUSALS_MAX - 1)
        queue = self._queue_for(item)
        queue.insert(0 if goes_first else 1, item)
        if refusing_secs > ROTATE_FROM_SECS:  # Its neighbours may be as bad as it is, so the next try is far off.
            queue.rotate(round(ROTATE_SHARE * len(queue)))

    def _should_give_up(self, refused: _RefusedItem, host: str, refusing_secs: float) -> bool:
        """Return whether to give up one item. That takes a sign that its host does serve other items."""
        is_out_of_tries = refused.tries >= REFUSALS_MAX
        if refused.tries_while_serving:
            return is_out_of_tries or refusing_secs >= GIVE_UP_ITEM_SECS
        return is_out_of_tries and self._has_served_all_others(host)

    def _has_served_all_others(self, host: str) -> bool:
        """Return whether a host has no other item waiting, and has had a recent item that it did not refuse."""
        others = (item for item in self._recent if item[0] not in self._refusals)
        return self._is_all_read and host not in self._waiting and host in map(self._host_of, others)

    @property
    def _may_read(self) -> bool:
        return not self._is_all_read and self._waiting_bytes < WAITING_BYTES_MAX

    def _read(self, count: int) -> list[Item]:
        items = list(itertools.islice(self._unread, count))
        self._is_all_read |= len(items) < count
        return items

    def _host_of(self, item: Item) -> str:
        return host_of(name_in(json.loads(item[1].decode(errors='replace')), self._field))

    def _queue_for(self, item: Item) -> deque[Item]:
        """Return the queue of an item's host, and count the item's size as waiting. The caller adds the item."""
        if (host := self._host_of(item)) not in self._waiting:
            self._waiting[host] = deque()
            heapq.heappush(self._due, (0, host))
        self._waiting_bytes += len(item[1]) + ITEM_OVERHEAD_BYTES
        return self._waiting[host]

    def _take_from(self, host: str, now: float) -> list[Item]:
        """Return the next item of a host that was due, if it still is and has not been given up."""
        queue, reason, taken = self._waiting[host], self._throttle.give_up_reason(host), []
        if reason or self._throttle.ready_at(host, now) <= now:
            item = queue.popleft()
            self._waiting_bytes -= len(item[1]) + ITEM_OVERHEAD_BYTES
            if reason:
                self._give_up(item, reason)
            else:
                self._throttle.begin(host, now)
                self._begun[item[0]] = host, now
                self._recent.append(item)
                taken.append(item)
        if queue:
            heapq.heappush(self._due, (now if reason else self._throttle.ready_at(host, now), host))
        else:
            del self._waiting[host]
        return taken
