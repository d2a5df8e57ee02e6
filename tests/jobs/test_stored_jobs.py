"""Jobs that earlier releases began. Each fixture has the records and datasets of one that was killed in full swing."""

import json
import sqlite3
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import pytest
from outcomes import all_but, output, tries
from simulation.driver import trial
from simulation.platform import OWN_STORE, Platform
from simulation.world import Dataset, Worker

from spawn_workers.ranges import checkpoint
from spawn_workers.store import schema
from spawn_workers.store.on_ranges.attempts import AttemptRecord
from spawn_workers.store.records import Run


def load(name):
    return json.loads((Path(__file__).parent / 'stored' / f'{name}.json').read_text())


def resume(name, total, **behaviour):
    stored = load(name)
    platform = Platform(Worker(inline=stored['input'].get('itemsField'), **behaviour))
    job = trial(total, 2, platform, **stored['input'])
    for id_, rows in stored['datasets'].items():
        platform.datasets[id_] = Dataset(id_)
        platform.datasets[id_].add([row.encode() for row in rows], 0)
    platform.records = {(OWN_STORE, key): json.dumps(value).encode() for key, value in stored['records'].items()}
    platform._ids = 1000
    assert job.run().summary['runs']['started'] > len(platform.runs)
    return job


@pytest.mark.parametrize(('name', 'total'), [('v1', 120), ('v1_balanced', 400)])
def test_a_job_of_format_1_resumes(name, total):
    job = resume(name, total, poison={3})
    assert (job.summary['status'], job.listed(), job.delivered()) == ('PARTIAL', [3], all_but(total, {3}))


@pytest.mark.parametrize('name', ['v2_piles', 'v2_pile_in_delivery', 'v2_held_rows'])
def test_a_job_of_format_2_resumes(name):
    """Until the kill, the worker gave up on every tenth item too. Those were waiting for a retry."""
    dead = [7, 50, 51, 99]
    job = resume(name, 120, names=True, poison={33}, gives_up=lambda run, number: number in dead)
    assert (job.listed(), job.without_rows(), job.delivered()) == (sorted([33, *dead]), dead, all_but(120, {33, *dead}))
    assert tries(job, 7) <= 3


@pytest.mark.parametrize(('name', 'receipts'), [('v5_push_in_part', None), ('v5_receipts_push_in_part', 'runner')])
def test_a_job_of_format_5_finishes_the_push_of_which_a_part_was_stored(name, receipts):
    stored, job = load(name), resume(name, 120, names=True, pages=2, receipts=receipts)
    before = [*map(json.loads, stored['datasets'][stored['records']['CHECKPOINT']['output']['dataset_id']])]
    assert (job.summary['status'], job.summary['rows']) == ('SUCCEEDED', 240)
    assert sorted((row['n'], row['page']) for row in output(job)) == [(n, page) for n in range(120) for page in (0, 1)]
    assert output(job)[: len(before)] == before
    assert not any(tries(job, row['n']) for row in before)


def test_a_change_to_what_is_saved_needs_a_new_format():
    """If this fails, raise the format's version, and teach `upgrade/` the last one, with a stored job of it."""
    head = checkpoint.Record.model_json_schema(mode='serialization')['$defs']
    saved = {name: sorted(each['properties']) for name, each in head.items() if 'properties' in each}
    saved |= {kind.__name__: sorted(each.name for each in fields(kind)) for kind in (AttemptRecord, Run)}
    with closing(sqlite3.connect(':memory:')) as db:
        db.executescript(schema.TABLES)
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            saved[table] = [column[1] for column in db.execute(f'PRAGMA table_info({table})')]
    assert saved == load(f'fields_of_checkpoint_{checkpoint.FORMAT_VERSION}_and_store_{schema.FORMAT_VERSION}')
