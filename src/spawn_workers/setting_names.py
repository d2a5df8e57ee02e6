"""Names a setting in a message as the user types it: as an input field, a flag or a Python keyword."""

from collections.abc import Callable
from contextvars import ContextVar

_naming = ContextVar[Callable[[str], str]]('naming', default=str)


def setting(field: str) -> str:
    """Return what this user calls an input field, such as `batchSize` or `workerOptions.memoryMbytes`."""
    return _naming.get()(field)


def name_settings_with(naming: Callable[[str], str]) -> None:
    """Choose how `setting` names a field, for this thread and the tasks that it goes on to start."""
    _naming.set(naming)
