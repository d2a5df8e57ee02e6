"""Reads rows that have named fields: those of a dataset, of JSON and of an inline list."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack

from ..wording.setting_names import setting
from .columns import ColumnStats, UrlRank, choose_column, is_wanted
from .limits import peek
from .options import Options, ReadSettings
from .rows import TEXT_CHARS_MAX, Row, SkippedRow, excerpt, make_row, request_key
from .urls import full_url, is_blank

LINK_KEY = 'requestsFromUrl'


class RecordReader:
    """Turns records into items, having found their field in a sample of the first ones."""

    column: str
    """The field that holds the items."""

    def __init__(self, sample: Sequence[Mapping[str, Any]], *, source: str, **settings: Unpack[ReadSettings]) -> None:
        self._source = source
        self._options = Options(**settings)
        self.column = _choose_field(sample, source, self._options)

    def read(self, record: Mapping[str, Any], line: int) -> Row | None:
        """Return the record's item, or why it has none. An empty record gives None."""
        return _read_record(record, self.column, self._source, line, self._options)


def read_values(values: Iterable[tuple[int, Any]], source: str, options: Options, name: str = '') -> Iterator[Row]:
    """Read numbered JSON values, each a record or an item by itself. A `SkippedRow` among them is passed on.

    `name` is that of their array, which counts as a header.
    """
    sample, values = peek(values)
    field = options.url_column or options.key
    texts = [value for _, value in sample if isinstance(value, str) and value]
    if records := [value for _, value in sample if _is_record(value) and value]:
        lone_urls = [] if options.plain else [{field: value} for _, value in sample if full_url(value)]
        field = _choose_field(records + lone_urls, source, options)
    elif texts and not (options.plain or options.column_number):
        choose_column({name: texts}, source, Options())  # Raises for a list of words, even if one is like a domain.

    for line, value in values:
        if isinstance(value, SkippedRow):
            yield value
        elif _is_record(value):
            if row := _read_record(value, field, source, line, options):
                yield row
        elif isinstance(value, Mapping):
            reason = f'a link to another list is followed only in {setting("inputUrls")}'
            yield SkippedRow(source, line, LINK_KEY, reason)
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
    if not options.url_column:
        columns = _candidate_fields(columns, {name for record in sample for name in record}, options)
    field = choose_column(columns, source, options)
    options.notice(f'{source}: took the field "{excerpt(field)}".')
    return field


def _candidate_fields(columns: dict[str, list[Any]], top_names: set[str], options: Options) -> dict[str, list[Any]]:
    """Return the top-level fields, and also the nested ones with URLs unless a top-level field is clearly the list."""
    top = [ColumnStats(name, columns[name]) for name in top_names]
    has_clear_list = any(each.rank == UrlRank.URL_LIST and (each.is_site or not each.is_dotted) for each in top)

    def is_candidate(name: str) -> bool:
        if name in top_names:
            return True
        if options.plain or has_clear_list:
            return False
        is_request_part = request_key(name.partition('.')[0])  # Such as a referrer in `headers`.
        return not is_request_part and any(map(full_url, columns[name]))

    return {name: values for name, values in columns.items() if is_candidate(name)}


def _read_record(record: Mapping[str, Any], field: str, source: str, line: int, options: Options) -> Row | None:
    if all(map(is_blank, record.values())):
        return None
    if field not in record:
        wanted = [field, 'text', 'url'] if options.plain and not options.url_column else [field]
        field = next((name for each in wanted for name in record if is_wanted(name, each)), field)
    others = dict(record)
    if field in others:
        value = others.pop(field)
    else:
        value = next((nested for name, nested in all_fields(record) if is_wanted(name, field)), None)
    return make_row(value, others, source, line, options)


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) and not value.get(LINK_KEY)
