"""Time, in one place, so that the simulation can replace it."""

import asyncio
import contextlib
import random
import time
from collections import deque
from datetime import UTC, datetime

_EPOCH = time.time() - time.monotonic()


def now() -> float:
    """Return a Unix timestamp that stands still while the machine is suspended.

    A laptop that was asleep for hours thus sees no outage, stall or lag.
    """
    return _EPOCH + time.monotonic()


def wall() -> float:
    """Return the real Unix timestamp, for times that are shown to people."""
    return time.time()


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec='milliseconds').replace('+00:00', 'Z')


async def sleep_until(moment: float) -> None:
    await asyncio.sleep(max(0, moment - now()))


async def back_off(failures: int) -> None:
    """Wait before a retry, as Apify advises: between D and 2D, where D starts at half a second and doubles."""
    await asyncio.sleep(0.5 * 2 ** min(failures, 5) * random.uniform(1, 2))


async def wait_for(event: asyncio.Event, secs: float) -> None:
    """Sleep until the event is set, or for `secs` at most, and clear it."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(secs):
            await event.wait()
    event.clear()


class Throttle:
    """Lets at most `count` callers pass in any `secs`, in their order of arrival."""

    def __init__(self, count: int, secs: float = 1) -> None:
        self._secs = secs
        self._passed_at: deque[float] = deque([float('-inf')] * count, maxlen=count)
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        async with self._queue:
            if (allowed_at := self._passed_at[0] + self._secs) > now():
                await sleep_until(allowed_at)
            self._passed_at.append(now())  # Not `allowed_at`, since a busy event loop wakes late.
