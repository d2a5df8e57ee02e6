"""Says which URLs are on the same host."""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import unquote

_HOST = re.compile(r'\s*[a-z]+://(?:[^/?#]*@)?(?:www\.)?(\[[^\]]*\]|[^/?#:]*)', re.IGNORECASE)


def host_of(url: str) -> str:
    """Return a URL's host as DNS spells it, without its port and `www.`. For text that is not a URL, return ''."""
    host = found[1] if (found := _HOST.match(url)) else ''
    if not host.isascii() or '%' in host:
        with suppress(UnicodeError):
            host = unquote(host).encode('idna').decode()
        host = host.encode(errors='replace').decode()
    return host.lower().rstrip('.')
