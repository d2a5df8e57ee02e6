"""Events in, commands out."""

from spawn_workers.core.failures import Ending
from spawn_workers.core.rules import Rules
from spawn_workers.core.scaling import Room
from spawn_workers.core.scheduler import Abort, Scheduler, new_state

SUCCESS, FAILURE = Ending('SUCCEEDED', 1), Ending('FAILED', 1)


def begin(total, room=None, **rules):
    core = Scheduler(new_state(total), Rules(**rules), now=0)
    core.account_seen(room or Room(), None, now=0)
    return core


def start_all(core, now):
    starts = core.decide(now)
    for start in starts:
        core.started(start.range, start.attempt, f'run-{start.attempt.key}', None)
    core.state.validate()
    return starts


def end(core, start, ending, now):
    outcome = core.ended(start.range, start.attempt, ending, now)
    core.state.validate()
    return outcome


def test_a_retry_waits_and_keeps_its_worker_id():
    core = begin(100, worker_count=1, max_retries=1)
    [first] = start_all(core, 0)
    assert end(core, first, FAILURE, 40) == 'retried'
    assert core.decide(41) == []
    [second] = start_all(core, 43)
    assert (second.range.id, second.range.start, second.range.stop) == (1, 0, 100)
    assert end(core, second, FAILURE, 50) == 'failed'
    assert not core.has_work


def test_a_failure_beyond_the_tolerance_aborts_the_others_once():
    core = begin(30, worker_count=3, tolerated_failed_items=10)
    first, second, _ = start_all(core, 0)
    end(core, first, FAILURE, 1)
    assert core.decide(1) == []
    end(core, second, FAILURE, 2)
    assert core.decide(2) == [Abort('run-3')]
    assert core.decide(3) == []


def test_a_refused_start_uses_up_no_retry():
    core = begin(10, worker_count=1)
    [refused] = core.decide(0)
    core.not_started(refused.range, 0, refused=True)
    assert core.decide(0.5) == []
    [again] = start_all(core, 1)
    assert (again.range.id, again.range.failures) == (1, 0)


def test_workers_wait_for_room_and_the_reason_is_told():
    core = begin(80, Room(mbytes=3500), worker_count=8)
    first, *others = start_all(core, 0)
    assert len(others) == 2
    assert '1024 MB' in core.obstacle
    end(core, first, SUCCESS, 5)
    assert len(core.decide(5)) == 1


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
