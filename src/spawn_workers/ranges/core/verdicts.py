"""Records in the store what became of the items of a run."""

from ...runner.errors import Error, Kind, status_in
from ...store.ids import Ids
from . import reasons
from .health import HealthCheck
from .outcomes import CrawlerTotals, Fate, Mark, MatchStats, Verdict, judge_success
from .rules import Rules
from .state import Delivery, State


class Verdicts:
    """Finishes a run's items by the verdict on it, and tells the health check how they went."""

    def __init__(self, state: State, rules: Rules, health: HealthCheck) -> None:
        self._state, self._store, self._rules, self._health = state, state.store, rules, health

    def close_unread(self, delivery: Delivery, now: float) -> None:
        """Leave the items of a run unchecked, since the job does not read its rows."""
        ids, totals = delivery.ids, delivery.totals
        is_cut = totals.limit is not None and max(totals.pages or 0, totals.pages_known or 0) > len(ids)
        error = Error('cut_off', reasons.PAGE_LIMIT) if is_cut else Error('unchecked', reasons.UNSEEN)
        self._store.finish(ids - delivery.blank, delivery.key, error)
        self._store.drop_blanks(delivery.blank)
        worked = Ids() if delivery.blank else ids
        self._health.note_result(worked, self._health.errors_in(totals), ended_at=now, now=now)

    def close(self, delivery: Delivery, stats: MatchStats, now: float) -> Verdict:
        """Judge a run whose rows are all in the output, and record the fate of each of its items."""
        state, store, ids, key = self._state, self._store, delivery.ids, delivery.key
        past = store.past(ids)
        verdict = judge_success(
            stats,
            delivery.totals,
            rows_name_items=store.facts.count('done') > 0,
            has_many_rows=stats.has_many_rows or past.has_rows,
            expects_limit=bool(state.limits.items_per_run) or past.seemed_unreached,
        )
        store.finish(ids.pick(verdict.fates, Fate.FINISHED), key)
        store.finish(ids.pick(verdict.fates, Fate.CUT), key, Error('cut_off', reasons.PAGE_LIMIT))
        state.put_back(ids.pick(verdict.fates, Fate.UNREACHED), key)
        self.record_unfinished(ids, key, delivery.began_at, stats, verdict)
        is_rerun = past.has_rows or any(state.held_rows_of(ids))
        self.note_rows(ids, stats, ids if is_rerun else ids.pick(verdict.fates, Fate.MISSED))
        if verdict.items_per_run:
            state.limits.items_per_run = max(state.limits.items_per_run or 0, verdict.items_per_run)
        if state.traits.match_field and (delivery.totals.pages or 0) > len(ids):  # It has followed links.
            named = len(ids) - stats.items + len(stats.complained)
            state.links_failed += max(0, delivery.totals.pages_failed - named)
        worked = ids.pick(stats.marks, Mark.HAS_ROW) or ids.pick(verdict.fates, Fate.UNCHECKED)
        errors = self._last_errors(stats, delivery.totals)
        self._health.note_result(
            worked, min(errors, 1) if past.was_retried else errors, ended_at=delivery.ended_at, now=now
        )
        return verdict

    def record_unfinished(self, ids: Ids, key: int, began_at: float, stats: MatchStats, verdict: Verdict) -> None:
        """Record the items that a run has reached and not finished, with what the worker said of each."""
        self._store.drop_blanks(ids.pick(verdict.fates, Fate.BLANK))
        self._leave_unchecked(ids.pick(verdict.fates, Fate.UNCHECKED), key, Error('unchecked', verdict.reason))
        fates = (Fate.MISSED, Fate.GIVEN_UP, Fate.IN_DOUBT)
        places = Ids.span(0, len(ids)).pick(verdict.fates, *fates)
        outcomes = ((verdict.fates[place], *_why(place, stats, verdict)) for place in places)
        for (fate, kind, reason), same in Ids.group(zip(ids.at(places), outcomes, strict=True)).items():
            self.fail(same, key, began_at, Fate(fate), Error(kind, reason, http_status=status_in(reason)))

    def fail(self, ids: Ids, key: int, began_at: float, fate: Fate, error: Error) -> None:
        """Queue unfinished items for a retry, unless their fate is final."""
        store, is_final = self._store, fate == Fate.GIVEN_UP
        uses_retry = fate == Fate.MISSED and not self._health.overlapped_outage(began_at)
        if error.message != reasons.REDIRECTED:
            store.finish(ids, key, error, is_final=is_final, uses_retry=uses_retry)
            return
        # Most of these do have a row, under another address. So they are all retried, and then not called missing.
        spent = store.find(f'failed_attempts >= {self._rules.max_retries:d}', among=ids)
        self._leave_unchecked(spent, key, error._replace(kind='redirected'))
        store.finish(ids - spent, key, error, is_final=False, uses_retry=uses_retry)
        self._state.retry(ids - spent)

    def note_rows(self, ids: Ids, stats: MatchStats | None, wanted: Ids) -> None:
        """Record how many rows some of a run's items have in the output."""
        counts = zip(ids, stats.rows if stats and wanted else (), strict=False)
        self._store.note_rows((id_, rows) for id_, rows in counts if rows and id_ in wanted)

    def _leave_unchecked(self, ids: Ids, key: int, error: Error) -> None:
        """Where other rows name their items, these have none that does, which is not enough for `requireRows`."""
        is_unnamed = bool(self._state.traits.match_field)
        error = error._replace(kind='silent') if is_unnamed and self._rules.require_rows else error
        self._store.finish(ids, key, error, has_data=not is_unnamed)

    def _last_errors(self, stats: MatchStats, totals: CrawlerTotals) -> int:
        return stats.last_errors if stats.items or stats.last_errors else self._health.errors_in(totals)


def _why(place: int, stats: MatchStats, verdict: Verdict) -> tuple[Kind, str]:
    """Return why an item is unfinished. Any line that names it is the reason, once it is known to have no row."""
    line, mark = stats.lines[place] if stats.lines else '', stats.marks[place]
    kind: Kind = 'gave_up' if mark in (Mark.GAVE_UP, Mark.GONE) or place in stats.given_up else 'silent'
    if mark == Mark.HAS_ROW:
        return kind, line or reasons.UNFINISHED
    if line and (mark != Mark.SILENT or verdict.reason == reasons.SILENT):
        return kind, line
    return 'unreached' if verdict.reason == reasons.UNREACHED else kind, verdict.reason
