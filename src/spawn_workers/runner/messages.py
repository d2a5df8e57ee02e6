"""The messages between the supervisor and its child, and the lines that both write to the log.

The child reads a line `place TAB item` for each item, and writes a line `place TAB receipt TAB rows` when that is
finished. The receipt is JSON: a number of rows, a reason, or `[seconds, reason]` if the host has asked for a pause.
A place is an item's index in the run's range. The child's empty lines are a heartbeat, which shows it is not frozen.
"""

import sys
from typing import Any

READY = b'ready'
"""The user's code is loaded. The number of items that the child takes at a time follows."""
RESTARTING = b'restarting'
"""The child is about to exit so that it can be replaced. Its unfinished items are not to blame."""
ROW_SEPARATOR = b'\x1e'


def timeout_reason(secs: float) -> str:
    return f'it timed out after {secs:g} s'


def log_error(item: str, reason: str) -> None:
    sys.stderr.write(f'ERROR {item}: {reason}\n')


def name_in(item: Any, field: str) -> str:
    """Return an item's URL or text. Dots in the field's name may stand for nesting."""
    for key in [field] if field in item else field.split('.'):
        item = item.get(key) if isinstance(item, dict) else None
    return '' if item is None else str(item)
