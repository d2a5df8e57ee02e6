"""`FAILURES`: what failed, gave no row or was skipped, grouped by cause."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from ..checkpoint.history import History
from ..checkpoint.journal import AttemptRecord
from ..core.reasons import cause_of
from .records import Cause, FailedRange, Failures, ItemWithoutRows, ListRow
from .snapshot import FailedAttempt, Snapshot

RANGES_MAX = 2000
"""With ten log lines each at most for half of them, the record stays under the API's size limit."""
TEXT_BYTES_MAX = 3_000_000
CAUSES_MAX = 50
HOSTS_MAX = 5
EXAMPLES_MAX = 3

_HOST = re.compile(r'https?://(?:[^/@]*@)?([^/?#]+)', re.IGNORECASE)
_HOW_IT_ENDED = re.compile(r'^(?:Worker \d+ \(.*?\)|Items? .*?:|[\d,]+ items from .*?:) (.*?)(?: \(.*\))?(?:: \S+)?$')


def failures(snapshot: Snapshot) -> Failures:
    missing = snapshot.missing
    ranges = [each for failed in missing.failed for each in _ranges(failed, snapshot)][:RANGES_MAX]
    count = sum(failed.size if failed.is_scattered else 1 for failed in missing.failed)
    empty, size = [], 0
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
            'causes': causes(snapshot),
            'ranges': sorted(ranges, key=lambda each: each.offset),
            'ranges_left_out': count - len(ranges),
            'items_without_rows': empty,
            'items_without_rows_left_out': missing.empty_reasons.total() - len(empty),
        }
    )


def skipped_rows(history: History) -> Failures:
    """Return the record as it is before any run has failed."""
    rows = [
        ListRow(source=row.source, line=row.line, text=row.text, reason=row.reason) for row in history.skipped.values()
    ]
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
            reason=record.reason and snapshot.host.display.spell(record.reason),
            cause=record.cause,
            log=[] if place else record.log,
            run_id=record.run_id if record.status else None,
            link=snapshot.host.display.run_link(record.run_id) if record.status else None,
            urls=[item.name for item in items if item.name],
            line=items[0].line if items else None,
            found_on=items[0].found_on if items else None,
            dataset_id=record.dataset_id,
        )


def causes(snapshot: Snapshot) -> list[Cause]:
    """Group the missing items by reason, the failed ones first and then the commonest."""
    missing, required = snapshot.missing, snapshot.rules.require_rows
    counts, names = Counter[tuple[bool, str]](), defaultdict[tuple[bool, str], list[str]](list)
    for failed in missing.failed:
        key = True, _failure_label(failed.record)
        counts[key] += failed.size
        names[key] += [item.name for item in failed.items]
    labels = {reason: cause_of(reason) for reason in missing.empty_reasons}
    for reason, count in missing.empty_reasons.items():
        counts[required, labels[reason]] += count
    is_live = snapshot.state.traits.gives_receipts and not snapshot.state.stop
    for reason, count in missing.waiting_reasons.items() if is_live else ():
        counts[required, cause_of(reason)] += count
    for item, reason, _ in missing.empty:
        names[required, labels.get(reason, reason)].append(item.name)
    keys = sorted(counts, key=lambda key: (not key[0], -counts[key], key[1]))[:CAUSES_MAX]
    return [_cause(*key, counts[key], names[key]) for key in keys]


def _failure_label(record: AttemptRecord) -> str:
    how = found[1] if (found := _HOW_IT_ENDED.match(record.reason or '')) else record.reason or 'failed'
    if record.out_of_memory or not record.cause or record.status != 'FAILED':
        return re.sub(r' for \d[^,]*', '', how) if 'stood still' in how else cause_of(how)
    return f'{"crashed" if record.limit == 1 else "in a run that crashed"}: {cause_of(record.cause)}'


def _cause(is_failure: bool, reason: str, count: int, names: list[str]) -> Cause:  # noqa: FBT001
    hosts = Counter(found[1].lower() for name in names if (found := _HOST.match(name)))
    where = ''
    if hosts:
        [(host, hits)] = hosts.most_common(1)
        if hits == count:
            where = f', {"all " * (count > 1)}on {host}'
        elif 2 * hits > len(names):
            where = f', {"most" if len(names) == count else "many"} on {host}'
    return Cause(
        reason=reason,
        count=count,
        is_failure=is_failure,
        hosts=dict(hosts.most_common(HOSTS_MAX)),
        examples=[name for name in names if name][:EXAMPLES_MAX],
        sentence=f'{count:,} \N{MULTIPLICATION SIGN} {reason}{where}',
    )
