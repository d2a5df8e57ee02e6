"""The memory report of a range, and the memory findings of a whole job."""

from collections.abc import Iterable, Sequence
from statistics import median

from ..api.runs import Json
from ..memory.advice import advise
from ..memory.leaks import Curve, Finding, Point, assess

FORMAT_VERSION = 1
ATTEMPTS_MAX = 20


def range_report(
    attempt: Json, curves: list[list[Point]], samples: Curve, earlier: list[Json], threshold: float
) -> Json:
    """`MEMORY-REPORT-<workerId>`. Samples whose progress is unknown have null items."""
    points = {point.secs: point for curve in curves for point in curve}
    has_probe = bool(points) and points.keys().isdisjoint(sample.secs for sample in samples)
    stored = [each for each in earlier if each['runId'] == attempt['runId']]
    rows = {row['secs']: row for each in stored if not has_probe for row in each['samples']}
    rows |= {secs: {'secs': secs, 'items': None, 'mb': mb} for secs, _, mb in samples if not has_probe}
    rows |= {secs: point._asdict() for secs, point in points.items()}
    ordered = [rows[secs] for secs in sorted(rows)]
    own = {key: attempt.get(key) for key in ('runId', 'status', 'memoryMbytes', 'peakMb')}
    own['samples'] = ordered[:: len(ordered) // 480 + 1]
    attempts = [*(each for each in earlier if each not in stored), own][-ATTEMPTS_MAX:]
    finding = assess([_curve(each['samples']) for each in attempts], threshold)
    peak_mb = max((each['peakMb'] or 0 for each in attempts), default=0) or None
    return {
        'formatVersion': FORMAT_VERSION,
        'workerId': attempt['workerId'],
        'offset': attempt['offset'],
        'limit': attempt['limit'],
        **_findings([attempt | {'peakMb': peak_mb}], finding),
        'samples': own['samples'],
        'attempts': attempts,
    }


def job_findings(attempts: Iterable[Json], finding: Finding) -> Json:
    """The `memory` part of the summary, from the runs that had the memory with which the job ended up."""
    runs = [attempt for attempt in attempts if 'memoryMbytes' in attempt]
    limit = max((run['memoryMbytes'] for run in runs), default=None)
    return _findings([run for run in runs if run['memoryMbytes'] == limit], finding)


def _findings(runs: Sequence[Json], finding: Finding) -> Json:
    limit = runs[0]['memoryMbytes'] if runs else None
    peak_mb = max((run.get('peakMb') or 0 for run in runs), default=0) or None
    # A short run spends its CPU on starting up, so the longer half speaks for the worker.
    longer = sorted(runs, key=lambda run: run['secs'])[len(runs) // 2 :]
    cpu = [run['cpuPercent'] for run in longer if run.get('cpuPercent') is not None]
    advice = limit and advise(
        limit_mbytes=limit,
        peak_mb=peak_mb,
        cpu_percent=median(cpu) if cpu else None,
        finding=finding,
        ran_out=any(run.get('outOfMemory') for run in runs),
        cost_usd=sum(run.get('costUsd') or 0 for run in runs) or None,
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
        'allocations': max((run.get('allocations') or [] for run in runs), key=_grown_mb, default=[]),
    }


def _grown_mb(allocations: list[Json]) -> float:
    return sum(each['grewMb'] for each in allocations if isinstance(each.get('grewMb'), int | float))


def _curve(samples: list[Json]) -> list[Point]:
    return [Point(each['secs'], each['items'], each['mb']) for each in samples if each['items'] is not None]
