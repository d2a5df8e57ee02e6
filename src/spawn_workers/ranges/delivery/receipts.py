"""Finds the receipts among a run's rows, and the rows that belong to each.

Any worker may write `{"#done": ITEM}` or an error row after an item's rows. An Actor from `make-actor` writes one
row for a whole batch, `{"#receipts": [[index, result], ...]}`, straight after the batch's rows and in their order. A
result is the item's number of rows, or its error: `{"message": …, "isFinal": …}`, and in version 1 only the message.
So the job need neither parse the rows nor look up the items, and a push that was stored in part does no harm.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...apify_api.bodies import parse_object
from ...apify_api.runs import Json
from ...rows.index import PADDING, ItemIndex, Match
from ...rows.match_field import possible_names
from ...rows.names import (
    DONE,
    DONE_KEY,
    FOLLOW,
    FOLLOW_KEY,
    error_in,
    has_no_data,
    is_error_row,
    lacking_field,
    receipt_in,
)
from ...runner.errors import Error
from ...store.on_ranges.ids import Ids
from ...store.policy import Policy
from ...store.rows import error_without_results
from ..core import reasons
from .row_count import REASON_CHARS_MAX, Reasons, item_of_error

BATCH = '#receipts'
_BATCH_START = b'{"#receipts"'
MIXED = Error('silent', 'its rows could not be told from those of an item that got no receipt')


class Receipt(NamedTuple):
    """What a receipt says of one item. Rows are known by their numbers in the run's dataset."""

    item: int | str
    """The item's position in the run, or the name in a receipt that names no item."""
    first: int
    stop: int
    """The item's rows are `[first, stop)`."""
    end: int
    """The number of the row that follows the receipt."""
    error: Error | None = None
    has_rows: bool = True
    """False if the item gave nothing, or only links."""


def has_receipt(rows: list[bytes]) -> bool:
    return DONE_KEY in b''.join(rows) and any(DONE_KEY in body and receipt_in(parse_object(body)) for body in rows)


