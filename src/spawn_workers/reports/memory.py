"""The memory report of a range, and the memory findings of a whole job."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from ..apify_api.capacity import MEMORY_MBYTES_MAX
from ..apify_api.runs import Json
from ..memory.advice import advise
from ..memory.leaks import Curve, Finding, Point, assess
from ..store.on_ranges.attempts import AttemptRecord

FORMAT_VERSION = 1
ATTEMPTS_MAX = 20
SAMPLES_MAX = 480


class Sizing(NamedTuple):
    """What the advice on memory depends on, besides the runs."""

    is_local: bool = True
    batch_size: int | None = None
    max_mbytes: int = MEMORY_MBYTES_MAX
    is_pool: bool = False


def range_report(  # noqa: PLR0913, PLR0917
    record: AttemptRecord,
    curves: list[list[Point]],
    samples: Curve,
    earlier: list[Json],
    sizing: Sizing,
    leak_threshold: float,
    finding: Finding | None = None,
) -> Json:
    """Return `MEMORY-REPORT-<workerId>`. Samples of unknown progress have null items. The pool passes `finding`."""
    points = {point.secs: point for curve in curves for point in curve}
    has_probe = bool(points) and points.keys().isdisjoint(sample.secs for sample in samples)
    stored = [each for each in earlier if each['runId'] == record.run_id]
    rows = {row['secs']: row for each in stored if not has_probe for row in each['samples']}
    rows |= {secs: {'secs': secs, 'items': None, 'mb': mb} for secs, _, mb in samples if not has_probe}
    rows |= {secs: point._asdict() for secs, point in points.items()}
    ordered = [rows[secs] for secs in sorted(rows)]
    current: Json = {'runId': record.run_id, 'status': record.status, 'memoryMbytes': record.memory_mbytes}
    current |= {'peakMb': record.peak_mb, 'samples': ordered[:: len(ordered) // SAMPLES_MAX + 1]}
    attempts = [*(each for each in earlier if each not in stored), current][-ATTEMPTS_MAX:]
    finding = finding or assess([_curve(each['samples']) for each in attempts], leak_threshold)
    peak_mb = max((each['peakMb'] or 0 for each in attempts), default=0) or None
    return {
        'formatVersion': FORMAT_VERSION,
        'workerId': record.worker_id,
        'offset': record.offset,
        'limit': record.limit,
        **job_findings([replace(record, peak_mb=peak_mb)], finding, sizing),
        'samples': current['samples'],
        'attempts': attempts,
    }


def job_findings(all_runs: Sequence[AttemptRecord], finding: Finding, sizing: Sizing) -> Json:
    """Return the `memory` part of the summary, from the runs that had the memory with which the job ended up."""
    limit = max((run.memory_mbytes for run in all_runs), default=None)
    runs = [run for run in all_runs if run.memory_mbytes == limit]
    peak_mb = max((run.peak_mb or 0 for run in runs), default=0) or None
    # A short run spends its CPU on starting up, so only the longer half of the runs is used.
    longer = sorted(runs, key=lambda run: run.secs)[len(runs) // 2 :]
    cpu = [run.cpu_percent for run in longer if run.cpu_percent is not None]
    advice = limit and advise(
        limit_mbytes=limit,
        peak_mb=peak_mb,
        cpu_percent=median(cpu) if cpu else None,
        finding=finding,
        ran_out=any(run.out_of_memory for run in runs),
        cost_usd=sum(run.cost_usd or 0 for run in runs) or None,
        is_local=sizing.is_local,
        all_crashed=all(run.status == 'FAILED' for run in runs),
        batch_size=sizing.batch_size,
        max_mbytes=sizing.max_mbytes,
        is_pool=sizing.is_pool,
        longest_run_items=max(run.limit for run in runs),
    )
    return {
        'verdict': finding.verdict,
        'reason': finding.reason,
        'peakMb': peak_mb,
        'limitMbytes': limit,
        'growthMbPer1kItems': finding.growth_mb_per_1k,
        'itemsUntilLimit': finding.items_until(limit) if limit else None,
        'recommendedMemoryMbytes': advice.recommended_mbytes if advice else None,
        'savingShare': advice.saving_share if advice else None,
        'advice': advice.text if advice else None,
        'leakSites': [{'file': file, 'line': line, 'kbPerItem': kb} for file, line, kb in finding.sites],
        'leakCauses': list(finding.causes),
        'allocations': max((run.allocations for run in runs), key=_grown_mb, default=[]),
    }


def _grown_mb(allocations: list[Json]) -> float:
    return sum(each['grewMb'] for each in allocations if isinstance(each.get('grewMb'), int | float))


def _curve(samples: list[Json]) -> list[Point]:
    return [Point(each['secs'], each['items'], each['mb']) for each in samples if each['items'] is not None]
