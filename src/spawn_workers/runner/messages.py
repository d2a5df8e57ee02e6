"""The lines that a worker process and its parent send each other.

The parent sends the options as JSON, and then `id TAB item` for each item. The worker begins the items in that order.
It answers `id TAB count TAB rows` when one is done, and `id TAB error TAB` when it has failed. Its empty lines are a
heartbeat, which shows that it is not frozen. When the parent closes its end, the worker finishes what it has begun.
"""

from __future__ import annotations

import signal
from typing import Any

LOADED = b'loaded'
"""From the worker: it has imported the user's code. 1 follows if its function is async, and else 0."""
IMPORTED = b'imported'
"""From the worker: JSON follows, with a checksum for each of the user's own modules that it has newly imported."""
RECALL = b'recall'
"""From the parent: give back the items that have not begun."""
RETURNED = b'returned'
"""From the worker: it gives back the items whose ids follow, as JSON."""
RETIRING = b'retiring'
"""From the worker: it is about to exit so that it can be replaced. Its unfinished items are not to blame."""
ROW_SEPARATOR = b'\x1e'
INTERRUPT = signal.SIGUSR2
"""This signal makes a worker drop its items in progress, and exit as a script does."""


def name_in(item: Any, field: str) -> str:
    """Return an item's URL or text. Dots in the field's name may stand for nesting."""
    if isinstance(name := item.get(field), str):
        return name
    for key in [field] if field in item else field.split('.'):
        item = item.get(key) if isinstance(item, dict) else None
    return '' if item is None else str(item)
