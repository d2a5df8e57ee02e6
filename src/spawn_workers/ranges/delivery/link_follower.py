"""Makes new items of the links in workers' rows, exactly once."""

import asyncio
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...apify_api import datasets
from ...apify_api.bodies import item_to_json, parse_object
from ...apify_api.runs import Json
from ...environment import JobEnvironment
from ...results.done_links import DoneLinks, open_links
from ...results.earlier_result import EarlierResult
from ...rows.links import Links, read_links
from ...settings import Settings
from ...sources import Deduplicator, SkippedRow
from ...store.ids import Ids
from ..checkpoint.checkpoint import Checkpoint
from ..checkpoint.format import FoundItems
from ..checkpoint.journal import PACKED_MAX, FoundEntry, pack
from ..core.events import FoundGroup, ItemsFound
from ..dispatcher import Dispatcher
from ..handover import Handover
from ..job_list import JobList
from ..list_count import settle_count
from ..planning.lanes import GrowingLanes
from ..planning.listing import note_skipped

LINKS_AT_ONCE = 2000
"""After so many links, other tasks get a turn."""


class _Link(NamedTuple):
    item: Json | SkippedRow
    depth: int
    parent_id: int
    """-1 if it is unknown."""


class _NewItem(NamedTuple):
    lane: int
    depth: int
    parent_id: int
    body: bytes


@dataclass
class Findings:
    """What is new in the links of one push."""

    items: list[_NewItem] = field(default_factory=list)
    bad_links: list[SkippedRow] = field(default_factory=list)
    done_links: int = 0
    """How many an earlier job has done."""


