"""Finds the runs that had an item, and the item's rows. The pool and ranges record these differently."""

import json
from collections import defaultdict
from collections.abc import Iterator

from ...apify_api.runs import Json
from ...environment import console_link
from ...job_folder import LOGS, JobFolder
from ...reports.masking import masked
from ...results.formats.json_rows import parse_row
from ...rows.names import name_at, names_in
from ...store.errors import RUN_KINDS
from ...store.files import REJECTED_ROWS, RESULTS
from ...store.on_ranges.attempts import AttemptRecord
from ...store.on_ranges.ids import Ids
from ...store.queries import Entry, StoreReader
from ...wording.text import Line, short_path
from ...wording.words import count_of, duration
from .search import Query

ROWS_SHOWN = 10
ROW_CHARS_MAX = 1000

_OUTCOMES = {
    'probe': 'This run only tested whether the worker works.',
    'stopped': 'The job stopped it.',
    'outraced': 'The job stopped it, and gave its items to other runs.',
}


class History:
    """The runs and rows of a job on the pool, whose store has the file offset of each item's rows."""

    def __init__(self, store: StoreReader, folder: JobFolder) -> None:
        self._store, self._folder = store, folder

    def run_lines(self, entry: Entry) -> Iterator[Line]:
        """Yield each run that had the item, oldest first, with the item's outcome in that run."""
        runs = {run.id: run for run in self._store.runs()}
        for run_id, results in self._results(entry).items():
            if run := runs.get(run_id):
                yield 'Run', self._describe(run.name, run.status, run.exit_code, run.secs, run.items)
                yield from (('', f'  This item: {result}') for result in results)
                yield '', f'  Log: {self._log_of(run.name)}'

    def row_lines(self, name: str, entry: Entry | None) -> Iterator[Line]:
        """Yield how many rows an item has, and the first of them."""
        if not entry or (entry.state == 'done' and entry.run_id is None):  # An older version recorded no offsets.
            rows = self._named(name, RESULTS, 'input')
        else:
            rows = list(map(parse_row, self._store.rows_of(entry)))
        yield 'Rows', f'{count_of(len(rows), "row")}, in {short_path(self._folder.path / RESULTS)}'
        yield from self._first_rows(rows, self._named(name, REJECTED_ROWS, 'input'))

    def _results(self, entry: Entry) -> dict[int, list[str]]:
        """Return the item's outcomes by run. A run that had the item, and has no outcome for it, has an empty list."""
        results = defaultdict[int, list[str]](list)
        for run_id, error in self._store.errors_of(entry.id):
            results[run_id or 0] += [] if error.kind in RUN_KINDS else [error.reason]
        if entry.state in ('done', 'running'):
            results[entry.run_id or 0] += ['finished'] if entry.state == 'done' else []
        return results

    def _describe(self, name: str, status: str, exit_code: int | None, secs: float, items: int) -> str:
        if status in ('READY', 'RUNNING'):
            state = 'is running' if self._folder.is_locked() else "had not ended when the job's process did"
            return f'{name} {state}.'
        code = f' (exit code {exit_code})' if exit_code else ''
        ending = 'ended normally' if status == 'SUCCEEDED' else status  # Its items need not have succeeded.
        return f'{name} {ending}{code} after {duration(secs)}, with {count_of(items, "item")}.'

    def _log_of(self, run_id: str) -> str:
        logs = self._folder.path / LOGS
        return short_path(logs / f'{run_id}.log') if logs.parent.exists() else console_link(run_id)

    def _named(self, name: str, file: str, field: str | None) -> list[Json]:
        """Return the rows that name an item. In the field `input`, only the exact name counts."""

        def names_of(row: Json) -> list[str | None]:
            return [name_at(row, field)] if field else [value for _, value in names_in(row)]

        found = Query(name).rows_in(self._folder.path / file, names_of)
        return [row for row, spelling in found if spelling == name or field != 'input']

    def _first_rows(self, rows: list[Json], rejected: list[Json]) -> Iterator[Line]:
        yield from (('', f'  {_as_text(row)}') for row in rows[:ROWS_SHOWN])
        if len(rows) > ROWS_SHOWN:
            yield '', f'  and {len(rows) - ROWS_SHOWN:,} more'
        if rejected:
            path = short_path(self._folder.path / REJECTED_ROWS)
            yield 'Rejected', f'{count_of(len(rejected), "row")} without a required field, in {path}'


class RangeHistory(History):
    """The runs and rows of a job on ranges, whose rows are found by the field in which they name their items."""

    def __init__(self, store: StoreReader, folder: JobFolder, field: str | None) -> None:
        super().__init__(store, folder)
        self._field = field

    def run_lines(self, entry: Entry) -> Iterator[Line]:
        results, runs = self._results(entry), sorted(self._store.attempts().values(), key=lambda run: run.began_at)
        for run in runs:
            if entry.id in _known_ids(run) or run.key in results:
                yield from self._lines_of(run, results.get(run.key, []))
        if unknown := sum(run.is_scattered and not run.ids and run.key not in results for run in runs):
            others = count_of(unknown, 'other run')
            yield 'Unknown', f'{others} may have had it too. An older version ran them, and did not record their items.'

    def _lines_of(self, run: AttemptRecord, results: list[str]) -> Iterator[Line]:
        size, log = count_of(run.limit, 'item'), self._log_of(run.run_id)
        if not run.status:
            yield 'Run', f'A run with {size} could not be started.'
        elif self._folder.summary().get('status') == 'STARTED':
            yield 'Run', f'{run.run_id} was started with {size}, and the job did not wait for it.'
        else:
            yield 'Run', self._describe(run.run_id, run.status, run.exit_code, run.secs, run.limit)
        how = (run.reason or '').removesuffix(f': {LOGS}/{run.run_id}.log').removesuffix(f': {log}')
        details = [how or _OUTCOMES.get(run.outcome or ''), run.cause and f'Its error: {run.cause}']
        details += [*(f'This item: {result}' for result in results), run.status and f'Log: {log}']
        yield from (('', f'  {detail}') for detail in details if detail)

    def row_lines(self, name: str, entry: Entry | None) -> Iterator[Line]:  # noqa: ARG002
        path = self._folder.rows_file
        rows = self._named(name, path.name, self._field)
        count = count_of(len(rows), 'row')
        is_inexact = rows and name not in dict(names_in(rows[0])).values()
        how = ', spelt a little differently' if is_inexact else ''
        if not path.exists():
            yield 'Rows', "The job's folder has no rows yet."
        elif self._field:
            yield 'Rows', f'{count} with it in the field "{self._field}"{how}, in {short_path(path)}'
        else:
            yield 'Rows', 'The job knows no field in which rows name their items, so none can be tied to it for sure.'
            yield '', f'{count} with it in any field{how}, in {short_path(path)}'
        yield from self._first_rows(rows, self._named(name, REJECTED_ROWS, self._field))


def _known_ids(run: AttemptRecord) -> Ids:
    """Return the items that a run is known to have had. Of scattered items, older versions recorded only the first."""
    return Ids.unpack(run.ids) or Ids.span(run.position, run.position + (1 if run.is_scattered else run.limit))


def _as_text(row: Json) -> str:
    try:
        text = json.dumps(masked(row), ensure_ascii=False, default=str)
    except (RecursionError, ValueError):
        return '(a row that is too deep or too long to show)'
    return text if len(text) <= ROW_CHARS_MAX else f'{text[:ROW_CHARS_MAX]}… ({len(text):,} characters)'
