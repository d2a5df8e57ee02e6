"""What a function may return."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import pytest
from pydantic import BaseModel

from spawn_workers.runner.errors import ItemError
from spawn_workers.runner.rows import encode_rows, rows_of


@dataclass
class Offer:
    price: Decimal
    day: date


class Product(BaseModel):
    seen: datetime


class Point(NamedTuple):
    x: int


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
