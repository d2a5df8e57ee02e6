"""Lists the forms in which an error or a log may quote a secret."""

from __future__ import annotations

import json
from urllib.parse import quote, quote_plus


def spellings(secret: str) -> set[str]:
    """Return a secret as it is, as a URL has it, and as JSON or Python writes it between quotes."""
    text = secret.encode(errors='replace').decode()
    in_urls = {quote(text), quote(text, ''), quote_plus(text)}
    return {secret, *in_urls, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1]}
