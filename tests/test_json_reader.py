"""Rows that Python's own parser refuses are read in the same way from the API, a result file and a command."""

import json

import pytest

from spawn_workers.apify_api.bodies import parse_object
from spawn_workers.apify_api.json_reader import read_object, value_at

DEEP = '[' * 50_000 + ']' * 50_000


def test_only_an_integer_that_is_too_long_stays_text():
    body = f'{{"id": 7, "long": {"9" * 5000}}}'.encode()
    assert read_object(body) == parse_object(body) == {'id': 7, 'long': '9' * 5000}


def test_a_deep_row_keeps_its_outer_levels():
    text = f'{{"deep": {DEEP}, "item": {{"id": 7, "url": "]}}"}}}}'
    outer = {'deep': json.loads('[' * 18 + 'null' + ']' * 18), 'item': {'id': 7, 'url': ']}'}}
    assert parse_object(text.encode()) == outer
    assert read_object(f' {text}\n'.encode(), full_text_field='#json') == outer | {'#json': text}
    assert value_at(f'[{text},', 1, json.JSONDecoder()) == (outer, len(text) + 1)


@pytest.mark.parametrize(
    'text',
    ['', '[1]', '{"a":', f'{{"a": {DEEP}', f'{{"a": {DEEP}}} x', f'{{"a": {DEEP.replace("[]", "[1 2]")}}}'],
    ids=['empty', 'array', 'cut', 'deep and cut', 'deep with more text', 'wrong deep inside'],
)
def test_anything_but_one_object_is_refused(text):
    assert parse_object(text.encode()) == {}
    with pytest.raises(ValueError):  # noqa: PT011 - the message is mostly Python's
        read_object(text.encode())
