import math
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spawn_workers.memory.advice import advise
from spawn_workers.memory.leaks import Finding, Point, assess, assess_job, thin


def curve(memory, size, samples=30):
    counts = [size * index / (samples - 1) for index in range(samples)]
    return [Point(count / 10, count, memory(count)) for count in counts]


def crawler(growth_mb_per_1k, tooth_items=410):
    """A 170 MB warm-up and a 40 MB sawtooth."""
    return lambda n: 280 - 170 * math.exp(-n / 300) + n / tooth_items % 1 * 40 + n * growth_mb_per_1k / 1000


def short_runs(memory):
    rng = random.Random(0)
    sizes = [30, 60, 2000, *(rng.uniform(100, 2000) for _ in range(20))]
    return [curve(memory, size, samples=2 + round(size / 200)) for size in sizes]


HEALTHY = {
    'flat': lambda n: 120,
    'heap warm-up': lambda n: 400 - 280 * math.exp(-n / 400),
    'cache warm-up': lambda n: 100 + min(n, 900) / 4,
    'browser warm-up': lambda n: 800 - 700 * math.exp(-n / 20),
    'sawtooth': crawler(0),
    'aliased sawtooth': crawler(0, tooth_items=5000 / 29 * 0.98),
    'early step': lambda n: 100 + 350 * (n > 300),
    'late step': lambda n: crawler(0)(n) + 300 * (n > 1700),
    'restart': lambda n: crawler(0)(n if n < 1500 else n - 1500),
}


@pytest.mark.parametrize('tooth_items', [90, 172, 250, 410, 600])
@pytest.mark.parametrize(('growth', 'verdict'), [(0, 'stable'), (3, 'stable'), (33, 'watch'), (90, 'leak')])
def test_growth_is_seen_through_warm_up_and_sawtooth(growth, verdict, tooth_items):
    finding = assess([curve(crawler(growth, tooth_items), 5000)], 50)
    assert finding.verdict == verdict
    assert finding.growth_mb_per_1k == pytest.approx(growth, abs=9)


