"""Puts an item's story together: what became of it, where it came from, its runs and its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ...core.ledger import ItemState
from ...core.reasons import NO_ROWS
from ...core.words import count_of
from ...items.names import name_at
from ...setting_names import setting
from ..job_folder.folder import MISSING_ITEMS
from ..text import Line, short_path
from .rows import row_lines
from .runs import run_lines
from .search import Query
from .stored_job import Match, StoredJob

MATCHES_SHOWN = 5

Verdict = Literal[
    'Done',
    'Done without a row',
    'Missing',
    'Unchecked',
    'In progress',
    'Waiting',
    'Left out',
    'Skipped',
    'Not in the job',
    'Unknown',
]


@dataclass(frozen=True)
class Story:
    """What is told of one item."""

    verdict: Verdict
    name: str
    lines: list[Line]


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
    if matches[0].name != text:
        stories[0].lines.insert(0, ('Match', f'No item is exactly "{text}".'))
    if count > len(matches):
        stories[-1].lines.append(('More', f'{count:,} items match, of which these are the first {len(matches)}.'))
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
        return 'Left out', f'It is a link beyond {setting("maxDepth")} or {setting("maxTotalItems")}.'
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
    if job.folder.is_finished:
        return 'Missing', 'The job ended before it was finished.'
    if not job.is_running:
        return 'Waiting', 'The job has stopped. It gets to this item when it goes on.'
    if state == ItemState.BUSY:
        return 'In progress', 'It has been given to a run, and the job has not taken its result yet.'
    if state == ItemState.HELD:
        return 'Waiting', 'A run that ended early gave rows for it, which are held until they are known to be all.'
    return 'Waiting', 'It waits for another try.' if state == ItemState.PARKED else 'It waits for a run.'


def _why_skipped(job: StoredJob, *, is_first: bool) -> str:
    items = job.checkpoint.header.items
    if not items.duplicates:
        return 'An earlier job has done it.'
    if not items.items_skipped or not is_first:
        return f'It repeats an earlier item, and {setting("deduplicate")} dropped it.'
    return 'An earlier job has done it, or it repeats an earlier item that is spelt differently.'


def _origin(job: StoredJob, match: Match) -> Line:
    found = job.checkpoint.header.items.found
    if match.id is None or not found or match.id < found.first_id:
        return (
            'From',
            f'line {match.line:,} of the list' if match.line else f'item {match.number:,} of the list, counted from 0',
        )
    parent = job.checkpoint.history.parent(match.id)
    page = None if parent is None else job.name_of(parent)
    depth = count_of(job.checkpoint.state.ledger[match.id].depth, 'link')
    return 'Found on', f'{page or "a page that is not known"} ({depth} away from the list)'


def _without_match(job: StoredJob, query: Query) -> Story:
    checkpoint = job.checkpoint
    if unusable := query.best_matches((row, row.text) for row in checkpoint.history.skipped.values()):
        row, name = unusable[0]
        origin = ('From', f'line {row.line:,} of {row.source}') if row.line else ('Found on', row.source)
        return Story('Skipped', name, [('Why', f'It was not taken as an item: {row.reason}'), origin])
    if unnamed := job.count_unnamed():
        return _without_names(job, query, unnamed)
    lines = [('Why', 'No item of the job has this URL or text, even loosely.'), *_what_else_it_may_be(job)]
    return Story('Not in the job', query.text, lines)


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
    if items.found and not job.folder.is_finished:
        yield '', 'The job is unfinished, so a worker may yet find it as a link.'
