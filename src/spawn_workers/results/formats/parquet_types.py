"""Finds the Parquet type that holds all the values of a column."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from types import NoneType
from typing import Any

import pyarrow as pa

DEPTH_MAX = 16
"""Readers limit the nesting of a schema."""
FIELDS_MAX = 1000
"""A column with more nested fields than this has data for keys, such as IDs. Each would be stored for every row."""

_INT_MAX = 2**63 - 1
_EXACT_IN_FLOAT_MAX = 2**53
_SIMPLE_TYPES = {NoneType: pa.null(), bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


class _NoTypeError(Exception):
    """No type holds the values."""


class ColumnType:
    """The narrowest type for the values so far."""

    def __init__(self) -> None:
        self._shape: _Shape | None = _Shape(0, itertools.count())

    def add(self, values: Iterable[Any]) -> None:
        try:
            if self._shape:
                self._shape.add(values)
        except (_NoTypeError, UnicodeEncodeError):
            self._shape = None

    def arrow_type(self) -> pa.DataType | None:
        """Return the type, or None if none would keep every value."""
        try:
            return self._shape.arrow_type() if self._shape else None
        except (_NoTypeError, UnicodeEncodeError):
            return None


class _Shape:
    """What has been seen at one path in a column: at its top, among a list's elements, or in an object's field."""

    def __init__(self, depth: int, field_counter: 'itertools.count[int]') -> None:
        if depth > DEPTH_MAX or next(field_counter) > FIELDS_MAX:
            raise _NoTypeError
        self._kinds: set[type] = set()
        self._largest_int = 0
        self._inner: dict[str | None, _Shape] = defaultdict(lambda: _Shape(depth + 1, field_counter))
        """By an object's keys. A list's elements are under None."""

    def add(self, values: Iterable[Any]) -> None:
        present = [value for value in values if value is not None]
        self._kinds |= (kinds := set(map(type, present)))
        if len(self._kinds) > 1 and self._kinds != {int, float}:
            raise _NoTypeError
        if int in kinds:
            self._largest_int = max(self._largest_int, *(abs(n) for n in present if type(n) is int))
        elif str in kinds:
            ''.join(itertools.filterfalse(str.isascii, present)).encode()  # Raises at a lone surrogate.
        elif list in kinds:
            self._inner[None].add(itertools.chain.from_iterable(present))
        elif dict in kinds:
            for key in dict.fromkeys(itertools.chain.from_iterable(present)):
                self._inner[key].add([value.get(key) for value in present])

    def arrow_type(self) -> pa.DataType:
        kind = float if float in self._kinds else next(iter(self._kinds), NoneType)
        if kind is list:
            return pa.list_(self._inner[None].arrow_type())
        if kind is dict and self._inner:
            return pa.struct([(key, shape.arrow_type()) for key, shape in self._inner.items()])
        if kind is dict or self._largest_int > (_EXACT_IN_FLOAT_MAX if kind is float else _INT_MAX):
            raise _NoTypeError
        return _SIMPLE_TYPES[kind]
