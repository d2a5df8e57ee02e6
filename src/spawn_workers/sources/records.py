"""Reads rows that have named fields: those of a dataset, of JSON and of an inline list."""

# ruff: noqa: ARG002
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .columns import choose_column, is_wanted
from .limits import peek
from .options import Notify
from .rows import Item, Request, SkippedRow, excerpt, request_fields
from .urls import as_url, is_blank, why_not_url

LINK_KEY = 'requestsFromUrl'


class RecordReader:
    """Turns records into requests, having found the URL field in a sample of the first ones."""

    def __init__(
        self,
        sample: Sequence[Mapping[str, Any]],
        *,
        source: str,
        url_column: str | None = None,
        plain: bool = False,
        notify: Notify | None = None,
    ) -> None:
        columns = defaultdict(list)
        for record in sample:
            for name, value in record.items():
                columns[name].append(value)
        self._source = source
        self.column = choose_column(columns, source=source, url_column=url_column)

    def read(self, record: Mapping[str, Any], line: int) -> Request | SkippedRow | None:
        """Return None for an empty record."""
        field = self.column
        if field not in record:
            field = next((name for name in record if is_wanted(name, field)), field)
        others = dict(record)
        value = others.pop(field, None)
        if url := as_url(value):
            return Item({'url': url, **request_fields(others)}, self._source, line)
        if all(map(is_blank, record.values())):
            return None
        if is_blank(value):  # The other fields help to find the row, but headers may hold credentials.
            shown = {name: other for name, other in others.items() if name.lower() not in {'headers', 'payload'}}
            return SkippedRow(self._source, line, excerpt(shown), why_not_url(value))
        return SkippedRow(self._source, line, excerpt(value), why_not_url(value))


def read_values(
    values: Iterable[tuple[int, Any]], *, source: str, url_column: str | None
) -> Iterator[Request | SkippedRow]:
    """Read numbered JSON values, each a record or a bare URL. A `SkippedRow` among them is passed on."""
    sample, values = peek(values)
    records = [value for _, value in sample if _is_record(value) and value]
    if bare := [value for _, value in sample if isinstance(value, str)]:
        records += [{url_column or 'url': value} for value in bare if as_url(value) or not records]
    reader = RecordReader(records or [{url_column or 'url': None}], source=source, url_column=url_column)

    for line, value in values:
        if isinstance(value, SkippedRow):
            yield value
        elif _is_record(value):
            if row := reader.read(value, line):
                yield row
        elif isinstance(value, Mapping):
            yield SkippedRow(source, line, LINK_KEY, 'a link to another list is followed only in inputUrls')
        elif url := as_url(value):
            yield Item({'url': url}, source, line)
        elif not is_blank(value):
            yield SkippedRow(source, line, excerpt(value), why_not_url(value))


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) and not value.get(LINK_KEY)
