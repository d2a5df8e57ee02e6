"""Tells an item's story from its job's store: what became of it, where it came from, its runs and its rows."""

from collections.abc import Iterator

from ...job_folder import MISSING_ITEMS, JobFolder
from ...reports import left_out
from ...rows.names import name_at
from ...store.errors import RUN_KINDS
from ...store.queries import Entry, StoreReader
from ...wording.text import Line, short_path
from ...wording.words import count_of
from . import statuses
from .history import History
from .search import Query
from .statuses import MATCHES_SHOWN, Story, Verdict

BLOCK_ITEMS = 20_000


def tell(store: StoreReader, folder: JobFolder, history: History, text: str) -> list[Story]:
    """Return the story of each item that has this URL or text, or else one that says why there is none."""
    query = Query(text)
    if not (matches := query.best_matches(_candidates(store, query))):
        return [statuses.unusable_story(query, store.skipped_rows()) or _without_match(store, folder, history, query)]
    entries = sorted(((store.entry(id_), name) for id_, name in matches[:BLOCK_ITEMS]), key=lambda each: each[0].number)
    stories = [_story(store, folder, history, *each) for each in entries[:MATCHES_SHOWN]]
    statuses.add_match_remark(stories, text, len(matches))
    return stories


def _candidates(store: StoreReader, query: Query) -> Iterator[tuple[int, str]]:
    requests = store.requests()
    while block := requests.fetchmany(BLOCK_ITEMS):
        for place in query.with_all_words([request.decode(errors='replace') for _, request in block]):
            yield block[place][0], store.name_in(block[place][1])


def _story(store: StoreReader, folder: JobFolder, history: History, entry: Entry, name: str) -> Story:
    verdict, why = _verdict(entry, folder)
    lines: list[Line] = [('Why', why)] if why else []
    lines += [('Reason', entry.error.reason)] if entry.error else []
    if entry.depth or entry.parent_id is not None:
        page = None if entry.parent_id is None else store.name_in(store.entry(entry.parent_id).request)
        lines.append(statuses.found_on(page, entry.depth))
    else:
        lines.append(statuses.in_list(entry.number, entry.line))
    if verdict not in ('Skipped', 'Left out'):
        lines += [*history.run_lines(entry), *history.row_lines(name, entry)]
    return Story(verdict, name, lines)


def _verdict(entry: Entry, folder: JobFolder) -> tuple[Verdict, str]:
    """Return what became of an item, and a sentence on it where the verdict does not say it all."""
    ended: dict[str, tuple[Verdict, str]] = {
        'done': ('Done', '') if entry.has_data else ('Done without a row', 'The worker finished it without a row.'),
        'failed': (
            'Missing',
            'Its runs failed.' if entry.error and entry.error.kind in RUN_KINDS else 'It has failed.',
        ),
        'no_row': ('Missing', 'It was run, and gave no row.'),
        'unchecked': ('Unchecked', 'Its run succeeded, but no row could be tied to it.'),
        'partial': ('Unchecked', 'It has rows, which may not be all of them.'),
        'duplicate': ('Skipped', statuses.as_duplicate()),
        'done_earlier': ('Skipped', 'An earlier job has done it.'),
        'blank': ('Skipped', 'Its row of the list is empty.'),
        'twin': ('Skipped', 'It differs from another item only by a last slash.'),
        'redirect': ('Skipped', 'The page on which it was found redirects to it, and stands for it.'),
        **{kind: ('Left out', f'It was not run, because {left_out.reason_of(kind)}.') for kind in left_out.KINDS},
    }
    if entry.state == 'done' and entry.has_data and entry.rows_bytes == 0:
        return 'Done', 'Its rows repeat those of another item, and were left out.'
    is_partial = entry.is_partial or (entry.error and entry.error.kind == 'cut_off')
    if found := ended.get('partial' if is_partial else entry.state):
        return found
    if folder.summary().get('status') == 'STARTED':
        return 'Unchecked', 'The job started its workers, and did not wait for them.'
    if not folder.is_locked():
        return statuses.without_process(folder)
    if entry.state == 'running':
        return 'In progress', 'A worker has it, and the job has not taken its result yet.'
    return 'Waiting', 'It waits for another try.' if entry.error else 'It waits for a worker.'


def _without_match(store: StoreReader, folder: JobFolder, history: History, query: Query) -> Story:
    """Tell what the rows and the list of missing items show, if the folder does not name all its items."""
    if not (unnamed := store.count_unread()):
        return statuses.unknown_story(query, may_be_found=store.facts.is_crawl and not folder.is_finished)
    why = (
        f'The folder does not name {count_of(unnamed, "item")} of the job, so it cannot tell the line or the runs. '
        'Older versions kept no names, and those from a dataset take a moment to arrive.'
    )
    path = folder.path / MISSING_ITEMS
    for _, name in query.rows_in(path, lambda item: [name_at(item, store.facts.name_field)]):
        lines = [('Why', f'It is in {short_path(path)}'), ('Unknown', why)]
        return Story('Missing', name, [*lines, *history.row_lines(name, None)])
    return Story('Unknown', query.text, [('Why', why), *history.row_lines(query.text, None)])
