"""Reads a job from its folder without changing it, and finds items in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...apify_api.bodies import parse_object
from ...environment import console_link
from ...errors import DamagedCheckpointError, JobError
from ...job_folder import JobFolder
from ...ranges.checkpoint import checkpoint as checkpoints
from ...ranges.checkpoint.checkpoint import Checkpoint
from ...ranges.checkpoint.journal import Entry, ItemsEntry, OriginsEntry, unpack, unpack_ids
from ...ranges.job_list import deal_of
from ...text import short_path
from ...upgrade.item_names import ItemNames, Source
from .search import Query


@dataclass(frozen=True)
class Match:
    """An entry of the list, or a link, that has the name that was asked for."""

    name: str
    id: int | None
    """None if the job skipped it, as a duplicate or as done earlier."""
    number: int
    """Its place in the user's list, from 0. Links are numbered after the list."""
    line: int | None


class StoredJob:
    """A job as it was last saved."""

    def __init__(self, folder: JobFolder, checkpoint: Checkpoint, journal: list[Entry]) -> None:
        self.folder, self.checkpoint, self._journal = folder, checkpoint, journal
        self.is_running = folder.is_locked()
        self._items, self._deal = checkpoint.header.items, deal_of(checkpoint.header.items)
        self._list_source: Source = 'list' if ItemNames(folder, 'list').exists() else 'dataset'

    @classmethod
    async def open(cls, path: Path) -> Self:
        folder, journal = _job_folder(path), list[Entry]()
        try:
            checkpoint = await checkpoints.load(folder, on_entry=journal.append)
        except DamagedCheckpointError:
            raise JobError(f'The checkpoint in {path} is damaged, so it tells nothing of any item.') from None
        if not checkpoint:
            raise JobError(f'{path} has no items: its job has not read its list yet, or it is a dry run or a `call`.')
        return cls(folder, checkpoint, journal)

    @property
    def has_whole_list(self) -> bool:
        """Whether the folder also names the items that the job skipped."""
        return self._list_source == 'list'

    def count_unnamed(self) -> int:
        """Return how many of the job's items have no name in the folder."""
        if self._items.is_empty:
            return 0
        total = self.checkpoint.state.total
        listed = self._items.found.first_id if self._items.found else total
        unnamed_listed = 0 if self.has_whole_list else listed - ItemNames(self.folder, 'dataset').count()
        return max(0, unnamed_listed) + max(0, total - listed - ItemNames(self.folder, 'links').count())

    def find(self, query: Query, most: int) -> tuple[list[Match], int]:
        """Return the first few of the items that match best, and how many do."""
        candidates = [
            ((source, page.first + place, page.lines[place]), page.names[place])
            for source in (self._list_source, 'links')
            for page in ItemNames(self.folder, source).pages()
            for place in query.places_in(page.names)
        ]
        if not (best := query.best_matches(candidates)) and self.count_unnamed():
            best = query.best_matches((('list', number, line), name) for number, line, name in self._failures())
        return [self._match(name, *where) for where, name in best[:most]], len(best)

    def name_of(self, id_: int) -> str | None:
        if (found := self._items.found) and id_ >= found.first_id:
            return ItemNames(self.folder, 'links').name_at(id_ - found.first_id)
        index = self._deal.index(id_)
        if self.has_whole_list:
            return ItemNames(self.folder, 'list').name_at(self.checkpoint.history.origin(index)[0])
        return ItemNames(self.folder, 'dataset').name_at(id_ if self._is_dataset_dealt else index)

    def changes_of(self, id_: int) -> list[dict[str, object]]:
        """Return each change of an item's entry in the ledger, oldest first."""
        return [each.values for each in self._journal if isinstance(each, ItemsEntry) and id_ in unpack_ids(each.ids)]

    def log_of(self, run_id: str) -> str:
        """Return the path of a local run's log, or the link to a run on Apify."""
        platform = self.folder.path / 'platform'
        return short_path(platform / 'logs' / f'{run_id}.log') if platform.exists() else console_link(run_id)

    @property
    def _is_dataset_dealt(self) -> bool:
        return self._items.dealt_dataset_id == self._items.dataset_id

    def _match(self, name: str, source: str, position: int, line: int) -> Match:
        if source == 'links' and (found := self._items.found):
            return Match(name, found.first_id + position, found.first_number + position, None)
        if source == 'dataset':
            id_ = position if self._is_dataset_dealt else self._deal.id_of(position)
            return Match(name, id_, *self.checkpoint.history.origin(self._deal.index(id_)))
        return Match(name, self._id_of_number(position), position, line or None)

    def _id_of_number(self, number: int) -> int | None:
        """Return the id of the item at a place in the user's list, or None if the job skipped it."""
        if (found := self._items.found) and number >= found.first_number:
            return found.first_id + number - found.first_number
        origins = [each for each in self._journal if isinstance(each, OriginsEntry)]
        if not origins:  # The job uses the user's dataset as it is, or has skipped every item.
            return self._deal.id_of(number) if number < self.checkpoint.state.list_size else None
        for entry in origins:
            if number in (numbers := unpack(entry.numbers)):
                return self._deal.id_of(entry.first + numbers.index(number))
        return None

    def _failures(self) -> list[tuple[int, int, str]]:
        """Return the number, line and name of the items in `FAILURES`, which older versions wrote too."""
        path = self.folder.file('FAILURES')
        record = parse_object(path.read_bytes()) if path.exists() else {}
        named = [
            (each['number'], each.get('line') or 0, each['url'])
            for each in record.get('itemsWithoutRows', [])
            if 'number' in each
        ]
        for each in record.get('ranges', []):
            for place, name in enumerate(each.get('urls', [])):
                named.append((each['offset'] + place, 0 if place else each.get('line') or 0, name))
        return named


def _job_folder(path: Path) -> JobFolder:
    if (folder := JobFolder(path.absolute())).state.is_dir():
        return folder
    jobs = JobFolder.all_in(path) or JobFolder.all_in(path.absolute().parent)
    hint = f'The latest is {short_path(jobs[-1].path)}' if jobs else 'Those are in storage/spawn-workers/.'
    raise JobError(f"{path} is not a job's folder. {hint}")
