"""Unpacks a list's bytes, detects the format from them, and passes them to the reader of that format."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from ...errors import JobError
from ..limits import CHUNK_BYTES, COMPRESSION_RATIO_MAX, check_bytes, peek, unpacked_bytes_max
from ..options import Options
from ..rows import Row
from .json_lists import is_json, read_json
from .lines import content_lines, decode_start, encoding_fix, read_pieces, whole_lines
from .sitemaps import SitemapLink, is_robots, read_robots, read_sitemap
from .text import read_text

_HEAD_BYTES = 1024
_MARKUP = re.compile(r'\s*<(?:!doctype|!--|\?xml|[a-z][a-z0-9]*(?::\w+)?[\s>])', re.IGNORECASE)
_DOCUMENT_STARTS = (b'\xd0\xcf\x11\xe0', b'%PDF', b'{\\rtf')


def read_stream(read: Callable[[], bytes], source: str, name: str, options: Options) -> Iterator[Row | SitemapLink]:
    """Read the list whose chunks `read` returns. The file's `name` matters only if its content is ambiguous."""
    content = io.BufferedReader(packed := _SizeLimitedStream(read, source))
    for _ in range(2):  # A .gz file may have been compressed once more.
        if content.peek().startswith(b'\x1f\x8b'):
            unpack = partial(gzip.GzipFile(fileobj=content).read, CHUNK_BYTES)
            content = io.BufferedReader(_SizeLimitedStream(unpack, source, packed))
    head = content.peek()[:_HEAD_BYTES]
    start, codec = decode_start(head, options.encoding)
    if head.startswith(b'PK\x03\x04'):
        from .workbook import read_workbook  # noqa: PLC0415 - Most jobs never need it.

        return read_workbook(content, source, replace(options, is_table=True))
    if head.startswith(_DOCUMENT_STARTS):
        raise JobError(f'{source} is a PDF, RTF or old .xls file, or has a password. Save it as "CSV UTF-8" or xlsx.')
    if '\0' in start:
        raise JobError(f'{source} is binary, or is text in an encoding such as utf-16le. {encoding_fix()}')
    if _MARKUP.match(start):
        return read_sitemap(content, source, options)

    suffix = PurePosixPath(name.lower().removesuffix('.gz')).suffix
    sample, pieces = peek(read_pieces(content, source, codec))
    if is_json(sample, source, suffix, options):
        return read_json(pieces, source, options)
    if not options.plain and is_robots(content_lines(sample)):
        return read_robots(whole_lines(pieces, source), source)
    return read_text(whole_lines(pieces, source), source, replace(options, is_table=suffix in {'.csv', '.tsv'}))


class _SizeLimitedStream(io.RawIOBase):
    """A file object over a function that returns chunks, which raises a `JobError` at the size limits.

    A read is short only at the end, so that `peek` sees enough. `packed` is the gzip stream that this one unpacks.
    """

    def __init__(self, read: Callable[[], bytes], source: str, packed: '_SizeLimitedStream | None' = None) -> None:
        self._read, self._source, self._packed = read, source, packed
        self._unread = bytearray()
        self.size_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            while len(self._unread) < len(buffer) and (chunk := self._read()):
                self._unread += chunk
                self.size_bytes += len(chunk)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise JobError(f'{self._source} is a gzip file that is damaged or cut short. Get it again.') from None
        check_bytes(self.size_bytes, self._source)
        if self._packed and self.size_bytes > unpacked_bytes_max(self._packed.size_bytes):
            raise JobError(
                f'{self._source} unpacks to more than {COMPRESSION_RATIO_MAX} times its size. Unpack it first.'
            )
        count = min(len(buffer), len(self._unread))
        buffer[:count] = self._unread[:count]
        del self._unread[:count]
        return count
