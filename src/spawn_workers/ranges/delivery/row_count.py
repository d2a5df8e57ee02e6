"""Counts a run's rows by the items that they name, and records what the worker said of the others."""

import re
from array import array
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from ...apify_api.runs import Json
from ...rows.index import PADDING, ItemIndex, Match
from ...rows.names import error_in, is_error_row, lacking_field, name_at, names_in
from ...store.rows import lacks
from ..core.evidence import Evidence, MatchStats
from ..core.reasons import cause_of, hides_no_rows, is_final

LAST_ROWS = 4
"""In a run that ended early, the items of so many last rows may have had more rows to come."""
REASONS_MAX = 100
"""Beyond so many different reasons in one run only their causes are kept, and beyond twice as many not even those."""
REASON_CHARS_MAX = 1000
_RAISED = re.compile(r'(\w+): .* (\([^()]+, line \d+\))')
"""Matches an exception of the user's function, whose type and line are always kept."""


class RowMatch(NamedTuple):
    """A row that names an item."""

    match: Match
    number: int
    """How many rows named that item before."""


def item_of_error(row: Json, index: ItemIndex) -> Match | None:
    """Return the item that an error row names, in whichever field."""
    return next(filter(None, index.find([name for _, name in names_in(row)])), None)


class Reasons:
    """Keeps the different reasons of one run. Their number is bounded, since the reports group by them."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def shared(self, reason: str) -> str:
        """Return the shared copy of a reason, or a shorter form of it once there are too many."""
        if reason not in self._known and len(self._known) >= REASONS_MAX:
            reason = cause_of(reason)
        if reason not in self._known and len(self._known) >= 2 * REASONS_MAX and not is_final(reason):
            raised = _RAISED.fullmatch(reason)
            reason = f'{raised[1]}: … {raised[2]}' if raised else "another reason, in the run's log"
        return self._known.setdefault(reason, reason)


class RowCount:
    """Collects what one run's rows and log say about each of its items."""

    def __init__(self, index: ItemIndex, evidence: bytes, field: str | None, required: Sequence[str] = ()) -> None:
        self.index, self.field, self.required, self._evidence = index, field, required, bytearray(evidence)
        self._rows = array('I', [0]) * len(evidence)
        self.rows_taken = self._unmatched_rows = self._nameless = self._late_unmatched_rows = 0
        self._has_repeats = False
        self._last = deque[list[int]](maxlen=LAST_ROWS)
        self._lines: list[str] = []
        self._reasons = Reasons()
        self._routine_lines = {''}
        """The lines that the worker also logs for items that have a row, and that so explain nothing."""
        self._with_logged_error, self._given_up = set[int](), set[int]()

    def take(self, rows: Sequence[Json]) -> list[RowMatch | None]:
        """Count the next rows, and return the items that each names. An error row is a reason, and no result."""
        names = [name_at(row, self.field) if self.field and not is_error_row(row) else None for row in rows]
        hits: list[RowMatch | None] = []
        self.rows_taken += len(rows)
        for row, name, match in zip(rows, names, self.index.find(names), strict=True):
            if is_error_row(row):
                hits.append(self._take_error(row))
            elif lacking := lacking_field(row, self.required):
                positions = filter(self.lacks_row, match.positions if match else ())
                self.add_log_line(list(positions), lacks(lacking), is_logged_error=True)
                hits.append(None)
            elif match:
                hits.append(self._take_result(match))
            else:
                self._unmatched_rows += 1
                self._late_unmatched_rows += 1
                self._nameless += name is None
                hits.append(None)
        return hits

    def add_log_line(self, positions: Sequence[int], line: str, *, is_logged_error: bool) -> None:
        """Record what the worker said of some items. A logged error outweighs any other line."""
        line = self._reasons.shared(line)
        evidence = Evidence.SILENT
        if is_logged_error:
            evidence = Evidence.GONE if is_final(line) else Evidence.GAVE_UP
        self._lines = self._lines or [''] * len(self._evidence)
        for position in positions:
            if self.lacks_row(position):
                if is_logged_error or self._evidence[position] == Evidence.SILENT:
                    self._evidence[position], self._lines[position] = evidence, line
            elif is_logged_error and position != PADDING and not hides_no_rows(line):
                self._with_logged_error.add(position)
                self._lines[position] = line
            else:
                self._routine_lines.add(line)

    def lacks_row(self, position: int) -> bool:
        return position != PADDING and self._evidence[position] not in (Evidence.HAS_ROW, Evidence.BLANK)

    def stats(self) -> MatchStats:
        return MatchStats(
            evidence=bytes(self._evidence),
            unmatched_rows=self._unmatched_rows,
            nameless=self._nameless,
            late_unmatched_rows=self._late_unmatched_rows,
            has_repeats=self._has_repeats,
            last=tuple(position for positions in self._last for position in positions),
            with_logged_error=self._with_rows(self._with_logged_error),
            given_up=self._with_rows(self._given_up),
            mentioned=max((at for at, line in enumerate(self._lines, 1) if line not in self._routine_lines), default=0),
            rows=self._rows,
            lines=self._lines,
        )

    def _with_rows(self, positions: set[int]) -> frozenset[int]:
        return frozenset(position for position in positions if position != PADDING and self._rows[position])

    def _take_result(self, match: Match) -> RowMatch:
        if match.positions[0] == PADDING:
            return RowMatch(match, 0)
        before = self._rows[match.positions[0]]
        for position in match.positions:
            self._evidence[position], self._rows[position] = Evidence.HAS_ROW, before + 1
        self._has_repeats |= before >= len(match.positions)
        self._last.append(match.positions)
        self._late_unmatched_rows = 0
        return RowMatch(match, before)

    def _take_error(self, row: Json) -> RowMatch | None:
        if not (match := item_of_error(row, self.index)):
            return None
        self.add_log_line(match.positions, reason := error_in(row)[:REASON_CHARS_MAX], is_logged_error=True)
        for position in match.positions:  # Unlike a line of the log, an error row counts whatever its status is.
            if position != PADDING:
                self._given_up.add(position)
                self._lines[position] = self._reasons.shared(reason)
        return RowMatch(match, 0)
