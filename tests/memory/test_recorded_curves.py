"""Verdicts on the recorded curves of real processes. `benchmarks/record_memory.py` records the crawlers."""

import json
import runpy
from pathlib import Path

import pytest

from spawn_workers.memory.leaks import Point, assess, assess_job, thin

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CRAWLERS = [json.loads(line) for line in (HERE / 'crawler_curves.jsonl').read_text().splitlines()]
WORKERS = json.loads((HERE / 'recorded_curves.json').read_text())


def beginnings(recording):
    curve = [Point(*sample) for sample in recording['samples']]
    return [thin(curve[:seen], 48) for seen in range(1, len(curve) + 1)]


@pytest.mark.parametrize('recording', CRAWLERS, ids=lambda each: f'{each["crawler"]}-{each["leakMbPer1k"]}')
def test_wherever_a_run_ends_a_healthy_crawler_is_no_leak_and_a_leaking_one_is_not_stable(recording):
    verdicts = {assess_job([curve], [], 50).verdict for curve in beginnings(recording)}
    assert ('stable' if recording['leakMbPer1k'] else 'leak') not in verdicts


@pytest.mark.parametrize('recording', WORKERS, ids=lambda each: each['worker'])
def test_the_test_workers_get_their_verdicts(recording):
    verdicts = [assess([curve], 50).verdict for curve in beginnings(recording)]
    assert verdicts[-1] == recording['verdict']
    assert recording['verdict'] == 'leak' or 'leak' not in verdicts


def test_the_manual_has_the_table_that_the_recordings_give(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / 'benchmarks')
    table = runpy.run_path(ROOT / 'benchmarks/leaks.py')['recorded_table']()
    assert table in (ROOT / 'docs/reference/benchmarks.md').read_text()
