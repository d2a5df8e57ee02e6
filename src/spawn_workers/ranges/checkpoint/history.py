"""The history of a job, which takes a few hundred bytes for each run."""

import bisect
import functools
import json
from dataclasses import asdict, replace
from operator import attrgetter

from ...apify_api.bodies import to_json
from ...apify_api.runs import Json
from ...memory.leaks import Point
from ...store.attempts import AttemptRecord
from .journal import (
    AttemptEntry,
    Entry,
    FoundEntry,
    MemoryEntry,
    OriginsEntry,
    SkippedCountEntry,
    SkippedRowEntry,
    UpdateEntry,
    unpack,
)

RECORD_BYTES_MAX = 8_000_000
SKIPPED_ROWS_MAX = 10_000
LOGS_MAX = 1000
CURVES_MAX = 100

_FIRST = attrgetter('first')
_RUN_FIELDS_BY_BREVITY = (
    None,
    {'id', 'actId', 'status', 'startedAt', 'finishedAt', 'defaultDatasetId', 'defaultKeyValueStoreId'},
    {'id', 'status'},
)


class History:
    """Holds the attempts, skipped rows and origins of items. Replaying the journal's entries rebuilds it."""

    def __init__(self) -> None:
        self.attempts: dict[str, AttemptRecord] = {}
        self.curves: dict[str, list[Point]] = {}
        """The memory curves that reach furthest, by run."""
        self.skipped: dict[tuple[str, int, str], SkippedRowEntry] = {}
        self.skipped_count = 0
        self.kept_dataset_ids: set[str | None] = set()
        """The datasets of the attempts whose items failed for good."""
        self.unsaved: list[bytes] = []
        """The entries that are in no page of the journal yet."""
        self._origins: list[OriginsEntry] = []
        self._found: list[FoundEntry] = []
        self._unpack = functools.lru_cache(maxsize=8)(unpack)
        self._last_runs: dict[int, bytes] = {}
        self._last_runs_bytes = self._brevity = self._logs = 0

    def note(self, entry: Entry) -> None:
        """Add an entry that must outlive this process."""
        self.unsaved.append(to_json(asdict(entry)))
        self.see(entry)

    def see(self, entry: Entry) -> None:
        """Add an entry that is stored already, or that a later process can get from the API again."""
        match entry:
            case AttemptEntry():
                self._see_attempt(entry)
            case MemoryEntry():
                self._see_memory(entry)
            case UpdateEntry() if record := self.attempts.get(entry.run_id):
                changes = {name: value for name, value in vars(entry).items() if value is not None and name != 'kind'}
                self.attempts[entry.run_id] = replace(record, **changes)
            case SkippedRowEntry():
                self.skipped[entry.source, entry.line, entry.text] = entry
                self.skipped_count = max(self.skipped_count, len(self.skipped))
            case SkippedCountEntry():
                self.skipped_count = entry.count
            case OriginsEntry():
                self._origins.append(entry)
            case FoundEntry():
                self._found.append(entry)

    def skip(self, entry: SkippedRowEntry) -> None:
        """Note a skipped row. Beyond a limit, rows are only counted."""
        if (entry.source, entry.line, entry.text) in self.skipped:
            return
        if len(self.skipped) < SKIPPED_ROWS_MAX:
            self.note(entry)
            return
        if self.unsaved and self.unsaved[-1] == to_json(asdict(SkippedCountEntry(count=self.skipped_count))):
            self.unsaved.pop()
        self.note(SkippedCountEntry(count=self.skipped_count + 1))

    def _see_attempt(self, entry: AttemptEntry) -> None:
        record = self.attempts[entry.record.run_id] = entry.record
        self.kept_dataset_ids.add(record.dataset_id)
        if entry.run:
            self._keep_run(record.worker_id, entry.run)
        self._logs += bool(record.log)
        if self._logs > LOGS_MAX:
            record.log = record.log[-1:]

    def _see_memory(self, entry: MemoryEntry) -> None:
        if record := self.attempts.get(entry.run_id):
            record.has_memory_report, record.allocations = True, entry.allocations
        if entry.curve:
            self.curves[entry.run_id] = [Point(*point) for point in entry.curve]
        if len(self.curves) > CURVES_MAX:
            del self.curves[min(self.curves, key=lambda run_id: self.curves[run_id][-1].items)]

    # Where items came from

    def origin(self, index: int) -> tuple[int, int | None]:
        """Return the number in the user's list, and the line if it is a file, of an item of the job's list."""
        if not self._origins:
            return index, None
        entry = self._origins[bisect.bisect_right(self._origins, index, key=_FIRST) - 1]
        return self._unpack(entry.numbers)[index - entry.first], self._unpack(entry.lines)[index - entry.first] or None

    def parent(self, id_: int) -> int | None:
        """Return the id of the page on which an item was found, if it was found and that is known."""
        if not (count := bisect.bisect_right(self._found, id_, key=_FIRST)):
            return None
        entry = self._found[count - 1]
        parent = self._unpack(entry.parents)[id_ - entry.first]
        return parent if parent >= 0 else None

    # The record OUTPUT

    def output_record(self) -> bytes:
        """Return `[[workerId - 1, run], ...]`, with each range's last run."""
        return b'[%s]' % b','.join(b'[%d,%s]' % (id_ - 1, run) for id_, run in sorted(self._last_runs.items()))

    def _keep_run(self, worker_id: int, run: Json) -> None:
        body = self._brief(run)
        self._last_runs_bytes += len(body) + 10 - len(self._last_runs.get(worker_id, b''))
        self._last_runs_bytes -= 10 * (worker_id in self._last_runs)
        self._last_runs[worker_id] = body
        if self._last_runs_bytes > RECORD_BYTES_MAX and self._brevity + 1 < len(_RUN_FIELDS_BY_BREVITY):
            self._brevity += 1
            self._last_runs = {id_: self._brief(json.loads(each)) for id_, each in self._last_runs.items()}
            self._last_runs_bytes = sum(len(each) + 10 for each in self._last_runs.values())

    def _brief(self, run: Json) -> bytes:
        kept = _RUN_FIELDS_BY_BREVITY[self._brevity]
        return to_json({key: value for key, value in run.items() if kept is None or key in kept})
