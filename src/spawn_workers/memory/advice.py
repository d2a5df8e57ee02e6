"""Recommend a memory size and a run length for a worker, and say what they would cost or save."""

from dataclasses import dataclass

from ..wording.setting_names import setting, setting_with_value
from ..wording.words import usd
from .leaks import Finding

_SIZES_MBYTES = [1 << power for power in range(7, 16)]
_MBYTES_PER_CORE = 4096  # Apify gives CPU in proportion to memory, so a smaller size must also cover the CPU use.
_HEADROOM = 1.3
_CPU_BUSY_SHARE = 0.7  # An average above this share of the CPU allowance means that bursts are being throttled.


@dataclass(frozen=True)
class Advice:
    """A memory size for the worker as it is today, with the reasons."""

    recommended_mbytes: int | None
    """`None` if the measurements support no size."""
    saving_share: float
    """The share of memory saved, and so of the bill on Apify if run time stays the same. Negative if more is needed."""
    text: str


def advise(  # noqa: PLR0913
    *,
    limit_mbytes: int,
    peak_mb: float | None,
    cpu_percent: float | None,
    finding: Finding,
    ran_out: bool,
    cost_usd: float | None,
    is_local: bool = False,
    all_crashed: bool = False,
    batch_size: int | None = None,
    longest_run_items: int | None = None,
    max_mbytes: int = _SIZES_MBYTES[-1],
    is_pool: bool = False,
) -> Advice:
    """Say which memory size and batch size to set. Only a worker whose memory has levelled off is told to shrink.

    Args:
        limit_mbytes: The memory that the runs had.
        peak_mb: The most that any of them used.
        cpu_percent: Their average CPU use, in percent of one core.
        finding: What their memory curves say.
        ran_out: Whether any of them ran out of memory.
        cost_usd: What they cost.
        is_local: Whether they ran on the user's machine, where memory costs nothing and does not limit CPU.
        all_crashed: Whether none of them succeeded, so that the peak may be far from what the worker needs.
        batch_size: The job's `batchSize`.
        longest_run_items: The most items that a run finished.
        max_mbytes: The most memory that the worker's Actor allows.
        is_pool: Whether the job replaces workers that fill their memory, so that `batchSize` does not apply.

    """
    is_leak = finding.verdict == 'leak'
    pool_advice = ' The job replaces it before then.' if is_leak and not ran_out else ''

    def run_length_advice(mbytes: int) -> str:
        return pool_advice if is_pool else _batch_size_advice(finding, mbytes, batch_size)

    if not (peak_mb or ran_out or is_leak):
        return Advice(None, 0, 'No memory use was measured, so no size can be recommended.')

    if is_leak and _shorter_runs_help(finding, limit_mbytes, batch_size, ran_out=ran_out):
        text = _describe_leak(finding, limit_mbytes) + run_length_advice(limit_mbytes)
        return Advice(limit_mbytes, 0, text)

    size, text = _size_needed(finding, limit_mbytes, peak_mb or 0, ran_out=ran_out)
    needs_more = ran_out or size > limit_mbytes
    if finding.verdict == 'unknown' and not needs_more and not all_crashed:
        return Advice(None, 0, 'The runs are too short to judge how much memory the worker needs.')

    if size < limit_mbytes:
        if reason := _why_not_less(finding, cpu_percent, all_crashed=all_crashed, is_local=is_local):
            return Advice(None, 0, f'{text} {reason}{run_length_advice(limit_mbytes)}')
        cpu_size = min(_size_for_cpu(cpu_percent or 0), limit_mbytes)
        if cpu_size > size and not is_local:
            size = cpu_size
            text += f' Apify gives CPU in proportion to memory, and the worker uses {cpu_percent:.0f}% of a core.'

    is_capped = ran_out or size > max_mbytes
    size = min(size, max(max_mbytes, limit_mbytes))
    saving_share = 1 - size / limit_mbytes
    if size == limit_mbytes:
        text += ' No larger size is allowed, so the worker must use less.' if is_capped else ' That size suits it.'
    elif is_local:
        text += _resize_locally(size, saving_share, longest_run_items)
    else:
        text += _resize_on_apify(size, saving_share, longest_run_items, cost_usd)
    return Advice(size, saving_share, text + run_length_advice(size))


