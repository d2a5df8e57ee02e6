import asyncio
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from spawn_workers.worker import MemoryProbe, _probe

PIPELINE = Path(__file__).with_name('queue_pipeline.py')


def python(*args, cwd):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, check=True, cwd=cwd)


@pytest.fixture
def records(monkeypatch):
    """What the probe writes to the Actor's store."""
    written = []

    class Actor:
        @staticmethod
        async def set_value(key, value):
            written.append(value)

    monkeypatch.setattr(_probe, 'Actor', Actor)
    return written


def test_an_unbounded_queue_is_a_leak_and_its_line_is_named(tmp_path):
    result = python(PIPELINE, '0', cwd=tmp_path)
    assert result.stdout == 'leak\n'
    assert result.stderr.count('Memory leak') == 1
    first_named = int(re.search(r'\n  queue_pipeline\.py:(\d+) grew', result.stderr)[1])
    assert 'queue.put' in PIPELINE.read_text().splitlines()[first_named - 1]


def test_a_bounded_queue_is_stable_and_the_probe_leaves_no_trace(tmp_path):
    result = python(PIPELINE, '200', cwd=tmp_path)
    assert (result.stdout, result.stderr) == ('stable\n', '')
    assert not list(tmp_path.iterdir())


def test_the_import_loads_none_of_the_coordinator(tmp_path):
    loaded = python('-c', 'import sys, spawn_workers.worker; print(*sys.modules)', cwd=tmp_path).stdout.split()
    packages = {name.split('.')[1] for name in loaded if name.startswith('spawn_workers.')}
    assert packages <= {'worker', 'memory', 'errors', 'wording'}


async def test_the_record_stays_small_and_spans_the_run(records):
    async with MemoryProbe(every_pages=2) as probe:
        for _ in range(601):
            probe.count_page()
    record = records[-1]
    assert (record['formatVersion'], record['items'], record['allocations']) == (1, 601, [])
    assert 60 <= len(record['samples']) <= 240
    assert (record['samples'][0][1], record['samples'][-1][1]) == (0, 601)


async def test_a_child_process_counts(records):
    child_code = 'import sys; held = b"x" * 2**27; print(flush=True); sys.stdin.read()'
    async with MemoryProbe():
        child = await asyncio.create_subprocess_exec(sys.executable, '-c', child_code, stdin=-1, stdout=-1)
        await child.stdout.readline()
    await child.communicate(b'')
    samples = records[-1]['samples']
    assert samples[-1][2] - samples[0][2] > 120


async def test_samples_are_taken_and_written_while_no_page_is_counted(records, monkeypatch):
    monkeypatch.setattr(_probe, '_WRITE_SECS', 0.1)
    async with asyncio.timeout(30), MemoryProbe():
        while not records or len(records[-1]['samples']) < 2:
            await asyncio.sleep(0.05)
    assert [items for _, items, _ in records[-1]['samples'][:2]] == [0, 0]


async def test_the_workers_error_passes_through_and_tracing_stops(records):
    with pytest.raises(KeyError):
        async with MemoryProbe(trace_allocations=True):
            raise KeyError
    assert len(records) == 1
    assert not tracemalloc.is_tracing()


@pytest.mark.parametrize('options', [{'every_pages': 0}, {'leak_threshold_mb_per_1k': 0}])
def test_senseless_options_are_refused(options):
    with pytest.raises(ValueError, match='must be positive'):
        MemoryProbe(**options)
