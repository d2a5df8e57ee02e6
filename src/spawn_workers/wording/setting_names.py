"""Names a setting in a message as the user types it: as an input field, a flag or a Python keyword."""

import json
from collections.abc import Callable, Iterable
from contextvars import ContextVar

_naming = ContextVar[Callable[[str], str]]('naming', default=str)


def setting(field: str) -> str:
    """Return what this user calls an input field, such as `batchSize` or `workerOptions.memoryMbytes`."""
    return _naming.get()(field)


def settings_list(fields: Iterable[str]) -> str:
    """Return what this user calls several input fields, separated by commas."""
    return ', '.join(map(setting, fields))


def setting_with_value(field: str, value: dict[str, int]) -> str:
    """Return an input field and its value, ready to paste into a command, a Python call or a JSON input."""
    name, text = setting(field), json.dumps(value)
    if name.startswith('--'):
        return f"{name} '{text}'"
    if _naming.get() is str:
        return f'"{name}": {text}'
    return f'{name}={text}'


def name_settings_with(naming: Callable[[str], str]) -> None:
    """Choose how `setting` names a field, for this thread and the tasks that it starts later."""
    _naming.set(naming)
