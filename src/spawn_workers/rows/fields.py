"""Counts how often each field of the output's rows is filled, and notices one that goes empty."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..apify_api.bodies import parse_object
from ..apify_api.runs import Json
from .names import DEPTH_MAX, is_filled

SAMPLE_ROWS = 300
SAMPLE_BYTES = 500_000
"""At most so many bytes of a push are parsed."""
FIELDS_MAX = 200
NESTED_FIELDS_MAX = 100
"""From so many fields on, no nested one is added, since an object's keys may be data."""
NAME_CHARS_MAX = 100
STREAK_ROWS = 40
"""A field has gone empty if so many sampled rows in a row lack it, and as many came before."""
NEARLY_ALWAYS = 0.9


@dataclass
class FieldCount:
    """What the sampled rows show of one field."""

    filled: float = 0
    """In about how many of the job's rows the field has a value."""
    last_filled_at: float = 0
    """About how many rows the job had when the field last had a value."""
    last_filled_sample: int = 0
    has_gone_empty: bool = False


@dataclass
class Fields:
    """The fields of the output's rows, from a sample."""

    rows: float = 0
    samples: int = 0
    counts: dict[str, FieldCount] = field(default_factory=dict)

    def shares(self) -> dict[str, float]:
        """Return, for each field, the share of the rows in which it is filled."""
        return {name: round(count.filled / self.rows, 3) for name, count in self.counts.items()}


def record_rows(fields: Fields, rows: list[bytes]) -> None:
    """Add a sample of the next rows. It is random, since rows can repeat a pattern."""
    if not rows:
        return
    size = max(1, min(len(rows), SAMPLE_ROWS, SAMPLE_BYTES * len(rows) // sum(map(len, rows))))
    weight = len(rows) / size
    for index in sorted(random.Random(fields.samples).sample(range(len(rows)), size)):
        for name, value in flattened(parse_object(rows[index])):
            most = NESTED_FIELDS_MAX if '.' in name else FIELDS_MAX
            if name not in fields.counts and len(fields.counts) < most and _is_showable(name):
                fields.counts[name] = FieldCount()
            if (count := fields.counts.get(name)) and is_filled(value):
                _check_streak(count, fields.samples)
                count.filled += weight
                count.last_filled_at, count.last_filled_sample = fields.rows + weight, fields.samples + 1
        fields.rows, fields.samples = fields.rows + weight, fields.samples + 1
    for count in fields.counts.values():
        _check_streak(count, fields.samples)


def flattened(row: Json, prefix: str = '') -> Iterator[tuple[str, Any]]:
    """Yield each field of a row with its value, and after an object its own fields, as in `offer.price`."""
    for key, value in row.items():
        yield prefix + key, value
        if isinstance(value, dict) and len(value) <= NESTED_FIELDS_MAX and prefix.count('.') + 1 < DEPTH_MAX:
            yield from flattened(value, f'{prefix}{key}.')


def _is_showable(name: str) -> bool:
    return len(name) <= NAME_CHARS_MAX and name.isprintable()


def _check_streak(count: FieldCount, samples: int) -> None:
    is_long = samples - count.last_filled_sample >= STREAK_ROWS and count.last_filled_sample >= STREAK_ROWS
    if is_long and count.filled >= NEARLY_ALWAYS * count.last_filled_at:
        count.has_gone_empty = True
