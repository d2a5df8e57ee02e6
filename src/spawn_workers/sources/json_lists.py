"""Reads JSON Lines, a JSON array, and the one array of items inside a JSON object."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import groupby
from typing import Any

import ijson

from ..errors import JobError
from .columns import NAMES_SHOWN_MAX, PLAIN_HINT, NoItemsError, is_wanted, quoted
from .limits import NESTING_MAX, ROW_CHARS_MAX, peek
from .lines import whole_lines
from .options import Options
from .records import read_values
from .rows import Row, SkippedRow, excerpt, request_key
from .urls import as_url, bare_url, full_url, trim

_JSON_START = re.compile(r"""\{\s*(?:["'}/]|\w+\s*:|$)|\[\s*(?:["'{\[\]/]|null|$|-?[\d.]+\s*(?:,|\]?$))""")
_FILTER_FIELD = re.compile(r'glob|pseudo|exclude|(?:allow|block|includ)\w*domain', re.IGNORECASE)
"""In an Actor's input these only look like lists of URLs."""
_COMMENT = ('//', '#')
_FEED_CHARS = 16_384

Event = tuple[int, str, Any]
"""A line, the kind of token that ends on it, and the token's value."""


def is_json(sample: Sequence[str], suffix: str, options: Options) -> bool:
    lines = _content(sample)
    if not lines:
        return False
    if _JSON_START.match(lines[0]):
        return True
    # Lines in quotes may be text or JSON Lines. Plain items would keep their quotes, and URLs differ only in escapes.
    quotes_matter = suffix in {'.json', '.jsonl', '.ndjson'} if options.plain else any('\\' in line for line in lines)
    return quotes_matter and all(isinstance(_parse_or_none(line), str | int | dict) for line in lines)


def read_json(pieces: Iterable[str], source: str, options: Options) -> Iterator[Row]:
    sample, pieces = peek(pieces)
    if _is_json_lines(_content(sample), options):
        return read_values(_line_values(pieces, source), source, options)
    return _read_document(pieces, source, options)


def _content(sample: Sequence[str]) -> list[str]:
    return [line for line in map(trim, sample) if line and not line.startswith(_COMMENT)]


def _is_json_lines(lines: Sequence[str], options: Options) -> bool:
    """Whether each line is a row. An object alone on a line is one unless it wraps a list of items."""
    first = _parse_or_none(lines[0])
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
    with suppress(RecursionError):
        value = _DECODER.decode(line)
        if line.count('[') + line.count('{') <= NESTING_MAX or _fits_depth(value, NESTING_MAX):
            return value
    raise ValueError(f'nested more than {NESTING_MAX} levels deep')


def _fits_depth(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    children = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_fits_depth(child, levels - 1) for child in children)


def _parse_or_none(line: str) -> Any:
    try:
        return _parse(line)
    except ValueError:
        return None


def _line_values(pieces: Iterable[str], source: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(map(trim, whole_lines(pieces, source)), 1):
        if line and (as_url(line) or not line.startswith(_COMMENT)):
            try:
                value = _parse(line)
            except ValueError as error:
                reason = f'not valid JSON: {getattr(error, "msg", error)}'
                value = line if as_url(line) else SkippedRow(source, number, excerpt(line), reason)
            yield number, value


def _read_document(pieces: Iterable[str], source: str, options: Options) -> Iterator[Row]:
    url_column = options.url_column
    noun = 'items' if options.plain else 'URLs'
    found: list[str] = []
    chosen = False
    for path, group in groupby(_array_entries(_events(pieces, source), source), key=lambda entry: entry[0]):
        sample, values = peek((line, value) for _, line, value in group)
        entries = [value for _, value in sample]
        named = bool(path) and is_wanted(path, url_column)
        if path and not named and (_FILTER_FIELD.search(path) or not _are_items(entries, options)):
            continue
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


def _array_entries(events: Iterator[Event], source: str) -> Iterator[tuple[str, int, Any]]:
    """Yield the path, line and value of each entry of each outermost array."""
    keys: list[str] = []
    for _, kind, value in events:
        if kind == 'start_map':
            keys.append('')
        elif kind == 'map_key':
            keys[-1] = value
        elif kind == 'end_map':
            keys.pop()
        elif kind == 'start_array':
            path = '.'.join(keys)
            while (first := next(events))[1] != 'end_array':
                yield path, first[0], _build(first, events, source)


def _build(first: Event, events: Iterator[Event], source: str) -> Any:
    """Return the value that begins with the event `first`."""
    line, kind, value = first
    if kind == 'string':
        return value
    builder = ijson.ObjectBuilder()
    depth = chars = 0
    while True:
        builder.event(kind, _finite(value) if isinstance(value, Decimal) else value)
        depth += kind.startswith('start') - kind.startswith('end')
        chars += 2 + (len(value) if isinstance(value, str) else 0)
        if not depth:
            return builder.value
        if chars > ROW_CHARS_MAX:
            raise _too_long(source, line)
        _, kind, value = next(events)


def _events(pieces: Iterable[str], source: str) -> Iterator[Event]:
    """Parse a document. The parser knows no line numbers, so it gets a line at a time, and a long one in parts."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, allow_comments=True)
    line = 1
    depth = pending_chars = 0
    try:
        for piece in pieces:
            for start in range(0, len(piece), _FEED_CHARS):
                part = piece[start : start + _FEED_CHARS]
                parser.send(part.encode())
                pending_chars = 0 if events else pending_chars + len(part)
                if pending_chars > ROW_CHARS_MAX:
                    raise _too_long(source, line)
                for kind, value in events:
                    depth += kind.startswith('start') - kind.startswith('end')
                    if depth > NESTING_MAX:
                        raise JobError(
                            f'{source}, line {line}: nested more than {NESTING_MAX} levels deep. Flatten it.'
                        )
                    yield line, kind, value
                events.clear()
            line += piece.endswith(('\n', '\r'))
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


def _too_long(source: str, line: int) -> JobError:
    return JobError(f'{source}, line {line}: an entry is longer than {ROW_CHARS_MAX:,} characters. Shorten it.')
