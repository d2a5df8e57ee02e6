"""Turns a checkpoint of format 5 into today's head."""

from collections.abc import Mapping
from typing import Any

from ..ranges.checkpoint import Head

_HEADER_KEYS = (
    *('job_id', 'fingerprint', 'worker', 'output', 'failed_items_dataset_id', 'empty_items_dataset_id'),
    *('warnings', 'items_finished', 'has_ended'),
)
_DROPPED = ('copies_dataset_id', 'duplicates', 'items_skipped', 'found', 'done_field')


def head_of(old: dict[str, Any], run_keys: Mapping[str, int]) -> Head:
    """`run_keys` has the id in the store of each run that has ended."""
    header = {key: old[key] for key in _HEADER_KEYS if key in old}
    header['items'] = {key: value for key, value in old['items'].items() if key not in _DROPPED}
    worker = header['worker'] = dict(header['worker'])
    if worker.pop('is_runner', False):
        worker['batches_receipts'] = True
        worker['job_fields'] = [*worker['job_fields'], 'itemField', 'maxOutageSecs', 'maxRequestsPerMinutePerHost']
    state = old['state'] | {'trash': old.get('trash', [])}
    attempts = [range_['attempt'] for range_ in state['ranges'].values() if range_['attempt']]
    turns = sum(len(attempt['turns']) for attempt in attempts)  # How many were free is unknown, so none is assumed.
    for attempt in attempts:
        attempt['host_share'] = len(attempt['turns']) / max(1, turns)
    for range_ in state['ranges'].values():
        range_['role'] = 'work' if range_['role'] == 'trial' else range_['role']
    for run_id, delivery in state['deliveries'].items():
        delivery['key'] = run_keys.get(run_id, 0)
    state['attempts_made'] = max([state['attempts_made'], *run_keys.values()])
    return Head.model_validate({'header': header, 'state': _known(state)})


def _known(state: dict[str, Any]) -> dict[str, Any]:
    def without(values: dict[str, Any], *keys: str) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key not in keys}

    ranges = {
        id_: without(each, 'refused_since') | {'attempt': each['attempt'] and without(each['attempt'], 'turns')}
        for id_, each in state['ranges'].items()
    }
    return without(state, 'total') | {
        'ranges': ranges,
        'traits': without(state['traits'], 'single_rows', 'has_many_rows'),
    }
