"""What the command line, the Python API and `apify run` get back from a job."""

from dataclasses import dataclass
from pathlib import Path

from ..results.out_file import WriteOutcome
from ..results.result import Result
from ..wording.text import short_path
from .resuming.next_steps import NextSteps


@dataclass(frozen=True)
class EndedJob:
    """A job's result, with what else its user is told at the end."""

    result: Result
    is_local: bool
    next_steps: NextSteps
    stored_in: list[Path]
    written: WriteOutcome | None
    """None if no result file was asked for, or it was left as it was."""

    @property
    def has_no_known_loss(self) -> bool:
        """Whether the job succeeded, and no item is known to be missing."""
        return self.result.summary.succeeded and self.result.summary.is_complete is not False

    def replacement_notice(self) -> str | None:
        if not (self.written and self.written.replaced):
            return None
        kept = f'What the file held before is kept in {short_path(self.written.replaced)}'
        if self.written.added is not None:
            return kept
        if not self.result.summary.rows:
            return f'The new result is empty. {kept}'
        return kept if self.has_no_known_loss else f'The new result is partial. {kept}'
