"""Says whether more workers would make the job faster, where the measurements show it.

The advice is cautious, since the job cannot see other programs, a container's CPU quota, or what a site can take.
"""

from ..wording.setting_names import setting
from .view import View

SECS_MIN = 10
"""In a shorter job, starting up outweighs the work."""
FULL_SHARE = 0.75
"""A rate limit, a machine or a set of workers counts as fully used from this share on."""
SPARE_CPU_SHARE = 0.4
"""A machine that is used less than this has the capacity for twice the workers."""
MISSING_SHARE_MAX = 0.05
"""With more of the items missing, a site may be blocking the job, which more workers would make worse."""
APIFY_RUN_SECS_MIN = 30
"""Shorter runs on Apify spend much of their time on starting, so more of them may gain nothing."""


def worker_count_advice(view: View) -> str | None:
    """Return one sentence, or None if it would be a guess."""
    bottleneck, spare_capacity = _bottleneck_and_spare_capacity(view)
    if bottleneck:
        return f'More workers would not help: {bottleneck}.'
    if spare_capacity and view.facts.concurrency_held_by in ('', 'maxConcurrency', 'memory'):
        more = f'More workers ({setting("workerCount")})'
        return f'{more} would probably help, if the sites can take it: {spare_capacity}.'
    return None


def has_spare_capacity(view: View) -> bool:
    """Return whether more items at a time would probably make the job faster."""
    bottleneck, spare_capacity = _bottleneck_and_spare_capacity(view)
    return bool(spare_capacity and not bottleneck)


def _bottleneck_and_spare_capacity(view: View) -> tuple[str | None, str | None]:
    if view.secs < SECS_MIN or not (view.has_result and view.is_healthy):
        return None, None
    finished = view.items_tried + view.items_empty + view.items_failed
    cores_used = view.cpu_secs / view.secs
    return _bottleneck(view, finished, cores_used), _spare_capacity(view, finished, cores_used)


def _bottleneck(view: View, finished: int, cores_used: float) -> str | None:
    """Return what holds the job back, if it is something other than the number of workers."""
    hosts, rate, max_rate = view.hosts, finished * 60 / view.secs, view.settings.max_requests_per_minute
    if max_rate and rate >= FULL_SHARE * max_rate:
        return f'the job ran at {rate:,.0f} items a minute, and {setting("maxRequestsPerMinute")} is {max_rate:,}'
    host_rate = 0 if view.items_open else hosts.most_items * 60 / view.secs  # Until then its items are not all done.
    if (per_host := view.settings.max_requests_per_minute_per_host) and host_rate >= FULL_SHARE * per_host:
        name = setting('maxRequestsPerMinutePerHost')
        return f'the busiest host got {host_rate:,.0f} items a minute, and {name} is {per_host:g}'
    if hosts.rows and not hosts.left_out and all(host.is_slowed for host in hosts.rows):
        who = hosts.rows[0].host if len(hosts.rows) == 1 else 'every host'
        return f'{who} asked for fewer requests, and was slowed down'
    if view.cores and cores_used >= FULL_SHARE * view.cores:
        return f"the workers used {min(cores_used, view.cores):.1f} of this machine's {view.cores} cores"
    return None


def _spare_capacity(view: View, finished: int, cores_used: float) -> str | None:
    """Return a clause on why the number of workers seems to be the bottleneck, if it does."""
    settings, run_secs = view.settings, [run.secs for run in view.runs]
    has_rate = settings.max_requests_per_minute or settings.max_requests_per_minute_per_host
    has_limit = has_rate or settings.max_workers_per_host or settings.max_starts_per_minute
    missing = sum(each.size for each in view.missing.counts) + sum(each.size for each in view.logged_errors)
    missing += view.unmatched_failures
    if has_limit or view.store.has_slowed_hosts() or missing > MISSING_SHARE_MAX * finished:
        return None
    busy_share = min(1, sum(run_secs) / view.secs / settings.worker_count)
    if busy_share < FULL_SHARE or view.facts.total <= settings.worker_count:
        return None
    busy = f'the workers had items for {busy_share:.0%} of the time'
    if not view.cores:
        are_long = sum(secs for secs in run_secs if secs >= APIFY_RUN_SECS_MIN) >= FULL_SHARE * sum(run_secs)
        return f'{busy}, and on Apify each further one brings its own CPU' if are_long else None
    if 0 < cores_used <= SPARE_CPU_SHARE * view.cores:
        return f"{busy}, but mostly waited, using {max(cores_used, 0.1):.1f} of this machine's {view.cores} cores"
    return None
