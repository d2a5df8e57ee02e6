"""The runner's main process. It feeds the items to a child that runs the user's code, and replaces it if it dies."""

from __future__ import annotations

import json
import math
import sys
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from .backlog import Backlog, Item
from .messages import log_error
from .process import Child
from .schema import Task
from .storage import Api, ApiError, Output, Result
from .throttling import HostThrottle

SUSPECT_GROUPS = 8
"""The items in progress when a child died are tried again in this many groups, one group at a time."""
POLL_SECS = 0.02
PREFETCH_SECS = 0.04
"""A child is sent in advance as many items as it finishes in this time. A refusal cannot hold those back."""
HAND_BACK_SECS = 60
"""If no item can begin for this long, the run ends and the job does the waiting, since a run costs money."""
WAITING_NOTE_SECS = 5


def main(task: Task) -> None:
    try:
        api = Api()
        run_input = api.run_input()
        wants_receipts, dataset_id = bool(run_input.get('wantsReceipts')), run_input['outputDatasetId']
        settled = api.settled_places(dataset_id) if wants_receipts else set()
        rows = (
            ()
            if run_input.get('emptyDataset')
            else api.items(run_input['inputDatasetId'], run_input['offset'], run_input['limit'])
        )
        items = ((place, row) for place, row in enumerate(rows) if row != b'{}' and place not in settled)
        output = Output(api, dataset_id, wants_receipts=wants_receipts)
        try:
            Supervisor(task, run_input, output).run(items)
        finally:
            output.close()
    except ApiError as error:
        sys.exit(f'ERROR {error}')


class Supervisor:
    """Runs a range. If a child dies or freezes, its items in progress run again in groups, to find the one at fault."""

    def __init__(self, task: Task, run_input: dict[str, Any], output: Output) -> None:
        self._task, self._run_input, self._output, self._throttle = task, run_input, output, HostThrottle(run_input)
        self._child = Child(task, run_input)
        self._prefetch_count = 0
        self._counted, self._counted_at = 0, time.monotonic()
        self._noted_at = -math.inf

    def run(self, items: Iterable[Item]) -> None:
        rest, suspects = self._backlog(items), deque[Backlog]()
        while True:
            backlog = suspects[0] if suspects else rest
            if backlog.is_empty and not self._child.unfinished:
                if not suspects:
                    break
                suspects.popleft()
            elif not suspects and self._try_handing_back(rest):
                break
            elif (exit_reason := self._step(backlog)) is not None:
                suspects.extend(map(self._backlog, self._replace_child(backlog, exit_reason)))
        self._child.close()

    def _backlog(self, items: Iterable[Item]) -> Backlog:
        return Backlog(items, self._throttle, self._run_input.get('itemField', 'url'), self._give_up)

    def _step(self, backlog: Backlog) -> str | None:
        """Feed the child, and take what it has finished. Return why it has died, or None if it lives."""
        child, wait_secs = self._child, POLL_SECS
        room = child.concurrency + (0 if backlog.is_paced else self._prefetch_count) - len(child.unfinished)
        items = backlog.take(room, time.time()) if room > 0 else []
        child.feed(items)
        if len(items) < room and not backlog.is_empty:
            wait_secs = min(max(backlog.ready_at() - time.time(), 0), POLL_SECS)
            self._note_waiting()
        results, refusals = child.read(wait_secs)
        now = time.time()
        backlog.note_served((result.place for result in results), now)
        slowed_before = len(self._throttle.slowed_hosts)
        for item, asked_secs, reason in refusals:
            backlog.note_refusal(item, asked_secs, reason, now)
        if len(self._throttle.slowed_hosts) > slowed_before:
            self._output.note(slowedHosts=list(self._throttle.slowed_hosts))
        if results:
            self._output.add(results)
        self._update_prefetch(len(results))
        return child.exit_reason

    def _update_prefetch(self, finished: int) -> None:
        """Estimate how many items to send in advance, so that the child never waits for this process."""
        self._counted += finished
        if (secs := time.monotonic() - self._counted_at) >= PREFETCH_SECS:
            self._prefetch_count = int(self._counted * PREFETCH_SECS / secs)
            self._counted, self._counted_at = 0, time.monotonic()

    def _note_waiting(self) -> None:
        """Tell the job now and then that the run waits for its hosts, so that it is not taken for stalled or slow."""
        if self._throttle.has_limits and time.monotonic() - self._noted_at >= WAITING_NOTE_SECS:
            self._noted_at = time.monotonic()
            self._output.note(isWaiting=True)

    def _try_handing_back(self, backlog: Backlog) -> bool:
        """Hand the remaining items back to the job if their hosts are all paused for long. Return whether it did."""
        soon = time.time() + HAND_BACK_SECS
        if self._child.unfinished or backlog.ready_at() < soon or not self._run_input.get('wantsReceipts'):
            return False
        until, since = backlog.pause() or (0, 0)
        if until >= soon:
            self._output.note(pausedUntil=until, refusedSince=since)
        return until >= soon

    def _replace_child(self, backlog: Backlog, reason: str) -> list[list[Item]]:
        """Start a new child, and return the items that the dead one had in progress, in groups to try again.

        If there was only one, it is at fault and is given up. With no `reason`, no item is suspected.
        """
        sent = list(self._child.unfinished.items())
        suspect_count = self._child.concurrency if reason else 0  # A child begins its items in order.
        self._child = Child(self._task, self._run_input)
        suspects = sent[:suspect_count]
        backlog.put_back(sent[suspect_count:])
        if len(suspects) == 1:
            self._give_up(suspects.pop(), reason)
        size = math.ceil(len(suspects) / SUSPECT_GROUPS) or 1
        return [suspects[first : first + size] for first in range(0, len(suspects), size)]

    def _give_up(self, item: Item, reason: str) -> None:
        log_error(item[1].decode(errors='replace'), reason)
        self._output.add([Result(item[0], json.dumps(reason).encode(), [])])
