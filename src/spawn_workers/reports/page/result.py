"""The job's result: where its rows are, and the first few of them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ...apify_api.bodies import parse_object
from ...rows.fields import NEARLY_ALWAYS, flattened
from ..masking import masked

FIELDS_MAX = 200
VALUE_CHARS_MAX = 80


class Field(NamedTuple):
    """A line of the table of fields."""

    name: str
    filled_share: float | None
    """None if the job has not counted the field, as with shared output."""
    values: list[str]
    """One for each of the first rows."""

    @property
    def is_often_empty(self) -> bool:
        return self.filled_share is not None and self.filled_share < NEARLY_ALWAYS


class Result(NamedTuple):
    """The content of the section "Result"."""

    file_link: str | None
    row_count: int
    """How many rows are shown."""
    fields: list[Field]
    fields_left_out: int


def result(
    first_rows: list[bytes], shares: dict[str, float], location: str | None, redact: Callable[[str], str]
) -> Result:
    rows = [{redact(name): value for name, value in flattened(masked(parse_object(row)))} for row in first_rows]
    names = list(dict.fromkeys([*(name for row in rows for name in row), *shares]))
    names.sort(key=lambda name: min(shares.get(name, 1), NEARLY_ALWAYS))  # The emptiest first, and the rest in order.
    fields = [
        Field(truncated(name), shares.get(name), [truncated(redact(_as_text(row.get(name)))) for row in rows])
        for name in names[:FIELDS_MAX]
    ]
    return Result(_file_link(location), len(rows), fields, len(names) - len(fields))


def _file_link(location: str | None) -> str | None:
    """Return a link to a file, which is in the report's folder unless its path is absolute."""
    if not location:
        return None
    return Path(location).as_uri() if Path(location).is_absolute() else quote(location, errors='replace')


def _as_text(value: Any) -> str:
    if value is None:
        return ''
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def truncated(text: str, chars_max: int = VALUE_CHARS_MAX) -> str:
    return text if len(text) <= chars_max else f'{text[:chars_max]}…'