class LinkFollower:
    """Appends new links to a dataset of their own, as part of the push that delivers their rows.

    A process that repeats a push finds the same new links in it, since it compares them only with committed items.
    """

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        env: JobEnvironment,
        settings: Settings,
        checkpoint: Checkpoint,
        core: Dispatcher,
        job_list: JobList,
        handover: Handover,
    ) -> None:
        self._env, self._api, self._settings, self._checkpoint = env, env.api, settings, checkpoint
        self._items, self._core, self._job_list, self._handover = checkpoint.header.items, core, job_list, handover
        self._seen: Deduplicator | None = None
        self._lanes: GrowingLanes | None = None
        self._done: DoneLinks | None = None

    async def find_new(self, rows: Sequence[Links]) -> Findings:
        """Return what is new among some links. It counts as seen from now on, so it must be committed."""
        if not rows:
            return Findings()
        ids = Ids.of(sorted({links.item_id for links in rows if links.is_item_known}))
        pages = {id_: self._handover.name(row) async for id_, row in self._job_list.rows(ids)}
        return await self._keep_new(self._read(rows, pages))

    async def take_up_open_links(self) -> None:
        """Add the links that earlier crawls into the same result file have left open. A new job does that first."""
        notes, max_depth = self._env.files.notes, self._core.rules.max_depth
        if not (notes and self._settings.skip_done and self._core.rules.exactly_once) or self._env.files.is_redo:
            return
        links = (_Link(item, depth, -1) for item, depth in open_links(notes, self._items.text_field, max_depth))
        while page := list(itertools.islice(links, PACKED_MAX)):
            findings = await self._keep_new(page)
            await self.store(findings, in_doubt=False)
            self.commit(findings)

    async def _keep_new(self, links: Iterable[_Link]) -> Findings:
        findings = Findings()
        seen = self._seen = self._seen or await self._load()
        for count, (link, depth, parent_id) in enumerate(links, 1):
            if not count % LINKS_AT_ONCE:
                await asyncio.sleep(0)
            if isinstance(link, SkippedRow):
                if seen.is_new(_bad_link_key(link.text)):
                    findings.bad_links.append(link)
            elif not seen.is_new(request := self._as_request(link)):
                continue
            elif self._done and self._done.has(request):
                findings.done_links += 1
            else:
                lane = self._lanes.add(link['url']) if self._lanes else 0
                findings.items.append(_NewItem(lane, depth, parent_id, item_to_json(link)))
        findings.items.sort(key=lambda item: item.lane)
        assert self._items.found
        if findings.items and not self._items.found.dataset_id:
            self._items.found.dataset_id = await self._api.create_dataset()
        return findings

    async def store(self, findings: Findings, *, in_doubt: bool) -> None:
        """Append the new items to their dataset. With `in_doubt`, an earlier process may have done so."""
        if not ((found := self._items.found) and found.dataset_id):
            return
        state, bodies = self._core.state, [item.body for item in findings.items]
        before = state.total - found.first_id
        length = await datasets.append(self._api, found.dataset_id, before, bodies, in_doubt=in_doubt)
        if surplus := length - before - len(bodies):  # They came from a run whose dataset has since been deleted.
            findings.items += [_NewItem(0, max(1, state.ledger[state.total - 1].depth), -1, b'')] * surplus
            self._seen = None

    def commit(self, findings: Findings) -> None:
        """Enter stored items in the ledger. This must happen in the same step that settles their pages."""
        history, items = self._checkpoint.history, findings.items
        for link in findings.bad_links:
            note_skipped(self._api, history, link)
        self._items.items_skipped += findings.done_links
        for first in range(0, len(items), PACKED_MAX):
            parents = pack([item.parent_id for item in items[first : first + PACKED_MAX]])
            history.note(FoundEntry(first=self._core.state.total + first, parents=parents))
        if items:
            groups = itertools.groupby(items, key=lambda item: (item.lane, item.depth))
            self._core.tell(
                ItemsFound(tuple(FoundGroup(lane, depth, len(list(group))) for (lane, depth), group in groups))
            )

    async def _load(self) -> Deduplicator:
        """Read every item so far, when this process meets its first link."""
        items, core, seen = self._items, self._core, Deduplicator()
        await settle_count(self._api, items, core)
        total, rules = core.state.total, core.rules
        items.found = items.found or FoundItems(first_id=total, first_number=items.given_size(total))
        self._lanes = GrowingLanes(rules.lane_count, rules.max_workers_per_host or 1) if rules.lane_count else None
        async for id_, row in self._job_list.rows(Ids.span(0, total)):
            name = self._handover.name(row) or ''
            seen.is_new(self._as_request(parse_object(row) | {items.text_field or 'url': name}))
            if self._lanes:
                self._lanes.add(name, core.scheduler.lane_of(id_))
        for skipped in self._checkpoint.history.skipped.values():
            if not skipped.line:
                seen.is_new(_bad_link_key(skipped.text))
        if self._settings.skip_done or self._env.files.notes:
            earlier = await asyncio.to_thread(EarlierResult, self._env.files, self._settings, self._api)
            self._done = DoneLinks(earlier, items.done_field, is_plain=bool(items.text_field))
            await self._done.load(self._checkpoint.output.dataset_id, self._checkpoint.output.rows_before)
        return seen

    def _read(self, rows: Sequence[Links], pages: dict[int, str | None]) -> Iterator[_Link]:
        """Yield each link as an item, resolved against the page on which it was found."""
        for links in rows:
            page, parent_id = (pages[links.item_id], links.item_id) if links.is_item_known else (links.row_url, -1)
            depth = self._core.state.ledger[links.item_id].depth + 1
            for item in read_links(links.value, page, self._items.text_field):
                yield _Link(item, depth, parent_id)

    def _as_request(self, item: Json) -> Json:
        """Return an item in the form that `Deduplicator` knows, whatever field the list has its text in."""
        return {'text': item[self._items.text_field]} if self._items.text_field else item


def _bad_link_key(text: str) -> Json:
    """Return the form in which `Deduplicator` remembers a link that is no URL, so that it is listed only once."""
    return {'uniqueKey': ['bad link', text]}
