"""Masks the secrets in what is shown: an input, an item, a reason or a line of a log."""

import re
from collections.abc import Container
from typing import Any

from ..runner.secrets import MASK, mask_headers

_NAMES = 'token|secret|passw|passphrase|api.?key|private.?key|authori[sz]|cookie|credential|signature'
_SHORT_NAMES = 'key|access.?key|auth|pwd|pass|sig'
"""Words that indicate a secret only when they are the whole name of a URL's parameter."""
_SECRET_FIELD = re.compile(_NAMES, re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    r'(?<=://)[^/?#\s]+(?=@)'  # A URL's login.
    r'|(?:(?<=://)|^(?!mailto:))[\w.%+-]+:(?!\d+[?#])[^/\s@]+(?=@)'  # One that makes a URL invalid, or has no scheme.
    r'|(?<=%3A%2F%2F)(?:(?!%2F)[^/&\s])+(?=%40)'  # One in a URL that is a parameter of another.
    r'|(?<=://)[\w.%+-]+:[^\W\d][^/?#\s]*$'  # The same, in a line that was cut before the @.
    r"|(?<=nonnumeric port: ')[^'\s]+(?=@)"  # The password, as Python's urllib quotes it.
    rf'|(?P<name>(?:[?&]|%3F|%26)(?:[\w-]{{0,40}}?(?:{_NAMES})[\w-]{{0,40}}|{_SHORT_NAMES})(?:=|%3D))[^&#\s"<>]+'
    r'|apify_(?:api|proxy)_\w+',
    re.IGNORECASE,
)


def mask_text(text: str) -> str:
    """Return text without Apify tokens, secret headers, and the logins and secret parameters of its URLs."""
    return mask_headers(_SECRET_IN_TEXT.sub(rf'\g<name>{MASK}', text))


def masked(value: Any, secret_fields: Container[str] = (), name: str = '') -> Any:
    """Return a JSON value without its secrets.

    A secret is the value of one of `secret_fields`, or of a field or a URL's parameter that is named like one, a URL's
    login, or an Apify token.
    """
    if value and isinstance(value, str | list | dict) and (name in secret_fields or _SECRET_FIELD.search(name)):
        return MASK
    if isinstance(value, dict):
        return {key: masked(each, secret_fields, key) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, secret_fields) for each in value]
    return mask_text(value) if isinstance(value, str) else value
