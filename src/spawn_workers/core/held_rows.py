"""Holds the rows of runs that ended early, until each is delivered or a later run has taken its place."""

from typing import Literal

from .events import Ending
from .host_limits import HostLimits
from .ids import Ids
from .ledger import FINISHED, ItemState
from .ledger_updater import LedgerUpdater
from .outcomes import Fate, Mark, MatchStats, judge_early_end
from .reasons import UNFINISHED
from .rules import Rules
from .state import Attempt, Delivery, Range, State

SINGLE_ROWS_LEAST = 20
"""So many items must have shown one row each before one row is taken to finish an item."""
HELD_RUNS_MAX = 3
"""Once so many runs are held, the job starts a trial run instead of waiting for a run to succeed."""

_REPLACED = (ItemState.DONE, ItemState.INFERRED, ItemState.BLANK)
_SETTLED = (*FINISHED, ItemState.BLANK, ItemState.NO_ROW, ItemState.ISOLATED)
_UNREPLACED = tuple(state for state in ItemState if state not in _REPLACED)


class HeldRows:
    """Decides when held rows are delivered, and when they may go."""

    def __init__(self, state: State, rules: Rules, ledger_updater: LedgerUpdater, hosts: HostLimits) -> None:
        self._state, self._ledger, self._traits, self._rules = state, state.ledger, state.traits, rules
        self._ledger_updater, self._hosts = ledger_updater, hosts
        self._evidence_at_trial: int | None = None
        self._to_review = set(state.deliveries)
        """The runs whose items may have been settled since the last look."""

    @property
    def can_keep_partial_results(self) -> Literal['no', 'maybe', 'yes']:
        """Whether a run that ended now would keep the items that it has finished."""
        if self._traits.gives_receipts:
            return 'yes'
        if not (self._rules.keep_partial_runs and self._traits.match_field) or self._traits.has_many_rows:
            return 'no'
        return 'yes' if self._traits.single_rows >= SINGLE_ROWS_LEAST else 'maybe'

    # A run ends

    def hold(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> None:
        """Hold whatever rows a run that ended early may have written."""
        stats, ids = ending.stats, range_.ids
        if stats and ending.has_settled and not stats.strays:
            ids = ids.part(0, stats.marks.rfind(Mark.HAS_ROW) + 1)
        if ids and attempt.run_id and attempt.dataset_id and not ending.has_receipts:
            held = Delivery(ids, attempt.run_id, attempt.dataset_id, attempt.began_at, now, 'held')
            held.padding = attempt.padding
            self._state.deliveries[held.run_id] = held

    def hold_finished_items(
        self, range_: Range, attempt: Attempt, stats: MatchStats | None, *, has_crashed: bool
    ) -> bytes | None:
        """Mark the items that a run seems to have finished as held.

        Return each item's fate, or None if it finished none.
        """
        if not stats or self.can_keep_partial_results == 'no' or (range_.role == 'trial' and not attempt.settled):
            return None
        verdict = judge_early_end(stats, has_crashed=has_crashed)
        if Fate.FINISHED not in (fates := verdict.fates):
            return None
        self._ledger_updater.enter_unfinished(range_.ids, attempt.record_id, attempt.began_at, stats, verdict)
        if not attempt.settled:
            self._ledger.update(range_.ids.pick(fates, Fate.FINISHED), state=ItemState.HELD, run_id=attempt.run_id)
        self._ledger.update(range_.ids.pick(fates, Fate.BLANK), state=ItemState.BLANK)
        range_.failures, range_.runs_without_progress, range_.role = 0, 0, 'work'
        return fates

    def note_later_run(self, later: Delivery, strays: int) -> None:
        """Note the strays of a run that succeeded, which may replace the held strays of the same items."""
        for held in self._state.held_rows_of(later.ids):
            held.later_strays += strays

    # Held rows are delivered

    def close(self, held: Delivery, stats: MatchStats | None) -> None:
        """Update the ledger after some held rows have been delivered."""
        marks = stats.marks if stats and held.wanted else b''
        with_rows = held.ids.pick(marks, Mark.HAS_ROW)
        if held.stage == 'partial':
            self._ledger.update(held.wanted, state=ItemState.AGAIN)
            self._ledger.update(Ids.of(filter(with_rows.__contains__, held.wanted)), state=ItemState.INFERRED)
            held.stage = 'held'
        else:
            self._ledger_updater.note_rows(held.ids, stats, held.wanted)
            strays, is_settled = stats.strays if stats else held.rows_read, self._is_settled(held)
            held.stage, held.rows_left = 'left', max(0, strays - held.later_strays) if is_settled else strays
            # A stray may be the only row of an item whose last run gave none, however many the other items gave.
            may_be_unique = strays and self._ledger.find(ItemState.NO_ROW, ItemState.ISOLATED, among=held.ids)
            if (is_settled and not (held.rows_left or may_be_unique)) or not self._unreplaced(held):
                del self._state.deliveries[held.run_id]
        held.wanted, held.rows_read = Ids(), 0

    def lose(self, held: Delivery) -> None:
        """Run the items again whose held rows have been deleted."""
        self._ledger.update(held.wanted if held.stage == 'partial' else self._held_items(held), state=ItemState.AGAIN)

    def reopen(self) -> None:
        """Hold the rows again that were flushed only because the job stopped."""
        for held in self._state.deliveries.values():
            if held.stage == 'left' and not self._is_settled(held):
                held.stage, held.was_flushed = 'held', True

    # Reviewing

    def note_change(self, ids: Ids | None = None) -> None:
        """Note that these items, or any, may have been settled."""
        deliveries = self._state.deliveries.values()
        self._to_review |= {each.run_id for each in deliveries if ids is None or each.ids.overlaps(ids)}

    def review(self, *, is_drained: bool) -> None:
        """Deliver the held items, or run them again, once it is known which is right."""
        if not self._ledger.count(ItemState.HELD):
            return
        held_runs = [each for each in self._state.deliveries.values() if each.stage == 'held']
        if self.can_keep_partial_results == 'no' or self._traits.gives_receipts:
            self._ledger.update(self._ledger.find(ItemState.HELD), state=ItemState.AGAIN)
        elif self.can_keep_partial_results == 'yes':
            for held in held_runs:
                if wanted := self._held_items(held):
                    held.stage, held.wanted = 'partial', wanted
                    self._ledger.update(wanted, state=ItemState.BUSY)
        elif self._evidence_at_trial != self._traits.single_rows:
            if is_drained or (len(held_runs) >= HELD_RUNS_MAX and not self._awaits_evidence()):
                lane = self._hosts.lane_ids(self._ledger.find(ItemState.HELD)[0])
                trial = self._ledger.find(ItemState.HELD, among=lane).part(0, SINGLE_ROWS_LEAST)
                self._ledger.update(trial, state=ItemState.BUSY)
                self._state.add_range(trial, role='trial')
                self._evidence_at_trial = self._traits.single_rows
        elif is_drained:  # The last trial showed nothing, so the items are tried like any that may lack rows.
            self._ledger.update(self._ledger.find(ItemState.HELD), state=ItemState.PARKED, reason=UNFINISHED)

    def flush(self, *, is_over: bool) -> list[Delivery]:
        """Deliver the held rows that no run will replace any more. Return the deliveries that have no row left."""
        deliveries, spent = self._state.deliveries, []
        due = [each for each in deliveries.values() if each.stage == 'flushing']
        if is_over:
            self._to_review |= {each.run_id for each in deliveries.values() if each.stage == 'held'}
        for held in [each for each in reversed(deliveries.values()) if each.run_id in self._to_review]:
            if held.is_due or any(held.ids.overlaps(each.ids) for each in due):
                continue  # Rows are skipped by their count, which the delivery before this one may change.
            self._to_review.discard(held.run_id)
            wanted = self._unreplaced(held)
            if self._traits.has_many_rows and held.stage == 'held':  # A later run may have given fewer rows.
                replaced = self._ledger.find(ItemState.DONE, among=held.ids)
                wanted |= self._ledger.group(replaced, lambda entry: entry.rows > 0).get(True, Ids())
            if not wanted or self._traits.gives_receipts:  # The rows are then those of unfinished items.
                spent.append(deliveries.pop(held.run_id))
            elif held.stage == 'held' and (is_over or self._is_settled(held)):
                held.stage, held.wanted = 'flushing', wanted
                due.append(held)
        return spent

    def _awaits_evidence(self) -> bool:
        """Return whether a short run, or rows on their way, will soon show how many rows an item has."""
        state = self._state
        is_short = (each.size <= SINGLE_ROWS_LEAST for each in state.ranges.values())
        return (
            state.health.stage in ('checking', 'paused') or bool(state.stop or state.due_deliveries()) or any(is_short)
        )

    def _held_items(self, held: Delivery) -> Ids:
        ids = self._ledger.find(ItemState.HELD, among=held.ids)
        return self._ledger.group(ids, lambda entry: entry.run_id).get(held.run_id, Ids())

    def _unreplaced(self, held: Delivery) -> Ids:
        return self._ledger.find(*_UNREPLACED, among=held.ids)

    def _is_settled(self, held: Delivery) -> bool:
        return len(self._ledger.find(*_SETTLED, among=held.ids)) == len(held.ids)
