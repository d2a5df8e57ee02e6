"""Reads the logs of live runs now and then, for the errors that no receipt reports."""

import asyncio
from collections import defaultdict

from ... import clock
from ...reports.view import ErrorGroup
from ..core.reasons import cause_of
from ..job import Job
from ..runs import logs
from ..runs.live_run import LiveRun

LOG_BYTES = 256_000
"""How much of the end of a log is searched. Earlier errors are missed, so the count can be too low."""
CAUSES_PER_RUN_MAX = 10
URLS_PER_CAUSE_MAX = 3
LOCAL_PAUSE_SECS, LOCAL_AGE_GROWTH = 0.5, 1.2
APIFY_PAUSE_SECS, APIFY_AGE_GROWTH = 5, 3
"""The job reads one log after each pause. A run's log is due again once its age has grown by this factor."""
FIRST_READ_PAUSES = 3


class LogMonitor:
    """Gives the reports a provisional count of errors. No decision of the core depends on that count."""

    def __init__(self, job: Job, *, is_local: bool) -> None:
        self._api, self._state, self._live = job.api, job.state, job.live
        self._pause_secs = LOCAL_PAUSE_SECS if is_local else APIFY_PAUSE_SECS
        self._age_growth = LOCAL_AGE_GROWTH if is_local else APIFY_AGE_GROWTH
        self._due_at: dict[str, float] = {}
        self._errors: dict[str, list[ErrorGroup]] = {}

    def errors(self) -> list[ErrorGroup]:
        """Return the errors of the runs whose items are not in the store yet."""
        if self._state.stop:
            return []
        open_runs = {attempt.run_id for _, attempt in self._state.running()}
        open_runs |= {each.run_id for each in self._state.deliveries.values() if each.stage == 'whole'}
        self._errors = {run_id: errors for run_id, errors in self._errors.items() if run_id in open_runs}
        return [error for errors in self._errors.values() for error in errors]

    async def watch(self) -> None:
        """Read the log that is longest overdue, for as long as the job runs."""
        while True:
            await asyncio.sleep(self._pause_secs)
            wanted = {run_id: live for run_id, live in self._live.items() if self._may_have_unreported_errors(live)}
            self._errors = {key: each for key, each in self._errors.items() if key in wanted or key not in self._live}
            self._due_at = {
                run_id: self._due_at.get(run_id, live.attempt.began_at + FIRST_READ_PAUSES * self._pause_secs)
                for run_id, live in wanted.items()
            }
            run_id = min(self._due_at, key=self._due_at.__getitem__, default=None)
            if run_id and self._due_at[run_id] <= clock.now():
                live = wanted[run_id]
                self._due_at[run_id] = live.attempt.began_at + self._age_growth * live.age_secs
                if lines := await self._api.log_tail(run_id, LOG_BYTES):
                    self._errors[run_id] = errors_in(lines)

    def _may_have_unreported_errors(self, live: LiveRun) -> bool:
        if live.range.is_probe or live.record.is_retry:  # The store has these items' errors already.
            return False
        # A worker may give receipts for its successes alone. Crawlee counts a failure only after its last retry.
        return not (live.trace.source == 'receipts' and live.trace.count and live.trace.count.failed)


def errors_in(lines: list[str]) -> list[ErrorGroup]:
    """Group a log's errors by cause, the commonest first. A URL counts once, by its last error.

    Errors that the worker will retry count too, since Crawlee retries only after all its other pages.
    """
    latest: dict[str | int, str] = {}
    for number, message in enumerate(logs.messages(lines)):
        urls = message.names(plain=False) if message.mentions_error else []
        if urls or message.is_logged_error:
            latest[urls[0].rstrip(logs.PUNCTUATION_AFTER_URL) if urls else number] = cause_of(message.reason)
    by_cause = defaultdict[str, list[str | int]](list)
    for subject, cause in latest.items():
        by_cause[cause].append(subject)
    errors = [
        ErrorGroup(cause, len(subjects), [url for url in subjects if isinstance(url, str)][:URLS_PER_CAUSE_MAX])
        for cause, subjects in by_cause.items()
    ]
    return sorted(errors, key=lambda error: -error.size)[:CAUSES_PER_RUN_MAX]
