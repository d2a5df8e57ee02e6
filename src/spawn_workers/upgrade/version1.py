"""Turns version 1 of the checkpoint and of its journal into version 2."""

from pydantic.alias_generators import to_snake

from ..apify_api.runs import Json
from ..store.on_ranges.ids import Ids

_NO_SPANS = {'spans': [], 'size': 0}
_RECOMPUTED_WARNINGS = ('timeout', 'leak', 'skipped', 'requests', 'cost', 'rows', 'doubles')
_BILL_KEYS = ('items', 'cost_usd', 'cap_usd', 'ended_at', 'succeeded')
_RECORD_KEYS = (
    *('runId', 'workerId', 'offset', 'limit', 'status', 'exitCode', 'message', 'beganAt', 'secs', 'memoryMbytes'),
    *('peakMb', 'cpuPercent', 'costUsd', 'defaultDatasetId', 'outcome', 'reason', 'log', 'outOfMemory', 'datasetId'),
)


def migrate(old: Json) -> Json:
    """Return the checkpoint in version 2. Its list was never shuffled, and its rows were never matched."""
    state, output = old['state'], old['output']
    results = [*state['discarded'], *(each['result'] for each in state['ranges'].values() if each['result'])]
    outraced = [{'runId': each['run_id'], 'outcome': 'outraced'} for each in results]
    return pick(old, 'job_id', 'fingerprint', 'began_at', 'worker', 'journal_pages', 'has_ended') | {
        'format_version': 2,
        'failed_items_dataset_id': old['failed_items_dataset_id'],
        'trash': old['trash'],
        'warnings': {topic: text for topic, text in old['warnings'].items() if topic not in _RECOMPUTED_WARNINGS},
        'items': {
            'dataset_id': old['input_dataset_id'],
            'settles_at': old['input_settles_at'],
            'is_empty': old['empty_dataset'],
            'duplicates': old['duplicates'],
            'piles': {},
        },
        'output': output | {'pushing': {run: {'read': n, 'copied': n} for run, n in output['pushing'].items()}},
        'journal_tail': [*old['journal_tail'], *outraced],
        'state': _state(state),
    }


def _state(old: Json) -> Json:
    # A delivery without a dataset had no item.
    blank = [(each['start'], each['stop']) for each in old['deliveries'] if not each['dataset_id']]
    done, unmatched = Ids(sorted([*map(tuple, old['done']['spans']), *blank])), old['done']['size']
    kept = ('total', 'planned_total', 'count_is_final', 'waiting', 'failed', 'isolated', 'stop')
    return pick(old, *kept, 'ranges_made', 'attempts_made', 'next_start_at') | {
        'money': old['money']
        | {'bills': {run: pick(bill, *_BILL_KEYS) for run, bill in old['money']['bills'].items()}},
        'done': {'spans': list(done.spans()), 'size': len(done)},
        'parked': _NO_SPANS,
        'empty': _NO_SPANS,
        'ranges': {
            id_: _range(each) for id_, each in old['ranges'].items() if each['role'] == 'owner' or each['attempt']
        },
        'deliveries': {each['run_id']: _delivery(each) for each in old['deliveries'] if each['dataset_id']},
        'accounts': dict.fromkeys(('nameless_runs', 'single_rows', 'moved', 'extra_retries'), 0)
        | {'match_field': None, 'has_many_rows': False, 'samples': {}}
        | {'unmatched': unmatched, 'blank': len(done) - unmatched},
        'health': pick(old, 'has_succeeded', 'is_flaky', 'failure_streak', 'failed_probes', 'last_failure')
        | {'failed_runs': 0, 'proven': [], 'is_ailing': False, 'blamed': _NO_SPANS, 'outage_began_at': None},
        'limits': pick(old, 'memory_mbytes', 'items_survived', 'items_per_life')
        | dict.fromkeys(('memory_ceiling_mbytes', 'items_at_death', 'items_per_run')),
        'speeds': pick(old['speeds'], 'startup_secs')
        | {'warm_up_secs': 0, 'ended': [], 'longest_pause_secs': 0, 'shows_progress': False},
    }


def _range(old: Json) -> Json:
    """Convert a range. One that raced another holds no items, so it becomes a probe that is aborted."""
    is_probe = old['role'] != 'owner'
    attempt = old['attempt'] and _attempt(old['attempt'], is_unwanted=is_probe or old['attempt']['unwanted'])
    kept = pick(old, 'id', 'start', 'stop', 'runs', 'failures', 'ready_at', 'is_suspect', 'memory_mbytes')
    return kept | {'is_probe': is_probe, 'attempt': attempt, 'misses': 0, 'recuts': 0}


def _attempt(old: Json, *, is_unwanted: bool) -> Json:
    kept = ('key', 'memory_mbytes', 'began_at', 'requests_per_minute', 'cost_cap_usd', 'dataset_id', 'sent', 'run_id')
    return pick(old, *kept, 'ends_with_job', 'marks', 'seen_secs', 'cost_usd') | {
        'abort': 'unwanted' if is_unwanted else None,
        'active_secs': old['seen_secs'],
        'raised_mbytes': None,
        'padding': [],
        'is_rerun': False,
        'blank': 0,
        'parts': 1,
    }


def _delivery(old: Json) -> Json:
    return (
        old
        | dict.fromkeys(('row_limit', 'hold', 'pages'))
        | dict.fromkeys(('has_crashed', 'met_limit', 'is_rerun'), False)
        | {'named': [], 'padding': [], 'blank': 0, 'rows_read': old['rows_copied']}
    )


def migrate_entry(old: Json) -> list[Json]:
    """Return the entries that stand for one of version 1, which added its fields to the attempt that it named."""
    entries: list[Json] = []
    if 'skipped' in old:
        entries.append({'kind': 'skipped'} | old['skipped'])
    if 'skippedCount' in old:
        entries.append({'kind': 'skippedCount', 'count': old['skippedCount']})
    if 'workerId' in old:
        record = {to_snake(key): old[key] for key in _RECORD_KEYS if key in old} | {'position': old['offset']}
        entries.append({'kind': 'attempt', 'record': record, 'run': old.get('run')})
    elif 'runId' in old:
        changes = {to_snake(key): old.get(key) for key in ('rows', 'costUsd', 'outcome', 'reason', 'failedRequests')}
        entries.append({'kind': 'update', 'run_id': old['runId']} | changes)
    if old.get('debriefed'):
        entries.append(
            {'kind': 'memory', 'run_id': old['runId']} | {k: old.get(k, []) for k in ('curve', 'allocations')}
        )
    return entries


def pick(values: Json, *keys: str) -> Json:
    return {key: values[key] for key in keys}
