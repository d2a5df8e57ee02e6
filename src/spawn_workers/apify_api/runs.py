"""The API's run object, read leniently: an odd or missing field must never fail a job."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

Json = dict[str, Any]

IDEMPOTENCY_FIELD = 'spawnWorkersAttempt'
"""The field of a run's input that holds the idempotency key of its attempt."""
MACHINE_FULL = "The run was stopped, since the runs together filled this machine's memory."
"""The status message with which the emulator aborts a run that is not at fault. Apify never does that."""

LIVE_STATUSES = {'READY', 'RUNNING', 'TIMING-OUT', 'ABORTING'}
_ENDED_STATUSES = {'SUCCEEDED', 'FAILED', 'TIMED-OUT', 'ABORTED'}
_RESTART_COUNTERS = ('migrationCount', 'rebootCount', 'restartCount', 'resurrectCount')


def number(value: Any) -> float | None:
    """Return the value if it is a finite number."""
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def section(value: Any, *path: str) -> Json:
    """Return the JSON object at this path of keys, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def has_ended(run_or_build: Json) -> bool:
    return run_or_build.get('status') in _ENDED_STATUSES


def parse_timestamp(value: Any) -> float | None:
    """Return an ISO date as a Unix timestamp, or None if the value is no date."""
    try:
        return datetime.fromisoformat(value).timestamp()
    except (TypeError, ValueError):
        return None


@dataclass(frozen=True)
class Run:
    """What the coordinator needs to know of a run. None means that the API did not say."""

    id: str
    status: str
    exit_code: int | None
    message: str
    began_at: float | None
    secs: float | None
    limit_mbytes: int | None
    memory_mb: float | None
    peak_mb: float | None
    cpu_percent: float | None
    restarts: int
    cost_usd: float | None
    cap_usd: float | None
    dataset_id: str | None
    store_id: str | None
    user_agent: str
    raw: Json
    """The run object as the API gave it, which is saved in `OUTPUT`."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        stats = section(raw, 'stats')
        began, ended = parse_timestamp(raw.get('startedAt')), parse_timestamp(raw.get('finishedAt'))
        code = number(raw.get('exitCode'))
        status = str(raw.get('status'))
        if status not in LIVE_STATUSES | _ENDED_STATUSES and ended:
            status = 'SUCCEEDED' if code == 0 else 'FAILED'
        return cls(
            id=raw['id'],
            status=status,
            exit_code=None if code is None else int(code),
            message=str(raw.get('statusMessage') or ''),
            began_at=began,
            secs=ended - began if began and ended and ended > began else None,
            limit_mbytes=int(number(section(raw, 'options').get('memoryMbytes')) or 0) or None,
            memory_mb=_mebibytes(stats.get('memCurrentBytes')),
            peak_mb=_mebibytes(stats.get('memMaxBytes')),
            cpu_percent=number(stats.get('cpuAvgUsage')),
            restarts=int(sum(number(stats.get(name)) or 0 for name in _RESTART_COUNTERS)),
            cost_usd=number(raw.get('usageTotalUsd')),
            cap_usd=number(section(raw, 'options').get('maxTotalChargeUsd')) or None,
            dataset_id=raw.get('defaultDatasetId'),
            store_id=raw.get('defaultKeyValueStoreId'),
            user_agent=str(section(raw, 'meta').get('userAgent') or ''),
            raw=raw,
        )

    @property
    def ended(self) -> bool:
        return self.status in _ENDED_STATUSES or self.status == 'VANISHED'

    def vanished(self) -> Self:
        """Return a copy with the status `VANISHED`, for a run that the API no longer knows."""
        return self.parse(self.raw | {'status': 'VANISHED', 'finishedAt': None})


def _mebibytes(value: Any) -> float | None:
    """Convert bytes to MiB. Return None for 0, which a finished run reports in place of a measurement."""
    size = number(value)
    return round(size / 2**20, 1) if size and size > 0 else None
