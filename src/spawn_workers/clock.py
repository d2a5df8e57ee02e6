"""Time, in one place, so that the simulation can replace it."""

import asyncio
import contextlib
import random
import time
from collections import deque
from datetime import UTC, datetime

_EPOCH = time.time() - time.monotonic()


def now() -> float:
    """Return the time of day, less what the machine has slept since this process began.

    So hours of sleep count as no outage, stall or lag.
    """
    return _EPOCH + time.monotonic()


def wall() -> float:
    """Return the time of day, to show to people."""
    return time.time()


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec='milliseconds').replace('+00:00', 'Z')


async def sleep_until(moment: float) -> None:
    await asyncio.sleep(max(0, moment - now()))


async def back_off(failures: int) -> None:
    """Wait as Apify advises after a refusal: between D and 2D, where D starts at half a second and doubles."""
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
        self._turns: deque[float] = deque([float('-inf')] * count, maxlen=count)
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        async with self._queue:
            if (turn := self._turns[0] + self._secs) > now():
                await sleep_until(turn)
            self._turns.append(now())  # When it did pass: a busy loop wakes late.
