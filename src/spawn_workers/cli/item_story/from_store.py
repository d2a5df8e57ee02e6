"""Tells an item's story from the store of a job on the pool."""

from collections.abc import Iterator
from contextlib import closing

from ...job_folder import LOGS, JobFolder
from ...results.formats.json_rows import parse_row
from ...rows.names import name_at
from ...store.files import REJECTED_ROWS, RESULTS
from ...store.queries import Entry, StoreReader
from ...store.records import Run
from ...store.schema import reporting_damage
from ...text import Line, short_path
from ...words import count_of, duration
from . import verdicts
from .search import Query
from .verdicts import MATCHES_SHOWN, Story, Verdict

BLOCK_ITEMS = 20_000


def tell(folder: JobFolder, text: str) -> list[Story]:
    """Return the story of each item that has this URL or text, or else one that says why there is none."""
    query = Query(text)
    with reporting_damage(), closing(StoreReader(folder.path)) as store, store.snapshot():
        if not (matches := query.best_matches(_candidates(store, query))):
            may_be_found = store.facts.is_crawl and not folder.is_finished
            story = verdicts.unusable_story(query, store.skipped_rows())
            return [story or verdicts.unknown_story(query, may_be_found=may_be_found)]
        stories = [_story(store, folder, store.entry(id_), name) for id_, name in matches[:MATCHES_SHOWN]]
    verdicts.note_matching(stories, text, len(matches))
    return stories


def _candidates(store: StoreReader, query: Query) -> Iterator[tuple[int, str]]:
    requests = store.requests()
    while block := requests.fetchmany(BLOCK_ITEMS):
        for place in query.with_all_words([request.decode(errors='replace') for _, request in block]):
            yield block[place][0], store.name_in(block[place][1])


def _story(store: StoreReader, folder: JobFolder, entry: Entry, name: str) -> Story:
    verdict, why = _verdict(entry, folder)
    lines = [('Why', why)] if why else []
    lines += [('Reason', entry.error.reason)] if entry.error else []
    if entry.depth:
        page = None if entry.parent_id is None else store.name_in(store.entry(entry.parent_id).request)
        lines.append(verdicts.found_on(page, entry.depth))
    else:
        lines.append(verdicts.in_list(entry.id, entry.line))
    if verdict not in ('Skipped', 'Left out'):
        lines += [*_attempt_lines(store, folder, entry), *_row_lines(store, folder, entry, name)]
    return Story(verdict, name, lines)


def _verdict(entry: Entry, folder: JobFolder) -> tuple[Verdict, str]:
    """Return what became of an item, and a sentence on it where the verdict does not say it all."""
    ended: dict[str, tuple[Verdict, str]] = {
        'done': ('Done', '') if entry.has_data else ('Done without a row', 'The worker finished it without a row.'),
        'failed': ('Missing', 'It has failed.'),
        'duplicate': ('Skipped', verdicts.as_duplicate()),
        'done_earlier': ('Skipped', 'An earlier job has done it.'),
        'limit': verdicts.left_out(),
    }
    if entry.state in ended:
        return ended[entry.state]
    if not folder.is_locked():
        return verdicts.without_process(folder)
    if entry.state == 'running':
        return 'In progress', 'A worker has it.'
    return 'Waiting', 'It waits for another try.' if entry.error else 'It waits for a worker.'


def _attempt_lines(store: StoreReader, folder: JobFolder, entry: Entry) -> Iterator[Line]:
    """Yield each run that had the item, with what came of each attempt there."""
    runs, results = {run.id: run for run in store.runs()}, dict[int, list[str]]()
    attempts = [(run_id, error.reason) for run_id, error in store.errors_of(entry.id)]
    attempts += [(entry.run_id, 'finished' if entry.state == 'done' else '')] * (entry.state in ('done', 'running'))
    for run_id, result in attempts:
        if run_id in runs:
            results.setdefault(run_id, []).append(result)
    for run_id, of_run in results.items():
        yield 'Run', _describe(runs[run_id], is_job_running=folder.is_locked())
        yield from (('', f'  This item: {result}') for result in of_run if result)
        yield '', f'  Log: {short_path(folder.path / LOGS / f"{runs[run_id].name}.log")}'


def _describe(run: Run, *, is_job_running: bool) -> str:
    if run.status == 'RUNNING':
        return f'{run.name} is running.' if is_job_running else f"{run.name} had not ended when the job's process did."
    exit_code = f' (exit code {run.exit_code})' if run.exit_code else ''
    return f'{run.name} {run.status}{exit_code} after {duration(run.secs)}, with {count_of(run.items, "item")}.'


def _row_lines(store: StoreReader, folder: JobFolder, entry: Entry, name: str) -> Iterator[Line]:
    def named_in(file: str) -> list[dict[str, object]]:
        found = Query(name).rows_in(folder.path / file, lambda row: [name_at(row, 'input')])
        return [row for row, spelling in found if spelling == name]

    is_imported = entry.state == 'done' and entry.run_id is None  # Version 0.1 did not record where its rows lie.
    rows = named_in(RESULTS) if is_imported else list(map(parse_row, store.rows_of(entry)))
    yield 'Rows', f'{count_of(len(rows), "row")}, in {short_path(folder.path / RESULTS)}'
    yield from verdicts.first_rows(rows)
    if rejected := named_in(REJECTED_ROWS):
        yield verdicts.rejected(len(rejected), folder)
