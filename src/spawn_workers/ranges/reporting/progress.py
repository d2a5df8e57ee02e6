"""The status message of a running job."""

from ...environment import Progress
from ...reports.masking import mask_text
from ...reports.sentences import SECS_LEFT_LEAST, SLOWED_DOWN, about_cause
from ...words import count_of, duration, usd
from ..core.ledger import WITH_RESULT, ItemState
from .causes import count_causes, worker_error
from .snapshot import Snapshot


def progress(snapshot: Snapshot) -> Progress:
    state, finished, failed = snapshot.state, snapshot.items_finished, snapshot.items_failed
    running, empty = state.running(), snapshot.items_empty
    growing = ' and the list is growing' if snapshot.is_growing else ''
    about = 'at least' if growing else 'about'
    done = f'{finished:,} of {count_of(snapshot.items_total, "item")} done{growing}'
    parts = [] if snapshot.rules.empty_dataset else [done]
    parts += [f'{empty:,} of them without a row'] if empty else []
    parts += [f'{parked:,} with no row so far'] if (parked := state.ledger.count(ItemState.PARKED)) else []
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
    return Progress(finished + failed, snapshot.items_total, message, failed + empty)


def _main_cause(snapshot: Snapshot) -> str:
    """Return a sentence on the commonest reason why items are missing, after a space."""
    counts, _ = count_causes(snapshot)
    if error := worker_error(snapshot):
        lead, cause = 'The worker fails on everything so far', error.text
    elif counts:
        lead, cause = 'Main cause', max(counts, key=counts.__getitem__).reason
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
    ended = state.ledger.count_standing(*WITH_RESULT, 'empty') + state.ledger.count(ItemState.PARKED)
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
