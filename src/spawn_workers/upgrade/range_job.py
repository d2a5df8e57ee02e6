"""Fills a store from the checkpoint of an earlier release."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from pathlib import Path

from ..apify_api import datasets
from ..apify_api.bodies import to_json
from ..apify_api.client import Api
from ..apify_api.records import Records
from ..job_folder import JobFolder
from ..memory.curves import Point
from ..ranges.checkpoint import Checkpoint, Head, read_record, reading_saved_job
from ..ranges.core import reasons
from ..ranges.job_list import host_in, shuffle_of
from ..ranges.runs.attempts import failure_of
from ..ranges.spool import Spool
from ..runner.errors import Error, Kind
from ..sources import SkippedRow
from ..store.errors import insert_error
from ..store.items import NewItem
from ..store.on_ranges.attempts import AttemptRecord
from ..store.on_ranges.ids import Ids
from ..store.on_ranges.range_store import Listed, RangeStore
from ..store.policy import Policy
from ..store.records import Facts
from ..store.rows import NO_ROWS
from ..store.schema import LeftOut, State
from .item_names import names_in_failures, read_names
from .old_job import OldItem, OldJob
from .version5 import head_of

BATCH_ITEMS = 2000
_STATES: dict[str, State | LeftOut] = {
    **dict.fromkeys(('BLAMED', 'FAILED', 'ISOLATED'), 'failed'),
    **dict.fromkeys(('DONE', 'INFERRED'), 'done'),
    **dict.fromkeys(('UNCHECKED', 'CUT'), 'unchecked'),
    'BUSY': 'running',
    'NO_ROW': 'no_row',
    'BLANK': 'blank',
    'LEFT_OUT': 'limit',
}
"""Today's state for each old one. Any other is `waiting`."""
_RUN_KINDS: dict[str, Kind] = {
    'it failed in a run of its own': 'isolated',
    'its run had too little memory': 'no_memory',
}
_HOW_IT_ENDED = re.compile(r'^(?:Worker \d+ \(.*?\)|Items? .*?:|[\d,]+ items from .*?:) (.*?)(?:: \S+)?$')


async def import_range_job(
    records: Records, api: Api, folder: Path | None, policy: Policy, *, is_temporary: bool = False
) -> Checkpoint:
    """Return the job, with its store staged. The items of its list are read from their dataset as in any job."""
    importer, links = await _Importer.read(records, None if is_temporary else folder, policy), Spool()
    if is_temporary:
        importer.store.db.changes = None
    if found := importer.found.get('dataset_id'):
        async for page in datasets.pages(api, found, 0, importer.link_count):
            links.extend(page)
    names = read_names(folder, 'list') if folder else []
    return importer.fill(lambda *_: None, links.__getitem__, names)


async def read_old_folder(folder: JobFolder) -> Checkpoint:
    """Return the job with a temporary store, whose items have only the names that the folder has kept."""
    importer = await _Importer.read(folder, None, Policy())
    importer.store.db.changes = None
    listed, stored, links = (read_names(folder.path, source) for source in ('list', 'dataset', 'links'))
    items, failed, facts = importer.old.record['items'], names_in_failures(folder.path), importer.store.facts
    is_shuffled = items.get('dealt_dataset_id') == items['dataset_id']

    def request(names: Sequence[tuple[str, int]], index: int, number: int) -> bytes | None:
        name = names[index][0] if index < len(names) else failed.get(number)
        return to_json({facts.name_field: name}) if name else None

    def request_of(id_: int, index: int, number: int) -> bytes | None:
        if listed:
            return request(listed, number, number)
        return request(stored, id_ if is_shuffled else index, number)

    def link_at(index: int) -> bytes | None:
        return request(links, index, facts.list_size + facts.unlisted + index)

    return importer.fill(request_of, link_at, listed)


