"""The main process of an Actor from `make-actor`. It feeds its range to a worker, and replaces that if it dies."""

from __future__ import annotations

import json
import math
import select
import sys
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from .backlog import Backlog, Item
from .errors import crash_error, timeout_error
from .process import Outcome, WorkerProcess, silence_secs_max
from .schema import ITEM_TIMEOUT_SECS, Task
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
EXIT_SECS = 5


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
        self._timeout_secs = run_input.get('itemTimeoutSecs') or ITEM_TIMEOUT_SECS
        self._field = run_input.get('itemField', 'url')
        self._start_child()
        self._prefetch_count = 0
        self._counted, self._counted_at = 0, time.monotonic()
        self._noted_at = -math.inf

    def run(self, items: Iterable[Item]) -> None:
        rest, suspects = self._backlog(items), deque[Backlog]()
        while True:
            backlog = suspects[0] if suspects else rest
            if backlog.is_empty and not self._unfinished:
                if not suspects:
                    break
                suspects.popleft()
            elif not suspects and self._try_handing_back(rest):
                break
            elif (exit_reason := self._step(backlog)) is not None:
                suspects.extend(map(self._backlog, self._replace_child(backlog, exit_reason)))
        self._child.close()
        deadline = time.monotonic() + EXIT_SECS
        while self._child.receive().exit_code is None and time.monotonic() < deadline:
            time.sleep(POLL_SECS)
        self._child.reap()

    def _start_child(self) -> None:
        self._child, self._concurrency, self._heard_at = WorkerProcess(sys.executable, self._task), 0, time.monotonic()
        self._unfinished: dict[int, bytes] = {}

    def _backlog(self, items: Iterable[Item]) -> Backlog:
        return Backlog(items, self._throttle, self._field, self._give_up)

    def _step(self, backlog: Backlog) -> str | None:
        """Feed the child, and take what it has finished. Return why it has died, or None if it lives."""
        child, wait_secs = self._child, POLL_SECS
        if child.loaded and not self._concurrency:
            self._concurrency = child.loaded.concurrency(self._run_input.get('concurrency'))
            child.configure(self._concurrency, self._timeout_secs, self._field)
        ahead = 0 if backlog.is_paced or not self._concurrency else self._prefetch_count
        room = 0 if child.is_retiring else self._concurrency + ahead - len(self._unfinished)
        items = backlog.take(room, time.time()) if room > 0 else []
        child.send(items)
        self._unfinished.update(items)
        if len(items) < room and not backlog.is_empty:
            wait_secs = min(max(backlog.ready_at() - time.time(), 0), POLL_SECS)
            self._note_waiting()
        select.select([child.output], [child.input] if child.has_unsent else [], [], wait_secs)
        inbox = child.receive()
        self._take(backlog, inbox.outcomes)
        backlog.put_back([(place, self._unfinished.pop(place)) for place in inbox.returned or ()])
        if inbox.exit_code is not None:
            if not child.loaded:
                sys.exit(max(inbox.exit_code, 1))  # Its log has the traceback.
            return '' if child.is_retiring else crash_error(inbox.exit_code).reason
        silence_secs = silence_secs_max(self._timeout_secs, min(self._concurrency, len(self._unfinished)))
        if inbox.is_responsive or not child.loaded:
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > silence_secs:
            child.reap()
            return (
                '' if child.is_retiring else timeout_error(self._timeout_secs, ', holding up its whole process').reason
            )
        return None

    def _take(self, backlog: Backlog, outcomes: list[Outcome]) -> None:
        now, results, slowed_before = time.time(), [], len(self._throttle.slowed_hosts)
        backlog.note_served((place for place, _, error in outcomes if not (error and error.is_throttled)), now)
        for place, rows, error in outcomes:
            item = place, self._unfinished.pop(place)
            if error and error.is_throttled:
                backlog.note_refusal(item, error.retry_after or 0, error.reason, now)
            else:
                results.append(Result(place, json.dumps(error.reason if error else len(rows)).encode(), rows))
        if len(self._throttle.slowed_hosts) > slowed_before:
            self._output.note(slowedHosts=list(self._throttle.slowed_hosts))
        if results:
            self._output.add(results)
        self._update_prefetch(len(results))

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
        if self._unfinished or backlog.ready_at() < soon or not self._run_input.get('wantsReceipts'):
            return False
        until, since = backlog.pause() or (0, 0)
        if until >= soon:
            self._output.note(pausedUntil=until, refusedSince=since)
        return until >= soon

    def _replace_child(self, backlog: Backlog, reason: str) -> list[list[Item]]:
        """Start a new child, and return the items that the dead one had in progress, in groups to try again.

        If there was only one, it is at fault and is given up. With no `reason`, no item is suspected.
        """
        sent = list(self._unfinished.items())
        suspect_count = self._concurrency if reason else 0  # A child begins its items in order.
        self._start_child()
        suspects = sent[:suspect_count]
        backlog.put_back(sent[suspect_count:])
        if len(suspects) == 1:
            self._give_up(suspects.pop(), reason)
        size = math.ceil(len(suspects) / SUSPECT_GROUPS) or 1
        return [suspects[first : first + size] for first in range(0, len(suspects), size)]

    def _give_up(self, item: Item, reason: str) -> None:
        sys.stderr.write(f'ERROR {item[1].decode(errors="replace")}: {reason}\n')
        self._output.add([Result(item[0], json.dumps(reason).encode(), [])])
