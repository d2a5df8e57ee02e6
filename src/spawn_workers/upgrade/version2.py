"""Turns version 2 of the checkpoint and of its journal into version 3.

Version 2 had no ledger. It kept sets of positions, and an item that a run left over got a further position on a pile.
The list's own positions are today's ids. The journal's `leftovers` entries say which item each other position holds.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from ..apify_api.runs import Json
from ..ranges.core import reasons
from ..ranges.core.starts.shuffle import Shuffle
from ..store.on_ranges.ids import Ids, unpack
from .version1 import pick

_PILE_SIZE = 10**12
_CAUSES = ('rest', 'tail', 'error', 'silent')
_HEALTH_KEYS = ('failure_streak', 'failed_runs', 'failed_probes', 'last_failure')
_ATTEMPT_KEYS = (
    *('key', 'memory_mbytes', 'began_at', 'raised_mbytes', 'requests_per_minute', 'cost_cap_usd', 'dataset_id'),
    *('run_id', 'ends_with_job', 'abort'),
)


def migrate(old: Json, journal: list[Json] | None) -> Json:
    """Return the checkpoint in version 3. Without the journal's entries, only its attempts can be relied on."""
    items, state = dict(old['items']), old['state']
    positions = _Positions(items, journal)
    del items['piles']
    changes = _Changes(positions)
    if journal is not None:
        changes.add_all(state, [entry['record'] for entry in journal if entry['kind'] == 'attempt'])
    return old | {
        'format_version': 3,
        'items': items,
        'journal_tail': [*old['journal_tail'], *changes.entries],
        'state': _state(state, positions),
    }


def migrate_entry(entry: Json) -> list[Json]:
    """Return the entries of version 3 that stand for one of version 2 or 3."""
    if entry['kind'] == 'attempt' and entry['record']['position'] >= _PILE_SIZE:
        return [entry | {'record': entry['record'] | {'is_retry': _pile(entry['record']['position'])[0] > 0}}]
    return [] if entry['kind'] == 'leftovers' else [entry]


