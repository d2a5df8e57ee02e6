"""Finds secrets in the environment and in HTTP headers, and masks them wherever an error or a log quotes them."""

from __future__ import annotations

import functools
import json
import os
import re
from urllib.parse import quote, quote_plus

MASK = '***'
SECRET_CHARS_MIN = 8
"""A shorter value of an environment variable, such as `true`, would be found in ordinary text."""

_VARIABLE_NAME = (
    r'(?i)secret|passw|passphrase|credential|authorization|(?:api|private|access)_?key'
    r'|(?:token|cookies?|session_?id)(?:_|\d*$)|(?:^|_)(?:key|pass|auth|bearer|jwt|pat|dsn)[_\d]*$|_pwd$'
)
_AFTER_NAME = r'(?:\\?[\'"]?\s?[:=]|\\?[\'"],)\s?b?\\?[\'"]?'
_CREDENTIAL = r'(?-i:(?![A-Z]?[a-z]+\b(?![.~+/=-]\w)))[\w.~+/=-]{8,}'
"""Any run of a token's characters, unless it is an ordinary word."""
_HEADER_VALUE = (
    rf'(?i)(\bauthorization{_AFTER_NAME}(?:bearer|basic|token) )[^\s\'"\\,]+'
    rf'|(\b(?:authorization|api-key|x-[\w-]{{0,30}}(?:key|token)){_AFTER_NAME}(?:[a-z-]+ )?|\bbearer ){_CREDENTIAL}'
    rf'|(\bcookie{_AFTER_NAME})[\w.-]+=[^\s\'"\\;]+(?:; ?[\w.-]+=[^\s\'"\\;]*)*'
)


def spellings(secret: str) -> set[str]:
    """Return a secret as it is, as a URL has it, and as JSON or Python writes it between quotes."""
    text = secret.encode(errors='replace').decode()
    in_urls = {quote(text), quote(text, ''), quote_plus(text)}
    return {secret, *in_urls, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1]}


def environment_secrets() -> list[str]:
    """Return each spelling of the environment variables that are named like secrets, the longest first."""
    return _secrets_among(tuple(os.environ.items()))


@functools.lru_cache(maxsize=1)
def _secrets_among(variables: tuple[tuple[str, str], ...]) -> list[str]:
    values = [value for name, value in variables if re.search(_VARIABLE_NAME, name) and not _is_path(value)]
    # A log is masked line by line, and an error may quote a token without its "Bearer ".
    parts = {part.strip() for value in values for line in value.splitlines() for part in (line, line.split(' ')[-1])}
    spelt = {spelling for part in parts if len(part) >= SECRET_CHARS_MIN for spelling in spellings(part)}
    return sorted(spelt, key=len, reverse=True)


def _is_path(value: str) -> bool:
    return os.path.exists(value)  # noqa: PTH110 - a value may be too long for a path


def mask_headers(text: str) -> str:
    """Mask the values of `Authorization`, `Cookie` and API key headers, as curl, JSON or Python spell them."""
    return re.sub(_HEADER_VALUE, rf'\1\2\3{MASK}', text)


def mask_secrets(text: str) -> str:
    """Mask credential headers, and the secrets of this process's environment, to which a `.env` file may have added."""
    for secret in environment_secrets():
        text = text.replace(secret, MASK)
    return mask_headers(text)
