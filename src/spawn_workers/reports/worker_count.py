"""Says whether more workers would make the job faster, where the measurements show it."""

from typing import NamedTuple

from ..setting_names import setting
from .records import HostTable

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


class Load(NamedTuple):
    """What a job has done with its workers, and under which limits."""

    secs: float
    is_working: bool
    items_total: int
    items_finished: int
    items_missing: int
    is_done: bool
    is_slowed: bool
    hosts: HostTable
    run_secs: list[float]
    cpu_secs: float
    cores: int | None
    """Those that the workers share, or None on Apify."""
    worker_count: int
    rate: int | None
    rate_per_host: float | None
    has_other_limit: bool


def worker_count_advice(load: Load) -> str | None:
    """Return one sentence, or None if it would be a guess."""
    if load.secs < SECS_LEAST or not load.is_working:
        return None
    if limit := _limit_met(load):
        return f'More workers would not help: {limit}.'
    if room := _room_for_more(load):
        return f'More workers ({setting("workerCount")}) would probably help, if the sites can take it: {room}.'
    return None


def _limit_met(load: Load) -> str | None:
    """Return what holds the job back, if it is something other than the number of workers."""
    hosts, rate = load.hosts, load.items_finished * 60 / load.secs
    if load.rate and rate >= FULL_SHARE * load.rate:
        return f'the job ran at {rate:,.0f} items a minute, and {setting("maxRequestsPerMinute")} is {load.rate:,}'
    host_rate = hosts.most_items * 60 / load.secs if load.is_done else 0  # Until then its items are not all done.
    if load.rate_per_host and host_rate >= FULL_SHARE * load.rate_per_host:
        name = setting('maxRequestsPerMinutePerHost')
        return f'the busiest host got {host_rate:,.0f} items a minute, and {name} is {load.rate_per_host:,g}'
    if hosts.rows and not hosts.left_out and all(host.is_slowed for host in hosts.rows):
        who = hosts.rows[0].host if len(hosts.rows) == 1 else 'every host'
        return f'{who} asked for fewer requests, and was slowed down'
    if load.cores and (used := load.cpu_secs / load.secs) >= FULL_SHARE * load.cores:
        return f"the workers used {min(used, load.cores):.1f} of this machine's {load.cores} cores"
    return None


def _room_for_more(load: Load) -> str | None:
    """Return the evidence that the number of workers is what holds the job back."""
    has_limit = load.rate or load.rate_per_host or load.has_other_limit
    busy_share = min(1, sum(load.run_secs) / load.secs / load.worker_count)
    if has_limit or load.is_slowed or load.items_missing > MISSING_SHARE_MAX * load.items_finished:
        return None
    if busy_share < FULL_SHARE or load.items_total <= load.worker_count:
        return None
    busy = f'the workers had items for {busy_share:.0%} of the time'
    if not load.cores:
        long_secs = sum(secs for secs in load.run_secs if secs >= APIFY_RUN_SECS_LEAST)
        are_long = long_secs >= FULL_SHARE * sum(load.run_secs)
        return f'{busy}, and on Apify each further one brings its own CPU' if are_long else None
    if 0 < (used := load.cpu_secs / load.secs) <= SPARE_CPU_SHARE * load.cores:
        return f"{busy}, but mostly waited, using {max(used, 0.1):.1f} of this machine's {load.cores} cores"
    return None