@pytest.mark.parametrize('shape', HEALTHY)
@pytest.mark.parametrize('samples', [30, 240])
def test_a_healthy_run_ends_stable_and_never_looks_like_a_leak(shape, samples):
    points = curve(HEALTHY[shape], 5000, samples)
    verdicts = [assess([points[:seen]], 50).verdict for seen in range(0, samples + 1, samples // 30)]
    assert 'leak' not in verdicts
    assert verdicts[-1] == 'stable'


@pytest.mark.parametrize('shape', HEALTHY)
def test_healthy_short_runs_are_no_leak(shape):
    assert assess(short_runs(HEALTHY[shape]), 50).verdict in ('stable', 'unknown')


@pytest.mark.parametrize(('growth', 'verdict'), [(0, 'stable'), (100, 'leak')])
def test_short_runs_reach_a_verdict_together(growth, verdict):
    assert assess(short_runs(crawler(growth)), 50).verdict == verdict


def test_a_steep_leak_is_found_within_a_few_hundred_items():
    finding = assess([curve(lambda n: 150 + 1.1 * n, 400, samples=5)], 50)
    assert finding.verdict == 'leak'
    assert finding.items_until(1030) == pytest.approx(800, abs=1)


@pytest.mark.parametrize('samples', [4, 8, 30])
@pytest.mark.parametrize(('mb_per_item', 'size'), [(4, 50), (1, 100), (0.2, 400), (30, 30), (100, 9)])
def test_steep_steady_growth_in_short_runs_is_reported_and_never_told_to_shrink(mb_per_item, size, samples):
    runs = [curve(lambda n: 100 + mb_per_item * n, items, samples) for items in (size, size * 0.9)]
    finding = assess_job(runs, [], 50)
    assert finding.verdict in ('watch', 'leak')
    assert finding.growth_mb_per_1k == pytest.approx(mb_per_item * 1000)
    facts = {'peak_mb': runs[0][-1].mb, 'cpu_percent': 1, 'ran_out': False, 'cost_usd': 1}
    assert advise(limit_mbytes=4096, finding=finding, **facts).saving_share == 0


def test_a_job_leaks_if_some_of_its_runs_do():
    runs = [curve(crawler(growth), 3000) for growth in (0, 0, 0, 0, 0, 0, 120, 120)]
    assert assess_job(runs, [], 50).verdict == 'leak'
    assert assess_job(runs[:6], [], 50).verdict == 'stable'


def test_a_straight_rise_is_a_leak_sooner_once_no_longer_run_is_to_come():
    runs = [curve(lambda n: 100 + n / 10, 1000)]
    assert (assess_job([], runs, 50).verdict, assess_job(runs, [], 50).verdict) == ('watch', 'leak')


@pytest.mark.parametrize('count_was_reset', [False, True])
def test_a_leak_is_found_across_a_restart(count_was_reset):
    points = curve(lambda n: crawler(120)(n % 3000), 5900, samples=60)
    if count_was_reset:
        points = [point._replace(items=point.items % 3000) for point in points]
    finding = assess([points], 50)
    assert finding.verdict == 'leak'
    assert finding.growth_mb_per_1k == pytest.approx(120, rel=0.1)


def test_the_base_is_at_the_peaks_of_the_sawtooth():
    assert assess([curve(crawler(100), 10_000, samples=200)], 50).base_mb == pytest.approx(320, abs=8)


@pytest.mark.parametrize(('threshold', 'verdict'), [(25, 'leak'), (50, 'watch'), (100, 'stable')])
def test_the_threshold_moves_the_verdict(threshold, verdict):
    assert assess([curve(crawler(30), 20_000)], threshold).verdict == verdict


@pytest.mark.parametrize(
    'curves',
    [
        [],
        [[]],
        [curve(crawler(500), 5000, samples=2)],
        [curve(lambda n: 120, 150)],
        [[Point(secs, 0, 100 + secs * 50) for secs in range(30)]],
        [[Point(secs, 7, 100 + secs * 50) for secs in range(30)]],
    ],
    ids=['no curve', 'no sample', 'two samples', 'short', 'no progress', 'stalled'],
)
def test_too_few_samples_give_unknown(curves):
    finding = assess(curves, 50)
    assert (finding.verdict, finding.growth_mb_per_1k, finding.items_until(1024)) == ('unknown', None, None)
    assert 'For a verdict' in finding.reason or 'larger batchSize' in finding.reason


def test_only_a_growing_worker_hits_its_limit():
    assert Finding('stable', 3, 200, '').items_until(1024) is None
    assert Finding('watch', 25, 224, '').items_until(1024) == 32_000
    assert Finding('leak', 100, 2000, '').items_until(1024) == 0


POINTS = st.lists(st.builds(Point, st.floats(0, 1e5), st.floats(0, 1e7), st.floats(0, 32768)), max_size=40).map(sorted)


@settings(deadline=None)
@given(st.lists(POINTS, max_size=4))
def test_any_samples_give_finite_figures_or_none(curves):
    finding = assess(curves, 50)
    assert finding.verdict == 'unknown' or math.isfinite(finding.growth_mb_per_1k + finding.base_mb)


@given(POINTS.filter(bool), st.integers(3, 20))
def test_thinning_keeps_the_ends_and_the_peak(points, most):
    kept = thin(points, most)
    assert len(kept) <= most
    assert (kept[0], kept[-1]) == (points[0], points[-1])
    assert max(point.mb for point in kept) == max(point.mb for point in points)
    assert kept == sorted(kept) and set(kept) <= set(points)


def test_a_curve_thinned_again_and_again_keeps_its_beginning_and_its_growth():
    kept = []
    for point in curve(crawler(80), 20_000, samples=2000):
        kept = thin([*kept, point], 48)
    assert sum(point.items < 10_000 for point in kept) >= 15
    assert assess([kept], 50).growth_mb_per_1k == pytest.approx(80, rel=0.05)


def test_the_benchmark_meets_its_figures():
    script = Path(__file__).parents[2] / 'benchmarks' / 'leaks.py'
    result = subprocess.run([sys.executable, script, '--traces', '240'], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
