"""A job's input in a form that a report can show."""

import re
from typing import Any

from ..api.runs import Json
from ..inputs import Settings

_MASK = '***'
_NAMES = 'token|secret|passw|passphrase|api[-_]?key|private[-_]?key|authoriz|cookie|credential|signature'
_SECRET_FIELD = re.compile(_NAMES, re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    rf'(?<=://)[^/?#\s]+(?=@)|(?P<name>[?&][\w-]*?(?:{_NAMES})[\w-]*=)[^&#\s]+|apify_(?:api|proxy)_\w+',
    re.IGNORECASE,
)


def redo_input(settings: Settings) -> Json:
    """Return the inputs that differ from their defaults, without tokens and webhooks, and with secrets masked.

    A secret is the value of a field or a URL's parameter that is named like one, a URL's login, or an Apify token.
    """
    options = {'token', 'webhooks', *(settings.worker_options.model_extra or {})}
    left_out: Json = dict.fromkeys(['token', *(settings.model_extra or {})], True) | {'worker_options': options}
    given = settings.model_dump(by_alias=True, exclude_defaults=True, exclude=left_out)
    return {name: _masked(value) for name, value in given.items()}


def _masked(value: Any, name: str = '') -> Any:
    if value and isinstance(value, str | list | dict) and _SECRET_FIELD.search(name):
        return _MASK
    if isinstance(value, dict):
        return {key: _masked(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each) for each in value]
    if isinstance(value, str):
        return _SECRET_IN_TEXT.sub(rf'\g<name>{_MASK}', value)
    return value
