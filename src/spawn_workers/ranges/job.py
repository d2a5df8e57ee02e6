"""A job on ranges, for as long as one process runs it."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from .. import clock
from ..apify_api import datasets
from ..environment import JobEnvironment
from ..errors import JobError
from ..reports.progress import counts_in
from ..settings import Settings
from ..wording.words import count_of
from .checkpoint import Checkpoint, Saver
from .core.scheduler import Scheduler
from .input_mode import input_mode_for
from .job_list import JobList
from .planning.plan import fingerprint, make_rules
from .runs.live_run import LiveRun

Work = Coroutine[Any, Any, None]
logger = logging.getLogger(__name__)


class Job:
    """What the parts that carry out a job have in common: its saved state, its core, its list and its live runs."""

    def __init__(self, env: JobEnvironment, settings: Settings, checkpoint: Checkpoint, *, is_resumed: bool) -> None:
        self.api, self.is_resumed = env.api, is_resumed
        header, state, store = checkpoint.header, checkpoint.state, checkpoint.store
        self.header, self.state, self.store = header, state, store
        self.rules = make_rules(env, settings, header.worker, header.items)
        self.changed = asyncio.Event()
        self.core = Scheduler(state, self.rules, clock.now(), self.changed.set)
        self.saver = Saver(env.records, checkpoint)
        self.items = JobList(env.api, header.items, store, is_resumed=is_resumed)
        self.input_mode = input_mode_for(settings, header.worker, header.items)
        self.live: dict[str, LiveRun] = {}
        self.may_abort = True
        if is_resumed:
            self._resume(fingerprint(settings), env.own_run.last_status)
        if not self.rules.empty_dataset:
            state.capabilities.match_field = state.capabilities.match_field or settings.named_match_field
            if header.worker.batches_receipts and self.rules.exactly_once:
                self.core.on_receipts()

    @property
    def is_cut_short(self) -> bool:
        """Whether the process is about to be killed, perhaps before it can write its last summary."""
        stop = self.state.stop
        return bool(stop and stop.reason in ('user', 'timeout') and not (self.live and self.may_abort))

    def rows_per_item(self) -> float:
        """Return how many rows an item has given so far, or 1 while that is unknown."""
        facts, output = self.store.facts, self.header.output
        rows = output.rows + output.duplicate_rows - sum(each.rows_copied for each in self.state.due_deliveries())
        items = facts.count('done', 'unchecked', 'no_row') + facts.retries
        return rows / items if items and rows > 0 else 1

    async def settle_count(self) -> None:
        """Count the user's dataset again, since rows may still have been on their way when the job began."""
        state, items = self.state, self.header.items
        if not state.count_is_final:
            await clock.sleep_until(items.settles_at or 0)
            total = await datasets.count_and_wait(self.api, items.dataset_id)
            if not state.count_is_final:  # Another task may have been quicker, and links may follow the list by now.
                state.enqueue(self.store.add_unread(total - self.store.facts.list_size))
            state.count_is_final = True
            self.core.wake()

    def _resume(self, fingerprint: str, last_status: str) -> None:
        header, state, memory_mbytes = self.header, self.state, self.rules.memory_mbytes
        if header.fingerprint != fingerprint:
            raise JobError('This run began with another list, worker or output. Restore its input, or start a new run.')
        has_other_memory = memory_mbytes != header.worker.memory_mbytes
        self.core.resume(clock.now(), after_ending=header.has_ended, has_other_memory=has_other_memory)
        header.worker.memory_mbytes = memory_mbytes
        header.failed_items_dataset_id = header.empty_items_dataset_id = None
        for topic in ('closing', 'host'):
            header.warnings.pop(topic, None)
        tried, done = counts_in('' if header.has_ended else last_status)
        header.items_finished, header.items_done = max(header.items_finished, tried), max(header.items_done, done)
        header.has_ended = False
        done = max(header.items_done, self.store.facts.count('done', 'unchecked'))
        live = f', without those of {count_of(len(state.running()), "open run")}' if state.running() else ''
        with_rows = self.store.reader.count_partial()
        again = with_rows['waiting'] + with_rows['running']
        more = f' {count_of(again, "item")} with rows may have more, and will run again.' if again else ''
        logger.info(f'Resuming the job: {done:,} of {count_of(state.total, "item")} are done{live}.{more}')
