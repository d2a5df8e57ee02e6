"""Takes tokens and a terminal's escape sequences out of the text of a worker or a user."""

import re
from collections.abc import Callable

_TOKENS = re.compile(r'apify_(?:api|proxy)_\w+')
ESCAPES = re.compile(
    r'(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]'  # Colours and cursor moves.
    r'|(?:\x1b[]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x9c|\x1b\\)?'  # Titles, links and other strings.
    r'|\x1b[ -/]*[0-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]'
)


def redactor(*secrets: str | None) -> Callable[[str], str]:
    """Return a function that also hides these secrets."""
    pattern = re.compile('|'.join([_TOKENS.pattern, *map(re.escape, filter(None, secrets))]))
    return lambda text: pattern.sub('***', ESCAPES.sub('', text))
