"""Reads JSON Lines, a JSON array, and the one array of items inside a JSON object."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import accumulate, chain, groupby, islice
from typing import Any

import ijson

from ...errors import JobError
from ...wording.setting_names import setting
from ..columns import ColumnStats, is_wanted, names_site, plain_items_hint, quoted
from ..limits import NAMES_SHOWN_MAX, NESTING_MAX, ROW_CHARS_MAX, SAMPLE_CHARS, SAMPLE_ROWS, peek
from ..options import Options
from ..records import all_fields, read_values
from ..rows import NOT_JSON, Row, SkippedRow, excerpt, request_key
from ..urls import as_url, bare_url, full_url, is_domain, trim
from .lines import COMMENT_SIGNS, content_lines, whole_lines

_JSON_START = re.compile(r"""\{\s*(?:["'}/]|\w+\s*:|$)|\[\s*(?:["'{\[\]/]|null|$|-?[\d.]+\s*(?:,|\]?$))""")
_BRACKETED_NUMBER = re.compile(r'\s*\[[\d.]+\]\s*')
_FILTER_FIELD = re.compile(r'glob|pseudo|exclude|(?:allow|block|includ)\w*domain', re.IGNORECASE)
"""The filters of an Actor's input, such as `globs` and `allowedDomains`, which only look like lists of URLs."""
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]')
_DEPTH_CHANGES = {'start_map': 1, 'start_array': 1, '{': 1, '[': 1, 'end_map': -1, 'end_array': -1, '}': -1, ']': -1}
_FEED_CHARS = 16_384

Array = tuple[str, list[Any], Iterable[tuple[int, Any]]]
"""A path, the first entries, and all the entries with their lines."""


def is_json(sample: Sequence[str], source: str, suffix: str, options: Options) -> bool:
    if not (lines := content_lines(sample)):
        return False
    if _JSON_START.match(lines[0]):
        may_be_text = options.plain and suffix in {'.txt', '.csv', '.tsv'} and not isinstance(_parse(lines[0]), dict)
        return not may_be_text or _is_document(sample, source, options)
    # Lines in quotes may be text or JSON Lines. Plain items would keep their quotes, and URLs differ only in escapes.
    has_json_suffix = suffix in {'.json', '.jsonl', '.ndjson'}
    quotes_matter = has_json_suffix if options.plain else any('\\' in line for line in lines)
    return quotes_matter and all(isinstance(_parse(line), str | int | dict) for line in lines)


def _is_document(sample: Sequence[str], source: str, options: Options) -> bool:
    """Tell whether a text file is a JSON document, or plain items of which the first looks like JSON, as `[2024]`."""
    rest = iter([*sample, ''])
    try:
        list(_array_entries(rest, source))
    except JobError:
        is_truncated = len(sample) == SAMPLE_ROWS or sum(len(repr(piece)) for piece in sample) > SAMPLE_CHARS
        if is_truncated and next(rest, None) is None:  # The parser failed only because the sample ended.
            return True
        options.notice(f'{source} begins like JSON but is not valid JSON, so it is read as text.')
        return False
    if not _BRACKETED_NUMBER.fullmatch(''.join(sample)):
        return True
    if options.column_number:
        return False
    options.notice(f'{source}: took its one line for JSON. To keep the brackets, set {setting("urlColumn")} to 1.')
    return True


def read_json(pieces: Iterable[str], source: str, options: Options) -> Iterator[Row]:
    sample, pieces = peek(pieces)
    if _is_json_lines(content_lines(sample), options):
        return read_values(_line_values(pieces, source), source, options)
    return _read_document(pieces, source, options)


def _is_json_lines(lines: Sequence[str], options: Options) -> bool:
    """Tell whether each line is a row. An object alone on a line is one unless it wraps a list of items."""
    first = _parse(lines[0])
    if not isinstance(first, dict):
        return isinstance(first, str | int)
    if len(lines) > 1:
        return True
    texts = {name: value for name, value in first.items() if isinstance(value, str)}
    has_item = any(is_wanted(name, options.url_column or options.key) for name in texts)
    if options.plain and has_item:
        return True
    has_own_url = has_item or any(map(full_url, texts.values()))
    return not _wraps_items(first, options, domains=not has_own_url)


def _wraps_items(value: Any, options: Options, *, domains: bool) -> bool:
    """Tell whether the value is, or has at any depth, an array that may be the list."""
    if isinstance(value, dict):
        children = (child for name, child in value.items() if request_key(name) != 'userData')
        return any(_wraps_items(child, options, domains=domains) for child in children)
    return isinstance(value, list) and bool(value) and _are_items(value, options, domains=domains)


def _are_items(entries: Sequence[Any], options: Options, *, domains: bool = True) -> bool:
    """Tell whether an array may be the list: it has a full URL or, with `domains`, is at least half bare domains."""

    def count(is_url: Callable[[Any], object]) -> int:
        return sum(any(map(is_url, _values(entry, options))) for entry in entries)

    is_bare = bare_url if options.url_column else is_domain
    return options.plain or count(full_url) > 0 or (domains and 2 * count(is_bare) >= len(entries))


def _values(entry: Any, options: Options) -> list[Any]:
    """Return the values of an entry that may be its item. A nested value counts only if it is the wanted field."""
    fields = all_fields(entry if isinstance(entry, dict) else {'': entry})
    return [value for name, value in fields if not name or name in entry or is_wanted(name, options.url_column)]


def _finite(number: str | Decimal) -> float | None:
    """Return None for NaN and infinity, which the API does not take."""
    return value if math.isfinite(value := float(number)) else None


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def _parse(line: str) -> Any:
    """Return the line's value, or the `ValueError` that says why it has none."""
    if line.count('[') + line.count('{') > NESTING_MAX:
        depths = accumulate(_DEPTH_CHANGES.get(token, 0) for token in _STRING_OR_BRACKET.findall(line))
        if max(depths) > NESTING_MAX:
            return ValueError(f'nested more than {NESTING_MAX} levels deep')
    try:
        return _DECODER.decode(line)
    except ValueError as error:
        return error


def _line_values(pieces: Iterable[str], source: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(map(trim, whole_lines(pieces, source)), 1):
        if line and (not line.startswith(COMMENT_SIGNS) or as_url(line)):
            if isinstance(value := _parse(line), ValueError):
                reason = f'{NOT_JSON}: {getattr(value, "msg", value)}'
                value = line if as_url(line) else SkippedRow(source, number, excerpt(line), reason)
            yield number, value


def _read_document(pieces: Iterable[str], source: str, options: Options) -> Iterator[Row]:
    wanted, noun = options.url_column, 'items' if options.plain else 'URLs'
    found: list[str] = []
    chosen = False
    for path, sample, values in _candidates(_array_entries(pieces, source), options):
        is_named = bool(path) and is_wanted(path, wanted)
        found = [*found[:NAMES_SHOWN_MAX], excerpt(path)]
        if path and wanted and not any(is_wanted(name, wanted) for name in _names(path, sample)):
            continue
        if chosen and not is_named:
            fix = f'Set {setting("urlColumn")} to the one to use.'
            raise JobError(f'{source} has several lists of {noun}: {quoted(found)}. {fix}')
        chosen = True
        if path:
            options.notice(f'{source}: took the list "{excerpt(path)}".')
        if is_named:  # `url_column` names the array, and so no field of its entries.
            yield from read_values(values, source, replace(options, url_column=None), 'url')
        else:
            yield from read_values(values, source, options, path)
    if found and not chosen:
        fix = f'Set {setting("urlColumn")} to one of: {quoted(found)}.'
        raise JobError(f'{source} has no list or field "{wanted}". {fix}')
    if not chosen:
        example = '["one", "two"].' if options.plain else f'["https://example.com"]. {plain_items_hint()}'
        raise JobError(f'{source} has no array of {noun}. Give one such as {example}')


def _names(path: str, sample: Sequence[Any]) -> set[str]:
    """Return the names of an array and of its entries' fields."""
    return {path, *(name for entry in sample if isinstance(entry, dict) for name, _ in all_fields(entry))}


def _candidates(entries: Iterable[tuple[str, int, Any]], options: Options) -> Iterator[Array]:
    """Yield the arrays that may be the list.

    An array of dotted words is deferred to the end, and is yielded only if no likelier array was found. The document
    is read once, so only an array that fits in the sample can be deferred.
    """
    deferred_sites: list[Array] = []
    deferred_words: list[Array] = []
    found_any = found_sites = False
    for path, group in groupby(entries, key=lambda entry: entry[0]):
        numbered, values = peek((line, value) for _, line, value in group)
        sample = [value for _, value in numbered]
        is_sure = not path or is_wanted(path, options.url_column)
        if not is_sure and (_FILTER_FIELD.search(path) or not _are_items(sample, options)):
            continue
        cells = [value for entry in sample for value in _values(entry, options)]
        is_site = ColumnStats(path, cells).is_site or any(map(names_site, _names(path, sample)))
        may_defer = not is_sure and not options.url_column and not _are_items(sample, options, domains=False)
        first_values = list(islice(values, len(sample) + 1))
        is_short = len(first_values) == len(sample)
        if may_defer and is_short:
            deferred = deferred_sites if is_site else deferred_words
            deferred[1:] = [(path, sample, first_values)]  # Two are enough to ask the user to choose.
        else:
            found_any, found_sites = True, found_sites or is_site
            yield path, sample, chain(first_values, values)
    if deferred_sites and not found_sites:
        yield from deferred_sites
    elif not found_any:
        yield from deferred_words


def _array_entries(pieces: Iterable[str], source: str) -> Iterator[tuple[str, int, Any]]:  # noqa: C901
    """Yield the path, line and value of each entry of each outermost array."""
    keys: list[str] = []
    line = 1
    depth = held_chars = 0  # A depth of 1 is inside an outermost array, and between its entries.

    def parts() -> Iterator[bytes]:
        """Feed the parser at most one line at a time, since it does not report line numbers."""
        nonlocal line, held_chars
        for piece in pieces:
            for start in range(0, len(piece), _FEED_CHARS):
                if held_chars > ROW_CHARS_MAX:
                    raise JobError(f'{source}, line {line}: an entry is longer than {ROW_CHARS_MAX:,} characters.')
                held_chars += len(part := piece[start : start + _FEED_CHARS])
                yield part.encode()
            line += piece.endswith('\n')

    try:
        for kind, value in ijson.basic_parse(ijson.from_iter(parts()), allow_comments=True):
            depth_before = depth
            if depth or kind == 'start_array':
                depth += _DEPTH_CHANGES.get(kind, 0)
            if depth_before <= 1:
                builder, first_line, held_chars = ijson.ObjectBuilder(), line, 0
            if depth_before and depth:
                builder.event(kind, _finite(value) if isinstance(value, Decimal) else value)
                if depth == 1:
                    yield '.'.join(keys), first_line, builder.value
            else:
                _update_path(keys, kind, value)
            if depth + len(keys) > NESTING_MAX:
                raise JobError(f'{source}, line {line}: nested more than {NESTING_MAX} levels deep. Flatten it.')
    except (ValueError, ArithmeticError, SystemError):  # The last is how the C parser passes on the others.
        raise JobError(f'{source}, line {line}: a number or an escape is out of range. Remove it.') from None
    except ijson.JSONError as error:
        detail = error.args[0].decode(errors='replace') if isinstance(error.args[0], bytes) else str(error)
        raise JobError(
            f'{source}, line {line}: not valid JSON ({excerpt(detail.splitlines()[0])}). '
            'Look for a missing or extra comma, quote or bracket, or a bare word such as NaN.'
        ) from None


def _update_path(keys: list[str], kind: str, value: Any) -> None:
    """Apply a parser event to the keys that lead to the parser's position."""
    if kind == 'start_map':
        keys.append('')
    elif kind == 'map_key':
        keys[-1] = value
    elif kind == 'end_map':
        keys.pop()
