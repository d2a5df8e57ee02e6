"""Whole jobs on the simulated platform, with every page that they wrote."""

import json
from collections import Counter
from contextvars import copy_context
from dataclasses import replace
from unittest import mock

from parsel import Selector
from simulation.driver import trial
from simulation.platform import OWN_STORE, Platform
from simulation.world import Worker

from spawn_workers.local_job.flags import as_flag
from spawn_workers.reports import page
from spawn_workers.reports.failures import failures
from spawn_workers.reports.summary import summary
from spawn_workers.wording.setting_names import name_settings_with

CAREFUL = {'outputMode': 'exactlyOnce', 'maxRetries': 1, 'isolateFailures': True, 'toleratedFailedItems': 5}
LOCAL = {
    'is_local': True,
    'report_secs': 2,
    'run_link': 'platform/logs/{}.log'.format,
    'rows_location': '/home/ann/rows.csv',
    'redo_command': 'spawn-workers redo /home/ann/job',
    'resume_command': 'spawn-workers resume /home/ann/job',
    'item_command': 'spawn-workers item /home/ann/job URL',
}


def job(items, workers, worker=None, host=None, **given):
    """Return a job that has not run yet. Without `host` it is on Apify."""
    made = trial(items, workers, Platform(worker or Worker(names=True)), **given)
    made.env_fields = host or {'shows_redo_input': True}
    return made


def run(made):
    """Run a job. Its `pages` are what it wrote, each with its summary, and `view` is its last."""
    made.pages, page_of = [], page.job_page

    def remember(view, current, missing):
        made.view = view
        made.pages.append((page_of(view, current, missing), current))
        return made.pages[-1][0]

    context = copy_context()
    if made.env_fields.get('is_local'):
        context.run(name_settings_with, as_flag)
    with mock.patch.object(page, 'job_page', remember):
        context.run(made.run)
    made.failures = json.loads(made.platform.records[OWN_STORE, 'FAILURES'])
    made.page = made.platform.records[OWN_STORE, 'REPORT'].decode()
    assert not made.pages or made.pages[-1][1].status == made.summary['status'], 'the last page was not written'
    return made


def page_with(made, records, **changes):
    """Return a finished job's page as if these had been its attempts, which is quicker than simulating thousands."""
    view = replace(made.view, **changes)
    with mock.patch.object(made.store.attempts, 'records', {record.run_id: record for record in records}):
        return page.job_page(view, summary(view), failures(view))


def rewrite(made, ids, name, error, run_key=1):
    """Have some items of a finished job be called so, and end with this error."""
    store = made.store
    store.facts.counts = Counter(store.facts.counts) - Counter(state for (state,) in store.select('state', among=ids))
    store.facts.counts['running'] = len(ids)
    store.update(ids, "state = 'running', request = :request", request=json.dumps({'url': name}).encode())
    store.finish(ids, run_key, error)
    store.give_up(store.find("queue = 'retry'", among=ids))


def many_runs(made, count, workers, outcomes=('kept',), **fields):
    """Return copies of a job's first run, of 20 to 60 s each, which take the outcomes in turn."""
    first, records = made.view.runs[0], []
    free_at = [first.began_at] * workers
    for index in range(count):
        slot, secs = index % workers, 20 + index * 7919 % 4001 / 100
        own = {'run_id': f'Run{index:014}', 'worker_id': index + 1, 'outcome': outcomes[index % len(outcomes)]}
        records.append(replace(first, began_at=free_at[slot], secs=secs, **own, **fields))
        free_at[slot] += secs + 0.5
    return records


def text_of(html, css):
    return ' '.join(' '.join(Selector(html).css(css).xpath('string()').getall()).split())