class _Importer:
    def __init__(self, old: OldJob, store: RangeStore) -> None:
        self.old, self.store, self._items = old, store, old.record['items']
        self.found = self._items.get('found') or {}
        self._list_size = self.found.get('first_id', old.record['state']['total'])
        self.link_count = old.record['state']['total'] - self._list_size

    @classmethod
    async def read(cls, records: Records, folder: Path | None, policy: Policy) -> '_Importer':
        with reading_saved_job():
            old = await OldJob.read(records, await read_record(records) or {})
            items = old.record['items']
            facts = Facts(began_at=old.record['began_at'], name_field=items.get('text_field') or 'url')
            facts.done_field, facts.is_crawl = items.get('done_field'), bool(items.get('found'))
            return cls(old, RangeStore.create_staged(folder, facts, policy))

    def fill(
        self,
        request_of: Callable[[int, int, int], bytes | None],
        link_at: Callable[[int], bytes | None],
        list_names: Sequence[tuple[str, int]],
    ) -> Checkpoint:
        """`request_of` gets an item's id, unshuffled index and number, and returns None for one to read later."""
        with reading_saved_job():
            head = head_of(self.old.record, keys := self._add_runs())
            self._add_list(head, request_of)
            self._add_left_out(list_names)
            self._add_links(map(link_at, range(self.link_count)))
            for item, ids in self.old.items().items():
                self._restore(ids, item, keys.get(item.run_id or ''))
                head.state.unconfirmed |= ids if item.state == 'BLAMED' else Ids()
                head.state.items_from_partial_runs += len(ids) * (item.state == 'INFERRED')
            for row in self.old.skipped:
                self.store.skip(SkippedRow(row['source'], row['line'], row['text'], row['reason']))
        self.store.facts.skipped_rows = max(self.store.facts.skipped_rows, self.old.skipped_count)
        self.store.attempts.write()
        return Checkpoint.of(head, self.store)

    def _add_runs(self) -> dict[str, int]:
        """Add the runs that have ended, and return the ids in the store of these and of the live ones."""
        state, known = self.old.record['state'], {each.name for each in fields(AttemptRecord)}
        live = [range_['attempt'] for range_ in state['ranges'].values() if range_['attempt']]
        keys = {attempt['run_id']: attempt['key'] for attempt in live if attempt['run_id']}
        for key, (run_id, values) in enumerate(self.old.attempts.items(), state['attempts_made'] + 1):
            record = AttemptRecord(
                key=keys.setdefault(run_id, key), **{name: values[name] for name in known & values.keys()}
            )
            if record.reason:
                record.failure = failure_of(record, _HOW_IT_ENDED.sub(r'\1', record.reason))
            self.store.attempts.add(record, self.old.api_runs[run_id])
            self.store.attempts.add_curve(record, list(map(Point._make, self.old.curves.get(run_id, ()))))
            self.store.mark_slowed(values.get('slowed_hosts', ()))
        return keys

    def _add_list(self, head: Head, request_of: Callable[[int, int, int], bytes | None]) -> None:
        old, shuffle = self.old, shuffle_of(head.header.items)
        for first in range(0, self._list_size, BATCH_ITEMS):
            entries = []
            for id_ in range(first, min(first + BATCH_ITEMS, self._list_size)):
                index = shuffle.index(id_)
                number, line = (old.numbers[index], old.lines[index]) if old.numbers else (index, 0)
                entries.append(Listed(number, line, request_of(id_, index, number), None))
            self.store.add(entries)

    def _add_left_out(self, names: Sequence[tuple[str, int]]) -> None:
        """Add the entries that the job skipped. Only how many there were for each reason was recorded."""
        facts = self.store.facts
        duplicates, earlier = self._items.get('duplicates', 0), self._items.get('items_skipped', 0)
        size = self.found.get('first_number', self._list_size + duplicates + earlier)
        is_item, seen = bytearray(size), set[str]()
        for number in self.old.numbers:
            is_item[number] = True
        for number, (name, line) in enumerate(names[:size] if size > self._list_size else ()):
            if not is_item[number]:
                state: LeftOut = 'duplicate' if duplicates and (name in seen or not earlier) else 'done_earlier'
                self.store.add([Listed(number, line, to_json({facts.name_field: name}), '')], state)
            seen.update([name] if duplicates and earlier else ())
        facts.counts |= {'duplicate': duplicates, 'done_earlier': earlier}
        facts.unlisted = size - self._list_size

    def _add_links(self, requests: Iterable[bytes | None]) -> None:
        parents, has_hosts = self.old.parents, self.store.facts.name_field == 'url'
        for index, request in enumerate(requests):
            parent = parents[index] if index < len(parents) and parents[index] >= 0 else None
            host = host_in(request) if request and has_hosts else ''
            self.store.items.insert([NewItem(request or b'', host, parent_id=parent)])

    def _restore(self, ids: Ids, item: OldItem, run_key: int | None) -> None:
        store, facts, state = self.store, self.store.facts, _STATES.get(item.state, 'waiting')
        state = 'failed' if state == 'no_row' and item.is_error else state
        error, is_unnamed = self._error_of(item), self.old.record['state']['traits']['match_field']
        values = {
            'state': state,
            'queue': 'retry' if item.state == 'PARKED' else None,
            'error_id': error and insert_error(store.db, store.policy, error, ids.packed, run_key, 0),
            'has_data': not is_unnamed if state == 'unchecked' else item.reason != NO_ROWS.message,
            'failed_attempts': item.tries,
            'row_count': item.rows,
            'is_partial': bool(item.rows) and item.state != 'ISOLATED',
            'run_id': run_key,
            'depth': item.depth,
            'host_partition': item.lane,
        }
        store.update(ids, ', '.join(f'{name} = :{name}' for name in values), **values)
        facts.counts['waiting'] -= len(ids)
        facts.counts[state] = facts.count(state) + len(ids)
        facts.retries += len(ids) * (item.state == 'PARKED')
        facts.listed_items -= len(ids) * (state == 'blank')

    def _error_of(self, item: OldItem) -> Error | None:
        if _STATES.get(item.state) == 'failed':
            run = self.store.attempts.records.get(item.run_id or '')
            kind = 'isolated' if item.state == 'ISOLATED' else _RUN_KINDS.get(item.reason, 'run_failed')
            return Error(kind, (run and run.failure) or 'its runs failed')
        if item.state == 'CUT':
            return Error('cut_off' if item.reason == reasons.PAGE_LIMIT else 'redirected', item.reason)
        if item.state == 'UNCHECKED':
            return Error('unchecked', item.reason)
        if item.state in ('PARKED', 'NO_ROW') or (item.is_error and _STATES.get(item.state) != 'done'):
            return reasons.error_of('gave_up' if item.is_error else 'silent', item.reason)
        return None
