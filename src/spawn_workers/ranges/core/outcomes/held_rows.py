"""Holds the rows of runs that ended early, until each is delivered or a later run has replaced it.

Without receipts, any item of such a run may have had more rows to come.
"""

from ....store.on_ranges.ids import Ids
from ..evidence import Ending, Evidence, MatchStats
from ..state import State
from ..work import Attempt, Delivery, Range
from .item_outcomes import ItemOutcomes
from .silence import EarlyEnd, classify_early_end

_UNREPLACED = "state NOT IN ('done', 'blank')"


class HeldRows:
    """Decides when held rows are delivered, and when they may go."""

    def __init__(self, state: State, item_outcomes: ItemOutcomes, *, keep_partial_runs: bool) -> None:
        self._state, self._store, self._capabilities = state, state.store, state.capabilities
        self._item_outcomes, self._keep_partial_runs = item_outcomes, keep_partial_runs
        self._to_review = set(state.deliveries)
        """The runs whose items may have been settled since the last look."""

    # A run ends

    def hold(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> None:
        """Hold whatever rows a run that ended early may have written."""
        stats, ids = ending.stats, range_.ids
        if stats and ending.has_settled and not stats.unmatched_rows:
            ids = ids.part(0, stats.evidence.rfind(Evidence.HAS_ROW) + 1)
        if ids and attempt.run_id and attempt.dataset_id and not ending.has_receipts:
            held = Delivery.of(ids, attempt, now, stage='held')
            held.has_one_row_each = bool(stats and ending.has_settled and not stats.has_many_rows)
            held.given_up = range_.ids.at(Ids.of(sorted(stats.given_up if stats else ())))
            self._state.deliveries[held.run_id] = held

    def keep_finished_items(
        self, range_: Range, attempt: Attempt, stats: MatchStats | None, *, has_crashed: bool
    ) -> EarlyEnd | None:
        """Keep the items that a run finished before it ended early: by their receipts, or under `keepPartialRuns`.

        Return None if none is kept.
        """
        if not stats or (stats.has_many_rows and not attempt.settled):
            return None
        ids, end = range_.ids, classify_early_end(stats, has_crashed=has_crashed)
        finished, held = ids.at(end.finished), self._state.deliveries.get(attempt.record_id)
        if not (finished and self._capabilities.keeps_finished_items(keep_partial_runs=self._keep_partial_runs)):
            self._state.items_rerun += len(finished)
            return None
        others = Ids.span(0, len(ids)) - end.finished - end.suspects - end.unreached
        self._item_outcomes.record_logged_errors(ids, attempt, stats, among=others)
        self._item_outcomes.record_unfinished(
            ids, attempt, stats, others & stats.indexes(Evidence.HAS_ROW), uses_retry=False
        )
        if held:
            held.stage, held.wanted = 'partial', finished
        range_.failures, range_.runs_without_progress, range_.role = 0, 0, 'work'
        return end

    def on_later_run(self, later: Delivery, unmatched_rows: int) -> None:
        """Count the unmatched rows of a run that succeeded, which may replace the held ones of the same items."""
        for held in self._state.held_rows_of(later.ids):
            held.later_unmatched_rows += unmatched_rows

    # Held rows are delivered

    def close(self, held: Delivery, stats: MatchStats | None) -> None:
        """Update the store after some held rows have been delivered."""
        evidence = stats.evidence if stats and held.wanted else b''
        with_rows = held.ids.pick(evidence, Evidence.HAS_ROW)
        if held.stage == 'partial':
            self._store.finish(kept := held.wanted & with_rows, held.key)
            self._state.items_from_partial_runs += len(kept)
            self._state.put_back(held.wanted - kept, held.key)
            held.stage = 'held'
        else:
            self._item_outcomes.record_rows(held.ids, stats, held.wanted)
            unmatched_rows, is_settled = stats.unmatched_rows if stats else held.rows_read, self._is_settled(held)
            held.stage = 'left'
            held.rows_left = max(0, unmatched_rows - held.later_unmatched_rows) if is_settled else unmatched_rows
            # An unmatched row may be the only row of an item whose last run gave none, however many the others gave.
            may_be_unique = unmatched_rows and self._store.in_states('no_row', 'failed', among=held.ids)
            if (is_settled and not (held.rows_left or may_be_unique)) or not self._unreplaced(held):
                del self._state.deliveries[held.run_id]
        held.wanted, held.rows_read = Ids(), 0

    def reopen(self) -> None:
        """Hold the rows again that were flushed only because the job stopped."""
        for held in self._state.deliveries.values():
            if held.stage == 'left' and not self._is_settled(held):
                held.stage, held.was_flushed = 'held', True

    # Reviewing

    def mark_for_review(self, ids: Ids | None = None) -> None:
        """Have `flush` look at the held rows of these items, or of all, since the items may have been settled."""
        deliveries = self._state.deliveries.values()
        self._to_review |= {each.run_id for each in deliveries if ids is None or each.ids.overlaps(ids)}

    def flush(self, *, is_over: bool) -> None:
        """Deliver the held rows that no run will replace any more, and drop those that have been replaced."""
        # The worker may yet turn out to give receipts, and then the rows of its unfinished items must be dropped.
        if not (is_over or self._state.is_worker_known):
            return
        deliveries = self._state.deliveries
        due = [each for each in deliveries.values() if each.stage == 'flushing']
        if is_over:
            self._to_review |= {each.run_id for each in deliveries.values() if each.stage == 'held'}
        for held in [each for each in reversed(deliveries.values()) if each.run_id in self._to_review]:
            if held.is_due or any(held.ids.overlaps(each.ids) for each in due):
                continue  # Rows are skipped by their count, which the delivery before this one may change.
            self._to_review.discard(held.run_id)
            wanted = self._unreplaced(held)
            if not held.has_one_row_each and held.stage == 'held':  # A later run may have given fewer rows.
                wanted |= self._store.find("state = 'done' AND row_count > 0", among=held.ids)
            if not wanted or self._capabilities.gives_receipts:  # The rows are then those of unfinished items.
                self._state.trash.append(deliveries.pop(held.run_id).dataset_id)
            elif held.stage == 'held' and (is_over or self._is_settled(held)):
                # An item that has failed and is still to be tried must not come to count as done by these rows.
                held.wanted = wanted - self._store.in_states('waiting', 'running', among=held.given_up)
                held.stage = 'flushing'
                due.append(held)

    def _unreplaced(self, held: Delivery) -> Ids:
        return self._store.find(_UNREPLACED, among=held.ids)

    def _is_settled(self, held: Delivery) -> bool:
        """Return whether none of a run's items will be run again, even if the job is resumed."""
        if any(self._store.select('1', "state IN ('waiting', 'running')", among=held.ids)):
            return False
        return not held.ids.overlaps(self._state.unconfirmed | self._store.failed_by('run_failed', 'no_memory'))
