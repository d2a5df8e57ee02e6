"""What is told of an item, whichever executor ran it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from ...apify_api.runs import Json
from ...job_folder import JobFolder
from ...reports.masking import masked
from ...sources import SkippedRow
from ...store.files import REJECTED_ROWS
from ...wording.setting_names import setting
from ...wording.text import Line, short_path
from ...wording.words import count_of
from .search import Query

MATCHES_SHOWN = 5
ROWS_SHOWN = 10
ROW_CHARS_MAX = 1000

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


def add_match_remark(stories: list[Story], text: str, count: int) -> None:
    """Add to the stories of the first of `count` matches that they match only loosely, or that there are more."""
    if stories[0].name != text:
        stories[0].lines.insert(0, ('Match', f'No item is exactly "{text}".'))
    if count > len(stories):
        stories[-1].lines.append(('More', f'{count:,} items match, of which these are the first {len(stories)}.'))


def unusable_story(query: Query, rows: Iterable[SkippedRow]) -> Story | None:
    """Return the story of a row of the list, or a link, that was not taken as an item."""
    for row, name in query.best_matches((row, row.text) for row in rows):
        origin = ('From', f'line {row.line:,} of {row.source}') if row.line else ('Found on', row.source)
        return Story('Skipped', name, [('Why', f'It was not taken as an item: {row.reason}'), origin])
    return None


def unknown_story(query: Query, *, may_be_found: bool) -> Story:
    lines = [('Why', 'No item of the job has this URL or text, even loosely.')]
    lines += [('', 'The job is unfinished, so a worker may yet find it as a link.')] if may_be_found else []
    return Story('Not in the job', query.text, lines)


def without_process(folder: JobFolder) -> tuple[Verdict, str]:
    """Return what has become of an unfinished item of a job that is not running."""
    if folder.is_finished:
        return 'Missing', 'The job ended before it was finished.'
    return 'Waiting', 'The job has stopped. It gets to this item when it goes on.'


def as_duplicate() -> str:
    return f'It repeats an earlier item, and {setting("deduplicate")} dropped it.'


def in_list(number: int, line: int | None) -> Line:
    return 'From', f'line {line:,} of the list' if line else f'item {number:,} of the list, counted from 0'


def found_on(page: str | None, depth: int) -> Line:
    return 'Found on', f'{page or "a page that is not known"} ({count_of(depth, "link")} away from the list)'


def rejected(rows: int, folder: JobFolder) -> Line:
    return 'Rejected', f'{count_of(rows, "row")} without a required field, in {short_path(folder.path / REJECTED_ROWS)}'


def first_rows(rows: list[Json]) -> Iterator[Line]:
    yield from (('', f'  {_as_text(row)}') for row in rows[:ROWS_SHOWN])
    if len(rows) > ROWS_SHOWN:
        yield '', f'  and {len(rows) - ROWS_SHOWN:,} more'


def _as_text(row: Json) -> str:
    try:
        text = json.dumps(masked(row), ensure_ascii=False, default=str)
    except (RecursionError, ValueError):
        return '(a row that is too deep or too long to show)'
    return text if len(text) <= ROW_CHARS_MAX else f'{text[:ROW_CHARS_MAX]}… ({len(text):,} characters)'
