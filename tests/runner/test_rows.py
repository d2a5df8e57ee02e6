"""What a function may return."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel, HttpUrl

from spawn_workers.runner.calling.rows import encode_rows, rows_of
from spawn_workers.runner.errors import ItemError


@dataclass
class Offer:
    price: Decimal
    day: date


class Product(BaseModel):
    seen: datetime


class Point(NamedTuple):
    x: int


@attrs.define
class Shelf:
    offer: Offer


def reused():
    row = {}
    for row['n'] in range(2):
        yield row


@pytest.mark.parametrize(
    ('result', 'rows'),
    [
        (None, []),
        ([{'a': 1}, None, {}], [{'a': 1}, {}]),
        (Offer(Decimal('9.90'), date(2026, 1, 5)), [{'price': '9.90', 'day': '2026-01-05'}]),
        (Product(seen=datetime(2026, 1, 5, tzinfo=UTC)), [{'seen': '2026-01-05T00:00:00Z'}]),
        (Point(1), [{'x': 1}]),
        (Shelf(Offer(Decimal(1), date(2026, 1, 5))), [{'offer': {'price': '1', 'day': '2026-01-05'}}]),
        (pd.Series({'name': 'Boots', 'price': 30}), [{'name': 'Boots', 'price': 30}]),
        (pd.DataFrame({'n': [1, 2], 'x': [0.5, None]}), [{'n': 1, 'x': 0.5}, {'n': 2, 'x': None}]),
        (pd.DataFrame({'k': ['a'], 'n': [1]}).groupby('k').sum(), [{'k': 'a', 'n': 1}]),
        (pd.DataFrame([[1, 2]], columns=['n', 'n']), [{'n': 1, 'n.1': 2}]),
        ([pl.DataFrame({'day': [date(2026, 1, 5), None]})], [{'day': '2026-01-05'}, {'day': None}]),
        (
            {'a': pd.Series([1, 2]), 'b': pl.Series([3]), 'c': pd.DataFrame({0: [4]})},
            [{'a': [1, 2], 'b': [3], 'c': [{'0': 4}]}],
        ),
        ({'a': [pd.NaT, pd.NA, np.datetime64('NaT', 'ns'), np.int8(1)]}, [{'a': [None, None, None, 1]}]),
        (
            {'a': [np.datetime64('2026-01-05T10:00', 'ns'), np.datetime64('2026-01-05')]},
            [{'a': ['2026-01-05T10:00:00', '2026-01-05']}],
        ),
        (
            {'a': np.array([90], 'timedelta64[s]'), 'b': HttpUrl('https://a.test/b')},
            [{'a': [90], 'b': 'https://a.test/b'}],
        ),
        ({'a': [{np.int64(1): {date(2026, 1, 5): Decimal(2)}}]}, [{'a': [{'1': {'2026-01-05': '2'}}]}]),
        ('text', [{'value': 'text'}]),
        (reused(), [{'n': 0}, {'n': 1}]),
        ({'a': [float('nan'), Path('b'), {1}, Enum('E', 'A').A]}, [{'a': [None, 'b', [1], 1]}]),
        ({'a': '\ud800\n\x1e', 'input': 'own'}, [{'a': '\ud800\n\x1e', 'input': 'own'}]),
    ],
)
def test_a_result_becomes_rows(result, rows):
    assert [json.loads(row) for row in encode_rows(rows_of(result), 'u')] == [{'input': 'u'} | row for row in rows]


@pytest.mark.parametrize(
    ('result', 'reason'),
    [({'a': b'x'}, 'type bytes'), ({'a': 'x' * 9_000_000}, '9,000,000 bytes'), ({'#error': True, 'error': 'no'}, 'no')],
    ids=['bytes', 'long', 'error row'],
)
def test_what_is_no_row_fails_its_item(result, reason):
    with pytest.raises(ItemError, match=reason):
        encode_rows(rows_of(result), 'u')
