"""Reads rows that have named fields: those of a dataset, of JSON and of an inline list."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack

from .columns import Column, choose_column, is_wanted
from .limits import peek
from .options import Options, ReadSettings
from .rows import TEXT_CHARS_MAX, Row, SkippedRow, excerpt, make_row, request_key
from .urls import full_url, is_blank

LINK_KEY = 'requestsFromUrl'


class RecordReader:
    """Turns records into items, having found their field in a sample of the first ones."""

    column: str
    """The field that was taken."""

    def __init__(self, sample: Sequence[Mapping[str, Any]], *, source: str, **settings: Unpack[ReadSettings]) -> None:
        self._source = source
        self._options = Options(**settings)
        self.column = _choose_field(sample, source, self._options)

    def read(self, record: Mapping[str, Any], line: int) -> Row | None:
        """Return the record's item, or why it has none. An empty record gives None."""
        return _read_record(record, self.column, self._source, line, self._options)


def read_values(values: Iterable[tuple[int, Any]], source: str, options: Options) -> Iterator[Row]:
    """Read numbered JSON values, each a record or an item by itself. A `SkippedRow` among them is passed on."""
    sample, values = peek(values)
    field = options.url_column or options.key
    if records := [value for _, value in sample if _is_record(value) and value]:
        alone = [] if options.plain else [{field: value} for _, value in sample if full_url(value)]
        field = _choose_field(records + alone, source, options)
    elif not options.plain and (texts := [value for _, value in sample if isinstance(value, str) and value]):
        choose_column({'': texts}, source, Options())  # Refuses a list of words, though one may look like a domain.

    for line, value in values:
        if isinstance(value, SkippedRow):
            yield value
        elif _is_record(value):
            if row := _read_record(value, field, source, line, options):
                yield row
        elif isinstance(value, Mapping):
            yield SkippedRow(source, line, LINK_KEY, 'a link to another list is followed only in inputUrls')
        elif not is_blank(value):
            yield make_row(value, {}, source, line, options)


def all_fields(record: Mapping[str, Any], prefix: str = '') -> Iterator[tuple[str, Any]]:
    """Yield the record's fields, and then the nested ones, in whose names dots stand for nesting."""
    yield from ((f'{prefix}{name}', value) for name, value in record.items())
    for name, value in record.items():
        if isinstance(value, dict) and len(path := f'{prefix}{name}.') < TEXT_CHARS_MAX:
            yield from all_fields(value, path)


def _choose_field(sample: Sequence[Mapping[str, Any]], source: str, options: Options) -> str:
    columns: dict[str, list[Any]] = defaultdict(list)
    for record in sample:
        for name, value in all_fields(record):
            columns[name].append(value)
    if not options.url_column:  # Nested URLs compete only with dotted words, and never those in a part of a request.
        top = {name: Column(name, columns[name]) for name in {name for record in sample for name in record}}
        is_settled = options.plain or any(it.rank == 3 and (it.is_site or not it.is_dotted) for it in top.values())
        nested = set() if is_settled else {name for name in columns if not request_key(name.partition('.')[0])}
        columns = {key: it for key, it in columns.items() if key in top or (key in nested and any(map(full_url, it)))}
    field = choose_column(columns, source, options)
    options.notice(f'{source}: took the field "{excerpt(field)}".')
    return field


def _read_record(record: Mapping[str, Any], field: str, source: str, line: int, options: Options) -> Row | None:
    if all(map(is_blank, record.values())):
        return None
    if field not in record:
        wanted = [field, 'text', 'url'] if options.plain and not options.url_column else [field]
        field = next((name for each in wanted for name in record if is_wanted(name, each)), field)
    others = dict(record)
    nested = (value for name, value in all_fields(record) if is_wanted(name, field))
    return make_row(others.pop(field) if field in others else next(nested, None), others, source, line, options)


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) and not value.get(LINK_KEY)
