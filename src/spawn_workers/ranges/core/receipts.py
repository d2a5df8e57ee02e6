"""Enters in the ledger what a worker's receipts say. Nothing is inferred, and no row is held."""

from ...store.ids import Ids
from . import reasons
from .events import Ending, ReceiptsRead
from .failures import ISOLATION_PARTS
from .health import HealthCheck
from .ledger import ItemState
from .ledger_updater import LedgerUpdater
from .outcomes import Fate, judge_receipts
from .state import Attempt, Delivery, Range, State

LIVE_STREAK_ITEMS = 20
"""So many errors in a row stop a live run until the worker has been checked."""


class ReceiptHandler:
    """Settles the items that have receipts while their run goes on, and the others once it has succeeded."""

    def __init__(self, state: State, ledger_updater: LedgerUpdater, health: HealthCheck) -> None:
        self._state, self._ledger, self._ledger_updater, self._health = state, state.ledger, ledger_updater, health
        self._outages, self._streak_limit = 0, LIVE_STREAK_ITEMS

    def take(self, range_: Range, attempt: Attempt, event: ReceiptsRead, now: float) -> None:
        """Enter the items of some receipts in the ledger, and tell the health check of any streak of errors."""
        attempt.rows_read += event.read
        attempt.rows_copied += event.copied
        attempt.stray_receipts += event.strays
        attempt.settled |= event.finished
        finished = range_.ids.at(event.finished)
        self._ledger.update(finished, state=ItemState.DONE, reason='', is_error=False, run_id=attempt.run_id, rows=0)
        self._ledger.update(range_.ids.at(event.rowless), reason=reasons.NO_ROWS)
        has_first_tries = False
        for reason, is_final, places in event.given_up:
            attempt.settled |= places
            ids, fate = range_.ids.at(places), Fate.GIVEN_UP if is_final else Fate.MISSED
            if reason == reasons.MIXED:  # It runs again at once, and so without that item.
                self._state.put_back(ids)
                continue
            has_first_tries |= any(not entry.tries for entry in self._ledger.entries(ids))
            is_error = reason != reasons.NO_ROWS
            self._ledger_updater.give_up(
                ids, fate, attempt.began_at, reason=reason, is_error=is_error, run_id=attempt.run_id
            )
        attempt.error_streak = (0 if finished else attempt.error_streak) + event.last_errors * has_first_tries
        # In a pause, the receipts of a run that began earlier may be from before the outage.
        worked_at = attempt.began_at if self._state.health.stage == 'paused' else now
        errors = attempt.error_streak if self._calls_for_check(attempt) else min(event.last_errors, 1)
        self._health.note_result(finished, errors, ended_at=worked_at, now=now)

    def _calls_for_check(self, attempt: Attempt) -> bool:
        """Return whether a run's streak of errors may be an outage. After a false alarm, only a longer one may."""
        if self._outages != self._health.outages:
            self._outages, self._streak_limit = self._health.outages, LIVE_STREAK_ITEMS
        if attempt.error_streak < self._streak_limit or self._health.is_in_doubt or not self._state.health.proven:
            return False
        self._streak_limit = 2 * attempt.error_streak
        return True

    def should_stop(self, range_: Range, attempt: Attempt) -> bool:
        """Return whether a live run with receipts would only use up items, or keep a probe from starting."""
        stage = self._state.health.stage
        is_failing = stage == 'paused' or (stage == 'checking' and attempt.error_streak >= LIVE_STREAK_ITEMS)
        return is_failing and self._state.traits.gives_receipts and not range_.is_probe

    def close(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> None:
        """Decide for the items that a run that succeeded gave no receipt for."""
        state, ids, run_id = self._state, range_.ids, attempt.record_id
        assert ending.stats
        assert attempt.dataset_id
        # A run without any receipt may have stopped at its first item, or skipped them all. With each such run,
        # more of the first items are taken to have been tried.
        verdict = judge_receipts(ending.stats, ending.totals, head=ISOLATION_PARTS**range_.runs_without_progress)
        self._ledger_updater.enter_unfinished(ids, run_id, attempt.began_at, ending.stats, verdict)
        self._ledger.update(ids.pick(verdict.fates, Fate.BLANK), state=ItemState.BLANK)
        unchecked = ids.pick(verdict.fates, Fate.UNCHECKED)
        self._ledger.update(unchecked, state=ItemState.UNCHECKED, reason=verdict.reason, run_id=run_id)
        if (unreached := ids.pick(verdict.fates, Fate.UNREACHED)) and not ending.stats.reached_count:
            state.add_range(
                unreached, runs_without_progress=range_.runs_without_progress + 1, memory_mbytes=range_.memory_mbytes
            )
        else:
            state.put_back(unreached)
        if errors := attempt.error_streak + ending.stats.last_errors:
            self._health.note_result(Ids(), errors, ended_at=now, now=now)
        if set(verdict.fates) <= {Fate.FINISHED, Fate.BLANK, Fate.UNCHECKED}:
            # Rows that follow the last receipt can be of no unfinished item, so they are delivered too.
            last = state.deliveries[run_id] = Delivery(Ids(), run_id, attempt.dataset_id, attempt.began_at, now)
            last.rows_read, last.rows_copied = attempt.rows_read, attempt.rows_copied
