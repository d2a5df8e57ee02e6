"""Migrates a checkpoint of format 5 to format 6."""

from typing import Any


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    worker, state = stored['worker'], stored['state']
    ranges = state['ranges'].values()
    if worker.pop('is_runner', False):
        worker['batches_receipts'] = True
        worker['job_fields'] = [*worker['job_fields'], 'itemField', 'maxOutageSecs', 'maxRequestsPerMinutePerHost']
    attempts = [range_['attempt'] for range_ in ranges if range_['attempt']]
    turns = sum(len(attempt['turns']) for attempt in attempts)  # How many were free is unknown, so none is assumed.
    for attempt in attempts:
        attempt['host_share'] = len(attempt.pop('turns')) / max(1, turns)
    for range_ in ranges:
        del range_['refused_since']
        range_['role'] = 'work' if range_['role'] == 'trial' else range_['role']
    for delivery in state['deliveries'].values():
        delivery['has_one_row_each'] = False
    del state['traits']['single_rows'], state['traits']['has_many_rows']
    state['items_rerun'] = 0
    return stored | {'format_version': 6}
