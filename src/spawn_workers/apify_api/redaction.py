"""Removes secrets and terminal escape sequences from a worker's or a user's text."""

import re
from collections.abc import Callable, Iterator

from ..runner.secrets import MASK, mask_headers, spellings

_TOKENS = re.compile(r'apify_(?:api|proxy)_\w+')
ESCAPES = re.compile(
    r'(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]'  # Colours, and moves of the cursor.
    r'|\x1b[]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)'  # Titles, links and the clipboard.
    r'|\x1b[ -/]*[0-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]'
)
"""Terminal codes and control characters. Of a code that never ends, only the start matches, so no text is lost."""
_SECRET_CHARS_MIN = 4
"""A shorter text, such as `en`, would be found all over a report."""
_SECRET_WORD = re.compile(r'[^\s,;=]{8,}')
_PUBLIC_COOKIE_KEYS = {'name', 'domain', 'path', 'url', 'sameSite'}


def redactor(*secrets: str | None) -> Callable[[str], str]:
    """Return a function that drops escape sequences, and masks these secrets, Apify's tokens and secret headers."""
    longest_first = sorted(set(filter(None, secrets)), key=len, reverse=True)  # One may be a part of another.
    pattern = re.compile('|'.join([_TOKENS.pattern, *map(re.escape, longest_first)]))
    return lambda text: mask_headers(pattern.sub(MASK, ESCAPES.sub('', text)))


def secret_texts(value: object) -> Iterator[str]:
    """Yield the forms in which a log may quote a secret JSON value: each text, escaped too, and its long words."""
    if isinstance(value, dict):
        is_cookie = {'name', 'value'} <= value.keys()
        value = [each for key, each in value.items() if not (is_cookie and key in _PUBLIC_COOKIE_KEYS)]
    if isinstance(value, list):
        for each in value:
            yield from secret_texts(each)
    elif type(value) is int:
        yield from _SECRET_WORD.findall(str(value))
    elif isinstance(value, str) and len(value) >= _SECRET_CHARS_MIN:
        for part in {value, *_SECRET_WORD.findall(value)}:
            yield from spellings(part)
