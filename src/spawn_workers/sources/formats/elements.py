"""Streams the elements of an XML document that may be too large to hold."""

import codecs
from collections.abc import Callable, Iterator
from typing import IO, Any

from ..limits import CHUNK_BYTES, NESTING_MAX, ROW_CHARS_MAX
from ..rows import excerpt

Element = Any


def name_of(element: Element) -> str:
    """Return the element's tag without its namespace."""
    return str(element.tag.rpartition('}')[2])


def read_elements(stream: IO[bytes], is_wanted: Callable[[Element], bool]) -> Iterator[tuple[int, Element]]:
    """Yield each outermost wanted element with its line, and free what has been read. Bad XML is a `ValueError`."""
    from lxml import etree  # noqa: PLC0415 - Most jobs never need it.

    parser = etree.XMLPullParser(('start', 'end'), resolve_entities='internal', remove_comments=True, remove_pis=True)
    wanted = None
    line = first_line = 1  # The parser's own count ends at 65,535.
    depth = held_bytes = 0
    try:
        while piece := stream.readline(CHUNK_BYTES):
            # Many sites put blank lines before the XML declaration.
            for event, element in _feed(parser, piece if depth else piece.removeprefix(codecs.BOM_UTF8).lstrip()):
                has_doctype = not depth and element.getroottree().docinfo.doctype  # That could define entities.
                depth += 1 if event == 'start' else -1
                if depth > NESTING_MAX or has_doctype:
                    raise ValueError(f'line {line}: the XML is too deeply nested, or has a DOCTYPE.')
                if event == 'start' and wanted is None and is_wanted(element):
                    wanted, first_line = element, line
                elif event == 'end' and (wanted is None or element is wanted):
                    if wanted is not None:
                        yield first_line, wanted
                    wanted, held_bytes = None, 0
                    while depth and element.getprevious() is not None:
                        del element.getparent()[0]
            if (held_bytes := held_bytes + len(piece)) > ROW_CHARS_MAX:
                raise ValueError(f'line {line}: an entry is too long. Remove it.')
            line += piece.endswith(b'\n')
        parser.close()
    except etree.XMLSyntaxError as error:
        raise ValueError(
            f'line {line}: not valid XML ({excerpt(error.msg.partition(", line ")[0])}). '
            'Look for a cut-off end, or an & that is not written as &amp;.'
        ) from None


def _feed(parser: Any, data: bytes) -> Iterator[tuple[str, Element]]:
    """Feed data to the parser and yield its events. On a syntax error, first yield the events that precede it."""
    try:
        parser.feed(data)
    finally:
        yield from parser.read_events()
