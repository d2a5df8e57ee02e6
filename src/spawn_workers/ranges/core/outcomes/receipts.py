"""Records in the store what a worker's receipts say. Nothing is inferred, and no row is held."""

from ....runner.errors import Error
from ....store.on_ranges.ids import Ids
from .. import reasons
from ..evidence import Ending, Evidence, Receipts
from ..state import State
from ..work import Attempt, Delivery, Range
from .failures import ISOLATION_PARTS
from .health import HealthCheck
from .item_outcomes import ItemOutcomes

LIVE_STREAK_ITEMS = 20
"""So many errors in a row stop a live run until the worker has been checked."""


class ReceiptHandler:
    """Settles the items that have receipts while their run is alive, and the others once it has succeeded."""

    def __init__(self, state: State, item_outcomes: ItemOutcomes, health: HealthCheck) -> None:
        self._state, self._store, self._item_outcomes, self._health = state, state.store, item_outcomes, health
        self._outages, self._streak_limit = 0, LIVE_STREAK_ITEMS

    def take(self, range_: Range, attempt: Attempt, receipts: Receipts, now: float) -> None:
        """Finish the items of some receipts, and tell the health check of any streak of errors."""
        finished, without_rows = range_.ids.at(receipts.finished), range_.ids.at(receipts.without_rows)
        attempt.settled |= receipts.finished | receipts.mixed
        attempt.unmatched_receipts += receipts.unmatched_rows
        attempt.receipts_done += len(finished)
        self._store.finish(without_rows, attempt.key, has_data=False)
        self._store.finish(finished - without_rows, attempt.key)
        self._state.put_back(range_.ids.at(receipts.mixed))  # Rerun now, apart from the item without a receipt.
        has_first_tries = False
        for error, indexes in receipts.given_up.items():
            attempt.settled |= indexes
            has_first_tries |= any(self._store.select('1', 'failed_attempts = 0', among=range_.ids.at(indexes)))
            self._item_outcomes.fail(range_.ids.at(indexes), attempt, error)
        attempt.error_streak = (0 if finished else attempt.error_streak) + receipts.last_errors * has_first_tries
        # In a pause, the receipts of a run that began earlier may be from before the outage.
        worked_at = attempt.began_at if self._state.health.stage == 'paused' else now
        errors = attempt.error_streak if self._calls_for_check(attempt) else min(receipts.last_errors, 1)
        self._health.on_result(finished, errors, ended_at=worked_at, now=now)

    def _calls_for_check(self, attempt: Attempt) -> bool:
        """Return whether a run's streak of errors may be an outage. After a false alarm, only a longer one may."""
        if self._outages != self._health.outages:
            self._outages, self._streak_limit = self._health.outages, LIVE_STREAK_ITEMS
        if attempt.error_streak < self._streak_limit or self._health.suspects_outage or not self._state.health.proven:
            return False
        self._streak_limit = 2 * attempt.error_streak
        return True

    def should_stop(self, range_: Range, attempt: Attempt) -> bool:
        """Return whether a live run with receipts would only use up items, or keep a probe from starting."""
        stage = self._state.health.stage
        is_failing = stage == 'paused' or (stage == 'checking' and attempt.error_streak >= LIVE_STREAK_ITEMS)
        return is_failing and self._state.capabilities.gives_receipts and not range_.is_probe

    def close(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> None:
        """Decide for the items that a run that succeeded gave no receipt for."""
        state, ids, stats = self._state, range_.ids, ending.stats
        assert stats
        silent, error = stats.indexes(Evidence.SILENT), Error('unchecked', reasons.REDIRECTED)
        is_explained, unreached = len(silent) <= stats.unmatched_rows, Ids()
        if not is_explained:
            # A run without any receipt may have stopped at its first item, or skipped them all. With each such run,
            # more of the first items are taken to have been tried.
            reached = stats.reached_count or ISOLATION_PARTS**range_.runs_without_progress
            unreached = silent if ending.totals.limit and stats.reached_count else silent - Ids.span(0, reached)
            error = Error('silent', reasons.NO_RECEIPT)
        self._item_outcomes.record_logged_errors(ids, attempt, stats)
        self._item_outcomes.record_silent(ids, attempt, stats, silent - unreached, error)
        if unreached and not stats.reached_count:
            state.split_off(range_, ids.at(unreached), runs_without_progress=range_.runs_without_progress + 1)
        else:
            state.put_back(ids.at(unreached))
        if errors := attempt.error_streak + stats.last_errors:
            self._health.on_result(Ids(), errors, ended_at=now, now=now)
        if is_explained and not stats.indexes(Evidence.GAVE_UP, Evidence.GONE):
            # Rows that follow the last receipt can be of no unfinished item, so they are delivered too.
            last = state.deliveries[attempt.record_id] = Delivery.of(Ids(), attempt, now)
            last.rows_read, last.rows_copied = attempt.rows_read, attempt.rows_copied
