"""What `FAILURES` says of the missing items, whichever executor ran them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from ..store.queries import CauseCount, Entry, StoreReader
from ..wording.words import count_of
from . import left_out
from .masking import mask_text
from .records import Cause, Failures, HostCount, HostTable, ItemWithoutRows, LeftOutPage, ListRow

CAUSES_MAX = 50
CAUSE_HOSTS_MAX = 5
EXAMPLES_MAX = 3
HOSTS_SHOWN_MAX = 500
SHORT_LIST_ITEMS = 10_000
"""Counting hosts reads the whole list, so a longer list is counted only once an item is missing or a host slowed."""
MISSING_NAMED_MAX = 10_000
NAME_CHARS_MAX = 500
TEXT_BYTES_MAX = 3_000_000
NOT_DONE = 'not done when the job stopped'


@dataclass(frozen=True)
class Missing:
    """The items of a store that have failed, gave no row, or wait for a retry."""

    store: StoreReader
    redact: Callable[[str], str]

    @cached_property
    def counts(self) -> list[CauseCount]:
        return self.store.causes()

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {each.cause: each.label for each in self.counts}

    @cached_property
    def skipped_rows(self) -> list[ListRow]:
        return [ListRow(**vars(row)) for row in self.store.skipped_rows()]

    def about_skipped(self) -> Iterator[str]:
        """Yield a warning if rows of the list, or links, were skipped as invalid."""
        for first in self.skipped_rows[:1]:
            count = self.store.facts.skipped_rows
            if first.line:
                what = f'{count_of(count, "row")} without a URL, the first at line {first.line} of'
            else:
                what = f'{count_of(count, "link")} without a usable URL, the first on'
            yield f'Skipped {what} {first.source}: {first.reason}. FAILURES lists them.'

    def name(self, entry: Entry) -> str:
        return mask_text(self.redact(self.store.name_in(entry.request)))[:NAME_CHARS_MAX]

    def found_on(self, entry: Entry) -> str | None:
        return None if entry.parent_id is None else self.name(self.store.entry(entry.parent_id))

    def left_out(self) -> list[LeftOutPage]:
        entries = left_out.entries(self.store, left_out.NAMED_MAX)
        return [
            LeftOutPage(url=self.name(each), reason=left_out.reason_of(each.state), found_on=self.found_on(each))
            for each in entries
        ]

    def causes(self, most: int = CAUSES_MAX) -> list[Cause]:
        """Return the commonest causes, with their hosts and examples."""
        hosts = {each.cause: Counter[str | None]() for each in self.counts[:most]}
        for reason, host, count in self.store.causes_by_host() if hosts else ():
            if reason in hosts and (host is None or (host and len(hosts[reason]) < CAUSE_HOSTS_MAX)):
                hosts[reason][host] = count
        return [self._cause(each, hosts[each.cause]) for each in self.counts[:most]]

    def _cause(self, counted: CauseCount, hosts: Counter[str | None]) -> Cause:
        error, retries = counted.error, counted.size - counted.failed
        names = list(map(self.name, self.store.entries_with_errors(EXAMPLES_MAX, counted.cause)))
        traceback = self.store.traceback_of(error) if error.file and not error.http_status else ''
        known = Counter({host: count for host, count in hosts.items() if host})
        found = cause(counted.label, counted.size, known, names, named=counted.size - hosts[None])
        sentence = f'{found.sentence} ({retries:,} to be tried again)' if retries else found.sentence
        changes = {'is_provisional': bool(retries), 'sentence': sentence, 'traceback': mask_text(traceback) or None}
        return found.model_copy(update=changes)

    def record(
        self, causes: list[Cause], hosts: HostTable, run_names: Mapping[int, str], without_rows: int
    ) -> Failures:
        """Return the record, except for its failed ranges. `without_rows` is how many items ran and gave no row."""
        named, size = [], 0
        for entry in self.store.entries_with_errors(MISSING_NAMED_MAX if without_rows else 0):
            assert entry.error
            item = ItemWithoutRows(
                number=entry.number,
                url=self.name(entry),
                line=entry.line or None,
                reason=entry.error.reason,
                cause=self._labels.get(entry.cause or ''),
                run_id=run_names.get(entry.run_id or 0),
                found_on=self.found_on(entry),
            )
            if (size := size + len(item.url) + len(item.found_on or '') + len(item.reason)) >= TEXT_BYTES_MAX:
                break
            named += [item] if entry.request else []
        return Failures(
            causes=causes[:CAUSES_MAX],
            causes_left_out=max(0, max(len(causes), len(self.counts)) - CAUSES_MAX),
            hosts=hosts.rows,
            hosts_left_out=hosts.left_out,
            items_without_rows=sorted(named, key=lambda item: item.number),
            items_without_rows_left_out=without_rows - len(named),
            skipped_rows=self.skipped_rows,
            skipped_rows_left_out=self.store.facts.skipped_rows - len(self.skipped_rows),
        )

    def hosts(self, *, is_stopped: bool) -> HostTable:
        """Return the hosts with the most missing items. This reads every item."""
        store = self.store
        tallies, (count, most_items) = store.hosts(HOSTS_SHOWN_MAX, counts_waiting=is_stopped), store.count_hosts()
        main_causes = dict.fromkeys((each.host for each in tallies if each.missing or each.errors), '')
        has_recovered = any(each.errors and not each.missing for each in tallies)
        for reason, host, *_ in chain(store.causes_by_host(), store.errors_by_host() if has_recovered else ()):
            if main_causes.get(host) == '':
                main_causes[host] = self._labels.get(reason, reason)
        rows = [
            HostCount(
                host=each.host,
                items=each.items,
                missing=each.missing,
                errors=each.errors,
                main_cause=main_causes.get(each.host) or (NOT_DONE if each.missing else None),
                is_slowed=bool(each.is_slowed),
            )
            for each in tallies
        ]
        not_done = store.facts.total - store.facts.count('done', 'unchecked') - store.count_partial().total()
        missing = not_done if is_stopped else sum(each.size for each in self.counts)
        others = max(0, missing - sum(row.missing for row in rows)) if count > len(rows) else 0
        return HostTable(rows, left_out=count - len(rows), missing_left_out=others, most_items=most_items)


def cause(reason: str, count: int, hosts: Counter[str], names: list[str], *, named: int) -> Cause:
    """Return a cause of failed items. The hosts and names are those of `named` of its items."""
    where = ''
    for host, hits in hosts.most_common(1):
        if hits == count:
            where = f', all on {host}' if count > 1 else f', on {host}'
        elif 2 * hits > named:
            where = f', most on {host}' if named == count else f', many on {host}'
    return Cause(
        reason=reason,
        count=count,
        is_failure=True,
        hosts=dict(hosts.most_common(CAUSE_HOSTS_MAX)),
        examples=[name for name in names if name][:EXAMPLES_MAX],
        sentence=f'{count:,} \N{MULTIPLICATION SIGN} {reason}{where}',
    )