def _pile(position: int) -> tuple[int, str]:
    """Return the retries that the items at a position have used, and why they were left over."""
    retries, cause = divmod(max(0, position // _PILE_SIZE - 1), len(_CAUSES))
    return retries, _CAUSES[cause]


class _Positions:
    """Says which item is at a position."""

    def __init__(self, items: Json, journal: list[Json] | None) -> None:
        self._items, self._has_journal = dict(items), journal is not None
        self._shuffle = Shuffle(items.get('hands', 1), tuple(items.get('stretch_stops', ())), items.get('seed', 0))
        self._piled = sorted((each for each in journal or () if each['kind'] == 'leftovers'), key=lambda e: e['first'])
        self._unpack = cache(unpack)

    def piled(self, position: int) -> tuple[int, str, str]:
        """Return the id of an item on a pile, why it was left over, and by which run."""
        entry = self._piled[bisect.bisect_right(self._piled, position, key=lambda each: each['first']) - 1]
        index, reason = (self._unpack(entry[key])[position - entry['first']] for key in ('indexes', 'reason_ids'))
        return self._shuffle.id_of(index), entry['reasons'][reason], entry['run_id']

    def each(self, positions: Iterable[int]) -> list[int]:
        return [self.piled(each)[0] if each >= _PILE_SIZE and self._has_journal else each for each in positions]

    def ids(self, start: int, stop: int) -> Ids:
        return Ids.span(start, stop) if start < _PILE_SIZE else Ids.of(sorted(self.each(range(start, stop))))

    def source(self, position: int) -> tuple[str, int]:
        items, offset = self._items, position % _PILE_SIZE
        if position >= _PILE_SIZE:
            return items['piles'][str(position - offset)], offset
        return (position < self._shuffle.size and items.get('dealt_dataset_id')) or items['dataset_id'], position


class _Changes:
    """Makes the journal entries that build the ledger."""

    def __init__(self, positions: _Positions) -> None:
        self._positions, self.entries = positions, list[Json]()

    def add_all(self, state: Json, records: list[Json]) -> None:
        """Enter the done positions first. An item that moved to a pile is then entered again, as it stands there."""
        accounts, blamed = state['accounts'], Ids(map(tuple, state['health']['blamed']['spans']))
        done = Ids((start, stop) for start, stop in state['done']['spans'] if start < _PILE_SIZE)
        unchecked = {'state': 'UNCHECKED', 'reason': reasons.UNSEEN}
        self._add(done, **unchecked if accounts['unmatched'] else {'state': 'DONE'})
        busy = [each for each in state['ranges'].values() if not each['is_probe']]
        spans_by_state = {name: state[name]['spans'] for name in ('waiting', 'parked', 'empty', 'failed', 'isolated')}
        spans_by_state['busy'] = [(each['start'], each['stop']) for each in (*busy, *state['deliveries'].values())]
        others = set[int]()
        for name, spans in spans_by_state.items():
            for start, stop in spans:
                item_state = {'empty': 'NO_ROW'}.get(name, name.upper())
                is_given_back = start in blamed and name in ('empty', 'failed', 'isolated')
                others.update(self._add_span(start, stop, 'WAITING' if is_given_back else item_state))
        for each in state['deliveries'].values():
            if each['hold'] == 'rows':
                self._add(self._positions.ids(each['start'], each['stop']), state='HELD', run_id=each['run_id'])
        failed = Ids(map(tuple, state['failed']['spans']))
        for record in records:
            if record.get('outcome') == 'failed' and record['position'] in failed:
                ids = self._positions.ids(record['position'], record['position'] + record['limit'])
                self._add(ids, run_id=record['run_id'])
        # Which of the done positions held no item was never stored, only how many.
        finished = Ids.of(id_ for id_ in done.part(0, accounts['blank'] + len(others)) if id_ not in others)
        self._add(finished.part(0, accounts['blank']), state='BLANK')

    def _add_span(self, start: int, stop: int, state: str) -> list[int]:
        """Enter some positions, and return the items among them that are on a pile."""
        if start < _PILE_SIZE:
            self._add(Ids.span(start, stop), state=state)
            return []
        groups, (tries, cause) = defaultdict[tuple[str, str], list[int]](list), _pile(start)
        for id_, reason, run_id in map(self._positions.piled, range(start, stop)):
            groups[reason, run_id].append(id_)
        values = {'state': 'AGAIN' if state == 'WAITING' else state, 'tries': tries, 'is_error': cause == 'error'}
        for (reason, run_id), ids in groups.items():
            self._add(Ids.of(sorted(ids)), **values, reason=reason, run_id=run_id)
        return [id_ for ids in groups.values() for id_ in ids]

    def _add(self, ids: Ids, **values: Any) -> None:
        if ids:
            self.entries.append({'kind': 'items', 'ids': ids.packed, 'values': values})


def _state(old: Json, positions: _Positions) -> Json:
    accounts, health = old['accounts'], old['health']
    stage = 'checking' if health['is_ailing'] else 'healthy' if health['has_succeeded'] else 'unproven'
    counts = ('total', 'planned_total', 'ranges_made', 'attempts_made')
    return pick(old, *counts, 'count_is_final', 'stop', 'next_start_at', 'limits') | {
        'links_failed': 0,
        'ranges': {id_: _range(each, positions) for id_, each in old['ranges'].items()},
        'deliveries': {id_: _delivery(each, positions) for id_, each in old['deliveries'].items()},
        'habits': pick(accounts, 'match_field', 'single_rows', 'has_many_rows')
        | {'shows_progress': old['speeds']['shows_progress'], 'is_flaky': health['is_flaky']},
        'health': pick(health, *_HEALTH_KEYS)
        | {'stage': 'paused' if health['outage_began_at'] else stage, 'since': health['outage_began_at'] or 0}
        | {'proven': positions.each(health['proven'])},
        'money': {key: value for key, value in old['money'].items() if key != 'gb_sec_usd'},
    }


def _range(old: Json, positions: _Positions) -> Json:
    ids, attempt = positions.ids(old['start'], old['stop']), old['attempt']
    if attempt:
        attempt = pick(attempt, *_ATTEMPT_KEYS) | {
            'stage': 'started' if attempt['run_id'] else 'sent' if attempt['sent'] else 'planned',
            'source': positions.source(old['start']),
            'padding': positions.each(attempt['padding']),
            'blank': ids.part(0, attempt['blank']).packed,
        }
    return pick(old, 'id', 'failures', 'ready_at', 'misses', 'recuts', 'memory_mbytes') | {
        'ids': ids.packed,
        'role': 'probe' if old['is_probe'] else 'suspect' if old['is_suspect'] else 'work',
        'attempt': attempt,
    }


def _delivery(old: Json, positions: _Positions) -> Json:
    ids = positions.ids(old['start'], old['stop'])
    stage = 'whole' if old['row_limit'] is None else 'held' if old['hold'] == 'rows' else 'keeping'
    return pick(old, 'run_id', 'dataset_id', 'ended_at', 'rows_read', 'rows_copied') | {
        'ids': ids.packed,
        'began_at': old['ended_at'],
        'stage': stage,
        'wanted': (ids if stage == 'keeping' else Ids()).packed,
        'totals': {
            'pages': old['pages'],
            'pages_failed': 0,
            'pages_known': None,
            'limit': 'pages' if old['met_limit'] else None,
        },
        'blank': ids.part(0, old['blank']).packed,
        'padding': positions.each(old['padding']),
        'later_strays': 0,
        'rows_left': 0,
        'was_flushed': False,
    }
