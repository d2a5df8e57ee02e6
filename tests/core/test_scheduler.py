"""Events in, commands out."""

import pytest
from support.stores import new_state

from spawn_workers.ranges.core.events import (
    AbortRun,
    AccountSeen,
    Delivered,
    DropDataset,
    Ending,
    LeakFound,
    NotStarted,
    RecordOutcome,
    Room,
    RowsLost,
    RunEnded,
    RunSeen,
    RunStarted,
    StartPrepared,
    StartRun,
    Tick,
)
from spawn_workers.ranges.core.rules import Rules
from spawn_workers.ranges.core.scheduler import Scheduler
from spawn_workers.tolerance import Tolerance

SUCCESS, FAILURE = Ending('SUCCEEDED', 1, is_whole=True), Ending('FAILED', 1)


def begin(total, room=None, **rules):
    core = Scheduler(new_state(total), Rules(**rules), now=0)
    core.handle(AccountSeen(room or Room()), 0)
    return core


def tell(core, event, now, kind=object):
    commands = core.handle(event, now)
    core.state.validate()
    return [command for command in commands if isinstance(command, kind)]


def are_conclusive(core, now):
    return tell(core, Tick(), now, StartRun | AbortRun)


def start_all(core, now):
    starts = are_conclusive(core, now)
    for start in starts:
        tell(core, StartPrepared(start.worker_id, f'dataset-{start.worker_id}'), now)
        tell(core, RunStarted(start.worker_id, f'run-{start.worker_id}'), now)
    return starts


def end(core, start, ending, now):
    [record] = tell(core, RunEnded(start.worker_id, ending), now, RecordOutcome)
    return record.outcome


def test_a_retry_keeps_its_worker_id_and_its_pause_doubles_up_to_a_minute():
    core, now = begin(100, worker_count=1, max_retries=7), 0
    [first] = start_all(core, now)
    for pause_secs in (2, 4, 8, 16, 32, 60, 60):
        assert end(core, first, FAILURE, now) == 'retried'
        assert are_conclusive(core, now + pause_secs - 0.01) == []
        now += 1.25 * pause_secs
        assert start_all(core, now) == [first]
    assert end(core, first, FAILURE, now) == 'failed'
    assert not core.has_work


def test_a_failure_beyond_the_tolerance_aborts_the_others_once():
    core = begin(30, worker_count=3, tolerance=Tolerance(10))
    first, second, _ = start_all(core, 0)
    end(core, first, FAILURE, 1)
    assert are_conclusive(core, 1) == []
    end(core, second, FAILURE, 2)
    assert are_conclusive(core, 2) == [AbortRun('run-3')]
    assert are_conclusive(core, 3) == []


def test_a_refused_start_uses_up_no_retry():
    core = begin(10, worker_count=1, max_retries=1)
    [refused] = are_conclusive(core, 0)
    tell(core, NotStarted(refused.worker_id, refused=True), 0)
    assert are_conclusive(core, 0.5) == []
    assert start_all(core, 1) == [refused]
    assert end(core, refused, FAILURE, 2) == 'retried'


def test_workers_wait_for_room_and_the_reason_is_told():
    core = begin(80, Room(mbytes=3500), worker_count=8)
    first, *others = start_all(core, 0)
    assert len(others) == 2
    assert '1024 MB' in core.obstacle
    end(core, first, SUCCESS, 5)
    assert len(are_conclusive(core, 5)) == 1


def test_concurrency_halves_when_runs_fail_together_and_recovers():
    core = begin(10_000, worker_count=8, batch_size=10, max_retries=5, min_workers=3)
    for start in start_all(core, 0):
        end(core, start, FAILURE, 1)
    running = start_all(core, 4)
    assert len(running) == 4
    for start in running:
        end(core, start, FAILURE, 5)
    counts = []
    for now in range(20, 26):
        counts.append(len(running := start_all(core, now)))
        for start in running:
            end(core, start, SUCCESS, now + 0.5)
    assert counts[0] == 3
    assert counts == sorted(counts)
    assert counts[-1] == 8


def test_items_are_done_only_once_their_rows_are_delivered():
    core = begin(20, worker_count=2, exactly_once=True)
    for start in start_all(core, 0):
        assert tell(core, RunEnded(start.worker_id, SUCCESS), 1) == [RecordOutcome('kept')]
    assert core.state.store.facts.count('running') == 20
    assert tell(core, Delivered('run-1'), 2) == [DropDataset('dataset-1')]
    tell(core, RowsLost('run-2', 'deleted'), 2)
    assert [state for (state,) in core.state.store.select('state')] == ['unchecked'] * 10 + ['failed'] * 10


def test_a_run_that_is_seen_over_its_cost_limit_is_aborted():
    core = begin(10, worker_count=1, exactly_once=True, max_cost_usd=16)
    start_all(core, 0)
    cap_usd = core.state.ranges[1].attempt.cost_cap_usd
    tell(core, RunSeen(1, cost_usd=0.9 * cap_usd), 1)
    assert are_conclusive(core, 1) == []
    tell(core, RunSeen(1, cost_usd=1.1 * cap_usd), 2)
    assert are_conclusive(core, 2) == [AbortRun('run-1')]


@pytest.mark.parametrize('balanced', [True, False])
def test_a_leak_verdict_shortens_the_ranges_of_a_balanced_job(balanced):
    core = begin(1000, worker_count=1, exactly_once=True, balanced=balanced)
    tell(core, LeakFound(items_until_limit=100), 0)
    [start] = are_conclusive(core, 0)
    assert (len(start.ids) < 100) == balanced
