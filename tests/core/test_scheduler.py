"""The core is told what has happened, and says what to start and abort."""

import pytest
from support.stores import new_state

from spawn_workers.apify_api.capacity import Capacity
from spawn_workers.ranges.core.evidence import Ending, Sample
from spawn_workers.ranges.core.rules import Rules
from spawn_workers.ranges.core.scheduler import Scheduler
from spawn_workers.tolerance import Tolerance

SUCCESS, FAILURE = Ending('SUCCEEDED', 1, is_whole=True), Ending('FAILED', 1)


def begin(total, capacity=None, **rules):
    core = Scheduler(new_state(total), Rules(**rules), now=0)
    core.policies.scaling.on_capacity(capacity or Capacity())
    return core


def commands(core, now):
    """The ranges to start, and then the runs to abort."""
    starts, aborts, _ = core.decide(now)
    core.state.validate()
    return [*starts, *aborts]


def start_all(core, now):
    starts = commands(core, now)
    for range_ in starts:
        range_.attempt.dataset_id = f'dataset-{range_.id}'
        core.start(range_.attempt, f'run-{range_.id}')
    return starts


def test_a_retry_keeps_its_worker_id_and_its_pause_doubles_up_to_a_minute():
    core, now = begin(100, worker_count=1, max_retries=7), 0
    [first] = start_all(core, now)
    for pause_secs in (2, 4, 8, 16, 32, 60, 60):
        assert core.end(first, FAILURE, now) == 'retried'
        assert commands(core, now + pause_secs - 0.01) == []
        now += 1.25 * pause_secs
        assert [range_.id for range_ in start_all(core, now)] == [1]
    assert core.end(first, FAILURE, now) == 'failed'
    assert not core.has_work


def test_a_failure_beyond_the_tolerance_aborts_the_others_once():
    core = begin(30, worker_count=3, tolerance=Tolerance(10))
    first, second, _ = start_all(core, 0)
    core.end(first, FAILURE, 1)
    assert commands(core, 1) == []
    core.end(second, FAILURE, 2)
    assert commands(core, 2) == ['run-3']
    assert commands(core, 3) == []


def test_a_refused_start_uses_up_no_retry():
    core = begin(10, worker_count=1, max_retries=1)
    [refused] = commands(core, 0)
    core.refuse(refused, 0, lacks_memory=False)
    assert commands(core, 0.5) == []
    assert start_all(core, 1) == [refused]
    assert core.end(refused, FAILURE, 2) == 'retried'


def test_workers_wait_for_capacity_and_the_reason_is_given():
    core = begin(80, Capacity(mbytes=3500), worker_count=8)
    first, *others = start_all(core, 0)
    assert len(others) == 2
    assert '1024 MB' in core.starts.obstacle
    core.end(first, SUCCESS, 5)
    assert len(commands(core, 5)) == 1


def test_concurrency_halves_when_runs_fail_together_and_recovers():
    core = begin(10_000, worker_count=8, batch_size=10, max_retries=5, min_workers=3)
    for range_ in start_all(core, 0):
        core.end(range_, FAILURE, 1)
    running = start_all(core, 4)
    assert len(running) == 4
    for range_ in running:
        core.end(range_, FAILURE, 5)
    counts = []
    for now in range(20, 26):
        counts.append(len(running := start_all(core, now)))
        for range_ in running:
            core.end(range_, SUCCESS, now + 0.5)
    assert counts[0] == 3
    assert counts == sorted(counts)
    assert counts[-1] == 8


def test_items_are_done_only_once_their_rows_are_delivered():
    core = begin(20, worker_count=2, exactly_once=True)
    assert [core.end(range_, SUCCESS, 1) for range_ in start_all(core, 0)] == ['kept', 'kept']
    assert (core.state.store.facts.count('running'), core.state.trash) == (20, [])
    core.deliver(core.state.deliveries['run-1'], None, 2)
    core.lose(core.state.deliveries['run-2'], None)
    assert core.state.trash == ['dataset-1']
    assert [state for (state,) in core.state.store.select('state')] == ['unchecked'] * 10 + ['failed'] * 10


def test_a_run_that_is_seen_over_its_cost_limit_is_aborted():
    core = begin(10, worker_count=1, exactly_once=True, max_cost_usd=16)
    [range_] = start_all(core, 0)
    core.sample(range_, range_.attempt, Sample(cost_usd=0.9 * range_.attempt.cost_cap_usd), 1)
    assert commands(core, 1) == []
    core.sample(range_, range_.attempt, Sample(cost_usd=1.1 * range_.attempt.cost_cap_usd), 2)
    assert commands(core, 2) == ['run-1']


@pytest.mark.parametrize('balanced', [True, False])
def test_a_leak_verdict_shortens_the_ranges_of_a_balanced_job(balanced):
    core = begin(1000, worker_count=1, exactly_once=True, balanced=balanced)
    core.policies.memory.on_leak(items_until_limit=100)
    [range_] = commands(core, 0)
    assert (range_.size < 100) == balanced
