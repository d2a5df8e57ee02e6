"""Turns the growth that the pool has measured into a verdict, and says what keeps the memory."""

from collections.abc import Sequence

from ...memory.growth import WARM_UP_MB_MAX
from ...memory.leaks import WATCH_SHARE, Curve, Finding, LeakSite, Verdict
from ...pool.memory.growth import SAMPLES_MIN
from ...pool.memory.leaks import LEAK_SHARE, OWN, VERDICT_ITEMS, looks_like_leak
from ...store.records import Run

SITES_MAX = 5
CAUSE_SHARE_MIN = 0.1
"""A line or a process is named if it has this share of the growth."""


def deciding_run(runs: Sequence[Run], threshold: float) -> Run | None:
    """Return the run that decides the job's verdict: the longest, unless a leak has filled another's memory."""
    filled_by_leak = [run for run in runs if _has_filled(run) and _verdict(run, threshold) == 'leak']
    return max(filled_by_leak or runs, key=lambda run: run.judged_items, default=None)


def finding_of(run: Run | None, curve: Curve, all_runs: Sequence[Run], threshold: float, noun: str) -> Finding:
    """Assess a run. The latest trace of any run explains its growth. `noun` is what an item is called."""
    if not run or (verdict := _verdict(run, threshold)) == 'unknown':
        return Finding('unknown', None, None, _why_unknown(run, threshold))
    rate = round(sum(run.growth.values()), 2)
    base_mb = round(max(point.mb - rate * point.items / 1000 for point in curve[-SAMPLES_MIN:]), 1)
    if verdict == 'stable':
        reason = f'Memory grows by less than {WATCH_SHARE * threshold:g} MB per 1,000 items after warming up.'
        return Finding(verdict, rate, base_mb, reason)
    reason = f'Memory grows by {rate:,.0f} MB per 1,000 items'
    if verdict == 'leak':
        reason += f', and had not levelled off after {run.judged_items:,} items.'
    elif rate >= LEAK_SHARE * threshold:
        reason += f'. It takes {VERDICT_ITEMS} items of one worker to tell a leak from a cache that is filling.'
    else:
        reason += ', which is below the leak threshold, but worth watching.'
    kept = next((each.kept_bytes for each in reversed(all_runs) if each.kept_bytes is not None), None)
    return Finding(verdict, rate, base_mb, reason, *_causes(run, kept, noun))


def _verdict(run: Run, threshold: float) -> Verdict:
    rate, is_long = sum(run.growth.values()), run.judged_items >= VERDICT_ITEMS
    is_beyond_warm_up = is_long or _has_filled(run) or rate * run.judged_items / 1000 >= WARM_UP_MB_MAX
    if is_beyond_warm_up and looks_like_leak(run, LEAK_SHARE * threshold):
        return 'leak'
    if looks_like_leak(run, WATCH_SHARE * threshold):
        return 'watch'
    return 'stable' if is_long and run.growth_noise < threshold else 'unknown'


def _has_filled(run: Run) -> bool:
    return run.was_replaced or run.is_out_of_memory


def _why_unknown(run: Run | None, threshold: float) -> str:
    """Say what a verdict takes. The growth that noise can hide shrinks as the items rise."""
    items = 1.5 * run.judged_items * run.growth_noise / threshold if run and run.judged_items >= VERDICT_ITEMS else 0
    return (
        f'For a verdict, one worker has to finish about {max(round(items, -2), round(1.1 * VERDICT_ITEMS, -2)):,.0f} '
        'items and work for a second or more: use a longer list, or fewer workers.'
    )


def _causes(
    run: Run, kept_bytes: list[tuple[str, int, int]] | None, noun: str
) -> tuple[tuple[LeakSite, ...], tuple[str, ...]]:
    """Return the user's lines that keep the most, and a sentence for each line, child process and native memory."""
    kbs = {name: rate * 1.024 for name, rate in run.growth.items()}
    kb_min, own_kb = CAUSE_SHARE_MIN * sum(kbs.values()), kbs.pop(OWN, 0)
    lines = [LeakSite(file, line, round(size / 1024, 1)) for file, line, size in kept_bytes or () if own_kb]
    sites = sorted((each for each in lines if each.kb_per_item >= kb_min), key=lambda each: -each.kb_per_item)
    kb_by_subject = {f'{each.file}, line {each.line} keeps': each.kb_per_item for each in sites[:SITES_MAX]}
    kb_by_subject |= {f'The child process {name} keeps': kb for name, kb in kbs.items()}
    if kept_bytes is not None and (native_kb := own_kb - sum(each.kb_per_item for each in lines)) > own_kb / 2:
        kb_by_subject["Native memory outside Python's heap, such as a parser's trees, grows by"] = native_kb
    largest = sorted((pair for pair in kb_by_subject.items() if pair[1] >= kb_min), key=lambda pair: -pair[1])
    return tuple(sites[:SITES_MAX]), tuple(f'{subject} {kb:,.0f} KB for each {noun}.' for subject, kb in largest)
