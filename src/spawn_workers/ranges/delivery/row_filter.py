"""Picks the rows of a run that go to the output, and gives them to the store's sorter with their items."""

import itertools
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from ...apify_api.bodies import parse_object
from ...apify_api.runs import Json
from ...rows.index import PADDING, ItemIndex
from ...rows.links import Links
from ...rows.match_field import SAMPLE_ROWS
from ...rows.names import FOLLOW, data_of, has_fields, has_no_data, is_error_row, lacking_field, name_at
from ...store.on_ranges.attempts import AttemptRecord
from ...store.on_ranges.range_store import RangeStore
from ...store.rows import SortedRows, rows_with_links
from ..core.evidence import Receipts
from ..core.work import Delivery
from ..header import Output
from .output_index import OutputIndex, address_of
from .receipt_reader import ItemRows, ReceiptReader
from .row_count import RowCount, RowMatch


@dataclass
class Batch(SortedRows):
    """The result of filtering some rows of a run."""

    read: int = 0
    links: list[Links] = field(default_factory=list)
    repeats: int = 0
    """How many rows were kept although they repeat another."""
    repeated_pages: int = 0
    """How many pages were redirected to one whose rows another item gives."""
    receipts: Receipts | None = None
    """What their receipts say, if the run gives any."""


@dataclass
class Selection:
    """Decides which rows of one delivery go to the output."""

    delivery: Delivery
    count: RowCount
    store: RangeStore
    totals: Sequence[int] = ()
    """How many rows name each item in all, where items with one name must share them out."""
    repeats: Container[int] = ()
    """The numbers of the rows that another run of their item has put in the output."""

    def __post_init__(self) -> None:
        self.is_rerun = self.store.history(self.delivery.ids).was_run
        self._delivered = self.store.row_counts(self.delivery.ids)

    def wants(self, number: int, row: Json, hit: RowMatch | None) -> bool:
        """Return False for an error row, a padding item's row, a repeat, or a row that must stay held."""
        delivery = self.delivery
        if not hit:  # A row that lacks a required field is set aside, which a `partial` delivery leaves to the flush.
            is_rejected = delivery.stage == 'flushing' and lacking_field(row, self.count.required)
            return delivery.stage == 'whole' or bool(is_rejected)
        if hit.match.positions[0] == PADDING or is_error_row(row) or number in self.repeats:
            return False
        return delivery.stage == 'whole' or delivery.ids[hit.match.positions[0]] in delivery.wanted

    def is_continued(self, hit: RowMatch | None) -> bool:
        """Return whether the output has earlier rows of a row's item."""
        return bool(hit and self._delivered[self.delivery.ids[hit.match.positions[0]]])

    def owners(self, hit: RowMatch) -> list[int]:
        """Return the items to which a row belongs.

        Where items have one name, a worker that ran each of them gives each its share of the rows. One that merged
        them, as a crawler does, gives rows that belong to all.
        """
        positions, pages = hit.match.positions, self.delivery.totals.pages
        share, rest = divmod(self.totals[positions[0]] if self.totals else 0, len(positions))
        has_merged = rest or not share or (pages is not None and pages < len(self.delivery.ids))
        return positions if has_merged else [positions[hit.number // share]]


class RowFilter:
    """Filters rows for the output. Every batch that it returns must be pushed, since it counts as delivered."""

    def __init__(self, output: Output, store: RangeStore) -> None:
        self._output, self._sorter, policy = output, store.sorter, store.policy
        self._attaches, self._is_unique = bool(policy.attach_item_as), bool(policy.unique_by)
        self._facts, self._required = store.facts, policy.required_fields or ()
        self.index, self._earlier_jobs = OutputIndex(), OutputIndex()
        self._done_field = ''
        """The field that `_earlier_jobs` indexes, once that has any rows."""

    @property
    def needs_items(self) -> bool:
        return self._attaches or bool(self._done_field)

    def pick(self, bodies: list[bytes], run: AttemptRecord, selection: Selection | None) -> Batch:
        """Return what goes to the output of a run's next rows. Without a selection, they are not matched."""
        batch = Batch(read=len(bodies))
        if selection:
            for first in range(0, len(bodies), SAMPLE_ROWS):
                self._pick_by_items(bodies[first : first + SAMPLE_ROWS], run, selection, batch)
        elif self._sorter.keeps_unchanged(bodies):
            batch.results = bodies
        else:
            batch.links = [_unmatched_links(row, run, None) for row in rows_with_links(bodies)]
            self._sorter.sort(bodies, batch, None)
        if not self._is_unique:
            batch.repeats = max(batch.repeats, len(batch.results) - len(set(batch.results)))
        return batch

    def pick_by_receipts(self, rows: ItemRows, reader: ReceiptReader, items: ItemIndex | None) -> Batch:
        """Return what goes to the output of rows that have a receipt. `items` are the run's, if `needs_items`."""
        batch, bodies = Batch(), [body for _, own in rows for body in own]
        may_leave_out = items or reader.without_own_rows or any(isinstance(each.item, str) for each, _ in rows)
        if not may_leave_out and self._sorter.keeps_unchanged(bodies):
            return Batch(bodies)
        for receipt, own in rows:
            item = receipt.item
            if isinstance(item, str):
                if self._is_from_another_run(item, reader.attempt.record_id):
                    continue
            elif receipt.has_rows and reader.range.ids[item] in reader.without_own_rows:
                batch.duplicates += sum(data_of(body) is not None for body in own)
                batch.repeated_pages += receipt.first >= reader.attempt.rows_read
                continue
            results = [body for body in own if not (b'"#error"' in body and is_error_row(parse_object(body)))]
            if items and self._done_field:
                new = [body for body in results if not self._is_from_earlier_job(parse_object(body), items)]
                batch.duplicates, results = batch.duplicates + len(results) - len(new), new
            request = items.body(item) if items and self._attaches and isinstance(item, int) else None
            self._sorter.sort(results, batch, request)
        return batch

    def add_earlier_job(self, rows: list[Json], start: int) -> None:
        """Remember the addresses of rows that the output had before the job, for `skipDone`."""
        self._done_field = field = self._facts.done_field or ''
        results = (row for row in rows if not is_error_row(row) and has_fields(row, self._required))
        self._earlier_jobs.add_earlier((hash(name) for row in results if (name := name_at(row, field))), start)

    def _is_from_earlier_job(self, row: Json, items: ItemIndex) -> bool:
        """Return whether a result names no item, and the output had its address before the job.

        After a redirect, `skipDone` cannot tell that such a row's item is done, so every job runs it again.
        """
        address = self._done_field and name_at(row, self._done_field)
        if not (address and self._earlier_jobs.has(hash(address), self._output.rows_before)):
            return False
        return not (is_error_row(row) or lacking_field(row, self._required) or items.find([address])[0])

    def _is_from_another_run(self, address: str, run_id: str) -> bool:
        [earlier] = self.index.add_addresses([address], self._output.length, run_id)
        return bool(earlier and earlier.run_id not in (None, run_id))

    def _pick_by_items(self, bodies: list[bytes], run: AttemptRecord, selection: Selection, batch: Batch) -> None:
        count, run_id, rows = selection.count, selection.delivery.run_id, list(map(parse_object, bodies))
        field, numbers = count.field, itertools.count(count.rows_taken)
        wanted = [
            (body, row, hit)
            for body, row, hit, number in zip(bodies, rows, count.take(rows), numbers, strict=False)
            if selection.wants(number, row, hit)
        ]
        batch.links += [
            Links(row[FOLLOW], selection.delivery.ids[hit.match.positions[0]], is_item_known=True)
            if hit
            else _unmatched_links(row, run, field)
            for _, row, hit in wanted
            if FOLLOW in row
        ]
        addresses = [self._address(row, hit, count) for _, row, hit in wanted]
        first_offset, kept = self._output.first_rows.get(run_id, self._output.length), list[bytes]()
        for (body, row, hit), earlier in zip(
            wanted, self.index.add_addresses(addresses, self._output.length, run_id), strict=True
        ):
            if not hit and self._is_from_earlier_job(row, count.index):
                batch.duplicates += 1
                continue
            if earlier and not selection.is_continued(hit):
                is_older = earlier.offset < first_offset
                if is_older and field and selection.is_rerun and not (hit and hit.match.is_exact):
                    continue
                is_repeat = is_older or earlier.run_id not in (None, run_id)
                batch.repeats += is_repeat and not (self._is_unique or (hit and self._attaches))
            if not self._attaches:
                kept.append(body)
                continue
            for request in map(count.index.body, selection.owners(hit)) if hit else [None]:
                self._sorter.sort([body], batch, request)
        self._sorter.sort(kept, batch, None)

    def _address(self, row: Json, hit: RowMatch | None, count: RowCount) -> str | None:
        """Return a result's key in the index. With `uniqueBy`, only rows that a retry could bring again need one."""
        is_no_result = has_no_data(row) or lacking_field(row, count.required)
        is_checked_by_sorter = self._is_unique and hit and hit.match.is_exact
        return None if is_no_result or is_checked_by_sorter else address_of(row, count.field)


def _unmatched_links(row: Json, run: AttemptRecord, field: str | None) -> Links:
    """Return the links of a row that names no item. In a run of one item, they are that item's all the same."""
    return Links(row[FOLLOW], run.position, is_item_known=run.limit == 1, row_url=name_at(row, field or 'url'))
