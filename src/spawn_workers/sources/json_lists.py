"""Reads JSON Lines, a JSON array, and the one array of items inside a JSON object."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import chain, groupby, islice
from typing import Any

import ijson

from ..errors import JobError
from .columns import PLAIN_HINT, NoItemsError, is_wanted, names_site, quoted
from .limits import NAMES_SHOWN_MAX, NESTING_MAX, ROW_CHARS_MAX, peek
from .lines import COMMENT_SIGNS, content_lines, whole_lines
from .options import Options
from .records import read_values
from .rows import Row, SkippedRow, excerpt, request_key
from .urls import as_url, bare_url, full_url, trim

_JSON_START = re.compile(r"""\{\s*(?:["'}/]|\w+\s*:|$)|\[\s*(?:["'{\[\]/]|null|$|-?[\d.]+\s*(?:,|\]?$))""")
_FILTER_FIELD = re.compile(r'glob|pseudo|exclude|(?:allow|block|includ)\w*domain', re.IGNORECASE)
"""In an Actor's input these only look like lists of URLs."""
_STEPS = {'start_map': 1, 'start_array': 1, 'end_map': -1, 'end_array': -1}
_FEED_CHARS = 16_384

Array = tuple[str, list[Any], Iterable[tuple[int, Any]]]
"""A path, the first entries, and all the entries with their lines."""


def is_json(lines: Sequence[str], suffix: str, options: Options) -> bool:
    if not lines:
        return False
    if _JSON_START.match(lines[0]):
        return True
    # Lines in quotes may be text or JSON Lines. Plain items would keep their quotes, and URLs differ only in escapes.
    quotes_matter = suffix in {'.json', '.jsonl', '.ndjson'} if options.plain else any('\\' in line for line in lines)
    return quotes_matter and all(isinstance(_parse(line), str | int | dict) for line in lines)


def read_json(pieces: Iterable[str], source: str, options: Options) -> Iterator[Row]:
    sample, pieces = peek(pieces)
    if _is_json_lines(content_lines(sample), options):
        return read_values(_line_values(pieces, source), source, options)
    return _read_document(pieces, source, options)


def _is_json_lines(lines: Sequence[str], options: Options) -> bool:
    """Whether each line is a row. An object alone on a line is one unless it wraps a list of items."""
    first = _parse(lines[0])
    if not isinstance(first, dict):
        return isinstance(first, str | int)
    if len(lines) > 1:
        return True
    texts = {name: value for name, value in first.items() if isinstance(value, str)}
    if options.plain and any(is_wanted(name, options.url_column or 'text') for name in texts):
        return True
    return not _wraps_items(first, options, domains=not any(map(full_url, texts.values())))


def _wraps_items(value: Any, options: Options, *, domains: bool) -> bool:
    if isinstance(value, dict):
        children = (child for name, child in value.items() if request_key(name) != 'userData')
        return any(_wraps_items(child, options, domains=domains) for child in children)
    return isinstance(value, list) and bool(value) and _are_items(value, options, domains=domains)


def _are_items(entries: Sequence[Any], options: Options, *, domains: bool = True) -> bool:
    """Whether an array may be the list. One URL is enough for that, but bare domains must make up half of it."""

    def count(is_url: Callable[[Any], str | None]) -> int:
        return sum(any(map(is_url, entry.values() if isinstance(entry, dict) else [entry])) for entry in entries)

    return options.plain or count(full_url) > 0 or (domains and 2 * count(bare_url) >= len(entries))


def _finite(number: str | Decimal) -> float | None:
    """Return None for NaN and infinity, which the API does not take."""
    return value if math.isfinite(value := float(number)) else None


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def _parse(line: str) -> Any:
    """Return the line's value, or the `ValueError` that says why it has none."""
    try:
        value = _DECODER.decode(line)
        if line.count('[') + line.count('{') <= NESTING_MAX or _fits_depth(value, NESTING_MAX):
            return value
    except ValueError as error:
        return error
    except RecursionError:
        pass
    return ValueError(f'nested more than {NESTING_MAX} levels deep')


def _fits_depth(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    children = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_fits_depth(child, levels - 1) for child in children)


def _line_values(pieces: Iterable[str], source: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(map(trim, whole_lines(pieces, source)), 1):
        if line and (not line.startswith(COMMENT_SIGNS) or as_url(line)):
            if isinstance(value := _parse(line), ValueError):
                reason = f'not valid JSON: {getattr(value, "msg", value)}'
                value = line if as_url(line) else SkippedRow(source, number, excerpt(line), reason)
            yield number, value


def _read_document(pieces: Iterable[str], source: str, options: Options) -> Iterator[Row]:
    url_column = options.url_column
    noun = 'items' if options.plain else 'URLs'
    found: list[str] = []
    chosen = False
    for path, entries, values in _candidates(_array_entries(pieces, source), options):
        named = bool(path) and is_wanted(path, url_column)
        if len(found) < NAMES_SHOWN_MAX:
            found.append(excerpt(path))
        has_column = any(is_wanted(name, url_column) for row in entries if isinstance(row, dict) for name in row)
        if path and url_column and not named and not has_column:
            continue
        if chosen and not named:
            raise JobError(f'{source} has several lists of {noun}: {quoted(found)}. Set urlColumn to the one to use.')
        chosen = True
        if path:
            options.notice(f'{source}: took the list "{excerpt(path)}".')
        yield from read_values(values, source, replace(options, url_column=None) if named else options)
    if found and not chosen:
        raise NoItemsError(f'{source} has no list or field "{url_column}". Set urlColumn to one of: {quoted(found)}.')
    if not chosen:
        example = '["one", "two"].' if options.plain else f'["https://example.com"]. {PLAIN_HINT}'
        raise NoItemsError(f'{source} has no array of {noun}. Give one such as {example}')


def _candidates(entries: Iterable[tuple[str, int, Any]], options: Options) -> Iterator[Array]:
    """Yield the arrays that may be the list. A short one of dotted words counts only if there is no other."""
    dotted: list[Array] = []
    has_other = False
    for path, group in groupby(entries, key=lambda entry: entry[0]):
        numbered, values = peek((line, value) for _, line, value in group)
        sample = [value for _, value in numbered]
        if path and not is_wanted(path, options.url_column):
            if _FILTER_FIELD.search(path) or not _are_items(sample, options):
                continue
            names = [path, *(name for entry in sample if isinstance(entry, dict) for name in entry)]
            if not (options.url_column or any(map(names_site, names)) or _are_items(sample, options, domains=False)):
                held = list(islice(values, len(sample) + 1))
                if len(held) == len(sample):
                    dotted = [*dotted[:1], (path, sample, held)]  # Two are enough for a question.
                    continue
                values = chain(held, values)
        has_other = True
        yield path, sample, values
    yield from [] if has_other else dotted


def _array_entries(pieces: Iterable[str], source: str) -> Iterator[tuple[str, int, Any]]:
    """Yield the path, line and value of each entry of each outermost array."""
    keys: list[str] = []
    path = ''
    depth = held_chars = 0  # A depth of 1 is inside an outermost array, and between its entries.
    for line, chars, events in _events(pieces, source):
        held_chars += chars
        for kind, value in events:
            before, depth = depth, depth + (_STEPS.get(kind, 0) if depth else kind == 'start_array')
            if before <= 1:
                builder, first_line, held_chars = ijson.ObjectBuilder(), line, 0
            if before and depth:
                builder.event(kind, _finite(value) if isinstance(value, Decimal) else value)
                if depth == 1:
                    yield path, first_line, builder.value
            else:
                keys = {'start_map': [*keys, ''], 'map_key': [*keys[:-1], value], 'end_map': keys[:-1]}.get(kind, keys)
                path = '.'.join(keys)
            if depth + len(keys) > NESTING_MAX:
                raise JobError(f'{source}, line {line}: nested more than {NESTING_MAX} levels deep. Flatten it.')
        if held_chars > ROW_CHARS_MAX:
            raise JobError(f'{source}, line {line}: an entry is longer than {ROW_CHARS_MAX:,} characters. Shorten it.')


def _events(pieces: Iterable[str], source: str) -> Iterator[tuple[int, int, list[tuple[str, Any]]]]:
    """Parse a document in parts, since the parser knows no lines. Yield each part's line, length and tokens."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, allow_comments=True)
    line = 1
    try:
        for piece in pieces:
            for start in range(0, len(piece), _FEED_CHARS):
                parser.send((part := piece[start : start + _FEED_CHARS]).encode())
                yield line, len(part), events
                events.clear()
            line += piece.endswith('\n')
        parser.close()
    except (ValueError, ArithmeticError, SystemError):  # The last is how the C parser passes on the others.
        raise JobError(f'{source}, line {line}: a number or an escape is out of range. Remove it.') from None
    except ijson.JSONError as error:
        detail = error.args[0].decode(errors='replace') if isinstance(error.args[0], bytes) else str(error)
        raise JobError(
            f'{source}, line {line}: not valid JSON ({excerpt(detail.splitlines()[0])}). '
            'Look for a missing or extra comma, quote or bracket, or a bare word such as NaN.'
        ) from None
    finally:
        with suppress(ijson.JSONError):  # A parser that is dropped in mid-document would complain on its own.
            parser.close()
