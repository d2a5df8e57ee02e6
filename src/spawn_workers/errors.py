"""The errors that users see."""

from dataclasses import dataclass
from typing import Literal


class JobError(Exception):
    """A problem that the user can fix. Its message names the cause and the fix, and is shown without a traceback."""


class DamagedCheckpointError(JobError):
    """A job's store or checkpoint cannot be read."""


class LoadError(JobError):
    """No worker could load the user's code, or the code cannot take the list's items."""


class AbortedError(JobError):
    """The user stopped the job while it was being prepared."""


LAST_ERROR = 'The last error: '
"""Begins the last part of a job's message. The terminal cuts that part, since it lists the causes anyway."""

StopReason = Literal['user', 'timeout', 'budget', 'usage', 'outage', 'failedRuns', 'failure', 'error']


@dataclass(frozen=True)
class Stop:
    """Why a job ends with items left."""

    reason: StopReason
    message: str
