"""Settings, workers and questions that the tests of whole jobs share."""

import json

from simulation.loop import EPOCH
from simulation.platform import Platform
from simulation.world import Profile, Worker

SAFE = {'outputMode': 'exactlyOnce', 'maxRetries': 2}
ISOLATE = SAFE | {'isolateFailures': True}
RECOMMENDED = ISOLATE | {'splitStrategy': 'balanced'}


def naming(item_secs=0.1, **behaviour):
    """A platform whose worker puts its item in each row."""
    return Platform(Worker(Profile((0, item_secs)), names=True, **behaviour))


def all_but(total, left_out=(), rows=1):
    return dict.fromkeys(set(range(total)) - set(left_out), rows)


def is_whole(job, total):
    return job.summary['status'] == 'SUCCEEDED' and job.delivered() == all_but(total)


def output(job):
    return [json.loads(row) for row in job.platform.datasets[job.summary['outputDatasetId']].rows]


def warned(job):
    return ' '.join(job.summary['warnings'])


def tries(job, number):
    return sum(number in run.items for run in job.platform.workers())


def age(moment):
    return moment - EPOCH


def after_start(job, ordinal, secs, action):
    """Do something to a run, some time after it has started."""
    job.platform.on_start = lambda run: run.ordinal == ordinal and job.platform.loop.call_later(secs, action, run)
