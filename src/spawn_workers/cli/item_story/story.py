"""Puts an item's story together: what became of it, where it came from, its runs and its rows."""

from collections.abc import Iterator

from ...job_folder import MISSING_ITEMS
from ...ranges.core.ledger import ItemState
from ...ranges.core.reasons import NO_ROWS
from ...rows.names import name_at
from ...sources import SkippedRow
from ...text import Line, short_path
from ...words import count_of
from .rows import row_lines
from .runs import run_lines
from .search import Query
from .stored_job import Match, StoredJob
from .verdicts import (
    MATCHES_SHOWN,
    Story,
    Verdict,
    as_duplicate,
    found_on,
    in_list,
    left_out,
    note_matching,
    unknown_story,
    unusable_story,
    without_process,
)


def tell(job: StoredJob, text: str) -> list[Story]:
    """Return the story of each item that has this URL or text, or else one that says why there is none."""
    query = Query(text)
    matches, count = job.find(query, MATCHES_SHOWN)
    if not matches:
        return [_without_match(job, query)]
    stories = [_story(job, match, is_first=match is matches[0]) for match in matches]
    # Items that share a name share their rows, which are shown once.
    last_of_each_name = {story.name: story for story in stories if story.verdict not in ('Skipped', 'Left out')}
    for name, story in last_of_each_name.items():
        story.lines.extend(row_lines(job, name))
    note_matching(stories, text, count)
    return stories


def _story(job: StoredJob, match: Match, *, is_first: bool) -> Story:
    if match.id is None:
        return Story('Skipped', match.name, [('Why', _why_skipped(job, is_first=is_first)), _origin(job, match)])
    verdict, why = _fate(job, match.id)
    lines = [('Why', why)] if why else []
    if (reason := job.checkpoint.state.ledger[match.id].reason) and verdict not in ('Done', 'Done without a row'):
        lines.append(('Reason', reason))
    return Story(verdict, match.name, [*lines, _origin(job, match), *run_lines(job, match.id)])


def _fate(job: StoredJob, id_: int) -> tuple[Verdict, str]:  # noqa: PLR0911 - one for each case
    """Return what became of an item, and a sentence on it where the verdict does not say it all."""
    entry = job.checkpoint.state.ledger[id_]
    if entry.state == ItemState.LEFT_OUT:
        return left_out()
    if entry.standing == 'done':
        return ('Done without a row', f'{NO_ROWS.capitalize()}.') if entry.reason == NO_ROWS else ('Done', '')
    if entry.standing == 'partial':
        return 'Unchecked', 'It has rows, which may not be all of them.'
    if entry.standing == 'unchecked':
        return 'Unchecked', 'Its run succeeded, but no row could be tied to it.'
    if entry.standing == 'empty':
        return 'Missing', 'It was run, and gave no row.'
    if entry.standing == 'failed':
        return 'Missing', 'Its runs failed.'
    if entry.standing == 'blank':
        return 'Skipped', 'Its row of the list is empty.'
    return _fate_while_open(job, entry.state)


def _fate_while_open(job: StoredJob, state: ItemState) -> tuple[Verdict, str]:
    if job.folder.is_finished and job.folder.summary().get('status') == 'STARTED':
        return 'Unchecked', 'The job started its workers, and did not wait for them.'
    if job.folder.is_finished or not job.is_running:
        return without_process(job.folder)
    if state == ItemState.BUSY:
        return 'In progress', 'It has been given to a run, and the job has not taken its result yet.'
    return 'Waiting', 'It waits for another try.' if state == ItemState.PARKED else 'It waits for a run.'


def _why_skipped(job: StoredJob, *, is_first: bool) -> str:
    items = job.checkpoint.header.items
    if not items.duplicates:
        return 'An earlier job has done it.'
    if not items.items_skipped or not is_first:
        return as_duplicate()
    return 'An earlier job has done it, or it repeats an earlier item that is spelt differently.'


def _origin(job: StoredJob, match: Match) -> Line:
    found = job.checkpoint.header.items.found
    if match.id is None or not found or match.id < found.first_id:
        return in_list(match.number, match.line)
    parent = job.checkpoint.history.parent(match.id)
    return found_on(None if parent is None else job.name_of(parent), job.checkpoint.state.ledger[match.id].depth)


def _without_match(job: StoredJob, query: Query) -> Story:
    skipped = (
        SkippedRow(row.source, row.line, row.text, row.reason) for row in job.checkpoint.history.skipped.values()
    )
    if story := unusable_story(query, skipped):
        return story
    if unnamed := job.count_unnamed():
        return _without_names(job, query, unnamed)
    story = unknown_story(query, may_be_found=bool(job.checkpoint.header.items.found and not job.folder.is_finished))
    story.lines.extend(_what_else_it_may_be(job))
    return story


def _without_names(job: StoredJob, query: Query, unnamed: int) -> Story:
    """Tell what the rows and the list of missing items show, in a folder that does not name all its items."""
    why = (
        f'The folder does not name {count_of(unnamed, "item")} of the job, so it cannot tell the line or the runs. '
        'Older versions kept no names, and those from a dataset or from links take a moment to arrive.'
    )
    field, path = job.checkpoint.header.items.text_field or 'url', job.folder.path / MISSING_ITEMS
    if missing := query.rows_in(path, lambda item: [name_at(item, field)]):
        name = missing[0][1]
        return Story(
            'Missing', name, [('Why', f'It is in {short_path(path)}'), ('Unknown', why), *row_lines(job, name)]
        )
    return Story('Unknown', query.text, [('Why', why), *row_lines(job, query.text)])


def _what_else_it_may_be(job: StoredJob) -> Iterator[Line]:
    items = job.checkpoint.header.items
    if items.items_skipped and (items.found or not job.has_whole_list):
        kind = 'links' if job.has_whole_list else 'items'
        yield 'Unknown', f'The folder does not name the {kind} that were skipped because an earlier job had done them.'
