"""Jobs of any size for the page, without the time that simulating them would take."""

import random
from dataclasses import dataclass, field

from spawn_workers import clock
from spawn_workers.memory.leaks import Point
from spawn_workers.planning.host import console_link
from spawn_workers.reports.page import render_page

BEGAN_AT = 1_800_000_000


@dataclass
class Job:
    summary: dict
    failures: dict
    attempts: list
    curves: dict = field(default_factory=dict)

    def page(self, run_link=console_link):
        return render_page(self.summary, self.failures, iter(self.attempts), self.curves, run_link)


def made_up_job(runs, workers, outcomes=('kept',)):
    """Runs of 100 items each, which take the outcomes in turn."""
    dice, free_at, attempts = random.Random(runs), [BEGAN_AT] * workers, []
    for index in range(runs):
        slot, outcome, secs = free_at.index(min(free_at)), outcomes[index % len(outcomes)], dice.uniform(20, 60)
        attempts.append(_attempt(index, outcome) | {'beganAt': free_at[slot], 'secs': secs})
        free_at[slot] += secs + 0.5
    failed = [
        each | {'link': console_link(each['runId']), 'reason': 'It crashed', 'log': ['Error: boom'], 'urls': []}
        for each in attempts
        if each['outcome'] == 'failed'
    ]
    summary = {
        'status': 'FAILED' if failed else 'SUCCEEDED',
        'message': 'The job has ended.',
        'items': {'total': 100 * runs, 'done': 100 * (runs - len(failed)), 'failed': 100 * len(failed)},
        'rows': 100 * (runs - len(failed)),
        'time': {'startedAt': clock.iso(BEGAN_AT), 'secs': max(free_at) - BEGAN_AT},
        'cost': {'usd': runs / 100, 'runsOfUnknownCost': 0, 'computeUnits': runs / 20},
        'memory': {'verdict': 'stable', 'reason': 'Memory is level.', 'peakMb': 330, 'limitMbytes': 1024},
        'warnings': [],
    }
    failures = {'ranges': failed[:2000], 'rangesLeftOut': len(failed[2000:]), 'skippedRows': []}
    curves = {
        each['runId']: [Point(items / 3, items, 200 + items + dice.uniform(0, 30)) for items in range(4, 100, 2)]
        for each in attempts[:140]
    }
    return Job(summary, failures, attempts, curves)


def _attempt(index, outcome):
    return {
        'runId': f'Run{index:014}',
        'workerId': index + 1,
        'offset': 100 * index,
        'limit': 100,
        'status': {'kept': 'SUCCEEDED', None: 'RUNNING'}.get(outcome, 'FAILED'),
        'outcome': outcome,
        'message': 'Finished! Total 100 requests: 100 succeeded, 0 failed.',
        'memoryMbytes': 1024,
        'peakMb': 330,
        'costUsd': 0.01,
    }
