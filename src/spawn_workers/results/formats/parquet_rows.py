"""Writes rows as Parquet, one row group at a time, and reads them back."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from ...apify_api.runs import Json
from .json_rows import RowsToWrite
from .parquet_types import ColumnType
from .tables import Table, json_text

GROUP_BYTES = 2**22
"""How much JSON goes into one row group."""

_OLD_ROWS_AT_ONCE = 2**15
_PLACEHOLDER = pa.field('#empty', pa.null())
"""The column of a file whose rows have no field. Parquet cannot count rows without a column."""

_Group = Mapping[str, Sequence[Any]]
"""The values of some rows, by column."""


def read(path: Path) -> Iterator[Json]:
    for batch in _old_batches(path):
        yield from _rows_of(batch)


def write(file: BinaryIO, old: Path | None, rows: RowsToWrite) -> None:
    """Write the rows of `old`, and then the new ones. An old column keeps its type if the new values have it too."""
    try:
        _write(file, old, rows)
    except pa.ArrowException as error:
        raise ValueError(str(error).partition('\n')[0]) from None


def _write(file: BinaryIO, old: Path | None, rows: RowsToWrite) -> None:
    old_fields = _fields_of(old) if old else {}
    table = Table(list(old_fields), rows, lambda name: _utf8(name).decode())
    types = _column_types(table.columns, _new_groups(table))
    changed = [name for name, field in old_fields.items() if not _holds(field, types[name])]
    if old and changed:  # The old values go first, so that a struct's fields keep their order.
        old_groups = ({name: _values_of(batch, name) for name in changed} for batch in _old_batches(old))
        types |= _column_types(changed, itertools.chain(old_groups, _new_groups(table)))
    kept = {name: field.with_nullable(nullable=True) for name, field in old_fields.items() if name not in changed}
    schema = pa.schema([kept.get(name) or _field(name, types[name]) for name in types] or [_PLACEHOLDER])
    with pq.ParquetWriter(file, schema, compression='zstd') as writer:
        for batch in _old_batches(old) if old else ():
            left = batch.filter([not rows.drops(row) for row in _rows_of(batch)]) if rows.drops else batch
            if left.num_rows:
                arrays = [left[field.name] if field.name in kept else _converted(left, field) for field in schema]
                writer.write_batch(pa.record_batch(arrays, schema=schema))
        for group in _new_groups(table, GROUP_BYTES):
            writer.write_batch(pa.record_batch([_array(group[field.name], field) for field in schema], schema=schema))


def _new_groups(table: Table, size: int | None = None) -> Iterator[_Group]:
    names = table.columns or [_PLACEHOLDER.name]
    return (dict(zip(names, batch, strict=True)) for batch in table.batches(size))


def _column_types(names: Sequence[str], groups: Iterable[_Group]) -> dict[str, ColumnType]:
    types = {name: ColumnType() for name in names}
    for group in groups:
        for name, column_type in types.items():
            column_type.add(group[name])
    return types


def _holds(field: pa.Field, new: ColumnType) -> bool:
    return field.type == pa.string() or new.arrow_type() in (field.type, pa.null())


def _field(name: str, column_type: ColumnType) -> pa.Field:
    """Return a column's field, which is text if its values have no common type."""
    return pa.field(name, pa.string() if (arrow_type := column_type.arrow_type()) is None else arrow_type)


def _array(values: Sequence[Any], field: pa.Field) -> pa.Array:
    if all(value is None for value in values):
        return pa.nulls(len(values), field.type)
    if field.type == pa.string():
        values = [None if each is None else _utf8(each if type(each) is str else json_text(each)) for each in values]
    return pa.array(values, field.type)


def _converted(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
    is_old = field.name in batch.schema.names
    return _array(_values_of(batch, field.name), field) if is_old else pa.nulls(batch.num_rows, field.type)


def _utf8(text: str) -> bytes:
    r"""Encode text, with a lone surrogate spelt as JSON spells it, such as `\ud800`."""
    return text.encode(errors='backslashreplace')


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open('rb') as file:
        try:
            yield pq.ParquetFile(file)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, 'errno', None):
                raise
            raise ValueError('it is damaged, or is not a Parquet file') from None


def _fields_of(path: Path) -> dict[str, pa.Field]:
    with _opened(path) as source:
        return {field.name: field for field in source.schema_arrow if field != _PLACEHOLDER}


def _old_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with _opened(path) as source:
        if len(set(names := source.schema_arrow.names)) < len(names):
            raise ValueError('two of its columns have the same name')
        for group in range(source.num_row_groups):  # Left to itself, the library joins groups, however long their rows.
            yield from source.iter_batches(_OLD_ROWS_AT_ONCE, [group], use_threads=False)


def _rows_of(batch: pa.RecordBatch) -> Iterator[Json]:
    names = batch.schema.names
    for values in zip(*(_values_of(batch, name) for name in names), strict=True):
        yield {name: value for name, value in zip(names, values, strict=True) if value is not None}


def _values_of(batch: pa.RecordBatch, name: str) -> list[Any]:
    field = batch.schema.field(name)
    values: list[Any] = batch[name].to_pylist()
    return values if field.type in (pa.string(), pa.int64(), pa.float64()) else list(map(_plain, values))


def _plain(value: Any) -> Any:
    """Return a value without the empty fields that a struct adds. What JSON lacks, such as a date, becomes text."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items() if inner is not None}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else str(value)
