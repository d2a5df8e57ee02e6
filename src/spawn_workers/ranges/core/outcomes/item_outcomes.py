"""Finishes the items of a run that succeeded, and records those that any run has left unfinished."""

from collections.abc import Iterable

from ....runner.errors import Error, Kind
from ....store.on_ranges.ids import Ids
from .. import reasons
from ..evidence import Evidence, MatchStats
from ..state import State
from ..work import Attempt, Delivery
from .health import HealthCheck
from .silence import CUT_OFF, classify_success


class ItemOutcomes:
    """Writes the outcome of each item to the store, and tells the health check how the items went."""

    def __init__(self, state: State, health: HealthCheck, *, keep_partial_runs: bool) -> None:
        self._state, self._store, self._health, self._keep_partial_runs = state, state.store, health, keep_partial_runs

    def close_unread(self, run: Delivery, now: float) -> None:
        """Leave the items of a run unchecked, since the job does not read its rows."""
        ids, totals = run.ids, run.totals
        is_cut = totals.limit is not None and max(totals.pages or 0, totals.pages_known or 0) > len(ids)
        self._store.finish(ids - run.blank, run.key, CUT_OFF if is_cut else Error('unchecked', reasons.UNSEEN))
        self._store.drop_blanks(run.blank)
        self._health.on_result(Ids() if run.blank else ids, totals.mass_failures, ended_at=now, now=now)

    def close(self, run: Delivery, stats: MatchStats, now: float) -> int | None:
        """Finish the items of a delivered run. If a limit stopped the run, return how many items it reached."""
        state, store, ids, history = self._state, self._store, run.ids, self._store.history(run.ids)
        outcome = classify_success(
            stats,
            run.totals,
            rows_name_items=store.facts.count('done') > 0,
            has_one_row=self._keep_partial_runs and not history.has_rows,
            expects_limit=bool(state.limits.items_per_run) or history.seemed_unreached,
        )
        with_rows, unfinished = ids.pick(stats.evidence, Evidence.HAS_ROW), ids.at(outcome.unfinished)
        store.finish(with_rows - unfinished, run.key, CUT_OFF if outcome.is_cut else None)
        self.record_logged_errors(ids, run, stats, may_retry=outcome.may_retry)
        self.record_unfinished(ids, run, stats, outcome.unfinished)
        self.record_silent(ids, run, stats, stats.indexes(Evidence.SILENT), outcome.silent)
        self.record_rows(ids, stats, ids if history.has_rows or any(state.held_rows_of(ids)) else unfinished)
        if outcome.items_per_run:
            state.limits.items_per_run = max(state.limits.items_per_run or 0, outcome.items_per_run)
        if state.capabilities.match_field and (run.totals.pages or 0) > len(ids):  # The run followed links.
            state.links_failed += max(
                0, run.totals.pages_failed - (len(ids) - stats.items + len(stats.with_logged_error))
            )
        is_unchecked = outcome.silent and outcome.silent.kind == 'unchecked'
        worked = with_rows or (ids.pick(stats.evidence, Evidence.SILENT) if is_unchecked else Ids())
        errors = stats.last_errors if stats.items or stats.last_errors else run.totals.mass_failures
        self._health.on_result(
            worked, min(errors, 1) if history.was_retried else errors, ended_at=run.ended_at, now=now
        )
        return outcome.items_per_run

    def close_failed(self, ids: Ids, run: Attempt, stats: MatchStats, now: float) -> None:
        """Record the items of a run that gave up on them all."""
        self.record_logged_errors(ids, run, stats)
        self.record_unfinished(ids, run, stats, stats.indexes(Evidence.HAS_ROW))
        self._health.on_result(Ids(), 1, ended_at=now, now=now)

    def record_logged_errors(
        self, ids: Ids, run: Attempt | Delivery, stats: MatchStats, *, may_retry: bool = True, among: Ids | None = None
    ) -> None:
        """Record the items that the worker gave up, and drop the blank ones. `among` are the indexes to look at."""
        among = Ids.span(0, len(ids)) if among is None else among
        self._store.drop_blanks(ids.at(stats.indexes(Evidence.BLANK) & among))
        for evidence in (Evidence.GAVE_UP, Evidence.GONE):
            kind: Kind = 'gave_up' if may_retry and evidence != Evidence.GONE else 'final'
            for line, same in _by_line(ids, stats, stats.indexes(evidence) & among):
                self.fail(same, run, reasons.error_of(kind, line))

    def record_unfinished(
        self, ids: Ids, run: Attempt | Delivery, stats: MatchStats, indexes: Ids, *, uses_retry: bool = True
    ) -> None:
        """Queue the items again that have rows, and may have more."""
        given_up = indexes & Ids.of(sorted(stats.given_up))
        groups: dict[Kind, Ids] = {'broke_off': given_up, 'silent': indexes - given_up}
        for kind, some in groups.items():
            for line, same in _by_line(ids, stats, some):
                self.fail(same, run, reasons.error_of(kind, line or reasons.UNFINISHED), uses_retry=uses_retry)

    def record_silent(
        self, ids: Ids, run: Attempt | Delivery, stats: MatchStats, indexes: Ids, error: Error | None
    ) -> None:
        """Record the items of which a run that succeeded says nothing. Without an error, it has not reached them."""
        store, silent = self._store, ids.at(indexes)
        if not error:
            self._state.put_back(silent, run.key)
        elif error.kind == 'cut_off':
            store.finish(silent, run.key, error)
        elif error.kind == 'unchecked':
            self._leave_unchecked(silent, run.key, error)
        elif error.kind == 'redirected':  # Most of these do have a row. So all are retried, and none is called missing.
            exhausted = store.on_last_try(silent)
            self._leave_unchecked(exhausted, run.key, error)
            self.fail(silent - exhausted, run, error._replace(kind='silent'))
            self._state.retry(silent - exhausted)
        elif error.message == reasons.SILENT:  # Any line of the log that names such an item says more.
            for line, same in _by_line(ids, stats, indexes):
                self.fail(same, run, reasons.error_of('silent', line) if line else error)
        else:
            self.fail(silent, run, error, uses_retry=error.kind != 'unreached')

    def fail(self, ids: Ids, run: Attempt | Delivery, error: Error, *, uses_retry: bool = True) -> None:
        """Record a failed attempt of some items. A run that has met an outage uses up no retry."""
        self._store.finish(
            ids, run.key, error, uses_retry=uses_retry and not self._health.overlapped_outage(run.began_at)
        )

    def record_rows(self, ids: Ids, stats: MatchStats | None, wanted: Ids) -> None:
        """Record how many rows some of a run's items have in the output."""
        counts = zip(ids, stats.rows if stats and wanted else (), strict=False)
        self._store.record_rows((id_, rows) for id_, rows in counts if rows and id_ in wanted)

    def _leave_unchecked(self, ids: Ids, key: int, error: Error) -> None:
        """Where other rows name their items, these have none that does, which is not enough for `requireRows`."""
        is_unnamed = bool(self._state.capabilities.match_field)
        error = error._replace(kind='final') if is_unnamed and self._store.policy.require_rows else error
        self._store.finish(ids, key, error, has_data=not is_unnamed)


def _by_line(ids: Ids, stats: MatchStats, indexes: Ids) -> Iterable[tuple[str, Ids]]:
    """Group the items at some indexes by what the worker said of them."""
    lines = (stats.lines[index] if stats.lines else '' for index in indexes)
    return Ids.group(zip(ids.at(indexes), lines, strict=True)).items()
