"""Tells bad items from a worker that is broken, or down for a while, by running probes on single items."""

import math
from collections.abc import Callable

from ....errors import LAST_ERROR
from ....runner.errors import Error
from ....store.errors import RUN_KINDS
from ....store.on_ranges.ids import Ids
from ....wording.setting_names import setting
from ....wording.words import duration
from ..evidence import Ending, Evidence
from ..rules import Rules
from ..state import State
from ..work import Attempt, Range

SPARE_STARTS = 36
"""A worker that has never worked is given up after so many failed starts more than `workerCount`."""
UNTRIED_PROBES_MAX = 22
UNTRIED_PROBES_AT_ONCE = 4
GOLDEN_RATIO = 0.618034

PROVEN_MAX = 16
STREAK_ITEMS = 5
"""So many items in a row, whether they worked or failed, are no accident."""
STREAK_RUNS_MAX = 10
OUTAGE_PROBES = 2
"""An outage is declared once so many items that worked before have failed in a row."""
PROBE_PAUSE_SECS_MIN = 2
PROBE_PAUSE_SECS_MAX = 300
PROBE_PAUSE_SHARE = 0.25
"""The pause before the next probe is this share of the outage so far."""


class HealthCheck:
    """Checks that the worker works before any item is counted as failed."""

    def __init__(self, state: State, rules: Rules, now: float, on_recovery: Callable[[float], None]) -> None:
        self._on_recovery = on_recovery
        self._state, self._store, self._health, self._rules = state, state.store, state.health, rules
        self._last_success_at = self._last_error_at = self._rows_seen_at = self._recovered_at = -math.inf
        self._last_pause = (-1, now)
        """How many items had rows when the last outage began, and when that was."""
        self.outages = 0

    @property
    def _can_probe(self) -> bool:
        return bool(self._health.proven) and self._rules.may_rerun and not self._rules.empty_dataset

    @property
    def suspects_outage(self) -> bool:
        return self._health.stage in ('checking', 'paused')

    def blocks_starts(self, running: int) -> bool:
        """Return whether new runs must wait until a run or a probe succeeds."""
        health, rules = self._health, self._rules
        if self._can_probe:
            return self.suspects_outage
        if not health.failure_streak or (health.stage != 'unproven' and not rules.may_isolate):
            return False
        spare = SPARE_STARTS - UNTRIED_PROBES_MAX - 2 if rules.may_isolate else SPARE_STARTS
        return health.failure_streak + running >= rules.worker_count + spare

    def overlapped_outage(self, began_at: float) -> bool:
        """Return whether a run that began at this time has met an outage."""
        return self._health.stage == 'paused' or began_at < self._recovered_at

    # Evidence

    def on_new_rows(self, now: float) -> None:
        self._rows_seen_at = now

    def on_success(self, range_: Range, now: float) -> None:
        """Record a run that succeeded. During a check that proves nothing, since a blocked run succeeds too."""
        self._state.capabilities.is_flaky |= range_.failures > 0
        if not self.suspects_outage:
            self._mark_healthy(now)

    def on_result(self, worked: Ids, last_errors: int, *, ended_at: float, now: float) -> None:
        """Record the items that worked in a run, and how many items failed after the last of them."""
        self._record_proven(worked)
        if last_errors:
            self._last_error_at = max(self._last_error_at, ended_at)
        if last_errors >= STREAK_ITEMS:
            self._begin_check(now)
        elif worked and ended_at > max(self._last_error_at, self._health.since):
            self._last_success_at = ended_at
            self._mark_healthy(now)

    def on_early_end(self, range_: Range, ending: Ending, now: float) -> None:
        """Record the items that worked in a run that ended early, and the errors that came after them."""
        stats = ending.stats
        items = stats.items if stats else ending.items_done or 0
        if STREAK_ITEMS <= items < range_.size:  # A worker that dies only after its last item would fail any probe.
            worked = range_.ids.pick(stats.evidence, Evidence.HAS_ROW) if stats else range_.ids
            self._record_proven(worked.part(0, items // 2))
        if stats and stats.last_errors:
            self.on_result(Ids(), stats.last_errors, ended_at=now, now=now)

    def on_failure(self, attempt: Attempt, ending: Ending, now: float) -> None:
        health, self._last_error_at = self._health, now
        health.failure_streak += 1
        health.failed_runs += attempt.run_id is not None
        health.last_failure = ending.description
        if health.failure_streak >= min(self._rules.worker_count + 2, STREAK_RUNS_MAX):
            self._begin_check(now)

    def _record_proven(self, worked: Ids) -> None:
        """Keep some of the latest items that worked. One stays while it is probed, so that its probe still counts."""
        most, proven = max(PROVEN_MAX, 2 * self._rules.min_items), self._health.proven
        probed = [each.ids[0] for each in self._state.ranges.values() if each.is_probe and each.ids[0] in proven]
        spread = [part[0] for part in worked.divide(most // 2)]
        self._health.proven = [*dict.fromkeys([*probed, *spread, *proven])][:most]

    # Failed items

    def fail_provisionally(self, ids: Ids, key: int, error: Error) -> None:
        """Fail the items of failed runs. That is final once the worker is seen to work, or if it cannot be probed."""
        self._store.finish(ids, key, error)
        self._state.unconfirmed |= ids
        if not self._can_probe:
            self._make_failures_final()

    def check_before_giving_up(self, now: float) -> bool:
        """Ask for a probe, unless the worker has worked since its last error. Return whether one is awaited."""
        if self._last_success_at <= self._last_error_at and not self._rules.detects_outages:
            self._begin_check(now)
        return self.suspects_outage

    def _make_failures_final(self) -> None:
        state, store, rules = self._state, self._store, self._rules
        may_stop = rules.abort_others and bool(state.unconfirmed)
        state.unconfirmed = Ids()
        is_too_many = may_stop and len(store.failed_by(*RUN_KINDS)) > rules.tolerance.most_failed(state.total)
        if is_too_many and store.failed_by('run_failed', 'no_memory'):
            state.halt('failure', f'A range has failed, and has no retry left. {LAST_ERROR}{self._health.last_failure}')

    def _undo_outage(self) -> None:
        """Queue the items again that failed during an outage, and give them their retries back."""
        self._state.requeue_failed(self._state.unconfirmed)
        for ids in self._store.retries().values():
            self._state.retry(ids, restores_retries=True)
        self._reset_range_failures()

    def _reset_range_failures(self) -> None:
        for range_ in self._state.owners():
            range_.failures = range_.runs_without_progress = 0

    # Changes of stage

    def begin_again(self, now: float) -> None:
        """Forget the failures of a job that had ended, and that the user has started again."""
        health = self._health
        health.failure_streak = health.failed_probes = health.failed_runs = 0
        if health.stage == 'paused':
            self._undo_outage()
            health.stage, health.since = 'checking', now
        self._state.requeue_failed(self._state.unconfirmed | self._store.failed_by('run_failed', 'no_memory'))
        self._reset_range_failures()

    def _begin_check(self, now: float) -> None:
        if self._can_probe and not self.suspects_outage:
            self._health.stage, self._health.since = 'checking', now

    def _mark_healthy(self, now: float) -> None:
        state, health = self._state, self._health
        if health.stage == 'paused':
            self._recovered_at = now
            self._on_recovery(now)
        health.stage, health.failure_streak, health.failed_probes = 'healthy', 0, 0
        self._make_failures_final()
        for probe in [each for each in state.ranges.values() if each.is_probe]:
            if probe.attempt:
                probe.attempt.abort = probe.attempt.abort or 'unwanted'
            else:
                del state.ranges[probe.id]

    def _pause(self, ending: Ending, now: float) -> None:
        health, items = self._health, self._store.facts.count('done', 'unchecked')
        self._undo_outage()
        if health.stage != 'paused':
            self.outages += 1
            if items != self._last_pause[0]:  # Where only a probe got through in between, it is the same outage.
                self._last_pause = items, now
            health.stage, health.since = 'paused', self._last_pause[1]
        if now - health.since >= self._rules.max_outage_secs:
            self._state.halt(
                'outage',
                f'For {duration(now - health.since)} the worker has failed even on items that worked before. '
                f'Resume once the site is back, or raise {setting("maxOutageSecs")}. '
                f'{LAST_ERROR}{ending.description or health.last_failure}',
            )

    # Probes

    def review(self, now: float) -> None:
        """Add the probes that are due, or give up on a worker that has never worked."""
        state, health = self._state, self._health
        has_work = bool(state.items_waiting or state.ranges)
        if any(each.is_probe for each in state.ranges.values()):
            return
        if self._can_probe:
            # While items are being isolated, the runs that succeed show for free that the worker works.
            is_isolating = self._rules.may_isolate and has_work
            if self.suspects_outage or (state.unconfirmed and not is_isolating):
                self._probe_proven(now)
        elif self.suspects_outage or state.unconfirmed:  # No item is left that could tell.
            self._mark_healthy(now)
        elif has_work and self.blocks_starts(len(state.running())):
            if self._rules.may_isolate and health.failed_probes < UNTRIED_PROBES_MAX:
                self._probe_untried(now)
            elif not state.running():
                runs = health.failure_streak + health.failed_probes
                message = f'The worker fails on everything ({runs} runs in a row), so fix it first.'
                state.halt('failure', f'{message} {LAST_ERROR}{health.last_failure}')

    def _probe_proven(self, now: float) -> None:
        health, pause_secs = self._health, 0.0
        if health.stage == 'paused':
            outage_secs = now - health.since
            pause_secs = min(max(PROBE_PAUSE_SHARE * outage_secs, PROBE_PAUSE_SECS_MIN), PROBE_PAUSE_SECS_MAX)
            pause_secs = min(pause_secs, self._rules.max_outage_secs - outage_secs)
        id_ = health.proven[_spread_index(health.failed_probes, len(health.proven))]
        # The items that worked last may share one blocking host. With receipts, any other item can be a probe too.
        if self._state.capabilities.gives_receipts and health.failed_probes % 2:
            id_ = _spread_index((health.failed_probes + 1) // 2, self._store.facts.list_size)
        self._state.add_range(Ids.of([id_]), role='probe', ready_at=now + pause_secs)

    def _probe_untried(self, now: float) -> None:
        state, tried = self._state, self._health.failed_probes
        for number in range(min(tried + 1, UNTRIED_PROBES_AT_ONCE, UNTRIED_PROBES_MAX - tried)):
            id_ = _spread_index(tried + number + 1, self._store.facts.list_size)
            state.add_range(Ids.of([id_]), role='probe', ready_at=now + min(tried, 2 * PROBE_PAUSE_SECS_MIN))

    def on_probe(self, probe: Range, attempt: Attempt, ending: Ending | None, now: float) -> None:
        """Handle a probe's ending, which is None if its item was blank.

        A probe that gives neither a row nor an error has passed, since the worker may skip what it has seen before.
        """
        health, has_receipts = self._health, self._state.capabilities.gives_receipts
        is_known_good = self._can_probe and (probe.ids[0] in health.proven or has_receipts)
        if not ending and self._can_probe and probe.ids[0] in health.proven:
            health.proven.remove(probe.ids[0])
            return
        health.failed_probes += is_known_good or not self._can_probe
        is_outage = is_known_good and health.failed_probes >= OUTAGE_PROBES * (2 if has_receipts else 1)
        has_ended_well = ending and ending.status == 'SUCCEEDED' and not ending.totals.limit
        has_passed = ending and has_ended_well and not (ending.description and is_known_good)
        if has_passed or (is_outage and self._rows_seen_at > attempt.began_at):
            self._last_success_at = now
            self._mark_healthy(now)
        elif ending and is_outage:
            self._pause(ending, now)


def _spread_index(number: int, size: int) -> int:
    """Return the index for a probe with this number. Steps of the golden ratio spread probes evenly over a list."""
    return int(number * GOLDEN_RATIO % 1 * size)
