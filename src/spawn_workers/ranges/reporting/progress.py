"""The status message of a running job."""

import re
from collections import Counter

from ...environment import Progress
from ...reports.masking import mask_text
from ...reports.sentences import SECS_LEFT_LEAST, SLOWED_DOWN, about_cause
from ...words import count_of, duration, usd
from .failures import worker_error
from .snapshot import Snapshot


def progress(snapshot: Snapshot) -> Progress:
    state, total, failed, empty = snapshot.state, snapshot.items_total, snapshot.items_failed, snapshot.items_empty
    running, tried = state.running(), snapshot.items_tried
    done = max(snapshot.items_done, snapshot.checkpoint.header.items_done)
    growing = ' and the list is growing' if snapshot.is_growing else ''
    about = 'at least' if growing else 'about'
    # Only a receipt makes sure that an item of a live run will count as done.
    is_sure = tried <= done or state.traits.gives_receipts
    parts = [f'{max(tried, done):,} of {count_of(total, "item")} {"done" if is_sure else "tried"}{growing}']
    parts = [] if snapshot.rules.empty_dataset else parts + [f'{done:,} done'] * (not is_sure)
    parts += [f'{empty:,} without a row'] if empty else []
    parts += [f'{retries:,} to be tried again'] if (retries := snapshot.facts.retries) else []
    parts += [f'{failed:,} failed'] if failed else []
    if logged := sum(error.size for error in snapshot.logged_errors):
        parts.append(f'{count_of(logged, "error")} in the logs so far')
    doing = 'starting' if running and not any(attempt.run_id for _, attempt in running) else 'running'
    parts.append(f'{count_of(len(running), "worker")} {"stopping" if state.stop else doing}')
    if running and not state.stop and (snapshot.secs_left or 0) >= SECS_LEFT_LEAST:
        parts.append(f'{about} {duration(snapshot.secs_left or 0)} left')
    if projected := projected_usd(snapshot):
        parts.append(f'{usd(projected)} projected {"so far" if growing else "in all"}')
    delay = '' if state.stop else _delay(snapshot)
    message = mask_text(f'{", ".join(parts)}.{delay}{_main_cause(snapshot)}')
    return Progress(min(total, tried + failed + empty), total, message, failed + empty)


def counts_in(message: str) -> tuple[int, int]:
    """Return how many items a status message has called tried, and how many done."""
    found = re.match(r'(\d+) of \d+ items? (?:done|tried[^.]*? (\d+) done)', message.replace(',', ''))
    return (int(found[1]), int(found[2] or found[1])) if found else (0, 0)


def _main_cause(snapshot: Snapshot) -> str:
    """Return a sentence on the commonest reason why items are missing, after a space."""
    counts = Counter({each.cause: each.size for each in snapshot.missing.counts})
    for logged in snapshot.logged_errors:
        counts[logged.reason] += logged.size
    if error := worker_error(snapshot):
        lead, cause = 'The worker fails on everything so far', error.text
    elif counts:
        lead, cause = 'Main cause', max(counts, key=counts.__getitem__)
    else:
        return ''
    return about_cause(lead, cause)


def _delay(snapshot: Snapshot) -> str:
    """Return a sentence on what holds the job up, after a space."""
    if snapshot.state.health.stage == 'paused':
        left_secs = max(0, snapshot.state.health.since + snapshot.rules.max_outage_secs - snapshot.now)
        return (
            ' Paused: the worker fails even on items that worked before, as in an outage or a block. '
            f'One is tried now and then, for up to {duration(left_secs)} more.'
        )
    if snapshot.obstacle:
        return f' Others wait: {snapshot.obstacle}.'
    has_rate = snapshot.rules.max_requests_per_minute or snapshot.rules.max_requests_per_minute_per_host
    is_slowed = not has_rate and any(attempt.is_throttled for _, attempt in snapshot.state.running())
    return f' {SLOWED_DOWN}' if is_slowed else ''


def projected_usd(snapshot: Snapshot) -> float | None:
    """Return what all the items would cost at the price of those whose runs have ended, and at least what is spent."""
    state, spending = snapshot.state, snapshot.state.spending
    ended = snapshot.items_done + snapshot.items_without_rows + snapshot.facts.retries
    ended += sum(len(each.wanted or each.ids) for each in state.deliveries.values() if each.holds_items)
    pricing = snapshot.rules.pricing
    unsettled = (
        max(pending.cost_usd, pricing.charge_usd(pending.items if pending.succeeded else 0))
        for pending in spending.pending_costs.values()
    )
    spent_usd = spending.spent_usd + sum(unsettled)
    if not (ended and spent_usd) or spending.hidden:
        return None
    return round(max(spent_usd * snapshot.items_total / ended, sum(run.cost_usd or 0 for run in snapshot.runs)), 6)
