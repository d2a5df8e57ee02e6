"""Decides what counts as a URL, and resolves one."""

import re
from functools import cache, lru_cache
from typing import Any

from ada_url import URL, idna_to_unicode, join_url

from ..runner.host_names import host_of

URL_MISSING = 'the URL is missing'
NOT_URL = 'not a valid http:// or https:// URL'
SITE_LABEL = re.compile(r'\S+/:?\s')
"""The start of a header that names a site, such as `example.com/ Landing Page`."""

_UNUSABLE = r'\s\x00-\x1f\x7f\ud800-\udfff'
_LABEL = rf'[^{_UNUSABLE}!-,./:-@\[-^`{{-~]++'  # Of ASCII punctuation, only "-" and "_".
_HOST = rf'(?:{_LABEL}(?:\.{_LABEL})*+\.?|\[[0-9a-f:.]+\])'
_URL = re.compile(
    rf'(https?://(?:[^{_UNUSABLE}/?#@,;|]*@)?{_HOST}(?::\d+)?)(?:[/?#](?:[^{_UNUSABLE}]++| (?!https?://))*+)?',
    re.IGNORECASE,
)
_DOMAIN = re.compile(r'(?://)?(?:[\w-]++\.)++([^\W\d_]{2,}|xn--[\w-]+)(?::\d+)?(?!\S*/:?\s)(?:[/?#].*)?')
_NAME_ENDING = re.compile(
    r'csv|docx?|gif|html?|jpe?g|js|json|pdf|php|png|pptx?|svg|txt|webp|xlsx?|xml|zip'  # Endings of file names,
    r'|.*(?:url|uri|href|hostname|homepage|source|address)s?|.*domain',  # and of field names.
    re.IGNORECASE,
)
_SCHEME = re.compile(r'[a-z]+(?::/|//)', re.IGNORECASE)
_SEPARATOR = re.compile(r'[\s,;|"]+')
_SEPARATOR_BEFORE_URL = re.compile(r'(?<![\s,;|"])"?[\s,;|]++"?(?=https?://)', re.IGNORECASE)
_INVISIBLE = '\ufeff\u200b\u200e\u200f\u2060'


def trim(text: str) -> str:
    """Remove the blanks and invisible characters that copying and pasting leaves around a value."""
    return text.strip() if text.isascii() else text.strip().strip(_INVISIBLE).strip()


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not trim(value))


def full_url(value: Any) -> str | None:
    """Return the value as a URL if it is a usable one with http:// or https://. Only its spaces are encoded."""
    if isinstance(value, str) and (match := _URL.fullmatch(text := trim(value))):
        return text.replace(' ', '%20') if len(origin := match[1]) < 2048 and _is_valid_origin(origin) else None
    return None


def bare_url(value: Any) -> str | None:
    """Return the value as an https URL if it may be a domain, with or without a path.

    An IP address is none, and nor is a word that ends like a file or a field, such as `report.pdf` or `og.url`.
    """
    if isinstance(value, str) and (match := _DOMAIN.fullmatch(trim(value))) and not _NAME_ENDING.fullmatch(match[1]):
        return full_url(f'https://{match[0].removeprefix("//")}')
    return None


def is_domain(value: Any) -> bool:
    """Tell whether a dotted word is a domain by itself, as `john.smith`, `setup.py` and `Acme.Inc` are not."""
    if not (match := isinstance(value, str) and _DOMAIN.fullmatch(trim(value))):
        return False
    ending = match[1].lower() if match[0].partition('/')[0].isupper() else match[1]  # Mixed case matches no ending.
    return match[0].lower().startswith('www.') or ending.startswith('xn--') or ending in _top_level_domains()


@cache
def _top_level_domains() -> set[str]:
    """Return the top-level domains, with the reserved ones and without those that more often end a file's name."""
    from tldextract import TLDExtract  # noqa: PLC0415 - Most jobs never need it.

    public = {suffix.rpartition('.')[2] for suffix in TLDExtract(suffix_list_urls=(), cache_dir=None).tlds}
    return public - {'md', 'mov', 'py', 'sh'} | {'example', 'internal', 'invalid', 'local', 'localhost', 'test'}


def as_url(value: Any) -> str | None:
    """Return the URL that the value stands for, if any."""
    return full_url(value) or bare_url(value)


def join(base: str, address: str) -> str:
    """Resolve an address that may be relative, and spell it as browsers do. A malformed one is returned as it is."""
    try:
        return join_url(base, address)
    except ValueError:
        return address


def parts_of(url: str) -> URL | None:
    """Parse a URL by the standard that browsers follow."""
    try:
        return URL(url)
    except ValueError:
        return None


def host_in(text: str) -> str:
    """Return the host of a URL or a bare address, as links to it have it. For any other text, return ''."""
    url = full_url(text) or full_url(f'https://{text}')
    return host_of(join(url, '')) if url else ''


@lru_cache(maxsize=256)
def _is_valid_origin(origin: str) -> bool:
    """Tell whether the host and port are valid. Crawlers enforce the URL standard, and refuse broken punycode."""
    parts = parts_of(origin)
    return parts is not None and parts.port != '0' and 'xn--' not in idna_to_unicode(parts.hostname)


def split_urls(line: str) -> list[str]:
    """Split a line that consists of several URLs. Any other line, such as a URL with one in its query, stays whole."""
    if line.count('://') == 1:
        return [line]
    separator = _SEPARATOR_BEFORE_URL if '/' in line else _SEPARATOR
    parts = separator.split(line.strip('",;| '))
    return parts if len(parts) > 1 and all(part.count('://') < 2 and as_url(part) for part in parts) else [line]


def has_scheme(value: Any) -> bool:
    """Tell whether the value begins like a URL, of any kind and even misspelt."""
    return isinstance(value, str) and bool(_SCHEME.match(trim(value)))


def resembles_url(value: Any) -> bool:
    """Tell whether the value was meant as a URL, valid or not."""
    return has_scheme(value) or bool(bare_url(value))


def why_not_url(value: Any) -> str:
    if is_blank(value):
        return URL_MISSING
    text = trim(value) if isinstance(value, str) else ''
    if _URL.fullmatch(text):
        return "the URL's host or port is not valid"
    if text and full_url(text.split()[0]):
        return 'other text follows the URL: keep one URL to a row, and nothing else in its cell'
    is_like_host = '.' in text and ' ' not in text and '@' not in text and not has_scheme(text)
    if is_like_host and full_url(f'https://{text}'):
        return 'not a URL or a domain: if it is an address, add http:// or https:// in front'
    return NOT_URL
