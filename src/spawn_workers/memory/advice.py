"""Recommend a memory size for a worker, and say what it would save."""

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
) -> Advice:
    """Size a worker from its peak memory and its average CPU use, in percent of one core."""
    if finding.verdict == 'leak':
        return _for_leak(limit_mbytes, cpu_percent, finding, cost_usd)
    if ran_out:
        size, text = _size_for(limit_mbytes * 2), f'The worker ran out of memory at {limit_mbytes:,} MB.'
    elif not peak_mb:
        return Advice(None, 0, 'No memory use was measured, so no size can be recommended.')
    else:
        size, text = _size_for(peak_mb * _HEADROOM), f'Memory peaked at {peak_mb:,.0f} of {limit_mbytes:,} MB.'

    if size < limit_mbytes:
        if cpu_percent is None:
            return Advice(None, 0, f'{text} Less memory also means less CPU, and CPU use was not measured.')
        if (cpu_size := min(_size_for_cpu(cpu_percent), limit_mbytes)) > size:
            size = cpu_size
            text += f' Memory buys CPU, and the worker uses {cpu_percent:.0f}% of a core.'

    share = 1 - size / limit_mbytes
    if share > 0:
        text += f' {size:,} MB is enough, and would save {_amount(share, cost_usd)}.'
    elif share < 0:
        text += f' Give it {size:,} MB, which would add up to {_amount(-share, cost_usd)}.'
    else:
        text += ' No larger size exists: set a smaller batchSize.' if ran_out else f' Keep {size:,} MB.'
    if (items := finding.items_until(size)) is not None:
        text += f' At its rate of growth, a run fills {size:,} MB after about {items:,} items.'
    return Advice(size, share, text)


def _for_leak(limit_mbytes: int, cpu_percent: float | None, finding: Finding, cost_usd: float | None) -> Advice:
    """More memory only postpones a leak's end, so the size is what the worker needs in short runs."""
    base_mb = finding.base_mb or 0
    cpu_size = limit_mbytes if cpu_percent is None else min(_size_for_cpu(cpu_percent), limit_mbytes)
    size = max(_size_for(base_mb * _HEADROOM**2), cpu_size)  # Once for safety, once for the leak to grow into.
    if base_mb * _HEADROOM < limit_mbytes:
        size = min(size, limit_mbytes)
    share = 1 - size / limit_mbytes
    text = (
        f'The worker leaks {finding.growth_mb_per_1k:,.0f} MB per 1,000 items, and hits its {limit_mbytes:,} MB '
        f'after about {finding.items_until(limit_mbytes):,} items. '
        f'Fix the leak, or set batchSize to {finding.items_until(size / _HEADROOM) or 1:,}: '
    )
    if share > 0:
        text += f'{size:,} MB is then enough, and would save {_amount(share, cost_usd)}.'
    elif share < 0:
        text += f'it needs {size:,} MB even then, which would add up to {_amount(-share, cost_usd)}.'
    else:
        text += f'{size:,} MB is then enough, where doubling the memory would add up to {_amount(1, cost_usd)}.'
    return Advice(size, share, text)


def _size_for(mb: float) -> int:
    return next((size for size in _SIZES_MBYTES if size >= mb), _SIZES_MBYTES[-1])


def _size_for_cpu(cpu_percent: float) -> int:
    return _size_for(cpu_percent / 100 / _CPU_BUSY_SHARE * _MBYTES_PER_CORE)


def _amount(share: float, cost_usd: float | None) -> str:
    if not cost_usd:
        return f'{share:.0%} of the compute cost'
    usd = share * cost_usd
    return f'${usd:,.{2 if usd >= 0.1 else 4}f} on a job like this'
