"""Turns datasets, inline lists, files and links into requests."""

from .deduplication import Deduplicator
from .lists import read_inline, read_link, read_path
from .records import RecordReader
from .rows import Request, SkippedRow

__all__ = ['Deduplicator', 'RecordReader', 'Request', 'SkippedRow', 'read_inline', 'read_link', 'read_path']
