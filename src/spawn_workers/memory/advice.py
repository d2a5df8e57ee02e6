"""Recommend a memory size and a run length for a worker, and say what they would cost or save."""

from dataclasses import dataclass

from .leaks import Finding

_SIZES_MBYTES = [1 << power for power in range(7, 16)]
_MBYTES_PER_CORE = 4096
_HEADROOM = 1.3
_CPU_BUSY_SHARE = 0.7  # An average above this share of the CPU allowance means that bursts are being throttled.


@dataclass(frozen=True)
class Advice:
    """A memory size for the worker as it is today, with the reasons."""

    recommended_mbytes: int | None
    """`None` when evidence is lacking."""
    saving_share: float
    """The share of the compute bill that this size saves, at the same run time. Negative when more is needed."""
    text: str


def advise(  # noqa: PLR0913
    *,
    limit_mbytes: int,
    peak_mb: float | None,
    cpu_percent: float | None,
    finding: Finding,
    ran_out: bool,
    cost_usd: float | None,
    all_crashed: bool = False,
    batch_size: int | None = None,
    longest_run_items: int | None = None,
    most_mbytes: int = _SIZES_MBYTES[-1],
) -> Advice:
    """Say which memory size and batch size to set. Only a worker whose memory has levelled off is told to shrink.

    Args:
        limit_mbytes: The memory that the runs had.
        peak_mb: The most that any of them used.
        cpu_percent: Their average CPU use, in percent of one core.
        finding: What their memory curves say.
        ran_out: Whether any of them ran out of memory.
        cost_usd: What they cost.
        all_crashed: Whether none of them succeeded, so that the peak may be far from what the worker needs.
        batch_size: The job's `batchSize`.
        longest_run_items: The most items that a run finished.
        most_mbytes: The most memory that the worker takes.

    """
    if not (peak_mb or ran_out or finding.verdict == 'leak'):
        return Advice(None, 0, 'No memory use was measured, so no size can be recommended.')

    fitting_items = _items_that_fit(finding, limit_mbytes)
    if finding.verdict == 'leak' and fitting_items and not (ran_out and batch_size and batch_size <= fitting_items):
        # More memory only postpones a leak's end, and shorter runs have not been tried in vain.
        return Advice(limit_mbytes, 0, _leak(finding, limit_mbytes) + _run_length(finding, limit_mbytes, batch_size))

    if ran_out:
        size, text = _size_for(limit_mbytes * 2), f'The worker ran out of memory at {limit_mbytes:,} MB.'
    elif finding.verdict == 'leak':
        size, text = _size_for(limit_mbytes * 2), _leak(finding, limit_mbytes)
    else:
        size, text = _size_for((peak_mb or 0) * _HEADROOM), f'Memory peaked at {peak_mb:,.0f} of {limit_mbytes:,} MB.'

    if size < limit_mbytes:
        if doubt := _doubt_about_less(finding, cpu_percent, all_crashed=all_crashed):
            return Advice(None, 0, f'{text} {doubt}{_run_length(finding, limit_mbytes, batch_size)}')
        if (cpu_size := min(_size_for_cpu(cpu_percent or 0), limit_mbytes)) > size:
            size = cpu_size
            text += f' Memory buys CPU, and the worker uses {cpu_percent:.0f}% of a core.'

    is_capped, size = ran_out or size > most_mbytes, min(size, max(most_mbytes, limit_mbytes))
    share, setting = 1 - size / limit_mbytes, f' Set workerOptions.memoryMbytes to {size}'
    if share > 0:
        scope = f' for runs of up to {longest_run_items:,} items' if longest_run_items else ''
        text += f'{setting}: that is enough{scope}, and would save {_amount(share, cost_usd)}.'
    elif share < 0:
        text += f'{setting}, which would add up to {_amount(-share, cost_usd)}.'
    else:
        text += ' No larger size is allowed, so only the worker can make room.' if is_capped else ' That size suits it.'
    return Advice(size, share, text + _run_length(finding, size, batch_size))


def _leak(finding: Finding, limit_mbytes: int) -> str:
    return (
        f'The worker leaks {finding.growth_mb_per_1k:,.0f} MB per 1,000 items, and fills its {limit_mbytes:,} MB '
        f'after about {finding.items_until(limit_mbytes):,} items.'
    )


def _doubt_about_less(finding: Finding, cpu_percent: float | None, *, all_crashed: bool) -> str | None:
    """Return why a size that covers the peak may still be too small, if there is a reason."""
    if all_crashed:
        return 'No run succeeded, so the worker may need more than it showed.'
    if finding.verdict == 'watch':
        return 'It was still growing, so do not give the worker less.'
    if finding.verdict != 'stable':
        return 'It was not seen to level off, so do not give the worker less.'
    if cpu_percent is None:
        return 'Less memory also means less CPU, and CPU use was not measured.'
    return None


def _run_length(finding: Finding, mbytes: int, batch_size: int | None) -> str:
    """Say which `batchSize` keeps a growing worker within its memory. Say nothing of one that does not grow."""
    if not (items := _items_that_fit(finding, mbytes)):
        return ''
    if batch_size and batch_size <= items:
        return f' Runs of {batch_size:,} items, as now, fit in {mbytes:,} MB.'
    if finding.verdict == 'leak':
        return f' Until the leak is fixed, set batchSize to {items} or less, so that a run fits in {mbytes:,} MB.'
    return f' If it keeps growing, set batchSize to {items} or less, so that a run fits in {mbytes:,} MB.'


def _items_that_fit(finding: Finding, mbytes: int) -> int:
    """Return how many items leave a growing worker its headroom, rounded down to two significant digits."""
    headroom = _HEADROOM if finding.verdict == 'leak' else _HEADROOM**2  # Unproven growth is also measured roughly.
    items = finding.items_until(mbytes / headroom) or 0
    unit: int = 10 ** max(len(str(items)) - 2, 0)
    return items // unit * unit


def _size_for(mb: float) -> int:
    return next((size for size in _SIZES_MBYTES if size >= mb), _SIZES_MBYTES[-1])


def _size_for_cpu(cpu_percent: float) -> int:
    return _size_for(cpu_percent / 100 / _CPU_BUSY_SHARE * _MBYTES_PER_CORE)


def _amount(share: float, cost_usd: float | None) -> str:
    if not cost_usd:
        return f'{share:.0%} of the compute cost'
    usd = share * cost_usd
    return f'${usd:,.{2 if usd >= 0.1 else 4}f} on a job like this'
