"""`FAILURES`: what failed, gave no row or was skipped, grouped by cause."""

import itertools
from collections.abc import Iterator

from ...reports.records import FailedRange, Failures, ItemWithoutRows, ListRow
from ...reports.sentences import CAUSES_MAX, TEXT_BYTES_MAX, Warnings, about_skipped
from ..checkpoint.history import History
from ..checkpoint.journal import SkippedRowEntry
from .causes import causes
from .snapshot import FailedAttempt, Snapshot

RANGES_MAX = 2000
"""At most half of these have ten lines of log, so the record stays under the API's size limit."""


def failures(snapshot: Snapshot) -> Failures:
    missing = snapshot.missing
    ranges = [each for failed in missing.failed for each in _ranges(failed, snapshot)][:RANGES_MAX]
    count = sum(failed.size if failed.is_scattered else 1 for failed in missing.failed)
    all_causes, empty, size = causes(snapshot), [], 0
    empty_count = snapshot.state.ledger.count_standing(*snapshot.rowless_standings)
    for item, reason, run_id in missing.empty:
        if (size := size + len(item.name) + len(item.found_on or '') + len(reason)) < TEXT_BYTES_MAX:
            empty.append(
                ItemWithoutRows(
                    number=item.number,
                    url=item.name,
                    line=item.line,
                    reason=reason,
                    run_id=run_id,
                    found_on=item.found_on,
                )
            )
    return skipped_rows(snapshot.history).model_copy(
        update={
            'causes': all_causes[:CAUSES_MAX],
            'causes_left_out': len(all_causes[CAUSES_MAX:]),
            'hosts': snapshot.hosts.rows,
            'hosts_left_out': snapshot.hosts.left_out,
            'ranges': sorted(ranges, key=lambda each: each.offset),
            'ranges_left_out': count - len(ranges),
            'items_without_rows': empty,
            'items_without_rows_left_out': max(0, empty_count - len(empty)),
        }
    )


def skipped_warnings(history: History) -> Warnings:
    return about_skipped(
        [_list_row(row) for row in itertools.islice(history.skipped.values(), 1)], history.skipped_count
    )


def _list_row(row: SkippedRowEntry) -> ListRow:
    return ListRow(source=row.source, line=row.line, text=row.text, reason=row.reason)


def skipped_rows(history: History) -> Failures:
    """Return the record as it is before any run has failed."""
    rows = list(map(_list_row, history.skipped.values()))
    return Failures(skipped_rows=rows, skipped_rows_left_out=history.skipped_count - len(rows))


def _ranges(failed: FailedAttempt, snapshot: Snapshot) -> Iterator[FailedRange]:
    """Yield an attempt's entry, or one for each item if they are no neighbours in the user's list."""
    record = failed.record
    for place, items in enumerate([[item] for item in failed.items] if failed.is_scattered else [failed.items]):
        yield FailedRange(
            worker_id=record.worker_id,
            offset=items[0].number if items else record.offset,
            limit=1 if failed.is_scattered else failed.size,
            status=record.status,
            exit_code=record.exit_code,
            reason=record.reason,
            cause=record.cause,
            log=[] if place else record.log,
            run_id=record.run_id if record.status else None,
            link=snapshot.env.display.run_link(record.run_id) if record.status else None,
            urls=[item.name for item in items if item.name],
            line=items[0].line if items else None,
            found_on=items[0].found_on if items else None,
            dataset_id=record.dataset_id,
        )
