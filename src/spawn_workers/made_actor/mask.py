"""Keeps the run's secrets out of its log, its errors and its rows."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from ..runner.secrets import mask_headers, spellings

MASKED_NAMES_VARIABLE = 'SPAWN_WORKERS_MASKED'
"""Names the environment variables that `--env` has sent, with spaces between them."""
SECRET_CHARS_MIN = 6
"""A shorter value would be found in ordinary words and numbers."""
RANDOM_CHARS_MIN = 16
"""A password of this length is not part of a row by chance."""
_LOGIN = re.compile(r'(://[^\s/:@]*:)[^\s/?#]+(?=@)')


class Mask:
    """Replaces secrets with stars."""

    def __init__(self, secrets: Any = None, proxy_passwords: frozenset[str] = frozenset()) -> None:
        """`secrets` is any JSON value. Each text in it is a secret."""
        spelt = {
            spelling
            for secret in _texts_in([secrets, *proxy_passwords, *map(unquote, proxy_passwords)])
            for line in secret.splitlines()  # The log is masked line by line.
            for spelling in spellings(line) | spellings(line.removeprefix('Bearer '))
            if len(spelling) >= SECRET_CHARS_MIN
        }
        self._secrets = sorted(spelt, key=len, reverse=True)
        in_rows = [json.dumps(each, ensure_ascii=False)[1:-1].encode() for each in proxy_passwords]
        self._in_rows = [
            (each, b'***') if len(each) >= RANDOM_CHARS_MIN else (b':%s@' % each, b':***@') for each in in_rows
        ]

    def text(self, text: str) -> str:
        """Mask a line of the log, or an error. A password in any URL is masked too."""
        for secret in self._secrets:
            text = _without_cut(secret, text.replace(secret, '***'))
        return mask_headers(_LOGIN.sub(r'\1***', text))

    def rows(self, rows: list[bytes]) -> list[bytes]:
        """Mask the proxy's password, which an error in a row may quote. Other secrets may be the user's data."""
        for password, stars in self._in_rows:
            rows = [row.replace(password, stars) for row in rows]
        return rows


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
    elif value is not None:
        yield str(value)


def _without_cut(secret: str, text: str) -> str:
    """Mask what is left of a secret where a long message has lost its end, or a long traceback its start."""
    start, end = secret[:SECRET_CHARS_MIN], secret[-SECRET_CHARS_MIN:]
    if start in text:
        pattern = rf'(?=({re.escape(start)}.*?)(?: \([^()]*, line \d+\))?\.?$)'
        for part in filter(secret.startswith, re.findall(pattern, text, re.MULTILINE)):
            text = text.replace(part, '***')
    if secret.endswith(part := text[: text.find(end) + len(end)]) and end in part:
        text = text.replace(part, '***')
    return text
