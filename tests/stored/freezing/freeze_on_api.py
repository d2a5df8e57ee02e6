"""Freezes simulated jobs on the API in the middle of a push, for `tests/jobs/test_stored_jobs.py`.

Run it as `PYTHONPATH=RELEASE/tests RELEASE/.venv/bin/python freeze_on_api.py FOLDER`. See ../README.md.
"""

import json
import sys
from pathlib import Path

from simulation.driver import trial
from simulation.platform import OWN_STORE, Platform
from simulation.world import Profile, Worker

TOTAL = 120
GIVEN = {'outputMode': 'exactlyOnce', 'maxRetries': 2, 'isolateFailures': True, 'batchSize': 20}
HABITS = {
    'push_in_part': {'names': True, 'pages': 2},
    'receipts_push_in_part': {'names': True, 'pages': 2, 'receipts': 'runner'},
}


def freeze(habits):
    """Return what the API holds once a third of the rows are delivered, and an odd part of the next push is stored."""
    platform = Platform(Worker(Profile((0, 2)), slowdown=lambda run: 1 + run.ordinal % 3 / 2, **habits))
    job, push, moments = trial(TOTAL, 2, platform, **GIVEN), platform._push, []

    def push_in_two_parts(dataset, rows):
        output = (platform.record('CHECKPOINT') or {}).get('output', {})
        if dataset.id != output.get('dataset_id') or len(dataset.rows) < 2 * TOTAL // 3 or len(rows) < 8:
            return push(dataset, rows)
        assert output['pushing']
        cut = len(rows) // 2 | 1
        push(dataset, rows[:cut])
        moments.append(snapshot(job))
        return push(dataset, rows[cut:])

    platform._push = push_in_two_parts
    job.run()
    return moments[0]


def snapshot(job):
    platform = job.platform
    for run in platform.live:
        run.write_rows()
    keys = [key for store, key in platform.records if store == OWN_STORE and key.startswith('CHECKPOINT')]
    datasets = (each for each in platform.datasets.values() if not each.urls)
    return {
        'input': job.given,
        'records': {key: platform.record(key) for key in keys},
        'datasets': {each.id: [row.decode() for row in each.rows] for each in datasets},
    }


if __name__ == '__main__':
    for name, habits in HABITS.items():
        stored = freeze(habits)
        version = stored['records']['CHECKPOINT']['format_version']
        Path(sys.argv[1], f'v{version}_{name}.json').write_text(json.dumps(stored, separators=(',', ':')) + '\n')
