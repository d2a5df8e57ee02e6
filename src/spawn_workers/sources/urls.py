"""What counts as a URL."""

import re
from typing import Any

_UNUSABLE = r'\s\x00-\x1f\x7f\ud800-\udfff'
_HOST = rf'(?:[^{_UNUSABLE}!-,/:-@\[-^`{{-~]+|\[[0-9a-f:.]+\])'  # Of ASCII punctuation, only "-", "." and "_".
_URL = re.compile(
    rf'https?://(?:[^{_UNUSABLE}/?#@,;|]*@)?{_HOST}(?::\d{{1,5}})?(?:[/?#][^{_UNUSABLE}]*)?', re.IGNORECASE
)
_SCHEMELESS = re.compile(r'(?://)?(?:[\w-]+\.)+[^\W\d_]{2,}(?::\d+)?(?:[/?#]\S*)?')
_SCHEME = re.compile(r'[a-z]+(?::/|//)', re.IGNORECASE)
_INVISIBLE = '\ufeff\u200b\u200e\u200f\u2060'


def trim(text: str) -> str:
    """Remove the blanks and invisible marks that copying and pasting leaves around a value."""
    return text.strip().strip(_INVISIBLE).strip()


def as_url(value: Any) -> str | None:
    """The value as an http(s) URL, trimmed but otherwise untouched, or None."""
    if isinstance(value, str) and _URL.fullmatch(url := trim(value)):
        return url
    return None


def resembles_url(value: Any) -> bool:
    """Whether the value was meant as a URL, valid or not."""
    return isinstance(value, str) and bool(_SCHEME.match(text := trim(value)) or _SCHEMELESS.fullmatch(text))


def why_not_url(value: Any) -> str:
    if is_blank(value):
        return 'the URL is missing'
    text = trim(value) if isinstance(value, str) else ''
    if _SCHEMELESS.fullmatch(text):
        return 'the URL has no scheme: add https:// in front'
    if text and as_url(text.split()[0]):
        return 'the URL contains a space or a line break: keep one URL to a row, and write a space as %20'
    return 'not a valid http:// or https:// URL'


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not trim(value))
