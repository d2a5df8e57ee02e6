"""Does for a command what a worker Actor does for itself: reads its range of the list, and pushes its rows."""

import asyncio
import json
import re
from pathlib import Path

from .datasets import Datasets
from .rows import ROW_BYTES_MAX, PushedRow, fields_of, split_line
from .run_log import RunLog
from .wire import MEBIBYTE, NO_LIMIT, Json, Warn

_LINE_BREAKS = re.compile(r'[\r\n]+')
_ITEM_FIELDS = ('url', 'text')


class CommandIo:
    """The standard input and output of one run of a command."""

    def __init__(self, run_input: Json, datasets: Datasets, log: RunLog, warn: Warn) -> None:
        self._input = run_input
        self._datasets = datasets
        self._log = log
        self._warn = warn

    async def write_items(self, path: Path) -> None:
        """Write the items, one a line. Unlike a pipe, a file can block neither side, whatever the command does."""
        source = self._datasets.find(self._input['inputDatasetId'])
        offset, limit = int(self._input.get('offset', 0)), int(self._input.get('limit', NO_LIMIT))
        with path.open('wb') as file:
            for rows in self._datasets.chunks(source, range(source.total_count)[offset : offset + limit]):
                file.writelines(f'{item}\n'.encode(errors='replace') for item in map(self._item, rows) if item)
                await asyncio.sleep(0)

    def take_output(self, lines: list[bytes], *, may_be_cut: bool = False) -> None:
        """Push the lines that are rows, and log the others. A line that a crash cut short deserves no warning."""
        rows: list[PushedRow] = []
        others = []
        for line in lines:
            if len(line) > ROW_BYTES_MAX:
                others.append(line)
                self._warn(
                    f'The command printed a line of over {ROW_BYTES_MAX // MEBIBYTE} MiB, which is too long for a row. '
                    "The start of each such line is in its run's log."
                )
                continue
            try:
                rows += split_line(line.decode().removeprefix('\ufeff'))
            except ValueError:
                others.append(line)
                if not may_be_cut:
                    self._warn(
                        "The command printed a line that is not a JSON object. Such lines go to its run's log, not to "
                        'the results. Print each row as JSON on one line, in UTF-8 and without NaN, and send other '
                        'text to standard error.'
                    )
        self._log.write(others)
        if rows:
            self._datasets.append(self._input['outputDatasetId'], rows)

    def _item(self, row: str) -> str:
        """Return a row's URL or text, else the whole row, or nothing for an empty one."""
        fields = dict(fields_of(row))
        texts = (json.loads(fields[name]) for name in _ITEM_FIELDS if fields.get(name, '').startswith('"'))
        item, breaks = _LINE_BREAKS.subn(' ', next(texts, row if fields else ''))
        if breaks:
            self._warn('Some items have line breaks. The command gets each on one line, with spaces in their place.')
        return item
