"""The sentences and limits that the reports of every job share. They take plain figures."""

from collections import Counter
from collections.abc import Callable, Iterator
from textwrap import shorten

from ..rows.fields import Fields
from ..setting_names import setting
from ..tolerance import Tolerance
from ..words import count_of
from .masking import mask_text
from .records import Cause, ListRow, Status

CAUSES_MAX = 50
CAUSE_HOSTS_MAX = 5
CAUSE_CHARS_MAX = 100
EXAMPLES_MAX = 3
FIELDS_SHOWN = 10
FIRST_ITEMS = 5
FIRST_ROWS, FIRST_ROWS_BYTES = 3, 200_000
HOSTS_SHOWN_MAX = 500
SHORT_LIST_ITEMS = 10_000
"""The hosts of a longer list are counted only once some item is missing, or some host is slowed down."""
MISSING_NAMED_MAX = 10_000
NAME_CHARS_MAX = 500
SECS_LEFT_LEAST = 2
TEXT_BYTES_MAX = 3_000_000
NOT_DONE = 'not done when the job stopped'
NO_ROW_AT_ALL = "No item gave a row. A function's rows are what it returns or yields, and not what it prints."
SLOWED_DOWN = 'A host has asked for fewer requests, and is slowed down.'

EARLY_NOTICES = dict.fromkeys(
    ('skipped', 'requests', 'empty', 'held', 'repeats', 'life', 'memory', 'rejected', 'errors'), ''
) | {'leak': "Memory leak: the worker's memory grows with its items. The report has the figures and the advice."}
"""The warnings whose figures change while the job runs, each with what is logged meanwhile, if anything."""

Warnings = Iterator[tuple[str, str]]
"""Each with its topic."""


class WarningLog:
    """Logs each warning once. One whose figures still change is logged at the end, after any early notice."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self._log, self._logged = log, set[str]()

    def update(self, warnings: dict[str, str], *, is_final: bool) -> None:
        for topic, text in warnings.items():
            is_early = not is_final and topic in EARLY_NOTICES
            key, shown = (f'early {topic}', EARLY_NOTICES[topic]) if is_early else (topic, text)
            if shown and key not in self._logged:
                self._logged.add(key)
                self._log(shown)


def by_tolerance(tolerance: Tolerance, failed: int, total: int, result: str) -> tuple[Status, str]:
    """Return the status of a job that has run to its end, and a sentence that ends in `result`."""
    if not failed:
        return 'SUCCEEDED', result
    if failed <= tolerance.most_failed(total):
        return 'PARTIAL', f'That is within {tolerance.name(total)}. {result}'
    return 'FAILED', f'That is more than {tolerance.name(total)}. {result}'


def about_links(*, found: int, unusable: int, left_out: int, is_full: bool) -> str:
    """Return sentences on what links have added to the list and what they have not, each after a space."""
    text = f' Links added {count_of(found, "item")}.' if found else ''
    text += f' Skipped {count_of(unusable, "link")} without a usable URL.' if unusable else ''
    if not left_out:
        return text
    links = count_of(left_out, 'link')
    if is_full:
        return f'{text} The list is full, which left out {links}: go on with a higher {setting("maxTotalItems")}.'
    return f'{text} {setting("maxDepth")} left out {links}.'


def about_cause(lead: str, cause: str) -> str:
    """Return a short sentence for the status message, after a space."""
    return f' {lead}: {shorten(mask_text(cause), CAUSE_CHARS_MAX, placeholder="…").rstrip(".")}.'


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


def about_skipped(rows: list[ListRow], count: int) -> Warnings:
    for first in rows[:1]:
        if first.line:
            what = f'{count_of(count, "row")} without a URL, the first at line {first.line} of'
        else:
            what = f'{count_of(count, "link")} without a usable URL, the first on'
        yield 'skipped', f'Skipped {what} {first.source}: {first.reason}. FAILURES lists them.'


def about_unseen_links() -> tuple[str, str]:
    unseen = f'{setting("skipDone")} left out pages that had rows, so this job has not seen their links'
    return 'links', f'{unseen}. If an earlier crawl left pages out, go on with that job, or redo it.'


def about_memory_kills(runs: int) -> tuple[str, str]:
    return 'memory', f'{count_of(runs, "run")} ran out of memory. The report has the figures and the advice.'


def about_short_lives(items: int) -> tuple[str, str]:
    fills = f'A run fills its memory in about {count_of(items, "item")}, so new runs take over'
    return 'life', f'{fills}. Look for a leak, or raise {setting("workerOptions.memoryMbytes")}.'


def about_fields(fields: Fields, rejected_rows: int, rejected_place: str, redact: Callable[[str], str]) -> Warnings:
    if rejected_rows:
        rows = count_of(rejected_rows, 'row')
        yield 'rejected', f'{setting("requiredFields")} has set {rows} aside, in {rejected_place}.'
    emptied = [redact(name) for name, count in fields.counts.items() if count.has_gone_empty and name != 'error']
    if names := ', '.join(f'"{name}"' for name in emptied[:FIELDS_SHOWN]):
        names += f' and {len(emptied) - FIELDS_SHOWN} more' if len(emptied) > FIELDS_SHOWN else ''
        what = f'The field {names} was' if len(emptied) == 1 else f'The fields {names} were'
        gone = f'{what} nearly always filled, and then went empty, as when a site shows a captcha or has changed.'
        fix = f'Set {setting("requiredFields")} to have such rows set aside, and their items tried again.'
        yield 'fields', f'{gone} {fix}'
    if (share := fields.shares().get('error', 0)) > 0.5:
        fix = f'Set {setting("requiredFields")} to a field that only good rows have, to have their items tried again.'
        yield 'errors', f'{share:.0%} of the rows have an "error", and count as results all the same. {fix}'
