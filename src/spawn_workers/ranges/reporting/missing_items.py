"""Reads what the reports need of the missing items, and copies those to datasets that can be a job's input."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from ...apify_api import datasets
from ...apify_api.client import Api
from ...reports.records import HostTable
from ...reports.sentences import CAUSES_MAX, EXAMPLES_MAX, MISSING_NAMED_MAX, SHORT_LIST_ITEMS
from ...store.ids import Ids
from ...store.queries import Entry
from ..checkpoint import Checkpoint
from ..job_list import JobList
from .failures import failed_attempts
from .snapshot import Snapshot

HOSTS_READ_AT_ONCE = 100_000
"""While the job runs, the hosts of so many more items are read for each page."""


class MissingItems:
    """The store has an item's name and host only once they have been read from the list's dataset."""

    def __init__(self, api: Api, checkpoint: Checkpoint, job_list: JobList) -> None:
        self._api, self._header, self._store, self._job_list = api, checkpoint.header, checkpoint.store, job_list
        self.hosts = HostTable()
        self._hosts_read = 0

    async def read_names(self, snapshot: Snapshot) -> None:
        reader, counts = self._store.reader, snapshot.missing.counts[:CAUSES_MAX]
        examples = (reader.entries_with_errors(EXAMPLES_MAX, each.cause) for each in counts)
        entries = itertools.chain(reader.entries_with_errors(MISSING_NAMED_MAX if counts else 0), *examples)
        ids = {entry.id for entry in entries}.union(*(failed.named for failed in failed_attempts(snapshot)))
        await self._job_list.fill(Ids.of(sorted(ids)))

    async def count_hosts(self, snapshot: Snapshot, *, is_final: bool) -> None:
        """Make the table of hosts anew. A long list gets one only once something has gone wrong."""
        size, is_short = self._store.facts.list_size, self._store.facts.total <= SHORT_LIST_ITEMS
        has_trouble = snapshot.missing.counts or self._store.reader.has_slowed_hosts()
        if self._header.items.text_field or self._header.items.is_empty:
            return
        if not (is_short or (has_trouble and not snapshot.is_cut_short)):
            self.hosts = HostTable()
            return
        if not snapshot.is_cut_short:
            stop = size if is_final else min(size, self._hosts_read + HOSTS_READ_AT_ONCE)
            await self._job_list.read_hosts(Ids.span(self._hosts_read, stop))
            self._hosts_read = stop
        hosts = snapshot.missing.hosts(is_stopped=bool(snapshot.state.stop))
        self.hosts = replace(hosts, items_not_counted=size - self._hosts_read)

    async def copy(self, *, requires_rows: bool) -> None:
        """Copy the items that have failed or were not run, and those that gave no row, to a dataset each."""
        header = self._header
        if not header.items.is_empty:
            await self._job_list.fill(self._store.in_states('waiting', 'running', 'failed', 'no_row'))
            header.failed_items_dataset_id = await self._copy(
                lambda each: each.is_failed_or_open(requires_rows=requires_rows)
            )
            header.empty_items_dataset_id = await self._copy(lambda each: each.is_without_rows)

    async def _copy(self, is_wanted: Callable[[Entry], bool]) -> str | None:
        entries = filter(is_wanted, self._store.reader.missing_entries())
        if not (first := next(entries, None)):
            return None
        writer = datasets.Writer(self._api, await self._api.create_dataset())
        await writer.add(entry.with_reason() for entry in itertools.chain([first], entries))
        await writer.flush()
        return writer.dataset_id
