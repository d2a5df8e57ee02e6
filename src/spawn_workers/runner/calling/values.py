"""Converts the values for which JSON has no type. Libraries are recognised by their class names, and not imported."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, ValuesView
from datetime import date, time, timedelta
from enum import Enum
from typing import Any

_TEXT_TYPES = {
    *('Decimal', 'UUID', 'Fraction', 'IPv4Address', 'IPv6Address', 'Period', 'Interval'),
    *('URL', 'Url', 'MultiHostUrl', '_BaseUrl', '_BaseMultiHostUrl'),
}


def is_of(kind: type, libraries: tuple[str, ...], *names: str) -> bool:
    """Return whether a class is, or derives from, one of these names in one of these libraries."""
    return any(each.__name__ in names and each.__module__.partition('.')[0] in libraries for each in kind.__mro__)


def is_table(kind: type) -> bool:
    return is_of(kind, ('pandas', 'polars'), 'DataFrame')


def records_of(table: Any) -> list[dict[str, Any]]:
    """Return the rows of a pandas or Polars table. An index is a column too, unless it only numbers the rows."""
    if hasattr(table, 'to_dicts'):
        return list(table.to_dicts())
    table = with_index_as_column(table)
    names = _names(table.columns)
    return [dict(zip(names, row)) for row in table.itertuples(index=False, name=None)]


def with_index_as_column(table: Any) -> Any:
    index = table.index
    is_numbering = index.names == [None] and index.dtype.kind in 'iu'
    return table if is_numbering or set(index.names) <= set(table.columns) else table.reset_index()


def _names(labels: Iterable[Any]) -> list[str]:
    """Return labels as text. The levels of one are joined, and one that is repeated gets a number, as in `price.1`."""
    names: dict[str, None] = {}
    for label in labels:
        name = text = ' '.join(map(str, label)).strip() if isinstance(label, tuple) else str(label)
        number = 0
        while name in names:
            name = f'{text}.{(number := number + 1)}'
        names[name] = None
    return list(names)


def _series(series: Any) -> Any:
    """Convert a pandas Series to a dict if it has labels, and to a list if it only numbers its values."""
    labels, values = list(series.index), series.tolist()
    return values if labels == list(range(len(labels))) else dict(zip(_names(labels), values))


def _array(value: Any) -> Any:
    """Convert a NumPy value. Times become microseconds first, since finer ones would come out as numbers."""
    if getattr(value, 'dtype', None) is not None and (unit := value.dtype.str[1:])[:1] in 'Mm' and 's]' in unit:
        value = value.astype(f'{unit[0]}8[us]')
    return value.tolist()


def _attributes(value: Any) -> dict[str, Any]:
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else value.__attrs_attrs__
    return {each.name: getattr(value, each.name) for each in fields}


_CONVERSIONS: tuple[tuple[Callable[[type], bool], Callable[[Any], Any]], ...] = (
    (lambda kind: is_of(kind, ('pandas',), 'NaTType', 'NAType'), lambda _: None),
    (lambda kind: issubclass(kind, (date, time)), lambda value: value.isoformat()),
    (lambda kind: issubclass(kind, timedelta), lambda value: value.total_seconds()),
    (lambda kind: issubclass(kind, Enum), lambda value: value.value),
    (lambda kind: issubclass(kind, os.PathLike) or any(each.__name__ in _TEXT_TYPES for each in kind.__mro__), str),
    (lambda kind: issubclass(kind, Mapping), dict),
    (lambda kind: issubclass(kind, (set, frozenset, Iterator, KeysView, ValuesView, range)), list),
    (lambda kind: dataclasses.is_dataclass(kind) or hasattr(kind, '__attrs_attrs__'), _attributes),
    (lambda kind: hasattr(kind, 'model_dump'), lambda value: value.model_dump(mode='json')),  # pydantic
    (lambda kind: hasattr(kind, '__fields__'), lambda value: value.dict()),  # pydantic 1
    (is_table, records_of),
    (lambda kind: is_of(kind, ('pandas',), 'Series'), _series),
    (lambda kind: is_of(kind, ('polars',), 'Series'), lambda value: value.to_list()),
    (lambda kind: hasattr(kind, 'tolist'), _array),
)


@functools.lru_cache(maxsize=256)
def _conversion_of(kind: Any) -> Callable[[Any], Any] | None:
    return next((convert for applies, convert in _CONVERSIONS if applies(kind)), None)


def plainer(value: Any, otherwise: Callable[[Any], Any]) -> Any:
    """Convert a value to one that is nearer to JSON. `otherwise` gets one of an unknown type."""
    return (_conversion_of(value.__class__) or otherwise)(value)
