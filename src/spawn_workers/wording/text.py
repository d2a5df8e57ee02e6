"""Text and paths as a terminal shows them."""

import os
import re
from pathlib import Path

# Control characters but tab and line feed, the marks that reverse the direction of text, and lone surrogates.
_UNSAFE = re.compile('[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]')


Line = tuple[str, str]
"""A label and its text."""


def escape_controls(text: str) -> str:
    r"""Return text with its control characters written out, such as `\x1b`, so that a terminal does not obey them."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def short_path(path: Path, start: Path | None = None) -> str:
    """Return the shorter of the relative and the absolute path."""
    return min(os.path.relpath(path, start), str(path), key=len)
