"""Turns datasets, inline lists, files and links into items."""

from .deduplication import Deduplicator
from .limits import check_size
from .lists import read_inline, read_link, read_path
from .records import RecordReader
from .rows import Item, Request, SkippedRow

__all__ = [
    'Deduplicator',
    'Item',
    'RecordReader',
    'Request',
    'SkippedRow',
    'check_size',
    'read_inline',
    'read_link',
    'read_path',
]
