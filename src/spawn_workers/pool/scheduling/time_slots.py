"""Keeps apart the time slots of runs that share a rate, by the clock and with no other coordination."""

import zlib
from typing import NamedTuple

GOLDEN_STRIDE = 0.618034
"""Multiples of the golden ratio, modulo 1, are spread evenly however many there are."""
DRIFT_SHARE_MAX = 0.25
"""Items that begin late may shift a host's slots by this share of its delay. Beyond it, one slot is skipped."""


class TimeSlots(NamedTuple):
    """One run's time slots."""

    worker_id: int
    started_at: float
    """An earlier run may have begun an item until then."""

    def slot_at(self, moment: float, host: str, delay_secs: float, drift_share: float = DRIFT_SHARE_MAX) -> float:
        """Return a host's first slot from a moment on. Each host has an offset, so that not all are due at once."""
        phase = self.worker_id * GOLDEN_STRIDE + zlib.crc32(host.encode()) / 2**32
        late_secs = (moment - phase * delay_secs) % delay_secs
        return moment if late_secs <= drift_share * delay_secs else moment - late_secs + delay_secs
