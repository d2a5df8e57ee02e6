"""Reads what the reports need of the missing items, and copies those to datasets that can be a job's input."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from ...apify_api import datasets
from ...apify_api.bodies import parse_object, to_json
from ...apify_api.runs import Json
from ...reports.masking import mask_text
from ...reports.missing import CAUSES_MAX, EXAMPLES_MAX, MISSING_NAMED_MAX, NOT_DONE, SHORT_LIST_ITEMS, Missing
from ...reports.records import HostTable
from ...sources.rows import DELIVERED_FIELD
from ...store.on_ranges.ids import Ids
from ...store.queries import Entry
from ..job import Job
from .view import RangeView

HOSTS_READ_AT_ONCE = 100_000
"""While the job runs, each write of the page reads the hosts of this many more items."""
_STATUSES = {'failed': 'failed', 'no_row': 'no row'}


class MissingItems:
    """Reads the names and hosts of items from the list's dataset, since the store has them only after that."""

    def __init__(self, job: Job) -> None:
        self._api, self._header, self._store, self._job_list = job.api, job.header, job.store, job.items
        self.hosts = HostTable()
        self._hosts_read = 0

    async def read_names(self, view: RangeView) -> None:
        reader, counts = self._store.reader, view.missing.counts[:CAUSES_MAX]
        examples = (reader.entries_with_errors(EXAMPLES_MAX, each.cause) for each in counts)
        entries = itertools.chain(reader.entries_with_errors(MISSING_NAMED_MAX if counts else 0), *examples)
        ids = {entry.id for entry in entries}.union(*(failed.named for failed in view.failed_attempts))
        await self._job_list.fill(Ids.of(sorted(ids)))

    async def count_hosts(self, view: RangeView) -> None:
        """Rebuild the table of hosts. That reads the whole list, so a long list gets one only after a failure."""
        size, is_short = self._store.facts.list_size, self._store.facts.total <= SHORT_LIST_ITEMS
        has_problems = view.missing.counts or self._store.reader.has_slowed_hosts()
        if self._header.items.text_field or self._header.items.is_empty:
            return
        if not (is_short or (has_problems and not view.job.is_cut_short)):
            self.hosts = HostTable()
            return
        if not view.job.is_cut_short:
            stop = size if view.is_final else min(size, self._hosts_read + HOSTS_READ_AT_ONCE)
            await self._job_list.read_hosts(Ids.span(self._hosts_read, stop))
            self._hosts_read = stop
        hosts = view.missing.hosts(is_stopped=bool(view.stop))
        self.hosts = replace(hosts, items_not_counted=size - self._hosts_read)

    async def copy(self, *, requires_rows: bool) -> None:
        """Copy the failed or unfinished items, and those without rows, to a dataset each: unmasked, for a redo."""
        header = self._header
        if not header.items.is_empty:
            await self._job_list.fill(self._store.in_states('waiting', 'running', 'failed', 'no_row'))
            header.failed_items_dataset_id = await self._copy(
                lambda each: each.is_failed_or_unfinished(requires_rows=requires_rows)
            )
            header.empty_items_dataset_id = await self._copy(lambda each: each.is_without_rows)

    def table_rows(self) -> Iterator[Json]:
        """Yield each missing item with its error, for a person to read. Call `copy` first, which reads the items."""
        reader = self._store.reader
        missing = Missing(reader, self._api.redact)
        for entry in () if self._header.items.is_empty else reader.missing_entries():
            yield {
                'item': missing.name(entry),
                'status': _STATUSES.get(entry.state, 'not finished'),
                'error': mask_text(entry.error.reason) if entry.error else NOT_DONE,
                'line': entry.line or None,
            }

    async def _copy(self, is_wanted: Callable[[Entry], bool]) -> str | None:
        bodies = self._bodies(is_wanted)
        if not (first := next(bodies, None)):
            return None
        writer = datasets.Writer(self._api, await self._api.create_dataset())
        await writer.add(itertools.chain([first], bodies))
        await writer.flush()
        return writer.dataset_id

    def _bodies(self, is_wanted: Callable[[Entry], bool]) -> Iterator[bytes]:
        """Yield the items that have rows in the output first, since a redo looks only at the start of its list."""
        reader, output_id = self._store.reader, self._header.output.dataset_id
        with_rows = reader.rows_of_failed_items()
        for entry in filter(is_wanted, map(reader.entry, with_rows)):
            delivered = {'datasetId': output_id, 'count': with_rows[entry.id]}
            yield to_json(parse_object(entry.with_reason()) | {DELIVERED_FIELD: delivered})
        yield from (
            each.with_reason() for each in reader.missing_entries() if is_wanted(each) and each.id not in with_rows
        )
