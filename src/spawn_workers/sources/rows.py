"""Turns a row of a list into an item, or into a `SkippedRow` that says why it is not one."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from .limits import NESTING_MAX
from .options import Options
from .urls import NOT_URL, URL_MISSING, as_url, bare_url, full_url, is_blank, trim, why_not_url

Request = dict[str, Any]
"""`url`, and optionally `method`, `payload`, `headers`, `userData` and `uniqueKey`. Old SDKs refuse any other key."""

TEXT_CHARS_MAX = 200
ERROR_FIELD = '#error'
"""The field with the reason in a list of missing items. It is ignored, so that such a list can be run again."""
DELIVERED_FIELD = '#rowsDelivered'
"""In a dataset of failed items: the `datasetId` and `count` of the rows that an item gave before it failed."""
MAY_BE_HEADER = 'it may be a header: if not, put https:// in front'
ABOVE_HEADER = 'the row is above the header'
NOT_JSON = 'not valid JSON'

_ITEM_MISSING = 'the item is missing'
_LIKE_ADDRESS = re.compile(
    r':/|//\w|^\W*(?:https?\b|www\b)|^\S*\w(?:\.+\w|:\d|/\w\w+/)\S*$|^[./]*/\w|^=\w', re.IGNORECASE
)
"""An address however it is misspelt, a path, or a formula that was never calculated."""
_METHODS = frozenset({'GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS', 'TRACE', 'CONNECT'})
_REQUEST_KEYS = {key.lower(): key for key in ('method', 'payload', 'headers', 'userData', 'uniqueKey')}


class Item(dict[str, Any]):
    """A request, or a plain item with `text` and optionally `userData`, with its source and line."""

    __slots__ = ('line', 'source')

    def __init__(self, fields: Any = (), source: str = '', line: int = 0) -> None:
        self.update(fields)
        self.source = source
        self.line = line


@dataclass(frozen=True)
class SkippedRow:
    """A row that is not an item."""

    source: str
    line: int
    text: str
    reason: str

    @property
    def was_meant_as_item(self) -> bool:
        """Whether this line was meant as an item, which makes the job incomplete. A heading or a blank was not."""
        if not self.line or self.reason in {URL_MISSING, _ITEM_MISSING, MAY_BE_HEADER}:
            return False
        if self.reason.startswith(NOT_JSON) and not {*'{}["'}.isdisjoint(self.text):
            return True
        may_be_heading = self.reason.startswith((NOT_URL, NOT_JSON, ABOVE_HEADER))
        return not may_be_heading or bool(_LIKE_ADDRESS.search(self.text) or as_url(self.text.partition(' ')[0]))


Row = Item | SkippedRow


def make_row(value: Any, others: Mapping[str, Any], source: str, line: int, options: Options) -> Row:
    """Make an item of the value in the chosen column, and of the row's other fields."""
    if options.plain:
        if not is_blank(value) and isinstance(value, str | int | float) and not isinstance(value, bool):
            return Item({'text': str(value), **item_fields(others, plain=True)}, source, line)
        reason = _ITEM_MISSING if is_blank(value) else 'not text or a number'
    elif url := full_url(value) or _bare_url(value, source, line, options):
        if '%20' in url and ' ' in trim(value):
            options.notice(f'{source}: wrote spaces in URLs as %20, first on line {line}.', topic='space')
        return Item({'url': url, **item_fields(others, plain=False)} if others else {'url': url}, source, line)
    else:
        reason = why_not_url(value)
    return SkippedRow(source, line, excerpt(without_secrets(others) if is_blank(value) else value), reason)


def without_secrets(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that may be shown to help find a row."""
    return {name: value for name, value in fields.items() if request_key(name) not in {'headers', 'payload'}}


def _bare_url(value: Any, source: str, line: int, options: Options) -> str | None:
    url = bare_url(value) if options.takes_domains else None
    if url:
        options.notice(f'{source}: put https:// in front of bare domains, first on line {line}.', topic='bare')
    return url


def excerpt(value: Any) -> str:
    """Return the value as short text that any log or record can hold."""
    text = value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if len(text) > TEXT_CHARS_MAX:
        text = f'{text[: TEXT_CHARS_MAX - 1]}…'
    return text.encode(errors='replace').decode()


@lru_cache(maxsize=1024)
def request_key(name: str) -> str | None:
    """Return the part of a request that a column belongs to: `userData` for `user_data` and for `userData/label`."""
    return _REQUEST_KEYS.get(name.partition('/')[0].strip().lower().replace('_', '').replace(' ', ''))


def item_fields(fields: Mapping[str, Any], *, plain: bool) -> dict[str, Any]:
    """Sort a row's other fields into the parts of an item. What fits none of them goes to `userData`.

    Names such as `headers/Accept` are nested again, since Apify's CSV export of a dataset flattens them so.
    """
    item: dict[str, Any] = {}
    extras: dict[str, Any] = {}
    flattened: dict[str, Any] = {}
    for name, value in fields.items():
        key = request_key(name)
        if name == ERROR_FIELD or name.startswith(DELIVERED_FIELD):
            continue
        if not key or (plain and key != 'userData'):
            extras[name] = value
        elif is_blank(value):
            continue
        elif '/' in name:
            if not _unflatten(flattened, key, name.partition('/')[2], value):
                extras[name] = value
        elif key not in item and (converted := _convert(key, value)) is not None:
            item[key] = converted
        else:
            extras[name] = value
    for key, parts in flattened.items():
        item[key] = {name: _with_lists(part) for name, part in parts.items()} | item.get(key, {})
    return _with_user_data(item, extras, plain=plain)


def _with_user_data(item: dict[str, Any], extras: dict[str, Any], *, plain: bool) -> dict[str, Any]:
    """Add the extra fields to the item's `userData`, in a form that Crawlee accepts."""
    if 'payload' in item and item.get('method', 'GET') == 'GET':  # Crawlee refuses a GET with a body.
        extras['payload'] = item.pop('payload')
    if not plain and not isinstance(extras.get('label'), str | None):  # Crawlee refuses any label but text.
        extras['label'] = json.dumps(extras['label'])
    if extras:
        item['userData'] = extras | item.get('userData', {})
    return item


def _unflatten(tree: dict[str, Any], key: str, path: str, value: Any) -> bool:
    """Put the value of a column such as `userData/tags/0` at that path in the tree. Return whether it could be."""
    if key == 'userData':
        *parents, last = key, *path.split('/', NESTING_MAX)
    elif key == 'headers' and isinstance(value, str | int | float):
        parents, last, value = [key], path, str(value)
    else:
        return False
    for parent in parents:
        tree = tree.setdefault(parent, _Branch())
        if not isinstance(tree, _Branch):
            return False
    return tree.setdefault(last, value) is value


class _Branch(dict[str, Any]):
    """An object that is being rebuilt from flattened columns."""


def _with_lists(value: Any) -> Any:
    """Turn each rebuilt object whose keys are 0, 1, 2 and so on into a list."""
    if not isinstance(value, _Branch):
        return value
    indexes = [str(index) for index in range(len(value))]
    if value.keys() == set(indexes):
        return [_with_lists(value[index]) for index in indexes]
    return {name: _with_lists(child) for name, child in value.items()}


def _convert(key: str, value: Any) -> Any:
    """Return the value in the form that this key of a request takes, or None if it has no such form."""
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
