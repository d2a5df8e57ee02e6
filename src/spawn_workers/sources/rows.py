"""What a row of a list becomes: a request, or a note on why it is none."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .urls import is_blank

Request = dict[str, Any]
"""`url`, and optionally `method`, `payload`, `headers`, `userData` and `uniqueKey`. Old SDKs refuse any other key."""

TEXT_CHARS_MAX = 200

_METHODS = frozenset({'GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS', 'TRACE', 'CONNECT'})
_REQUEST_KEYS = {key.lower(): key for key in ('method', 'payload', 'headers', 'userData', 'uniqueKey')}


class Item(dict[str, Any]):
    """A request, or a plain item with `text` and optionally `userData`, that knows where in the list it stood."""

    __slots__ = ('line', 'source')

    def __init__(self, fields: Mapping[str, Any], source: str, line: int) -> None:
        super().__init__(fields)
        self.source = source
        self.line = line


@dataclass(frozen=True)
class SkippedRow:
    """A row that is not a request."""

    source: str
    line: int
    text: str
    reason: str


def excerpt(value: Any) -> str:
    """The value as short text that any log or record can hold."""
    text = value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if len(text) > TEXT_CHARS_MAX:
        text = f'{text[: TEXT_CHARS_MAX - 1]}…'
    return text.encode(errors='replace').decode()


def request_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Sort a row's other fields into the parts of a request. What fits none of them goes to `userData`."""
    request: dict[str, Any] = {}
    extras: dict[str, Any] = {}
    for name, value in fields.items():
        key = _REQUEST_KEYS.get(name.strip().lower().replace('_', '').replace(' ', ''))
        if key and is_blank(value):
            continue
        if key and key not in request and (fitted := _fit(key, value)) is not None:
            request[key] = fitted
        else:
            extras[name] = value

    if 'payload' in request and request.get('method', 'GET') == 'GET':  # Crawlee refuses a GET with a body.
        extras['payload'] = request.pop('payload')
    if not isinstance(extras.get('label'), str | None):  # Crawlee routes by the label, and refuses any but text.
        extras['label'] = json.dumps(extras['label'])
    if extras:
        request['userData'] = extras | request.get('userData', {})
    return request


def _fit(key: str, value: Any) -> Any:
    """The value in the form that this key of a request takes, or None if it has no such form."""
    if key == 'method':
        return method if (method := str(value).strip().upper()) in _METHODS else None
    if key == 'payload':
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if key == 'uniqueKey':
        return str(value) if isinstance(value, str | int) else None
    mapping = _as_object(value)
    if key == 'headers' and mapping:
        fits = all(isinstance(text, str | int | float) for text in mapping.values())
        return {name: str(text) for name, text in mapping.items()} if fits else None
    return mapping


def _as_object(value: Any) -> dict[str, Any] | None:
    if isinstance(value, str):
        try:
            value = json.loads(value, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None