def _shorter_runs_help(finding: Finding, limit_mbytes: int, batch_size: int | None, *, ran_out: bool) -> bool:
    """Return whether short runs keep a leaking worker within its memory. More memory would only delay the crash."""
    fitting_items = _items_that_fit(finding, limit_mbytes)
    runs_are_short_already = batch_size is not None and batch_size <= fitting_items
    return fitting_items > 0 and not (ran_out and runs_are_short_already)


def _size_needed(finding: Finding, limit_mbytes: int, peak_mb: float, *, ran_out: bool) -> tuple[int, str]:
    """Return the size that the worker's memory use calls for, and a sentence that says why."""
    if ran_out:
        needed_mb = max(limit_mbytes * 2, peak_mb * _HEADROOM)  # A local worker can pass its limit between two samples.
        return _size_for(needed_mb), f'The worker ran out of memory at {limit_mbytes:,} MB.'
    if finding.verdict == 'leak':
        return _size_for(limit_mbytes * 2), _describe_leak(finding, limit_mbytes)
    return _size_for(peak_mb * _HEADROOM), f'Memory peaked at {peak_mb:,.0f} of {limit_mbytes:,} MB.'


def _describe_leak(finding: Finding, limit_mbytes: int) -> str:
    return (
        f'The worker leaks {finding.growth_mb_per_1k:,.0f} MB per 1,000 items, and fills its {limit_mbytes:,} MB '
        f'after about {finding.items_until(limit_mbytes):,} items.'
    )


def _why_not_less(finding: Finding, cpu_percent: float | None, *, all_crashed: bool, is_local: bool) -> str | None:
    """Return why a size that covers the peak may still be too small, if there is a reason."""
    if all_crashed:
        return 'No run succeeded, so the worker may need more than it showed.'
    if finding.verdict != 'stable':
        return 'It was still growing, so do not give the worker less.'
    if cpu_percent is None and not is_local:
        return 'Less memory also means less CPU, and CPU use was not measured.'
    return None


def _resize_on_apify(mbytes: int, saving_share: float, longest_run_items: int | None, cost_usd: float | None) -> str:
    change = f' Set {setting("workerOptions.memoryMbytes")} to {mbytes}'
    if saving_share > 0:
        return f'{change}: {_is_enough(longest_run_items)}, and would save {_amount(saving_share, cost_usd)}.'
    return f'{change}, which would add up to {_amount(-saving_share, cost_usd)}.'


def _resize_locally(mbytes: int, saving_share: float, longest_run_items: int | None) -> str:
    option = setting_with_value('workerOptions', {'memoryMbytes': mbytes})
    if saving_share > 0:
        return f' Use {option} if you want a lower limit: {_is_enough(longest_run_items)}.'
    return f' Use {option} to give it more.'


def _is_enough(longest_run_items: int | None) -> str:
    return f'that is enough for runs of up to {longest_run_items:,} items' if longest_run_items else 'that is enough'


def _batch_size_advice(finding: Finding, mbytes: int, batch_size: int | None) -> str:
    """Say which `batchSize` keeps a growing worker within its memory. Say nothing of one that does not grow."""
    if not (items := _items_that_fit(finding, mbytes)):
        return ''
    if batch_size and batch_size <= items:
        return f' Runs of {batch_size:,} items, as now, fit in {mbytes:,} MB.'
    when = 'Until the leak is fixed' if finding.verdict == 'leak' else 'If it keeps growing'
    return f' {when}, set {setting("batchSize")} to {items} or less, so that a run fits in {mbytes:,} MB.'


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
    return f'{usd(share * cost_usd)} on a job like this' if cost_usd else f'{share:.0%} of the compute cost'
