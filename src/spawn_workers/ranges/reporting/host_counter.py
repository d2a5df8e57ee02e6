"""Counts each host's items, and how many of them are missing."""

import heapq
import re
from array import array
from collections import Counter, defaultdict

from ...reports.records import HostCount, HostTable
from ...reports.sentences import HOSTS_SHOWN_MAX, NOT_DONE, SHORT_LIST_ITEMS
from ...runner.host_names import host_of
from ...scratch import ScratchDatabase
from ...store.ids import Ids
from ..handover import Handover
from ..job_list import JobList
from .causes import cause_key
from .snapshot import Snapshot

HOST_CHARS_MAX = 253
ITEMS_PER_REFRESH = 100_000
"""While the job runs, so many items are counted at a time."""
NO_HOST = 0

_LEADING_URL = re.compile(rb'\{"url": ?"(https?://[\w.:-]+)[/"]')
"""Most items begin like this, and need not be parsed."""


class HostCounter:
    """Reads each item once. It keeps four bytes for an item and four for a host, and the hosts' names on disk."""

    def __init__(self, job_list: JobList, handover: Handover) -> None:
        self._job_list, self._handover = job_list, handover
        self._names = ScratchDatabase('CREATE TABLE hosts (number INTEGER PRIMARY KEY, name TEXT UNIQUE)')
        self._host_numbers = array('I')
        """By item id."""
        self._item_counts = array('I', [0])
        """By host number."""
        self.latest = HostTable()

    async def refresh(self, snapshot: Snapshot, *, is_final: bool) -> None:
        """Count the items that are new since the last call, and make the table anew."""
        if self._handover.has_plain_items or snapshot.rules.empty_dataset:
            return
        total, counted = snapshot.state.total_within_limits, len(self._host_numbers)
        has_trouble = snapshot.slowed_hosts or any(
            cause_key(snapshot, entry) for entry in snapshot.state.ledger.all_entries()
        )
        if not (counted or has_trouble or total <= SHORT_LIST_ITEMS):
            return
        if snapshot.is_cut_short and total > SHORT_LIST_ITEMS:  # There is no time, and the last table is out of date.
            self.latest = HostTable()
            return
        if not snapshot.is_cut_short:
            await self._count(Ids.span(counted, total if is_final else min(total, counted + ITEMS_PER_REFRESH)))
        self.latest = self._table(snapshot)

    async def _count(self, ids: Ids) -> None:
        async for page in self._job_list.pages(ids):
            hosts = [self._host_of(row) for row in page]
            numbers = {host: self._number(host) for host in dict.fromkeys(hosts)}
            for host in hosts:
                self._host_numbers.append(numbers[host])
                self._item_counts[numbers[host]] += 1

    def _host_of(self, row: bytes) -> str:
        url = found[1].decode() if (found := _LEADING_URL.match(row)) else self._handover.name(row)
        return host_of(url or '')[:HOST_CHARS_MAX].encode(errors='replace').decode()

    def _number(self, host: str) -> int:
        """Return a host's number, and give it one if it is new."""
        if (number := self._find(host)) or not host:
            return number
        number = len(self._item_counts)
        self._names.execute('INSERT INTO hosts VALUES (?, ?)', [number, host])
        self._item_counts.append(0)
        return number

    def _find(self, host: str) -> int:
        found = self._names.execute('SELECT number FROM hosts WHERE name = ?', [host]).fetchone()
        return found[0] if found else NO_HOST

    def _table(self, snapshot: Snapshot) -> HostTable:
        items, by_cause = self._item_counts, self._missing_by_cause(snapshot)
        missing = array('I', [0]) * len(items)
        for ids in by_cause.values():
            for id_ in ids:
                missing[self._host_numbers[id_]] += 1
        slowed, numbers = set(map(self._find, snapshot.slowed_hosts)), range(NO_HOST + 1, len(items))
        shown = heapq.nlargest(HOSTS_SHOWN_MAX, numbers, key=lambda at: (missing[at], at in slowed, items[at]))
        causes = {number: Counter[str]() for number in shown}
        for cause, ids in by_cause.items():
            for number in filter(causes.__contains__, map(self._host_numbers.__getitem__, ids)):
                causes[number][cause] += 1
        rows = [
            HostCount(
                host=self._names.execute('SELECT name FROM hosts WHERE number = ?', [number]).fetchone()[0],
                items=items[number],
                missing=missing[number],
                main_cause=max(causes[number], key=causes[number].__getitem__, default=None),
                is_slowed=number in slowed,
            )
            for number in shown
        ]
        return HostTable(
            rows,
            left_out=len(numbers) - len(rows),
            missing_left_out=sum(missing) - missing[NO_HOST] - sum(row.missing for row in rows),
            most_items=max(items[NO_HOST + 1 :], default=0),
            items_not_counted=max(0, snapshot.state.total_within_limits - len(self._host_numbers)),
        )

    def _missing_by_cause(self, snapshot: Snapshot) -> dict[str, 'array[int]']:
        """Return the ids of the missing items among those that are counted."""
        ledger, causes = snapshot.state.ledger, {}
        for entry in ledger.all_entries():
            if key := cause_key(snapshot, entry):
                causes[entry] = key.reason
            elif snapshot.state.stop and entry.standing == 'open':
                causes[entry] = NOT_DONE
        found = defaultdict[str, 'array[int]'](lambda: array('I'))
        for id_ in ledger.find(*{entry.state for entry in causes}):
            if id_ < len(self._host_numbers) and (cause := causes.get(ledger[id_])) is not None:
                found[cause].append(id_)
        return found
