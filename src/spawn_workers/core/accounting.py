"""Enters in the ledger what became of the items of a run."""

from array import array
from collections import defaultdict

from . import reasons
from .health import HealthCheck
from .ids import Ids
from .ledger import ItemState
from .outcomes import Fate, Mark, Tally, Totals, Verdict, judge_success
from .rules import Rules
from .state import Delivery, State

_STATES = {Fate.FINISHED: ItemState.DONE, Fate.UNCHECKED: ItemState.UNCHECKED, Fate.BLANK: ItemState.BLANK}


class Accounting:
    """Turns the verdict on a run into entries."""

    def __init__(self, state: State, rules: Rules, health: HealthCheck) -> None:
        self._state, self._ledger, self._rules, self._health = state, state.ledger, rules, health

    def close_unseen(self, ids: Ids, blank: Ids, run_id: str, totals: Totals, now: float) -> None:
        """Take the items of a run whose rows the job does not look at."""
        is_cut = totals.limit is not None and max(totals.pages or 0, totals.pages_known or 0) > len(ids)
        state, reason = (ItemState.CUT, reasons.PAGE_LIMIT) if is_cut else (ItemState.UNCHECKED, reasons.UNSEEN)
        self._ledger.update(ids, state=state, reason=reason, run_id=run_id)
        self._ledger.update(blank, state=ItemState.BLANK)
        self._health.note_result(Ids() if blank else ids, self._health.errors_in(totals), ended_at=now, now=now)

    def close(self, delivery: Delivery, tally: Tally, now: float) -> Verdict:
        """Take the items of a run whose rows are all in the output."""
        state, ledger, ids = self._state, self._ledger, delivery.ids
        earlier = ledger.entries(ids)
        verdict = judge_success(
            tally,
            delivery.totals,
            rows_name_items=ledger.count(ItemState.DONE) > 0,
            expects_limit=bool(state.limits.items_per_run) or any(e.reason == reasons.UNREACHED for e in earlier),
        )
        for fate, item_state in _STATES.items():
            reason = verdict.reason if fate == Fate.UNCHECKED else ''
            ledger.update(ids.pick(verdict.fates, fate), state=item_state, reason=reason, run_id=delivery.run_id)
        cut = ids.pick(verdict.fates, Fate.CUT)
        ledger.update(cut, state=ItemState.CUT, reason=reasons.PAGE_LIMIT, run_id=delivery.run_id)
        unreached = ids.pick(verdict.fates, Fate.UNREACHED)
        ledger.update(unreached, run_id=delivery.run_id)
        state.put_back(unreached)
        self.enter_rowless(ids, delivery.run_id, delivery.began_at, tally, verdict)

        if verdict.items_per_run:
            state.limits.items_per_run = max(state.limits.items_per_run or 0, verdict.items_per_run)
        state.habits.has_many_rows |= tally.has_many_rows
        state.habits.single_rows += tally.items
        self._tell_health(delivery, tally, verdict, is_retry=any(entry.tries for entry in earlier), now=now)
        return verdict

    def enter_rowless(self, ids: Ids, run_id: str, began_at: float, tally: Tally, verdict: Verdict) -> None:
        """Park or give up each item that a run has left without a row, with what the worker said of it."""
        groups = defaultdict[tuple[int, int, str], 'array[int]'](lambda: array('q'))
        rowless = (Fate.MISSED, Fate.GIVEN_UP, Fate.IN_DOUBT)
        places = Ids.span(0, len(ids)).pick(verdict.fates, *rowless)
        for place, id_ in zip(places, ids.pick(verdict.fates, *rowless), strict=True):
            groups[verdict.fates[place], tally.marks[place], tally.lines[place] if tally.lines else ''].append(id_)
        for (fate, mark, line), members in groups.items():
            is_error = mark in (Mark.GAVE_UP, Mark.GONE)
            # Any line that names an item is its reason, once it is known that the item has no row.
            is_known = is_error or (fate == Fate.MISSED and verdict.reason == reasons.SILENT)
            values = {'reason': (is_known and line) or verdict.reason, 'is_error': is_error, 'run_id': run_id}
            uses_try = fate == Fate.MISSED and not self._health.excuses(began_at)
            for tries, same in self._ledger.group(Ids.of(members), lambda entry: entry.tries).items():
                state = ItemState.NO_ROW if fate == Fate.GIVEN_UP else ItemState.PARKED
                if values['reason'] == reasons.REDIRECTED:  # To call them all missing would be mostly wrong.
                    state = ItemState.AGAIN if tries < self._rules.max_retries else ItemState.CUT
                self._ledger.update(same, state=state, tries=tries + uses_try, **values)

    def _tell_health(self, delivery: Delivery, tally: Tally, verdict: Verdict, *, is_retry: bool, now: float) -> None:
        worked = delivery.ids.pick(tally.marks, Mark.HAS_ROW) or delivery.ids.pick(verdict.fates, Fate.UNCHECKED)
        errors = tally.last_errors if tally.items or tally.last_errors else self._health.errors_in(delivery.totals)
        self._health.note_result(worked, min(errors, 1) if is_retry else errors, ended_at=delivery.ended_at, now=now)
