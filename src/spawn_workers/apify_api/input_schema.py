"""Reads another Actor's input schema, which is JSON Schema with some additions of Apify's."""

import re
from collections.abc import Container
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema import ValidationError

Schema = dict[str, Any]

_LIMIT_NAME = re.compile(r'max.*(request|page|item|result|crawled|url)|limit$', re.IGNORECASE)
_OTHER_KIND_OF_LIMIT = re.compile(r'retr|minute|concurr|depth|secs|scroll|rate', re.IGNORECASE)
_URL_LIST_NAME = re.compile(r'(url|link)s?[_-]?(list|to[_-]?[a-z]+)?$', re.IGNORECASE)
_OTHER_KIND_OF_URL = re.compile(
    r'proxy|webhook|callback|exclu|includ|ignor|block|skip|deny|allow|pseudo', re.IGNORECASE
)


def fields(schema: Schema | None) -> dict[str, Schema]:
    return (schema or {}).get('properties') or {}


def problems(schema: Schema, value: dict[str, Any], *, trusted: Container[str] = ()) -> list[str]:
    """Return the reasons why Apify would refuse this input. The values of `trusted` fields are not checked.

    The reasons never quote a value, which could be a secret.
    """
    from jsonschema import Draft7Validator, SchemaError  # noqa: PLC0415 - slow to import, and a resumed job needs none

    standard = _as_json_schema(schema)
    try:
        Draft7Validator.check_schema(standard)
    except SchemaError:
        return []  # Such as a pattern that only JavaScript reads. Apify validates the input anyway.
    errors = Draft7Validator(standard).iter_errors(value)
    return [_describe(error) for error in errors if not (error.absolute_path and error.absolute_path[0] in trusted)]


def url_list_fields(schema: Schema | None) -> list[str]:
    """Return the fields that take the URLs to scrape, but not those for other URLs, such as proxies or exclusions."""
    return [
        name
        for name, field in fields(schema).items()
        if (
            field.get('editor') == 'requestListSources'
            or (field.get('type') == 'array' and _URL_LIST_NAME.search(name))
        )
        and not _OTHER_KIND_OF_URL.search(name)
    ]


def text_list_fields(schema: Schema | None) -> list[str]:
    """Return the fields that take a list of strings."""
    return [name for name, field in fields(schema).items() if field.get('type') == 'array' and wants_strings(field)]


def secret_fields(schema: Schema | None) -> set[str]:
    return {name for name, field in fields(schema).items() if field.get('isSecret')}


def limits(schema: Schema | None, given: dict[str, Any]) -> dict[str, int]:
    """Return the fields that look like a limit on a run's pages or rows, with the values that a run would get."""
    values = {name: given.get(name, field.get('default')) for name, field in fields(schema).items()}
    return {
        name: value
        for name, value in values.items()
        if type(value) is int and value > 0 and _LIMIT_NAME.search(name) and not _OTHER_KIND_OF_LIMIT.search(name)
    }


def wants_strings(field: Schema) -> bool:
    """Return whether a list field takes plain URLs rather than requests."""
    if field.get('editor') == 'requestListSources':
        return False
    example = field.get('prefill') or field.get('default') or field.get('example') or [None]
    return (
        field.get('editor') == 'stringList'
        or (field.get('items') or {}).get('type') == 'string'
        or (isinstance(example, list) and isinstance(example[0], str))
    )


def _as_json_schema(schema: Schema) -> Schema:
    """Return an Apify input schema as standard JSON Schema.

    `nullable` adds null to a field's types, though not to its `enum`. A field that has a default is not required.
    """
    result = dict(schema)
    if result.get('nullable'):
        if isinstance(result.get('type'), str):
            result['type'] = [result['type'], 'null']
        elif isinstance(result.get('type'), list):
            result['type'] = [*result['type'], 'null']
    if isinstance(result.get('items'), dict):
        result['items'] = _as_json_schema(result['items'])
    if known := fields(schema):
        result['properties'] = {name: _as_json_schema(field) for name, field in known.items()}
        result['required'] = [name for name in schema.get('required', []) if 'default' not in known.get(name, {})]
    return result


def _describe(error: 'ValidationError') -> str:
    where = '.'.join(['input', *map(str, error.absolute_path)])
    if error.validator in ('required', 'additionalProperties'):
        return f'{where}: {error.message}'
    return f'{where} must have {error.validator} {error.validator_value!r}'
