"""What has happened in a job, for the reports: a few hundred bytes for each run, however many there are."""

import json
from collections.abc import Callable
from dataclasses import asdict

from ..api.client import to_json
from ..api.runs import Json
from ..memory.leaks import Point
from ..sources import SkippedRow

RECORD_BYTES_MAX = 8_000_000
SKIPPED_ROWS_MAX = 10_000
LOGS_MAX = 1000
CURVES_MAX = 100

_RUN_FIELDS_BY_BREVITY = (
    None,
    {'id', 'actId', 'status', 'startedAt', 'finishedAt', 'defaultDatasetId', 'defaultKeyValueStoreId'},
    {'id', 'status'},
)


class History:
    """An entry adds fields to the attempt that its `runId` names, so replaying the entries rebuilds the history."""

    def __init__(self, redact: Callable[[str], str] = str) -> None:
        self._redact = redact
        self.attempts: dict[str, Json] = {}
        self.curves: dict[str, list[Point]] = {}
        """The memory curves that reach furthest, by run."""
        self.skipped: dict[tuple[str, int], Json] = {}
        self.skipped_count = 0
        self.unsaved: list[Json] = []
        self._last_runs: dict[int, bytes] = {}
        self._last_runs_bytes = self._brevity = self._logs = 0

    def note(self, entry: Json) -> None:
        """Add an entry that must outlive this process."""
        self.unsaved.append(entry)
        self.see(entry)

    def replay(self, entries: list[Json]) -> None:
        for entry in entries:
            self.see(entry)

    def see(self, entry: Json) -> None:
        """Add an entry that a later process can get from the API again."""
        if 'skipped' in entry:
            self.skipped[entry['skipped']['source'], entry['skipped']['line']] = entry['skipped']
        if 'skippedCount' in entry:
            self.skipped_count = entry['skippedCount']
        if 'runId' not in entry:
            return
        attempt = self.attempts.setdefault(entry['runId'], {})
        attempt.update(entry)
        if run := attempt.pop('run', None):
            self._keep_run(attempt['workerId'], run)
        if curve := attempt.pop('curve', None):
            self.curves[entry['runId']] = [Point(*point) for point in curve]
            if len(self.curves) > CURVES_MAX:
                del self.curves[min(self.curves, key=lambda run_id: self.curves[run_id][-1].items)]
        if entry.get('log'):
            self._logs += 1
            attempt['log'] = attempt['log'] if self._logs <= LOGS_MAX else attempt['log'][-1:]

    def skip(self, row: SkippedRow) -> None:
        if (row.source, row.line) in self.skipped:
            return
        entry: Json = {'skippedCount': self.skipped_count + 1}
        if len(self.skipped) < SKIPPED_ROWS_MAX:
            entry['skipped'] = asdict(row) | {'text': self._redact(row.text)}
        elif self.unsaved and self.unsaved[-1].keys() == entry.keys():
            self.unsaved[-1].update(entry)
            self.see(entry)
            return
        self.note(entry)

    def output_record(self) -> bytes:
        """`[[workerId - 1, run], ...]`, with each range's last run."""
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
