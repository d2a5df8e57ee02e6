"""Parses CSV with room for long cells.

The limit on a cell's length belongs to the parser's module. A copy of that module leaves the caller's limit alone.
"""

import _csv
from collections.abc import Iterable
from importlib.util import module_from_spec

from .limits import ROW_CHARS_MAX

assert _csv.__spec__
assert _csv.__spec__.loader
_parser = module_from_spec(_csv.__spec__)
_csv.__spec__.loader.exec_module(_parser)
_parser.field_size_limit(3 * ROW_CHARS_MAX)

CsvError: type[Exception] = _parser.Error


def parse_csv(lines: Iterable[str], separator: str, *, strict: bool = False) -> '_csv.Reader':
    reader: _csv.Reader = _parser.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return reader
