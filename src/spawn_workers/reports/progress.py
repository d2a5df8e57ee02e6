"""The status message of a running job."""

import re
from collections import Counter
from textwrap import shorten

from ..environment import Progress
from ..words import count_of, duration, usd
from .masking import mask_text
from .view import View

CAUSE_CHARS_MAX = 100
SECS_LEFT_LEAST = 2


def progress(view: View) -> Progress:
    total, failed, empty = view.facts.total, view.items_failed, view.items_empty
    (workers, doing), tried = view.workers, view.items_tried
    done = min(view.most_items_done, total - failed)
    growing = ' and the list is growing' if view.is_growing else ''
    # Only a receipt makes sure that an item of a live run will count as done.
    is_sure = tried <= done or view.has_receipts
    first = min(max(tried, done), total - failed) if is_sure else tried
    parts = [f'{first:,} of {count_of(total, "item")} {"done" if is_sure else "tried"}{growing}']
    parts = parts + [f'{done:,} done'] * (not is_sure) if view.has_list else []
    parts += [f'{empty:,} without a row'] if empty else []
    parts += [f'{retries:,} to be tried again'] if (retries := min(view.items_to_retry, total - failed - done)) else []
    parts += [f'{failed:,} failed'] if failed else []
    if logged := sum(error.size for error in view.logged_errors):
        parts.append(f'{count_of(logged, "error")} in the logs so far')
    parts.append(f'{count_of(workers, "worker")} {"stopping" if view.stop else doing}')
    if workers and not view.stop and (view.secs_left or 0) >= SECS_LEFT_LEAST:
        parts.append(f'{"at least" if growing else "about"} {duration(view.secs_left or 0)} left')
    if projected := view.projected_usd:
        bound = ' (an upper bound)' if view.is_projection_upper_bound else ''
        parts.append(f'{usd(projected)} projected {"so far" if growing else "in all"}{bound}')
    message = ' '.join(filter(None, [f'{", ".join(parts)}.', '' if view.stop else view.delay, _main_cause(view)]))
    return Progress(min(total, tried + failed + empty), total, mask_text(view.redact(message)), failed + empty)


def counts_in(message: str) -> tuple[int, int]:
    """Return how many items a status message has called tried, and how many done."""
    found = re.match(r'(\d+) of \d+ items? (?:done|tried[^.]*? (\d+) done)', message.replace(',', ''))
    return (int(found[1]), int(found[2] or found[1])) if found else (0, 0)


def _main_cause(view: View) -> str:
    """Return a sentence on the commonest reason why items are missing."""
    counts = Counter({each.cause: each.size for each in view.missing.counts})
    for logged in view.logged_errors:
        counts[logged.reason] += logged.size
    if view.worker_error:
        lead, cause = 'The worker fails on everything so far', view.worker_error.text
    elif counts:
        lead, cause = 'Main cause', max(counts, key=counts.__getitem__)
    else:
        return ''
    return f'{lead}: {shorten(mask_text(view.redact(cause)), CAUSE_CHARS_MAX, placeholder="…").rstrip(".")}.'
