"""The runner's main process. It feeds the items to a child, which runs the user's code, and outlives that child."""

from __future__ import annotations

import json
import math
import sys
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from .backlog import Backlog, Item
from .hosts import Hosts
from .messages import log_error
from .process import Child
from .schema import Task
from .storage import Api, ApiError, Output, Result

SUSPECT_GROUPS = 8
"""The items that a child had in hand when it died are tried again in so many groups, one group at a time."""
POLL_SECS = 0.02
AHEAD_SECS = 0.04
"""A child is given as many items ahead as it gets through in so long. A refusal cannot hold those back."""
HAND_BACK_SECS = 60
"""Where nothing can begin for so long, the run ends and the job does the waiting, since a run costs money."""
WAITING_NOTE_SECS = 5


def main(task: Task) -> None:
    try:
        api = Api()
        given = api.run_input()
        wants_receipts, dataset_id = bool(given.get('wantsReceipts')), given['outputDatasetId']
        settled = api.settled_places(dataset_id) if wants_receipts else set()
        rows = () if given.get('emptyDataset') else api.items(given['inputDatasetId'], given['offset'], given['limit'])
        items = (item for item in enumerate(rows) if item[1] != b'{}' and item[0] not in settled)
        output = Output(api, dataset_id, wants_receipts=wants_receipts)
        try:
            Supervisor(task, given, output).run(items)
        finally:
            output.close()
    except ApiError as error:
        sys.exit(f'ERROR {error}')


class Supervisor:
    """Runs a range. An item that kills or freezes a child is found by running those that were in hand apart."""

    def __init__(self, task: Task, given: dict[str, Any], output: Output) -> None:
        self._task, self._given, self._output, self._hosts = task, given, output, Hosts(given)
        self._child = Child(task, given)
        self._ahead, self._counted, self._counted_at, self._noted_at = 0, 0, time.monotonic(), -math.inf

    def run(self, items: Iterable[Item]) -> None:
        rest, suspects = self._backlog(items), deque[Backlog]()
        while True:
            backlog = suspects[0] if suspects else rest
            if backlog.is_empty and not self._child.unfinished:
                if not suspects:
                    break
                suspects.popleft()
            elif not suspects and self._hands_back(rest):
                break
            elif (death := self._step(backlog)) is not None:
                suspects.extend(map(self._backlog, self._replace_child(backlog, death)))
        self._child.close()

    def _backlog(self, items: Iterable[Item]) -> Backlog:
        return Backlog(items, self._hosts, self._given.get('itemField', 'url'), self._give_up)

    def _step(self, backlog: Backlog) -> str | None:
        """Feed the child, and take what it has finished. Return its `death`."""
        child, wait_secs = self._child, POLL_SECS
        room = child.concurrency + (0 if backlog.is_paced else self._ahead) - len(child.unfinished)
        items = backlog.take(room, time.time()) if room > 0 else []
        child.feed(items)
        if len(items) < room and not backlog.is_empty:
            wait_secs = min(max(backlog.ready_at() - time.time(), 0), POLL_SECS)
            self._note_waiting()
        results, refusals = child.read(wait_secs)
        now = time.time()
        backlog.note_answers((result.place for result in results), now)
        for item, asked_secs, reason in refusals:
            backlog.note_refusal(item, asked_secs, reason, now)
        if results:
            self._output.add(results)
        self._count(len(results))
        return child.death

    def _count(self, finished: int) -> None:
        """Learn how many items the child needs ahead, so as never to wait for this process."""
        self._counted += finished
        if (secs := time.monotonic() - self._counted_at) >= AHEAD_SECS:
            self._ahead = int(self._counted * AHEAD_SECS / secs)
            self._counted, self._counted_at = 0, time.monotonic()

    def _note_waiting(self) -> None:
        """Tell the job now and then that the run waits for its hosts, and so has neither stalled nor a slow machine."""
        if self._hosts.have_limits and time.monotonic() - self._noted_at >= WAITING_NOTE_SECS:
            self._noted_at = time.monotonic()
            self._output.note(isWaiting=True)

    def _hands_back(self, backlog: Backlog) -> bool:
        """Hand the items that are left back to the job, if their hosts are all paused for long."""
        soon = time.time() + HAND_BACK_SECS
        if self._child.unfinished or backlog.ready_at() < soon or not self._given.get('wantsReceipts'):
            return False
        until, since = backlog.pause() or (0, 0)
        if until >= soon:
            self._output.note(pausedUntil=until, refusedSince=since)
        return until >= soon

    def _replace_child(self, backlog: Backlog, reason: str) -> list[list[Item]]:
        """Start a new child. Return the items that the last one had in hand, in groups, unless that was only one."""
        sent, count = list(self._child.unfinished.items()), self._child.concurrency if reason else 0
        self._child = Child(self._task, self._given)
        backlog.put_back(sent[count:])
        if len(in_hand := sent[:count]) == 1:
            self._give_up(in_hand.pop(), reason)
        size = math.ceil(len(in_hand) / SUSPECT_GROUPS) or 1
        return [in_hand[first : first + size] for first in range(0, len(in_hand), size)]

    def _give_up(self, item: Item, reason: str) -> None:
        log_error(item[1].decode(errors='replace'), reason)
        self._output.add([Result(item[0], json.dumps(reason).encode(), [])])
