"""A run that the job is waiting for."""

from dataclasses import dataclass, field

from ... import clock
from ...apify_api.runs import Run
from ...store.on_ranges.attempts import AttemptRecord
from ..core.rules import Pricing
from ..core.work import Attempt, Range
from .logs import Count
from .run_store import StoredRecords
from .trace import Trace

MESSAGE_CHARS_MAX = 300


@dataclass
class LiveRun:
    """A run as it was last seen, with its attempt and its record."""

    range: Range
    attempt: Attempt
    record: AttemptRecord
    run: Run
    item_count: int
    """How many items the run was given, without blank rows. That is 0 if the input dataset is empty."""
    ended_unseen: bool = False
    """The run had ended before this process first looked."""
    ended_at: float = 0
    """When the job saw that the run had ended."""
    has_late_error_row: bool = False
    """One of the run's last rows is an error row. This is recorded only while the job looks for a first receipt."""
    wait: str = ''
    """The sentence in which a made Actor has last said which host it waits for."""
    trace: Trace = field(default_factory=Trace)
    stored: StoredRecords = field(default_factory=StoredRecords)

    @property
    def age_secs(self) -> float:
        return clock.now() - self.attempt.began_at

    @property
    def secs(self) -> float:
        return self.run.secs or self.age_secs

    @property
    def was_aborted_on_purpose(self) -> bool:
        """Whether the job has aborted the run, and not for a stall."""
        return self.run.status == 'ABORTED' and self.attempt.abort not in (None, 'stalled')

    def may_stop_at_cap(self, pricing: Pricing) -> bool:
        """Return whether the run has a cost limit and pays for its rows, so the limit could end it with success."""
        return bool(self.record.cap_usd and (pricing.per_result or self.run.raw.get('chargedEventCounts')))

    def update(self, run: Run) -> None:
        self.run, record = run, self.record
        self.trace.add_sample(self.age_secs, run)
        record.status, record.exit_code, record.message = run.status, run.exit_code, run.message[:MESSAGE_CHARS_MAX]
        record.secs, record.peak_mb, record.cpu_percent = self.secs, self.trace.peak_mb, run.cpu_percent
        record.cost_usd, record.default_dataset_id = run.cost_usd, run.dataset_id
        record.cap_usd = run.cap_usd or record.cap_usd  # Apify can set one that the job did not ask for.

    def add_count(self, count: Count) -> None:
        """Add a count, at its own timestamp if it has one: a log line can be many seconds old when it is read."""
        began_at = self.run.began_at
        self.trace.add_count(count.at - began_at if count.at and began_at else self.secs, count)
