"""Reads what a caller of the Python API gives as `urls`: any iterable, or a table or column of pandas or Polars."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

from ..errors import JobError
from ..runner.calling.values import is_of, is_table, plainer, records_of, with_index_as_column


class GivenItems(NamedTuple):
    """The entries of a list as JSON has them, and the table that they are from."""

    entries: list[Any]
    table: Any = None


def items_of(urls: Iterable[Any]) -> GivenItems:
    given: Any = urls.collect() if is_of(type(urls), ('polars',), 'LazyFrame') else urls  # type: ignore[attr-defined]
    if is_of(type(given), ('pandas', 'polars'), 'Series'):
        table = given.to_frame() if given.name else given.to_frame('url')
        return GivenItems(as_json(list(given)), _snapshot(table))
    if is_table(type(given)):
        records = as_json(records_of(given))
        # One empty cell turns a whole column of pandas to floats, which must not make new items.
        for record in records:
            integers = {name: int(cell) for name, cell in record.items() if type(cell) is float and cell.is_integer()}
            record.update(integers)
        return GivenItems(records, _snapshot(given))
    entries = list(given)
    return GivenItems(entries if all(type(each) is str for each in entries) else as_json(entries))


def as_json(value: Any, unknown: Callable[[Any], Any] = str) -> Any:
    """Convert values as those of rows are, so that an empty cell becomes None. `unknown` converts any others."""
    text = json.dumps(value, default=lambda each: plainer(each, unknown), skipkeys=unknown is str)
    return json.loads(text, parse_constant=lambda _: None)


def as_params(given: object, name: str) -> dict[str, Any]:
    """Return the keys of a worker's input as JSON has them."""

    def refuse(value: object) -> NoReturn:
        raise TypeError(f'it has a value of type {type(value).__name__}')

    try:
        return dict(as_json({**given}, refuse))  # type: ignore[dict-item]
    except (TypeError, ValueError, RecursionError) as error:
        raise JobError(f"{name} must be a dict that JSON can hold, such as {{'day': 'monday'}}: {error}.") from None


def _snapshot(table: Any) -> Any:
    return table.clone() if hasattr(table, 'to_dicts') else with_index_as_column(table).copy()
