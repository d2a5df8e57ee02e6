"""Reads another Actor's input schema, which is JSON Schema with some additions of Apify's."""

from collections.abc import Container
from typing import Any

from jsonschema import Draft7Validator, SchemaError, ValidationError

Schema = dict[str, Any]


def fields(schema: Schema | None) -> dict[str, Schema]:
    return (schema or {}).get('properties') or {}


def problems(schema: Schema, value: dict[str, Any], *, trusted: Container[str] = ()) -> list[str]:
    """Why the platform would refuse this input, leaving aside the values of `trusted` fields.

    The sentences never quote a value, which could be a secret.
    """
    standard = _standard(schema)
    try:
        Draft7Validator.check_schema(standard)
    except SchemaError:
        return []  # Such as a pattern that only JavaScript reads. The platform has the last word anyway.
    errors = Draft7Validator(standard).iter_errors(value)
    return [_describe(error) for error in errors if not (error.absolute_path and error.absolute_path[0] in trusted)]


def url_list_fields(schema: Schema | None) -> list[str]:
    """The fields that look as if they take a list of URLs."""
    return [
        name
        for name, field in fields(schema).items()
        if field.get('editor') == 'requestListSources'
        or (field.get('type') == 'array' and any(word in name.lower() for word in ('url', 'link')))
    ]


def wants_strings(field: Schema) -> bool:
    """Whether a list field takes plain URLs rather than requests."""
    if field.get('editor') == 'requestListSources':
        return False
    example = field.get('prefill') or field.get('default') or field.get('example') or [None]
    return (
        field.get('editor') == 'stringList'
        or (field.get('items') or {}).get('type') == 'string'
        or (isinstance(example, list) and isinstance(example[0], str))
    )


def _standard(schema: Schema) -> Schema:
    """Translate `nullable`, and let a field that has a default be left out."""
    result = dict(schema)
    if result.get('nullable'):
        if isinstance(result.get('type'), str):
            result['type'] = [result['type'], 'null']
        elif isinstance(result.get('type'), list):
            result['type'] = [*result['type'], 'null']
        if 'enum' in result:
            result['enum'] = [*result['enum'], None]
    if isinstance(result.get('items'), dict):
        result['items'] = _standard(result['items'])
    if known := fields(schema):
        result['properties'] = {name: _standard(field) for name, field in known.items()}
        result['required'] = [name for name in schema.get('required', []) if 'default' not in known.get(name, {})]
    return result


def _describe(error: ValidationError) -> str:
    where = '.'.join(['input', *map(str, error.absolute_path)])
    if error.validator in ('required', 'additionalProperties'):
        return f'{where}: {error.message}'
    return f'{where} must have {error.validator} {error.validator_value!r}'
