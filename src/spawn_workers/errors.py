"""The errors that users see."""

from collections.abc import Callable


class JobError(Exception):
    """A problem that the user can fix. Its message names the cause and the fix, and is shown without a traceback."""


class DamagedCheckpointError(JobError):
    """A job's checkpoint cannot be read."""


class AbortedError(JobError):
    """The user stopped the job while it was being prepared."""


class LoadError(JobError):
    """The user's function cannot be loaded. The message quotes the user's code."""


def spelt(error: Exception, spell: Callable[[str], str]) -> str:
    """Return an error's message with the settings named as its reader types them. Quoted code stays as it is."""
    return str(error) if isinstance(error, LoadError) else spell(str(error))
