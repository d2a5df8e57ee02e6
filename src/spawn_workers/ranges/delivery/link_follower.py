"""Makes new items of the links in workers' rows."""

import asyncio
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from ...environment import UserFiles
from ...results.done_links import DoneLinks, frontier_links
from ...results.earlier_result import EarlierResult
from ...rows.links import Link, Links, Redirect, read_links
from ...rows.names import FOLLOW_KEY
from ...runner.messages import REDIRECTED_TO
from ...store.on_ranges.ids import Ids
from ...store.records import Item
from ...store.rows import links_in
from ..job import Job
from ..planning.host_partitions import GrowingPartitions
from .receipt_reader import ItemRows, ReceiptReader

LINKS_AT_ONCE = 2000
"""After so many links, the event loop runs other tasks."""


class LinkFollower:
    """Gives links to the store before their pages are finished. A push that is repeated finds them known."""

    def __init__(self, job: Job, files: UserFiles, *, skips_done: bool) -> None:
        self._job, self._store, self._items = job, job.store, job.header.items
        self._files, self._skips_done = files, skips_done
        self._has_begun, self._links_since_yield = False, 0
        self._partitions: GrowingPartitions | None = None

    async def follow(self, rows: Sequence[Links]) -> None:
        """Take the links of some rows, each resolved against the page on which it was found."""
        if self._job.rules.empty_dataset:  # Its workers find their own work.
            return
        for _, (links, *more) in itertools.groupby(rows, lambda links: links[1:]):
            await self._begin()
            entry = self._store.reader.entry(links.item_id)
            page = self._store.reader.name_in(entry.request) if links.is_item_known else links.row_url
            values = [each.value for each in (links, *more)]
            found = ((link, entry.depth + 1) for link in read_links(values, page, self._items.text_field))
            await self._add(found, entry.id if links.is_item_known else None)

    async def follow_receipts(self, reader: ReceiptReader, rows: ItemRows, *, is_replay: bool) -> None:
        """Take the links of rows that have receipts, and record which redirected pages give no rows of their own.

        That record is saved with the push and is not changed by its replay, which must pick the very same rows.
        """
        ids = reader.range.ids
        if not (reader.without_own_rows or any(FOLLOW_KEY in body for _, own in rows for body in own)):
            return
        for receipt, own in rows:
            item, values = receipt.item, links_in(own)
            if isinstance(item, str):
                await self.follow([Links(each, ids[0], is_item_known=False, row_url=item) for each in values])
                continue
            id_ = ids[item]
            if not is_replay and receipt.first >= reader.attempt.rows_read:
                may_be_redirected = any(REDIRECTED_TO.encode() in body for body in own)
                gives_none = may_be_redirected and await self._lacks_own_rows(id_, values, has_rows=receipt.has_rows)
                reader.record_own_rows(id_, gives_none=gives_none)
            await self.follow([Links(each, id_, is_item_known=True) for each in values])

    async def _lacks_own_rows(self, id_: int, values: list[Any], *, has_rows: bool) -> bool:
        """Return whether a page was redirected, and has no rows or only those that another item gives."""
        if self._job.rules.empty_dataset:
            return False
        await self._begin()
        frontier, page = self._store.frontier, Item(id_, self._store.value('request', id_), '', 0, 0)
        first = next(iter(frontier.read(page, values[:1])), None)
        return isinstance(first, Redirect) and (not has_rows or frontier.has_page_elsewhere(page, first.url))

    async def add_frontier_links(self) -> None:
        """Add the links that earlier crawls into the same result file have left in their frontier, in a new job."""
        files, rules = self._files, self._job.rules
        if self._store.facts.count('twin'):  # The core will compare them with the list, which must be loaded.
            await self._begin()
        if files.index and self._skips_done and rules.exactly_once and not (files.is_redo or self._job.is_resumed):
            await self._add(frontier_links(files.index, self._items.text_field, rules.max_depth), None)

    async def _add(self, links: Iterable[tuple[Link, int]], parent_id: int | None) -> None:
        links, facts = iter(links), self._store.facts
        while batch := list(itertools.islice(links, LINKS_AT_ONCE)):
            await self._begin()
            first = facts.next_id
            self._store.frontier.add(batch, parent_id)
            if facts.next_id > first:
                self._choose_partitions(Ids.span(first, facts.next_id))
                self._job.core.wake()
            self._links_since_yield += len(batch)
            if self._links_since_yield >= LINKS_AT_ONCE:
                self._links_since_yield = 0
                await asyncio.sleep(0)

    def _choose_partitions(self, ids: Ids) -> None:
        if partitions := self._partitions:
            chosen = Ids.group((id_, partitions.add(host)) for id_, host in self._store.select('id, host', among=ids))
            for partition, same in chosen.items():
                self._store.update(same, 'host_partition = :partition', partition=partition)
                self._job.core.policies.hosts.add_to_partition(same, partition)

    async def _begin(self) -> None:
        """Read the whole list, when this process meets its first link."""
        if self._has_begun:
            return
        store, rules, output = self._store, self._job.rules, self._job.header.output
        await self._job.settle_count()
        await self._job.items.fill()
        if rules.partition_count:
            self._partitions = GrowingPartitions(rules.partition_count, rules.max_workers_per_host or 1)
            for id_, host in store.select('id, host', among=Ids.span(0, store.facts.next_id)):
                self._partitions.add(host, self._job.core.policies.hosts.partition_of(id_))
        if self._skips_done or self._files.index:
            earlier = EarlierResult(self._files, store.policy.required_fields, self._job.api)
            done = DoneLinks(earlier, store.facts.done_field, is_plain=bool(self._items.text_field))
            await done.load(output.dataset_id, output.rows_before)
            store.frontier.is_done_earlier, store.frontier.is_run_again = done.has, done.has_lost
        store.frontier.list_has_links = self._files.is_redo and bool(store.policy.allowed_hosts)
        self._has_begun = True
