"""The status message of a running job, and its counts."""

import re
from collections import Counter, deque
from textwrap import shorten
from typing import NamedTuple

from ..environment import Progress
from ..wording.words import count_of, duration, usd
from .masking import mask_text
from .view import View

CAUSE_CHARS_MAX = 100
SECS_LEFT_MIN = 2
SPEED_SECS, HELD_UP_SPEED_SECS = 30, 3
"""The window over which speed is measured. It is short during an outage, so that earlier work does not count."""


class LiveCounts(NamedTuple):
    """The items of a running job. Each is in one count, so they add up to the total."""

    done: int
    unconfirmed: int
    """Items that a live run seems to have finished, but has given no receipt for."""
    empty: int
    failed: int
    retrying: int
    left: int


class Speedometer:
    """Measures how many items a second the job has finished lately."""

    def __init__(self) -> None:
        self._readings = deque[tuple[float, int]]()

    def read(self, now: float, finished: int, *, is_held_up: bool = False) -> float | None:
        """Add a count, and return the speed, or None if nothing has been finished lately."""
        readings, secs = self._readings, HELD_UP_SPEED_SECS if is_held_up else SPEED_SECS
        readings.append((now, finished))
        while len(readings) > 2 and readings[1][0] < now - secs:
            readings.popleft()
        since, finished_before = readings[0]
        return (finished - finished_before) / (now - since) if finished > finished_before and now > since else None


def live_counts(view: View) -> LiveCounts:
    total, failed, empty = view.facts.total, view.items_failed, view.items_empty
    tried = max(view.items_tried, view.items_done_max)
    done = min(tried if view.has_receipts else view.items_done_max, total - failed - empty)
    rest = total - failed - empty - done
    retrying = min(view.items_to_retry, rest)
    unconfirmed = 0 if view.has_receipts else min(tried - done, rest - retrying)
    return LiveCounts(done, unconfirmed, empty, failed, retrying, rest - retrying - unconfirmed)


def progress(view: View) -> Progress:
    counts, total = live_counts(view), view.facts.total
    wait = '' if view.stop else view.wait
    figures = ', '.join([*_counts(view, counts), *_pace(view)])
    message = ' '.join(filter(None, [f'{figures}.', wait, _main_cause(view)]))
    return Progress(
        items_done=total - counts.left - counts.retrying,
        items_total=total,
        message=mask_text(view.redact(message)),
        brief=mask_text(view.redact(_brief(view, counts, wait))),
        items_missing=counts.failed + counts.empty,
    )


def counts_in(message: str) -> tuple[int, int]:
    """Return how many items a status message has called tried, and how many done."""
    found = re.match(r'(\d+) of \d+ items? (?:done|tried \((\d+) done)', message.replace(',', ''))
    return (int(found[1]), int(found[2] or found[1])) if found else (0, 0)


def _counts(view: View, counts: LiveCounts) -> list[str]:
    if not view.has_list:
        return []
    total = view.facts.total
    named = {'without a row': counts.empty, 'failed': counts.failed, 'to retry': counts.retrying}
    others = [f'{count:,} {name}' for name, count in named.items() if count]
    if counts.left or not counts.retrying:
        others.append(f'{counts.left:,} left{" so far" if view.is_growing else ""}')
    if view.has_receipts or view.items_tried <= counts.done:
        return [f'{counts.done:,} of {count_of(total, "item")} done', *others]
    return [f'{view.items_tried:,} of {count_of(total, "item")} tried ({counts.done:,} done)', *others]


def _pace(view: View) -> list[str]:
    logged = sum(error.size for error in view.logged_errors)
    parts = [f'{count_of(logged, "error")} in the logs so far'] if logged else []
    if view.workers:
        parts.append(f'{count_of(view.workers[0], "worker")} {"stopping" if view.stop else view.workers[1]}')
    elif view.stop:
        parts.append('stopping')
    parts += [_speed(view.items_per_sec)] if view.items_per_sec and not view.stop else []
    if secs := _secs_left(view):
        parts.append(f'{"at least" if view.is_growing else "about"} {duration(secs)} to go')
    if projected := view.projected_usd:
        bound = ' (an upper bound)' if view.is_projection_upper_bound else ''
        parts.append(f'{usd(projected)} projected {"so far" if view.is_growing else "in all"}{bound}')
    return parts


def _brief(view: View, counts: LiveCounts, wait: str) -> str:
    """Return the status in a form that fits a line of a terminal."""
    parts = [f'{counts.done + counts.unconfirmed:,} {"tried" if counts.unconfirmed else "done"}']
    parts.append(f'{counts.failed + counts.empty:,} {"missing" if counts.empty else "failed"}')
    parts.append(f'{counts.left + counts.retrying:,} left')
    if view.stop:
        return ', '.join([*parts, 'stopping'])
    parts += [_speed(view.items_per_sec)] if view.items_per_sec else []
    parts += [f'{duration(secs)} to go'] if (secs := _secs_left(view)) else []
    parts += [f'{usd(view.projected_usd)} projected'] if view.projected_usd else []
    return f'{", ".join(parts)}. {wait or _main_cause(view)}'.strip()


def _speed(items_per_sec: float) -> str:
    if items_per_sec < 1:
        return f'{60 * items_per_sec:.2g}/min'
    return f'{items_per_sec:,.0f}/s' if items_per_sec >= 10 else f'{items_per_sec:.1f}/s'


def _secs_left(view: View) -> float | None:
    is_working = not (view.stop or (view.workers and not view.workers[0]))
    return view.secs_left if is_working and (view.secs_left or 0) >= SECS_LEFT_MIN else None


def _main_cause(view: View) -> str:
    """Return a sentence on the commonest reason why items are missing."""
    counts = Counter({each.label: each.size for each in view.missing.counts})
    for logged in view.logged_errors:
        counts[logged.reason] += logged.size
    if view.worker_error:
        lead, cause = 'The worker fails on everything so far', view.worker_error.text
    elif counts:
        lead, cause = 'Main cause', max(counts, key=counts.__getitem__)
    else:
        return ''
    return f'{lead}: {shorten(mask_text(view.redact(cause)), CAUSE_CHARS_MAX, placeholder="…").rstrip(".")}.'
