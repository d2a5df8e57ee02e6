"""Recognises an exception that means a host has asked for a pause, without importing any HTTP library."""

from __future__ import annotations

import time
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

REFUSING_STATUSES = (429, 503)
_STATUS_FIELDS = ('status_code', 'status', 'code')


def pause_asked(error: BaseException | None) -> float | None:
    """Return the seconds of pause that a host has asked for: 0 if it gave no length, None if it asked for none."""
    for _ in range(5):  # The user's own exception may wrap the library's.
        if error is None:
            break
        with suppress(Exception):  # An attribute may be a property that raises.
            if (retry_after := getattr(error, 'retry_after', None)) is not None:
                return _secs(retry_after)
            for reply in (getattr(error, 'response', None), error):
                statuses = (getattr(reply, name, None) for name in _STATUS_FIELDS)
                status = next(filter(None, statuses), None)
                if status in REFUSING_STATUSES and not isinstance(error, SystemExit):  # Its `code` is an exit code.
                    return _secs((getattr(reply, 'headers', None) or {}).get('Retry-After'))
        error = error.__cause__
    return None


def _secs(value: Any) -> float:
    """Read seconds or a date, as a value or as the text of a header. Anything else is 0."""
    from email.utils import parsedate_to_datetime  # noqa: PLC0415 - slow to import, and rarely needed

    with suppress(ValueError, TypeError):
        return max(0, min(value.total_seconds() if isinstance(value, timedelta) else float(value), 1e9))
    with suppress(ValueError, TypeError):
        moment = value if isinstance(value, datetime) else parsedate_to_datetime(value)
        is_utc = moment.tzinfo is None and not isinstance(value, datetime)
        return max(0, (moment.replace(tzinfo=timezone.utc) if is_utc else moment).timestamp() - time.time())
    return 0
