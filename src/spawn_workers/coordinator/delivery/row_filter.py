"""Picks the rows of a run that go to the output, and attaches their items."""

from dataclasses import dataclass, field

from ...api.client import BODY_BYTES_MAX, parse_object, to_json
from ...api.runs import Json
from ...checkpoint.format import Output
from ...core.state import Delivery
from ...inputs import Settings
from ...items.matching import PADDING, SAMPLE_ROWS, Match, Receipts, is_error_row, name_at
from .output_index import OutputIndex


@dataclass
class Batch:
    """What came of some rows of a run."""

    read: int = 0
    rows: list[bytes] = field(default_factory=list)
    duplicates: int = 0
    """Left out by `uniqueBy`."""
    repeats: int = 0
    """Kept, although they repeat another."""


class RowFilter:
    """Every batch that it returns must be pushed, since it counts as delivered from then on."""

    def __init__(self, settings: Settings, output: Output) -> None:
        self._output, self._attach_as = output, settings.attach_item_as
        self.is_unique = bool(settings.unique_by)
        self.index = OutputIndex(settings.unique_by or ())

    @property
    def needs_items(self) -> bool:
        return bool(self._attach_as)

    def pick(self, delivery: Delivery, bodies: list[bytes], receipts: Receipts | None, field: str | None) -> Batch:
        batch = Batch(len(bodies))
        for first in range(0, len(bodies), SAMPLE_ROWS):
            part = bodies[first : first + SAMPLE_ROWS]
            pairs = [(body, parse_object(body) if receipts or self.is_unique else {}) for body in part]
            if receipts:
                pairs = self._by_items(delivery, pairs, receipts, field or '', batch)
            kept = [
                body
                for (body, _), is_new in zip(pairs, self.index.are_new([row for _, row in pairs]), strict=True)
                if is_new
            ]
            batch.duplicates += len(pairs) - len(kept)
            batch.rows += kept
        if not self.is_unique:
            batch.repeats += len(batch.rows) - len(set(batch.rows))
        return batch

    def _by_items(
        self, delivery: Delivery, pairs: list[tuple[bytes, Json]], receipts: Receipts, field: str, batch: Batch
    ) -> list[tuple[bytes, Json]]:
        """Leave out the error rows, the padding's rows, and what a dead run or a second try must not deliver."""
        matches = receipts.take([row for _, row in pairs], field)
        wanted = [
            (body, row, match)
            for (body, row), match in zip(pairs, matches, strict=True)
            if (match.positions[0] != PADDING and not is_error_row(row) if match else delivery.row_limit is None)
        ]
        # With `uniqueBy` repeats need no counting, so only the rows that a second try could bring again are noted.
        names = [
            None if self.is_unique and match and match.is_exact else name_at(row, field) for _, row, match in wanted
        ]
        first_place = self._output.first_rows.get(delivery.run_id, self._output.length)
        kept = []
        for (body, row, match), earlier in zip(
            wanted, self.index.add_names(names, self._output.length, delivery.run_id), strict=True
        ):
            is_foreign = earlier and (earlier.place < first_place or earlier.run_id not in (None, delivery.run_id))
            if earlier and delivery.is_rerun and earlier.place < first_place and not (match and match.is_exact):
                continue
            batch.repeats += bool(is_foreign) and not self.is_unique
            kept.append(self._attach(body, row, receipts, match))
        return kept

    def _attach(self, body: bytes, row: Json, receipts: Receipts, match: Match | None) -> tuple[bytes, Json]:
        """Add the item to a row's bytes, so that the rest of the row stays as the worker wrote it."""
        if not (self._attach_as and match):
            return body, row
        item = receipts.body(match.positions[0])
        longer = row | {self._attach_as: parse_object(item)}
        if self._attach_as in row:
            joined = to_json(longer)
        else:
            joined = b'%s,%s:%s}' % (body.rstrip()[:-1], to_json(self._attach_as), item)
        return (joined, longer) if len(joined) <= BODY_BYTES_MAX else (body, row)
