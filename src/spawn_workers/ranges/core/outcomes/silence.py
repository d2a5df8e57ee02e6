"""Says what it means that a run gave no sign of some items. These are pure functions of the evidence.

The exit code is not enough: a crawler exits with 0 even after it has given up on pages or reached a page limit.
"""

import math
from typing import NamedTuple

from ....runner.errors import Error
from ....store.on_ranges.ids import Ids
from .. import reasons
from ..evidence import CrawlerTotals, Evidence, MatchStats

SUSPECTS_AHEAD = 3
"""A crashed run may have been working on so many items after its last row."""
CHANCE_MAX = 1e-4
"""A run's last items look unreached if chance would leave them all without a row more rarely than this."""
CUT_OFF = Error('cut_off', reasons.PAGE_LIMIT)


class SuccessOutcome(NamedTuple):
    """The outcome for the items of a run that succeeded."""

    silent: Error | None
    """The error of the items of which the run says nothing. None means that it has not reached them."""
    unfinished: Ids = Ids()
    """The items that have rows, and may have more."""
    is_cut: bool = False
    """The run met a limit among the links that it followed, so no item is known to be finished."""
    may_retry: bool = True
    items_per_run: int | None = None
    """How many items the run reached, if a limit kept it from the others."""


class EarlyEnd(NamedTuple):
    """The items of a run that ended early. The others have an error, or had the last rows before a crash."""

    finished: Ids
    """The items that have all their rows. Without receipts this is only an inference."""
    suspects: Ids
    """The items that may have been in progress when the run crashed."""
    unreached: Ids


def classify_success(
    stats: MatchStats, totals: CrawlerTotals, *, rows_name_items: bool, has_one_row: bool, expects_limit: bool
) -> SuccessOutcome:
    """Classify the items of a run that succeeded.

    Args:
        stats: What the run's rows and log say.
        totals: What the run says of its pages.
        rows_name_items: Rows of earlier runs have named their items.
        has_one_row: The user says that an item has one row, so a row shows that a logged error was overcome.
        expects_limit: An earlier run has seemed to stop short.

    """
    evidence, silent = stats.evidence, stats.evidence.count(Evidence.SILENT)
    size = len(evidence) - evidence.count(Evidence.BLANK)
    is_cut = totals.limit is not None and _followed_links(stats, totals, size)
    if stats.unmatched_rows and not (stats.items or rows_name_items):
        # The worker may have got an item after it logged an error for it, so a second run could double rows.
        is_cut |= totals.limit is not None and totals.pages is None
        return SuccessOutcome(CUT_OFF if is_cut else Error('unchecked', reasons.NAMELESS), may_retry=False)

    could_be_short = 0 < silent < size and (is_cut or (totals.pages or 0) < size)
    looks_short = could_be_short and _has_unlikely_tail(stats)
    error, reached = None, None
    if (could_be_short and totals.limit) or (looks_short and (expects_limit or totals.pages is not None)):
        reached = size - silent if is_cut else max(size - silent, totals.pages or 0)
    elif looks_short:  # In a sorted list, a filter can leave such a tail too.
        error = Error('unreached', reasons.UNREACHED)
    else:
        error = CUT_OFF if is_cut and silent <= stats.unmatched_rows else _by_unmatched_rows(stats, silent)
    unfinished = stats.given_up if has_one_row and not stats.has_many_rows else stats.given_up | stats.with_logged_error
    may_have_stopped = reached or looks_short or (expects_limit and Evidence.SILENT in evidence[stats.reached_count :])
    if may_have_stopped and stats.has_repeats and not is_cut:  # The run may have stopped between an item's pages.
        unfinished |= set(stats.last)
        reached = reached and max(1, reached - len(set(stats.last)))
    return SuccessOutcome(error, Ids.of(sorted(unfinished)), is_cut, items_per_run=reached)


def classify_early_end(stats: MatchStats, *, has_crashed: bool) -> EarlyEnd:
    """Classify the items of a run that died, was stopped, or met a limit of rows or cost."""
    last, beyond = Ids.of(sorted(set(stats.last))), Ids.span(stats.reached_count + SUSPECTS_AHEAD, len(stats.evidence))
    finished, silent = stats.indexes(Evidence.HAS_ROW) - last, stats.indexes(Evidence.SILENT) - beyond
    return EarlyEnd(finished, silent, beyond) if has_crashed else EarlyEnd(finished, Ids(), silent | last | beyond)


def _by_unmatched_rows(stats: MatchStats, silent: int) -> Error:
    """Return the error of items without a row, to which the rows that name no item may belong."""
    addressed = stats.unmatched_rows - stats.nameless
    if silent <= stats.unmatched_rows:
        return Error('unchecked', reasons.REDIRECTED if addressed else reasons.NAMELESS)
    if 2 * addressed > silent:
        return Error('redirected', reasons.REDIRECTED)
    return Error('silent', reasons.MAYBE_REDIRECTED if addressed else reasons.SILENT)


def _followed_links(stats: MatchStats, totals: CrawlerTotals, size: int) -> bool:
    """Return whether a run had more pages than items."""
    reached = stats.reached_count if stats.items else size
    if totals.pages is None:
        addressed = stats.unmatched_rows - stats.nameless
        return addressed > stats.evidence.count(Evidence.SILENT, 0, reached) or stats.nameless > size
    return totals.pages > reached or (totals.pages_known or 0) > size


def _has_unlikely_tail(stats: MatchStats) -> bool:
    """Return whether the run's last items lack a row more often than redirects or chance would explain."""
    reached = max(stats.reached_count, stats.mentioned)
    holes = stats.evidence.count(Evidence.SILENT, 0, stats.reached_count)
    tail = stats.evidence.count(Evidence.SILENT, reached)
    miss_rate = (holes + 1) / (stats.reached_count + 2)
    return tail > 2 * stats.late_unmatched_rows and tail * math.log(miss_rate) < math.log(CHANCE_MAX)
