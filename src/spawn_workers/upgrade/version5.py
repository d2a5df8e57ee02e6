"""Turns a checkpoint of format 5 into today's head."""

from collections.abc import Mapping
from typing import Any

from ..ranges.checkpoint import Head

_HEADER_KEYS = (
    *('job_id', 'fingerprint', 'worker', 'output', 'failed_items_dataset_id', 'empty_items_dataset_id'),
    *('warnings', 'items_finished', 'has_ended'),
)
_DROPPED = ('copies_dataset_id', 'duplicates', 'items_skipped', 'found', 'done_field')
_RENAMED = {
    'hands': 'shards',
    'stretch_stops': 'chunk_stops',
    'lane_stops': 'partition_stops',
    'dealt_dataset_id': 'shuffled_dataset_id',
    'stray_receipts': 'unmatched_receipts',
    'later_strays': 'later_unmatched_rows',
}


def head_of(old: dict[str, Any], run_keys: Mapping[str, int]) -> Head:
    """Return the head of an old checkpoint. `run_keys` has the id in the store of each run that has ended."""
    header = {key: old[key] for key in _HEADER_KEYS if key in old}
    header['items'] = _renamed(old['items'], *_DROPPED)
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
    return Head.model_validate({'header': header, 'state': _current_state(state)})


def _current_state(state: dict[str, Any]) -> dict[str, Any]:
    ranges = {
        id_: _renamed(each, 'refused_since') | {'attempt': each['attempt'] and _renamed(each['attempt'], 'turns')}
        for id_, each in state['ranges'].items()
    }
    return _renamed(state, 'total', 'traits') | {
        'ranges': ranges,
        'deliveries': {run_id: _renamed(each) for run_id, each in state['deliveries'].items()},
        'capabilities': _renamed(state['traits'], 'single_rows', 'has_many_rows'),
    }


def _renamed(values: dict[str, Any], *dropped: str) -> dict[str, Any]:
    """Return some fields under today's names, without those that are gone."""
    return {_RENAMED.get(key, key): value for key, value in values.items() if key not in dropped}
