"""Keeps the status message and the records current while a job runs, and writes them a last time."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from ... import clock
from ...apify_api.bodies import JSON, to_json
from ...environment import JobEnvironment
from ...reports.publishing import HTML, WORK_SHARE, best_effort
from ...reports.records import Summary
from ...reports.sentences import WarningLog
from ..checkpoint import Saver
from .failures import failures
from .progress import progress
from .snapshot import Snapshot
from .summary import summary
from .warnings import warnings

SUMMARY_PAUSES = (10, 0.1, 300)
PAGE_PAUSES = (30, 0.25, 900)
"""A write costs money, so the pause is a share of the job's age, between a least and a most number of seconds."""
SLOW_STATUS_SECS = 0.3
"""A status that takes longer to work out, as with very many different errors, is held to `WORK_SHARE` too."""
FIRST_PAUSE_SECS = 0.2

logger = logging.getLogger(__name__)


class Publisher:
    """Writes the records and the status message. One that fails holds up neither the job nor the others."""

    def __init__(
        self,
        env: JobEnvironment,
        saver: Saver,
        snapshot: Callable[[], Snapshot],
        refresh: Callable[..., Awaitable[None]],
    ) -> None:
        self._env, self._saver, self._snapshot, self._refresh = env, saver, snapshot, refresh
        self._warnings = WarningLog(logger.warning)

    async def keep_records(self) -> None:
        """Rewrite the records for as long as the job runs: often where that is free, and else ever more rarely."""
        began_at = page_at = clock.now()
        while True:
            with_page, work_secs = clock.now() >= page_at, time.process_time()
            with best_effort('The records'):
                await self.publish(is_final=False, with_page=with_page)
            now, work_secs = clock.now(), time.process_time() - work_secs
            if self._env.display.report_secs:
                await asyncio.sleep(max(self._env.display.report_secs, work_secs / WORK_SHARE))
                continue
            if with_page:
                was_first = page_at == began_at  # The first page shows no run yet, so the next summary brings another.
                page_at = now + (0.001 if was_first else _pause(PAGE_PAUSES, now - began_at))
            await asyncio.sleep(_pause(SUMMARY_PAUSES, now - began_at))

    async def keep_status(self, is_cut_short: Callable[[], bool]) -> None:
        """Show the progress. If the process is about to be killed, write a last summary while there is time."""
        shown = None
        while not is_cut_short():
            pause_secs = self._env.display.progress_secs
            with best_effort('The status'):
                began_at, snapshot = time.process_time(), self._snapshot()
                self._log_warnings(snapshot, is_final=False)
                current = progress(snapshot)
                if (work_secs := time.process_time() - began_at) > SLOW_STATUS_SECS:
                    pause_secs = max(pause_secs, work_secs / WORK_SHARE)
                if current != shown:
                    if self._saver.is_free:  # No kill then takes back what was shown.
                        await self._saver.save()
                    await self._env.display.show_progress(shown := current)
            for _ in range(max(1, round(pause_secs / FIRST_PAUSE_SECS)) if shown else 1):
                await asyncio.sleep(FIRST_PAUSE_SECS)
                if is_cut_short():
                    break
        await self._put('SUMMARY', lambda: to_json(summary(self._snapshot(), is_final=True).as_json()), JSON)

    async def publish(self, *, is_final: bool, with_page: bool = True) -> Summary:
        """Write the records. The summary goes last, so that whoever sees a final one finds the rest final too."""
        if with_page:
            with best_effort('The list of missing items'):
                await self._refresh(is_final=is_final)
        snapshot = self._snapshot()
        current = summary(snapshot, is_final=is_final or snapshot.is_cut_short)
        if is_final:
            self._log_warnings(snapshot, is_final=True)
        records = {
            'OUTPUT': (snapshot.checkpoint.attempts.output_record, JSON),
            'FAILURES': (lambda: to_json(failures(snapshot).as_json()), JSON),
            'REPORT': (lambda: _page(snapshot, current), HTML),
        }
        puts = [self._put(key, *record) for key, record in records.items() if with_page]
        if self._saver.has_news and not is_final:  # No later summary then has fewer items done.
            puts.append(self._saver.save())
        await asyncio.gather(*puts)
        await self._put('SUMMARY', lambda: to_json(current.as_json()), JSON)
        return current

    async def _put(self, key: str, make: Callable[[], bytes], content_type: str) -> None:
        with best_effort(key):
            await self._env.records.put(key, make(), content_type)

    def _log_warnings(self, snapshot: Snapshot, *, is_final: bool) -> None:
        self._warnings.update(warnings(snapshot, is_final=is_final), is_final=is_final)


def _pause(pauses: tuple[float, float, float], age_secs: float) -> float:
    least_secs, share, most_secs = pauses
    return min(max(least_secs, share * age_secs), most_secs)


def _page(snapshot: Snapshot, current: Summary) -> bytes:
    from .page import page_of  # noqa: PLC0415 - its templates are slow to load, and the first starts come first

    return page_of(snapshot, current).encode(errors='replace')