class ReceiptScanner:
    """Reads a run's rows in order. Only an item's first receipt counts, since a worker may send a push twice."""

    def __init__(self, size: int, settled: Ids, rows_read: int, policy: Policy) -> None:
        self.pending = deque[Receipt]()
        """The receipts whose rows are not all in the output yet."""
        self.items, self.items_given_up = len(settled), 0
        self.rows_ready = self._rows_read = rows_read
        """How many rows there are up to the last receipt."""
        self.rows_scanned = self._first = 0
        self._first_row = self._last_row = b''
        """Of the pages so far: the row that came straight after the last receipt, and the last row."""
        self._last_item, self._example = -1, (b'', -1)
        """The last receipt's item. And the first row of the last item that had rows, with that item."""
        self.has_repeats = False
        """Rows have come with a second receipt for their item, and are left out."""
        self.status: Json = {}
        """What the worker has said beside its batched receipts, such as `isWaiting` and `slowedHosts`."""
        self._policy, self._non_results = policy, dict[int, str | None]()
        """The rows since the last receipt that are no results: the field that each lacks, '' for links, or None."""
        self.rows_delivered: Callable[[int], int] | None = None
        """Returns how many of an item's rows the output has from an earlier run, if any item has some."""
        self._has_receipt = bytearray(size)
        for start, stop in settled.spans():
            self._has_receipt[start:stop] = b'\1' * (stop - start)
        self._reasons = Reasons()

    def take_batches(self, page: list[bytes]) -> None:
        """Scan the next rows of a worker that batches its receipts. Only the rows of receipts need to be parsed."""
        self._record_non_results(page)
        for number, body in enumerate(page, self.rows_scanned):
            if body.startswith(_BATCH_START):
                self.status |= parse_object(body)
                results = self.status[BATCH] if number >= self._rows_read else []
                first = number - sum(result for _, result in results if isinstance(result, int))
                for position, result in results:
                    count, error = (result, None) if isinstance(result, int) else (0, self._error(result))
                    self._add(position, first, first + count, number + 1, error)
                    first += count
                self.rows_ready = max(self.rows_ready, number + 1)
                self._first = number + 1
        self._end_page(page)

    def take(self, page: list[bytes], index: ItemIndex) -> None:
        """Scan the next rows of any other worker."""
        self._record_non_results(page)
        offset = self.rows_scanned
        for number, row, item in self._receipts_in(page, index):
            if number >= self._rows_read and item != PADDING:
                error = self._error(error_in(row)) if is_error_row(row) else None
                stop = number + (row.keys() != {DONE})
                if not error and self._first < number and isinstance(item, int):
                    first_row = page[self._first - offset] if self._first >= offset else self._first_row
                    last_row = page[number - 1 - offset] if number > offset else self._last_row
                    if self._is_foreign(first_row, last_row, item, index):
                        error = MIXED
                    else:
                        self._example = first_row, item
                self._add(item, self._first, stop, number + 1, error)
            self.rows_ready, self._first = max(self.rows_ready, number + 1), number + 1
            self._last_item = item if isinstance(item, int) else self._last_item
        if offset <= self._first < offset + len(page):
            self._first_row = page[self._first - offset]
        self._last_row = page[-1]
        self._end_page(page)

    def _is_foreign(self, first_row: bytes, last_row: bytes, item: int, index: ItemIndex) -> bool:
        """Return whether a receipt's first row names an item that the worker has just passed over.

        A row may also link to a neighbour. So the field must have a usual name, or rows must name their own items.
        """
        if self._has_receipt.find(0, self._last_item + 1, item) < 0:
            return False

        def named_in(row: bytes, *, in_usual_fields: bool = False) -> set[int]:
            names = possible_names(parse_object(row), in_usual_fields=in_usual_fields)
            return {position for match in index.find(names) if match for position in match.positions}

        example_row, example_item = self._example
        names_own = example_item in named_in(example_row) or item in named_in(last_row)
        named = named_in(first_row, in_usual_fields=not names_own)
        return item not in named and any(
            self._last_item < each < item and not self._has_receipt[each] for each in named
        )

    def _record_non_results(self, page: list[bytes]) -> None:
        required = self._policy.required_fields or ()
        for number, body in enumerate(page, self.rows_scanned):
            if required or FOLLOW_KEY in body:
                row = parse_object(body)
                if has_no_data(row):
                    self._non_results[number] = '' if row.get(FOLLOW) else None
                elif field := lacking_field(row, required):
                    self._non_results[number] = field

    def _end_page(self, page: list[bytes]) -> None:
        self.rows_scanned += len(page)
        self._non_results = {number: field for number, field in self._non_results.items() if number >= self._first}

    def _receipts_in(self, page: list[bytes], index: ItemIndex) -> Iterator[tuple[int, Json, int | str]]:
        """Yield each receipt's number, row and item. An error row that names no item is about a link, and is none."""
        rows = {number: parse_object(body) for number, body in enumerate(page, self.rows_scanned) if b'"#' in body}
        names = [receipt_in(row) for row in rows.values()]
        for (number, row), name, named in zip(rows.items(), names, index.find(names), strict=True):
            if match := named or (is_error_row(row) and item_of_error(row, index)):
                yield number, row, self._first_without_receipt(match)
            elif name and not is_error_row(row):
                yield number, row, name

    def _first_without_receipt(self, match: Match) -> int:
        """Return the first of the items with one name that has no receipt yet."""
        return next((position for position in match.positions if not self._has_receipt[position]), match.positions[0])

    def _error(self, error: Json | str) -> Error:
        """Read the error of a receipt or of an error row."""
        if isinstance(error, str):
            error = {'message': error, 'isFinal': reasons.is_final(error)}
        reason = self._reasons.shared(str(error['message'])[:REASON_CHARS_MAX])
        return reasons.error_of('final' if error['isFinal'] else 'gave_up', reason)

    def _add(self, item: int | str, first: int, stop: int, end: int, error: Error | None) -> None:
        has_rows = not all(map(self._non_results.__contains__, range(first, stop)))
        if isinstance(item, int):
            if self._has_receipt[item]:
                self.has_repeats |= first < stop and not error
                return
            self._has_receipt[item] = True
            self.items += 1
            if error:
                stop = first
            elif not has_rows:  # Its rows are still read, for their links and to be set aside.
                kinds = [self._non_results[number] for number in range(first, stop)]
                error = error_without_results(self._policy, next(filter(None, kinds), None), has_links='' in kinds)
            if self.rows_delivered:
                first = min(stop, first + self.rows_delivered(item))
        self.items_given_up += error not in (None, MIXED)
        self.pending.append(Receipt(item, first, stop, end, error, has_rows))
