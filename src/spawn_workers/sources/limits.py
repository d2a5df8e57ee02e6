"""States how large a list may be, and how much of it is sampled to detect its layout."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

from ..errors import JobError

T = TypeVar('T')

LIST_BYTES_MAX = 5_000_000_000
"""Once unpacked. That is 10,000,000 rows of 500 bytes."""
ROW_CHARS_MAX = 2_000_000
COLUMNS_MAX = 20_000
EMPTY_LINES_MAX = 2_000_000
NESTING_MAX = 100
COMPRESSION_RATIO_MAX = 200
UNPACKED_BYTES_ALLOWED = 20_000_000
"""The ratio stops a decompression bomb. Up to this size, any ratio is harmless."""
WORKBOOK_BYTES_MAX = 100_000_000
WORKBOOK_UNPACKED_BYTES_MAX = 1_000_000_000
LOADED_BYTES_MAX = 40_000_000
"""The largest workbook that is loaded into memory: about 200,000 rows of three cells. Streaming is much slower."""
SCRATCH_BYTES_MAX = 400_000_000
"""Temporary disk for a workbook's texts, and again for deduplication, where it holds about 20,000,000 items."""
SCRATCH_CACHE_KIB = 16_384
SITEMAP_INDEX_LEVELS_MAX = 5
SITEMAPS_MAX = 50_000
SITEMAP_LINKS_CHARS_MAX = 10_000_000
READ_TIMEOUT_SECS = 60
REDIRECTS_MAX = 10

SAMPLE_ROWS = 1_000
SAMPLE_CHARS = 2_000_000
NAMES_SHOWN_MAX = 20
CHUNK_BYTES = 65_536


def check_size(path: Path) -> None:
    """Refuse a file that is over the limit, without reading it."""
    with suppress(OSError):  # Reading the file says what is wrong with it.
        check_bytes(path.stat().st_size, path.name)


def check_bytes(size_bytes: int, source: str) -> None:
    if size_bytes > LIST_BYTES_MAX:
        raise JobError(f'{source} is larger than {LIST_BYTES_MAX / 1e9:g} GB. Split it into several jobs.')


def unpacked_bytes_max(packed_bytes: int) -> int:
    """Return how much a compressed file of this size may hold."""
    return max(UNPACKED_BYTES_ALLOWED, packed_bytes * COMPRESSION_RATIO_MAX)


def peek(rows: Iterable[T]) -> tuple[list[T], Iterator[T]]:
    """Return the first rows, and an iterator that still has them all."""
    rest = iter(rows)
    sample: list[T] = []
    chars = 0
    for row in rest:
        sample.append(row)
        chars += len(repr(row))
        if len(sample) == SAMPLE_ROWS or (chars > SAMPLE_CHARS and len(sample) > 1):
            break
    return sample, chain(sample, rest)
