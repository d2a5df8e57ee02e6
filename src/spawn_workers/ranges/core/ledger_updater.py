"""Enters in the ledger what became of the items of a run."""

from array import array
from collections import defaultdict
from typing import Any

from ...store.ids import Ids
from . import reasons
from .health import HealthCheck
from .ledger import ItemState
from .outcomes import CrawlerTotals, Fate, Mark, MatchStats, Verdict, judge_success
from .rules import Rules
from .state import Delivery, State

_STATES = {Fate.FINISHED: ItemState.DONE, Fate.UNCHECKED: ItemState.UNCHECKED, Fate.BLANK: ItemState.BLANK}


class LedgerUpdater:
    """Updates the ledger's entries from the verdict on a run."""

    def __init__(self, state: State, rules: Rules, health: HealthCheck) -> None:
        self._state, self._ledger, self._rules, self._health = state, state.ledger, rules, health

    def close_unread(self, ids: Ids, blank: Ids, run_id: str, totals: CrawlerTotals, now: float) -> None:
        """Mark the items of a run as unchecked, since the job does not read its rows."""
        is_cut = totals.limit is not None and max(totals.pages or 0, totals.pages_known or 0) > len(ids)
        state, reason = (ItemState.CUT, reasons.PAGE_LIMIT) if is_cut else (ItemState.UNCHECKED, reasons.UNSEEN)
        self._ledger.update(ids, state=state, reason=reason, run_id=run_id)
        self._ledger.update(blank, state=ItemState.BLANK)
        self._health.note_result(Ids() if blank else ids, self._health.errors_in(totals), ended_at=now, now=now)

    def close(self, delivery: Delivery, stats: MatchStats, now: float) -> Verdict:
        """Judge a run whose rows are all in the output, and enter the fate of each of its items."""
        state, ledger, ids = self._state, self._ledger, delivery.ids
        earlier = ledger.entries(ids)
        verdict = judge_success(
            stats,
            delivery.totals,
            rows_name_items=ledger.count(ItemState.DONE) > 0,
            has_many_rows=stats.has_many_rows or any(entry.rows for entry in earlier),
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
        self.enter_unfinished(ids, delivery.run_id, delivery.began_at, stats, verdict)
        is_rerun = any(entry.rows for entry in earlier) or any(state.held_rows_of(ids))
        self.note_rows(ids, stats, ids if is_rerun else ids.pick(verdict.fates, Fate.MISSED))

        if verdict.items_per_run:
            state.limits.items_per_run = max(state.limits.items_per_run or 0, verdict.items_per_run)
        if state.traits.match_field and (delivery.totals.pages or 0) > len(ids):  # It has followed links.
            named = len(ids) - stats.items + len(stats.complained)
            state.links_failed += max(0, delivery.totals.pages_failed - named)
        self._report_to_health_check(delivery, stats, verdict, is_retry=any(entry.tries for entry in earlier), now=now)
        return verdict

    def enter_unfinished(self, ids: Ids, run_id: str, began_at: float, stats: MatchStats, verdict: Verdict) -> None:
        """Park or give up each item that a run has left unfinished, with what the worker said of it."""
        groups = defaultdict[tuple[int, str, bool], 'array[int]'](lambda: array('q'))
        fates = (Fate.MISSED, Fate.GIVEN_UP, Fate.IN_DOUBT)
        places = Ids.span(0, len(ids)).pick(verdict.fates, *fates)
        for place, id_ in zip(places, ids.pick(verdict.fates, *fates), strict=True):
            is_error = stats.marks[place] in (Mark.GAVE_UP, Mark.GONE) or place in stats.given_up
            groups[verdict.fates[place], _reason(place, stats, verdict), is_error].append(id_)
        for (fate, reason, is_error), members in groups.items():
            self.give_up(Ids.of(members), Fate(fate), began_at, reason=reason, is_error=is_error, run_id=run_id)

    def give_up(self, ids: Ids, fate: Fate, began_at: float, **values: Any) -> None:
        """Park unfinished items for another try, unless their fate is final. `values` go to their entries."""
        uses_try = fate == Fate.MISSED and not self._health.overlapped_outage(began_at)
        for tries, same in self._ledger.group(ids, lambda entry: entry.tries).items():
            state = ItemState.NO_ROW if fate == Fate.GIVEN_UP else ItemState.PARKED
            if values['reason'] == reasons.REDIRECTED:  # To call them all missing would be mostly wrong.
                state = ItemState.AGAIN if tries < self._rules.max_retries else ItemState.CUT
            self._ledger.update(same, state=state, tries=tries + uses_try, **values)

    def note_rows(self, ids: Ids, stats: MatchStats | None, wanted: Ids) -> None:
        """Enter how many rows some of a run's items have in the output, so that no other run's rows double them."""
        by_rows = defaultdict[int, list[int]](list)
        for id_, rows in zip(ids, stats.rows if stats and wanted else (), strict=False):
            if rows and id_ in wanted and rows > self._ledger[id_].rows:
                by_rows[rows].append(id_)
        for rows, members in by_rows.items():
            self._ledger.update(Ids.of(members), rows=rows)

    def _report_to_health_check(
        self, delivery: Delivery, stats: MatchStats, verdict: Verdict, *, is_retry: bool, now: float
    ) -> None:
        worked = delivery.ids.pick(stats.marks, Mark.HAS_ROW) or delivery.ids.pick(verdict.fates, Fate.UNCHECKED)
        errors = stats.last_errors if stats.items or stats.last_errors else self._health.errors_in(delivery.totals)
        self._health.note_result(worked, min(errors, 1) if is_retry else errors, ended_at=delivery.ended_at, now=now)


def _reason(place: int, stats: MatchStats, verdict: Verdict) -> str:
    """Return why an item is unfinished. Any line that names it is the reason, once it is known to have no row."""
    line = stats.lines[place] if stats.lines else ''
    if stats.marks[place] == Mark.HAS_ROW:
        return line or reasons.UNFINISHED
    is_known = stats.marks[place] != Mark.SILENT or verdict.reason == reasons.SILENT
    return line if line and is_known else verdict.reason
