"""Says what became of each item of a run, from the run's evidence alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from . import reasons

LAST_ROWS = 4
"""In a run that ended early, the items of so many last rows may have had more rows to come."""
SUSPECTS_AHEAD = 3
"""A crashed run may have been working on so many items after its last row."""
CHANCE_MAX = 1e-4
"""A run's last items look unreached if chance would leave them all without a row more rarely than this."""

Limit = Literal['pages', 'rows', 'cost']


class Mark(IntEnum):
    """What a run's rows and log say of an item."""

    SILENT = 0
    HAS_ROW = 1
    GAVE_UP = 2
    """The worker complained of it, and no row names it."""
    GONE = 3
    """The worker gave it up for a reason that no retry can cure, such as status 404."""
    BLANK = 4


class Fate(IntEnum):
    """What became of an item in one run."""

    FINISHED = 0
    UNCHECKED = 1
    CUT = 2
    """It is unchecked, in a run that is known to have left something out."""
    MISSED = 3
    """It was reached and not finished, whether or not it has rows. This alone uses a try."""
    GIVEN_UP = 4
    """It has no row, and is not tried again."""
    UNREACHED = 5
    """It goes to another run at once."""
    IN_DOUBT = 6
    """It may be unfinished or unreached, and is run again with the items that have no row."""
    SUSPECT = 7
    """The run may have had it in hand when it crashed."""
    BLANK = 8


@dataclass(frozen=True)
class MatchStats:
    """What a run's rows and log say about its items, which are known by their places in the run."""

    marks: bytes = field(repr=False)
    strays: int = 0
    """The rows that name no item."""
    nameless: int = 0
    """The strays that name nothing at all."""
    late_strays: int = 0
    """The strays that came after the last row that names an item."""
    has_repeats: bool = False
    """An item has several rows."""
    last: tuple[int, ...] = ()
    """The items of the last rows."""
    crash_suspects: tuple[int, ...] = ()
    """The items without a row that the end of a dead run's log names."""
    given_up: frozenset[int] = frozenset()
    """The items that have rows, and an error row too."""
    complained: frozenset[int] = frozenset()
    """The items that have rows, although the worker complained of them."""
    mentioned: int = 0
    """The place after the last item that the log mentions in an unusual line, which shows that the run got there."""
    rows: Sequence[int] = field(default=(), repr=False)
    """How many rows name each item."""
    lines: Sequence[str] = field(default=(), repr=False)
    """What the worker said of each item, or ''. Empty if it named none."""

    @property
    def items(self) -> int:
        """How many items have a row."""
        return self.marks.count(Mark.HAS_ROW)

    @property
    def reached_count(self) -> int:
        """The place after the last item that is known to have been reached."""
        return len(self.marks.rstrip(bytes([Mark.SILENT, Mark.BLANK])))

    @property
    def has_many_rows(self) -> bool:
        """Whether the rows are anything but one for each item that gave any."""
        has_extra_rows = self.nameless > 0 or self.strays > self.marks.count(Mark.SILENT)
        return self.has_repeats or (self.items > 0 and has_extra_rows)

    @property
    def last_errors(self) -> int:
        """How many items the worker complained of after the last one that may have worked."""
        worked = Mark.SILENT if self.strays and not self.items else Mark.HAS_ROW
        return self.marks.count(Mark.GAVE_UP, self.marks.rfind(worked) + 1)


@dataclass(frozen=True)
class CrawlerTotals:
    """The totals that a crawler reports when its run succeeds. None means that it reports none."""

    pages: int | None = None
    """The requests that it handled, the failed ones included."""
    pages_failed: int = 0
    pages_known: int | None = None
    """The requests that it knew of, handled or not."""
    limit: Limit | None = None
    """The limit at which it stopped."""


@dataclass(frozen=True)
class Verdict:
    """The fate of each item of a run."""

    fates: bytes
    reason: str = ''
    """Why items are unchecked, or have no row if the worker said nothing of them."""
    items_per_run: int | None = None
    """How many items the run reached, if a limit kept it from the others."""


def limit_met(
    totals: CrawlerTotals, *, items: int, says_so: bool, has_all_rows_allowed: bool, has_met_cost_cap: bool
) -> Limit | None:
    """Return the limit at which a run that succeeded has stopped. It needed a page for each of so many items."""
    if has_met_cost_cap:
        return 'cost'
    if has_all_rows_allowed:
        return 'rows'
    is_short = totals.pages is not None and totals.pages < max(items, totals.pages_known or 0)
    return 'pages' if says_so or is_short else None


def is_whole(totals: CrawlerTotals, size: int, *, rows_name_items: bool) -> bool:
    """Return whether the rows of a run that succeeded can be delivered as they are.

    A limit of rows or cost can cut an item in two. A page limit leaves whole items out, if it can be seen which.
    """
    if totals.limit == 'pages':
        return rows_name_items or totals.pages is None or totals.pages >= size
    return totals.limit is None


