"""`OUTPUT`, and the memory report of each run."""

from ... import clock
from ...apify_api.runs import Json
from ...store.on_ranges.attempts import AttemptRecord
from ..memory import range_report
from ..view import View
from .view import PoolView


def output(view: View) -> list[tuple[int, Json]]:
    """Return `[[workerId - 1, run], ...]`, with those fields of Apify's run object that a process has."""
    return [(run.worker_id - 1, _run_object(run, view.slept_secs)) for run in view.runs]


def memory_report(view: PoolView, run: AttemptRecord) -> Json:
    curve = list(view.curves.get(run.run_id, []))
    threshold = view.settings.leak_threshold_mb_per_1k
    return range_report(run, [curve], curve, [], view.sizing, threshold, view.finding_of(run.run_id))


def _run_object(run: AttemptRecord, slept_secs: float) -> Json:
    began_at = run.began_at + slept_secs
    return {
        'id': run.run_id,
        'status': run.status,
        'startedAt': clock.iso(began_at),
        'finishedAt': clock.iso(began_at + run.secs) if run.outcome else None,
        'exitCode': run.exit_code,
        'options': {'memoryMbytes': run.memory_mbytes},
        'stats': {'runTimeSecs': round(run.secs, 3), 'memMaxBytes': int((run.peak_mb or 0) * 2**20)},
    }
