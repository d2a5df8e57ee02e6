"""What the real pool and its report make of simulated workers that grow, and of some that only seem to."""

import random
from contextlib import closing

import pytest
from simulation.pool_jobs import Job
from simulation.pool_world import Page, World

from spawn_workers.pool.memory.growth import growth_of
from spawn_workers.reports.pool.leaks import deciding_run, finding_of
from spawn_workers.store.queries import StoreReader

ITEMS = [round(200 * 1.05**number) for number in range(15)]


def run_and_assess(folder, count, leaks_mb, *, leaks_in='heap', secs=0.05, **settings):
    """Run pages that each keep `leaks_mb(number)`, and return the job's finding and how many calls were traced."""
    pages = {f'https://shop.test/p/{n}': Page(secs, leaks_mb=leaks_mb(n), leaks_in=leaks_in) for n in range(count)}
    job = Job(folder, World(pages), **{'worker_count': 1} | settings).run()
    assert len(job.entries('done')) == len(job.world.calls) == count
    with closing(StoreReader(folder)) as reader:
        run = deciding_run(runs := reader.runs(), 50)
        return finding_of(run, reader.curves().get(run.id, []), runs, 50, 'page'), job.world.traced_calls


@pytest.mark.parametrize('concurrency', [1, 20])
@pytest.mark.parametrize('kb', [50, 190, 5000, 40_000])
def test_a_leak_is_found_within_500_items_and_its_line_is_named(tmp_path, kb, concurrency):
    secs = 0.05 * concurrency
    finding, traced = run_and_assess(
        tmp_path, 500, lambda _: kb / 1024, concurrency=concurrency, secs=secs, memory_mbytes=8192
    )
    assert (finding.verdict, finding.sites) == ('leak', (('shop.py', 14, kb),))
    assert finding.causes == (f'shop.py, line 14 keeps {kb:,} KB for each page.',)
    assert traced < 250


def test_a_leak_that_fills_each_worker_within_a_few_items_is_named(tmp_path):
    finding, _ = run_and_assess(tmp_path, 100, lambda _: 70, secs=1, worker_count=2)
    assert (finding.verdict, finding.sites[0].line) == ('leak', 14)


def test_a_long_leak_is_traced_for_a_limited_number_of_items(tmp_path):
    finding, traced = run_and_assess(tmp_path, 12_000, lambda _: 0.05, worker_count=2, concurrency=10)
    assert (finding.verdict, round(finding.growth_mb_per_1k)) == ('leak', 50)
    assert 80 <= traced <= 300


def test_a_leak_that_begins_late_is_found_once_it_fills_workers(tmp_path):
    finding, _ = run_and_assess(tmp_path, 6000, lambda number: 1 if number > 4000 else 0, concurrency=10)
    assert (finding.verdict, finding.sites[0].line) == ('leak', 14)


@pytest.mark.parametrize(
    ('leaks_in', 'cause'), [('native', 'Native memory'), ('chromium', 'The child process chromium')]
)
def test_growth_outside_the_heap_is_told_apart(tmp_path, leaks_in, cause):
    finding, traced = run_and_assess(tmp_path, 500, lambda _: 0.1, leaks_in=leaks_in)
    assert (finding.verdict, finding.sites, bool(traced)) == ('leak', (), leaks_in == 'native')
    assert [each[: len(cause)] for each in finding.causes] == [cause]


@pytest.mark.parametrize(('count', 'verdict'), [(500, 'stable'), (4000, 'leak')])
def test_the_heap_of_playwrights_driver_may_warm_up(tmp_path, count, verdict):
    assert run_and_assess(tmp_path, count, lambda _: 0.1, leaks_in='node-MainThread')[0].verdict == verdict


def test_a_line_is_named_although_the_list_runs_out_during_its_trace(tmp_path):
    finding, traced = run_and_assess(tmp_path, 385, lambda _: 0.05)
    assert (finding.sites[0].line, traced < 40) == (14, True)


@pytest.mark.parametrize(
    ('cached', 'mb', 'count', 'is_traced'),
    [
        (0, 0, 500, False),
        (100, 0.19, 500, False),
        (256, 0.06, 500, False),
        (400, 0.2, 500, True),
        (2000, 0.1, 2500, True),
    ],
)
def test_a_cache_that_fills_and_stays_level_is_no_leak(tmp_path, cached, mb, count, is_traced):
    finding, traced = run_and_assess(tmp_path, count, lambda number: mb * (number < cached))
    assert (finding.verdict, finding.sites, finding.causes, bool(traced)) == ('stable', (), (), is_traced)


@pytest.mark.parametrize(
    ('count', 'mb', 'verdict'), [(200, 0.05, 'unknown'), (200, 0.5, 'watch'), (800, 0.03, 'watch')]
)
def test_too_little_evidence_is_no_leak(tmp_path, count, mb, verdict):
    finding, _ = run_and_assess(tmp_path, count, lambda _: mb)
    assert finding.verdict == verdict
    assert ('about 400 items' in finding.reason) == (verdict == 'unknown')


def test_steps_are_no_growth():
    assert growth_of(ITEMS, [50 + 40 * (items > 230) + 90 * (items > 330) for items in ITEMS]).rate == 0


@pytest.mark.parametrize('garbage_mb', [5, 50, 500])
def test_garbage_is_hardly_ever_taken_for_growth_and_hides_no_steep_leak(garbage_mb):
    chance = random.Random(garbage_mb)

    def rates(mb_per_item):
        curves = ([mb_per_item * items + chance.uniform(0, garbage_mb) for items in ITEMS] for _ in range(1000))
        return [growth_of(ITEMS, mbs).rate for mbs in curves]

    assert sum(map(bool, rates(0))) < 10
    assert sum(map(bool, rates(garbage_mb / 40))) > 950
