"""Takes secrets and a terminal's escape sequences out of the text of a worker or a user."""

import re
from collections.abc import Callable, Iterator

from ..runner.secrets import MASK, mask_headers, spellings

_TOKENS = re.compile(r'apify_(?:api|proxy)_\w+')
ESCAPES = re.compile(
    r'(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]'  # Colours and cursor moves.
    r'|(?:\x1b[]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x9c|\x1b\\)?'  # Titles, links and other strings.
    r'|\x1b[ -/]*[0-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]'
)
SECRET_CHARS_LEAST = 4
"""A shorter text, such as `en`, would be found all over a report."""
_SECRET_WORD = re.compile(r'[^\s,;=]{8,}')
_ABOUT_A_COOKIE = {'name', 'domain', 'path', 'url', 'sameSite'}


def redactor(*secrets: str | None) -> Callable[[str], str]:
    """Return a function that also hides these secrets, and any in HTTP headers."""
    longest_first = sorted(set(filter(None, secrets)), key=len, reverse=True)  # One may be a part of another.
    pattern = re.compile('|'.join([_TOKENS.pattern, *map(re.escape, longest_first)]))
    return lambda text: mask_headers(pattern.sub(MASK, ESCAPES.sub('', text)))


def secret_texts(value: object) -> Iterator[str]:
    """Yield the forms in which a log may quote a secret JSON value: each text, escaped too, and its long words."""
    if isinstance(value, dict):
        is_cookie = {'name', 'value'} <= value.keys()
        value = [each for key, each in value.items() if not (is_cookie and key in _ABOUT_A_COOKIE)]
    if isinstance(value, list):
        for each in value:
            yield from secret_texts(each)
    elif type(value) is int:
        yield from _SECRET_WORD.findall(str(value))
    elif isinstance(value, str) and len(value) >= SECRET_CHARS_LEAST:
        for part in {value, *_SECRET_WORD.findall(value)}:
            yield from spellings(part)
