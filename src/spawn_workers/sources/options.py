"""How the user asked for a list to be read."""

from collections.abc import Callable

import webencodings

from ..errors import JobError

Notify = Callable[[str], None]


def check_encoding(name: str) -> None:
    """Refuse a name that is not that of an encoding."""
    if not webencodings.lookup(name):
        raise JobError(f'encoding "{name}" is not known. Give a name such as windows-1252, shift_jis or utf-16le.')
