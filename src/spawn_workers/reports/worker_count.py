"""Says whether more workers would make the job faster, where the measurements show it."""

from ..setting_names import setting
from .causes import count_causes
from .snapshot import Snapshot

SECS_LEAST = 10
"""In a shorter job, starting up outweighs the work."""
FULL_SHARE = 0.75
"""A rate limit, a machine or a set of workers counts as fully used from this share on."""
SPARE_CPU_SHARE = 0.4
"""A machine that is used less than this has room for twice the workers."""
MISSING_SHARE_MAX = 0.05
"""With more of the items missing, a site may be blocking the job, which more workers would make worse."""
APIFY_RUN_SECS_LEAST = 30
"""Shorter runs on Apify spend much of their time on starting, so more of them may gain nothing."""


def worker_count_advice(snapshot: Snapshot) -> str | None:
    """Return one sentence, or None if it would be a guess."""
    secs = snapshot.now - snapshot.checkpoint.header.began_at
    if secs < SECS_LEAST or not snapshot.has_result or snapshot.state.health.stage != 'healthy':
        return None
    if limit := _limit_met(snapshot, secs):
        return f'More workers would not help: {limit}.'
    if room := _room_for_more(snapshot, secs):
        return f'More workers ({setting("workerCount")}) would probably help, if the sites can take it: {room}.'
    return None


def _limit_met(snapshot: Snapshot, secs: float) -> str | None:
    """Return what holds the job back, if it is something other than the number of workers."""
    rules, hosts = snapshot.rules, snapshot.hosts
    rate = snapshot.items_finished * 60 / secs
    if (most := rules.max_requests_per_minute) and rate >= FULL_SHARE * most:
        return f'the job ran at {rate:,.0f} items a minute, and {setting("maxRequestsPerMinute")} is {most:,}'
    # While the job runs, a host's items are not all done.
    is_done = not snapshot.state.ledger.count_standing('open')
    host_rate = hosts.most_items * 60 / secs if is_done else 0
    if (per_host := rules.max_requests_per_minute_per_host) and host_rate >= FULL_SHARE * per_host:
        name = setting('maxRequestsPerMinutePerHost')
        return f'the busiest host got {host_rate:,.0f} items a minute, and {name} is {per_host:,g}'
    if hosts.rows and not hosts.left_out and all(host.is_slowed for host in hosts.rows):
        who = hosts.rows[0].host if len(hosts.rows) == 1 else 'every host'
        return f'{who} asked for fewer requests, and was slowed down'
    used, cores = _cores_used(snapshot, secs), snapshot.env.worker.cores
    if snapshot.env.worker.is_local and used >= FULL_SHARE * cores:
        return f"the workers used {min(used, cores):.1f} of this machine's {cores} cores"
    return None


def _room_for_more(snapshot: Snapshot, secs: float) -> str | None:
    """Return the evidence that the number of workers is what holds the job back."""
    rules, runs = snapshot.rules, snapshot.runs
    has_rate = rules.max_requests_per_minute or rules.max_requests_per_minute_per_host
    has_limit = has_rate or rules.max_workers_per_host or rules.max_starts_per_minute
    busy_share = min(1, sum(run.secs for run in runs) / secs / rules.worker_count)
    missing_count = count_causes(snapshot)[0].total() + snapshot.unchecked_failed_requests
    if has_limit or snapshot.slowed_hosts or missing_count > MISSING_SHARE_MAX * snapshot.items_finished:
        return None
    if busy_share < FULL_SHARE or snapshot.items_total <= rules.worker_count:
        return None
    busy = f'the workers had items for {busy_share:.0%} of the time'
    if not snapshot.env.worker.is_local:
        long_secs = sum(run.secs for run in runs if run.secs >= APIFY_RUN_SECS_LEAST)
        are_long = long_secs >= FULL_SHARE * sum(run.secs for run in runs)
        return f'{busy}, and on Apify each further one brings its own CPU' if are_long else None
    used, cores = _cores_used(snapshot, secs), snapshot.env.worker.cores
    if 0 < used <= SPARE_CPU_SHARE * cores:
        return f"{busy}, but mostly waited, using {max(used, 0.1):.1f} of this machine's {cores} cores"
    return None


def _cores_used(snapshot: Snapshot, secs: float) -> float:
    return sum((run.cpu_percent or 0) / 100 * run.secs for run in snapshot.runs) / secs
