"""Masks the secrets in an input that is shown."""

import re
from collections.abc import Container
from typing import Any

_MASK = '***'
_NAMES = 'token|secret|passw|passphrase|api.?key|private.?key|authori[sz]|cookie|credential|signature'
_SECRET_FIELD = re.compile(_NAMES, re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    rf'(?<=://)[^/?#\s]+(?=@)|(?P<name>[?&][\w-]*?(?:{_NAMES})[\w-]*=)[^&#\s]+|apify_(?:api|proxy)_\w+',
    re.IGNORECASE,
)


def masked(value: Any, secret_fields: Container[str] = (), name: str = '') -> Any:
    """Return a JSON value without its secrets.

    A secret is the value of one of `secret_fields`, or of a field or a URL's parameter that is named like one, a URL's
    login, or an Apify token.
    """
    if value and isinstance(value, str | list | dict) and (name in secret_fields or _SECRET_FIELD.search(name)):
        return _MASK
    if isinstance(value, dict):
        return {key: masked(each, secret_fields, key) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, secret_fields) for each in value]
    return _SECRET_IN_TEXT.sub(rf'\g<name>{_MASK}', value) if isinstance(value, str) else value
