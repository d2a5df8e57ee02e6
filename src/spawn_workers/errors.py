"""The one error that users see."""


class JobError(Exception):
    """A problem that the user can fix. Its message names the cause and the fix, and is shown without a traceback."""
