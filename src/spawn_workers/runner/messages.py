"""The lines that a worker process and its parent send each other.

The parent sends the options as JSON, and then `id TAB attempt TAB item` for each item. The worker begins the items in
that order. It answers `id TAB count TAB rows` when one is done, and `id TAB error TAB` when it has failed. Its empty
lines are a heartbeat, which shows that it is not frozen. When the parent closes its end, the worker finishes what it
has begun.
"""

from __future__ import annotations

import signal
from typing import Any

LOADED = b'loaded'
"""From the worker: it has imported the user's code and run its setup. The JSON of `Loaded` follows."""
SETTING_UP = b'setup'
"""From the worker: it begins the user's setup, so it needs time for a teardown before it ends."""
IMPORTED = b'imported'
"""From the worker: JSON follows, with a checksum for each of the user's own modules that it has newly imported."""
RECALL = b'recall'
"""From the parent: return the items that have not begun."""
RETURNED = b'returned'
"""From the worker: it returns the items whose ids follow, as JSON."""
GROW = b'grow'
"""From the parent: raise the concurrency to the number that follows. The worker answers with `LOADED` again."""
TRACE = b'trace'
"""From the parent: trace allocations, and say what is held. From the worker: the JSON of `Allocations` follows."""
STOP_TRACING = b'untrace'
RETIRING = b'retiring'
"""From the worker: it asks to be replaced, and may exit at once. Its unfinished items are not suspected."""
TEARDOWN_FAILED = b'teardown'
"""From the worker: the reason follows, as JSON."""
ROW_SEPARATOR = b'\x1e'
INTERRUPT = signal.SIGUSR2
"""This signal makes a worker drop its items in progress, and exit as a script does."""

REDIRECTED_TO = '#redirectedTo'
"""An entry of `#follow` with this key is not a link, but the address at which the page was found."""
NEXT_PAGE = 'next page '
"""The `uniqueKey` of an item from `context.next_page` begins like this."""
NUMBER_FIELD = '#number'
"""For a command with `{#}`, an item has its number in this field, so that it keeps it in a redo."""
NEEDS_CONTEXT = 'only a function with a parameter named context can, in context.request'


def unseen_request(which: str) -> str:
    """Return why a list is refused. `which` names its first item that has a method, a payload or headers."""
    return f'{which}, which this worker cannot see: {NEEDS_CONTEXT}. If that column means something else, rename it.'


def request_part(item: Any) -> str | None:
    """Return what an item has that a plain GET of its URL would leave out."""
    if item.get('method') not in (None, '', 'GET'):
        return f'the method {item["method"]}'
    return 'a payload' if item.get('payload') else 'headers' if item.get('headers') else None


def name_in(item: Any, field: str) -> str:
    """Return an item's URL or text. Dots in the field's name may stand for nesting."""
    if isinstance(name := item.get(field), str):
        return name
    for key in [field] if field in item else field.split('.'):
        item = item.get(key) if isinstance(item, dict) else None
    return '' if item is None else str(item)
