"""Picks the rows of a run that go to the output, and attaches their items."""

import itertools
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from ...apify_api.bodies import parse_object
from ...apify_api.runs import Json
from ...rows.index import PADDING, ItemIndex
from ...rows.links import Links
from ...rows.match_field import SAMPLE_ROWS
from ...rows.names import FOLLOW, FOLLOW_KEY, data_of, has_no_data, is_error_row, lacking_field, name_at
from ...store.attempts import AttemptRecord
from ...store.ids import Ids
from ...store.range_store import RangeStore
from ...store.rows import attach_item
from ..core.evidence import Receipts
from ..core.state import Delivery
from ..header import Output
from .output_index import OutputIndex, address_of
from .receipt_reader import ItemRows
from .row_count import RowCount, RowMatch

Pair = tuple[bytes, Json]
"""A row as the worker wrote it, and parsed."""


@dataclass
class Batch:
    """The result of filtering some rows of a run."""

    read: int = 0
    rows: list[bytes] = field(default_factory=list)
    rejected: list[bytes] = field(default_factory=list)
    """The rows that `requiredFields` has set aside."""
    links: list[Links] = field(default_factory=list)
    duplicates: int = 0
    """How many rows `uniqueBy` has left out."""
    repeats: int = 0
    """How many rows were kept although they repeat another."""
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
        self.is_rerun = self.store.past(self.delivery.ids).was_run
        self._delivered = self.store.row_counts(self.delivery.ids)

    def wants(self, number: int, row: Json, hit: RowMatch | None) -> bool:
        """Return False for an error row, a padding item's row, a repeat, or a row that must stay held."""
        delivery = self.delivery
        if not hit:
            return delivery.stage == 'whole'
        if hit.match.places[0] == PADDING or is_error_row(row) or number in self.repeats:
            return False
        return delivery.stage == 'whole' or delivery.ids[hit.match.places[0]] in delivery.wanted

    def is_continued(self, hit: RowMatch | None) -> bool:
        """Return whether the output has earlier rows of a row's item."""
        return bool(hit and self._delivered[self.delivery.ids[hit.match.places[0]]])

    def owners(self, hit: RowMatch) -> list[int]:
        """Return the items to which a row belongs.

        Where items have one name, a worker that ran each of them gives each its share of the rows. One that merged
        them, as a crawler does, gives rows that belong to all.
        """
        places, pages = hit.match.places, self.delivery.totals.pages
        share, rest = divmod(self.totals[places[0]] if self.totals else 0, len(places))
        has_merged = rest or not share or (pages is not None and pages < len(self.delivery.ids))
        return places if has_merged else [places[hit.number // share]]


class RowFilter:
    """Filters rows for the output. Every batch that it returns must be pushed, since it counts as delivered."""

    def __init__(self, output: Output, store: RangeStore) -> None:
        policy = store.policy
        self._output, self.attach_as, self.is_unique = output, policy.attach_item_as, bool(policy.unique_by)
        self.required = policy.required_fields or ()
        self._reads_rows = self.is_unique or bool(self.required)
        self.index = OutputIndex()
        self.sorter = store.sorter

    def pick(self, bodies: list[bytes], run: AttemptRecord, selection: Selection | None) -> Batch:
        """Return what goes to the output of a run's next rows. Without a selection, they are not matched."""
        batch = Batch(len(bodies))
        for first in range(0, len(bodies), SAMPLE_ROWS):
            part = bodies[first : first + SAMPLE_ROWS]
            pairs = [
                (body, parse_object(body) if selection or self._reads_rows or FOLLOW_KEY in body else {})
                for body in part
            ]
            is_read_again = selection and selection.delivery.stage == 'partial'  # That happens when it is flushed.
            if not is_read_again:
                batch.rejected += [body for body, row in pairs if lacking_field(row, self.required)]
            if selection:
                pairs = self._by_items(pairs, run, selection, batch)
            else:
                batch.links += [_unmatched_links(row, run, None) for _, row in pairs if FOLLOW in row]
                pairs = [(body, row) for body, row in pairs if not lacking_field(row, self.required)]
            self._add_new([(kept, row) for body, row in pairs if (kept := data_of(body))], batch)
        if not self.is_unique:
            batch.repeats = max(batch.repeats, len(batch.rows) - len(set(batch.rows)))
        return batch

    def pick_by_receipts(self, rows: ItemRows, ids: Ids, run_id: str, items: ItemIndex | None) -> Batch:
        """Return what goes to the output of rows that have a receipt. `items` are the run's, if they are attached."""
        batch, pairs = Batch(), list[Pair]()
        batch.rows = [body for _, bodies in rows for body in bodies]
        has_strays = any(isinstance(item, str) for item, _ in rows)
        if not (items or self._reads_rows or has_strays or any(b'"#' in body for body in batch.rows)):
            return batch
        batch.rows = []
        for item, bodies in rows:
            if isinstance(item, str) and self._is_from_another_run(item, run_id):
                continue
            batch.links += _links_of_item(bodies, item, ids)
            for body in filter(None, map(data_of, bodies)):
                row = parse_object(body) if items or self._reads_rows or b'"#error"' in body else {}
                if lacking_field(row, self.required):
                    batch.rejected.append(body)
                elif not is_error_row(row):
                    pairs.append(
                        self._attach(body, row, items.body(item)) if items and isinstance(item, int) else (body, row)
                    )
            if len(pairs) >= SAMPLE_ROWS:
                self._add_new(pairs, batch)
                pairs = []
        self._add_new(pairs, batch)
        return batch

    def _is_from_another_run(self, address: str, run_id: str) -> bool:
        [earlier] = self.index.add_addresses([address], self._output.length, run_id)
        return bool(earlier and earlier.run_id not in (None, run_id))

    def _add_new(self, pairs: list[Pair], batch: Batch) -> None:
        are_new = [not self.is_unique or self.sorter.is_first(row, None) for _, row in pairs]
        batch.duplicates += are_new.count(False)
        batch.rows += [body for (body, _), is_new in zip(pairs, are_new, strict=True) if is_new]

    def _by_items(self, pairs: list[Pair], run: AttemptRecord, selection: Selection, batch: Batch) -> list[Pair]:
        run_id, field = selection.delivery.run_id, selection.count.field
        numbers = itertools.count(selection.count.rows_taken)
        hits = selection.count.take([row for _, row in pairs])
        wanted = [
            (body, row, hit)
            for (body, row), hit, number in zip(pairs, hits, numbers, strict=False)
            if selection.wants(number, row, hit)
        ]
        batch.links += [
            Links(row[FOLLOW], selection.delivery.ids[hit.match.places[0]], is_item_known=True)
            if hit
            else _unmatched_links(row, run, field)
            for _, row, hit in wanted
            if FOLLOW in row
        ]
        wanted = [each for each in wanted if not (has_no_data(each[1]) or lacking_field(each[1], self.required))]
        # With `uniqueBy` repeats need no counting, so only the rows that a second try could bring again are noted.
        addresses = [
            None if self.is_unique and hit and hit.match.is_exact else address_of(row, field) for _, row, hit in wanted
        ]
        first_place, kept = self._output.first_rows.get(run_id, self._output.length), []
        for (body, row, hit), earlier in zip(
            wanted, self.index.add_addresses(addresses, self._output.length, run_id), strict=True
        ):
            if earlier and not selection.is_continued(hit):
                is_older = earlier.place < first_place
                if is_older and field and selection.is_rerun and not (hit and hit.match.is_exact):
                    continue
                is_repeat = is_older or earlier.run_id not in (None, run_id)
                batch.repeats += is_repeat and not (self.is_unique or (hit and self.attach_as))
            if hit and self.attach_as:
                kept += [self._attach(body, row, selection.count.index.body(place)) for place in selection.owners(hit)]
            else:
                kept.append((body, row))
        return kept

    def _attach(self, body: bytes, row: Json, item: bytes) -> Pair:
        assert self.attach_as
        longer = dict(row)
        return attach_item(body, longer, self.attach_as, item), longer


def _links_of_item(bodies: list[bytes], item: int | str, ids: Ids) -> list[Links]:
    """Return the links in the rows of one receipt. `item` is a place in `ids`, or a name that is no item's."""
    rows = [row for body in bodies if FOLLOW_KEY in body and FOLLOW in (row := parse_object(body))]
    if isinstance(item, str):
        return [Links(row[FOLLOW], ids[0], is_item_known=False, row_url=item) for row in rows]
    return [Links(row[FOLLOW], ids[item], is_item_known=True) for row in rows]


def _unmatched_links(row: Json, run: AttemptRecord, field: str | None) -> Links:
    """Return the links of a row that names no item. In a run of one item, they are that item's all the same."""
    return Links(row[FOLLOW], run.position, is_item_known=run.limit == 1, row_url=name_at(row, field or 'url'))