def judge_success(
    stats: MatchStats, totals: CrawlerTotals, *, rows_name_items: bool, has_many_rows: bool, expects_limit: bool
) -> Verdict:
    """Judge a run that succeeded.

    Args:
        stats: What its rows and log say.
        totals: What it says of its pages.
        rows_name_items: Rows of earlier runs have named their items.
        has_many_rows: An item can have several rows, so its rows do not show that a complaint was overcome.
        expects_limit: An earlier run has seemed to stop short.

    """
    marks, silent = stats.marks, stats.marks.count(Mark.SILENT)
    size = len(marks) - marks.count(Mark.BLANK)
    is_cut = totals.limit is not None and _followed_links(stats, totals, size)
    if stats.strays and not (stats.items or rows_name_items):
        # The worker may have got an item after it complained of it, so a second run could double rows.
        is_cut |= totals.limit is not None and totals.pages is None
        silent_fate, why = (Fate.CUT, reasons.PAGE_LIMIT) if is_cut else (Fate.UNCHECKED, reasons.NAMELESS)
        return Verdict(_fates(marks, silent=silent_fate, gave_up=Fate.GIVEN_UP), why)

    has_row = Fate.CUT if is_cut else Fate.FINISHED
    handled_all = (totals.pages or 0) >= size and not is_cut
    could_be_short = 0 < silent < size and not handled_all
    looks_short = could_be_short and _has_unlikely_tail(stats)
    unfinished = stats.given_up | stats.complained if has_many_rows else stats.given_up
    addressed, reached = stats.strays - stats.nameless, None
    is_short_by_limit = could_be_short and totals.limit is not None
    is_short_by_tail = looks_short and (expects_limit or totals.pages is not None)
    if is_short_by_limit or is_short_by_tail:
        silent_fate, why = Fate.UNREACHED, reasons.PAGE_LIMIT
        reached = size - silent if is_cut else max(size - silent, totals.pages or 0)
    elif looks_short:  # In a sorted list, a filter can leave such a tail too.
        silent_fate, why = Fate.IN_DOUBT, reasons.UNREACHED
    elif silent <= stats.strays and is_cut:
        silent_fate, why = Fate.CUT, reasons.PAGE_LIMIT
    elif silent <= stats.strays:
        silent_fate, why = Fate.UNCHECKED, reasons.REDIRECTED if addressed else reasons.NAMELESS
    else:
        silent_fate, why = Fate.MISSED, reasons.MAYBE_REDIRECTED if addressed else reasons.SILENT
        why = reasons.REDIRECTED if 2 * addressed > silent else why
    has_silent_tail = Mark.SILENT in marks[stats.reached_count :]
    may_have_stopped = reached or looks_short or (expects_limit and has_silent_tail)
    if may_have_stopped and stats.has_repeats and not is_cut:  # It may have stopped between an item's pages.
        unfinished |= set(stats.last)
        reached = reached and max(1, reached - len(set(stats.last)))
    fates = bytearray(_fates(marks, has_row=has_row, silent=silent_fate))
    for place in unfinished:
        fates[place] = Fate.MISSED
    return Verdict(bytes(fates), why, reached)


def judge_early_end(stats: MatchStats, *, has_crashed: bool) -> Verdict:
    """Judge a run that died, was stopped, or met a limit of rows or cost. `FINISHED` is then only an inference."""
    reach = stats.reached_count + SUSPECTS_AHEAD
    fates = bytearray(_fates(stats.marks[:reach], silent=Fate.SUSPECT if has_crashed else Fate.UNREACHED))
    fates = fates.ljust(len(stats.marks), bytes([Fate.UNREACHED]))
    for place in stats.last:
        fates[place] = Fate.IN_DOUBT if has_crashed else Fate.UNREACHED
    for place in stats.crash_suspects if has_crashed else ():
        fates[place] = Fate.SUSPECT
    return Verdict(bytes(fates), reasons.UNFINISHED)


def judge_receipts(stats: MatchStats, totals: CrawlerTotals, *, head: int) -> Verdict:
    """Judge a run with receipts that succeeded. `FINISHED` stands for any item that its receipts have settled.

    Args:
        stats: What its receipts and log say. Its strays are receipts that name no item.
        totals: What it says of its pages.
        head: How many items it is taken to have reached if it says nothing of any.

    """
    marks = stats.marks
    if marks.count(Mark.SILENT) <= stats.strays:
        return Verdict(_fates(marks, silent=Fate.UNCHECKED), reasons.REDIRECTED)
    reached = stats.reached_count or head
    skipped = Fate.UNREACHED if totals.limit and stats.reached_count else Fate.MISSED
    fates = _fates(marks[:reached], silent=skipped) + _fates(marks[reached:], silent=Fate.UNREACHED)
    return Verdict(fates, reasons.NO_RECEIPT)


def _fates(
    marks: bytes,
    has_row: Fate = Fate.FINISHED,
    silent: Fate = Fate.MISSED,
    gave_up: Fate = Fate.MISSED,
) -> bytes:
    return marks.translate(
        bytes.maketrans(bytes(list(Mark)), bytes([silent, has_row, gave_up, Fate.GIVEN_UP, Fate.BLANK]))
    )


def _followed_links(stats: MatchStats, totals: CrawlerTotals, size: int) -> bool:
    """Return whether a run had more pages than items."""
    reached = stats.reached_count if stats.items else size
    if totals.pages is None:
        return stats.strays - stats.nameless > stats.marks.count(Mark.SILENT, 0, reached) or stats.nameless > size
    return totals.pages > reached or (totals.pages_known or 0) > size


def _has_unlikely_tail(stats: MatchStats) -> bool:
    """Return whether the run's last items lack a row more often than redirects or chance would explain."""
    reached = max(stats.reached_count, stats.mentioned)
    holes, tail = stats.marks.count(Mark.SILENT, 0, stats.reached_count), stats.marks.count(Mark.SILENT, reached)
    miss_rate = (holes + 1) / (stats.reached_count + 2)
    return tail > 2 * stats.late_strays and tail * math.log(miss_rate) < math.log(CHANCE_MAX)
