"""Does for a command what a worker Actor does for itself: reads its range of the list, and pushes its rows."""

import asyncio
import re
from pathlib import Path

from ...apify_api.bodies import parse_object
from ..protocol import MEBIBYTE, NO_LIMIT, Json, Warn
from ..storages.datasets import Datasets
from ..storages.rows import ROW_BYTES_MAX
from .crawlee_storage import CrawleeStorage
from .json_stream import JsonStream, ParsedOutput
from .run_log import LINE_BYTES_MAX, LineSplitter, RunLog

_LINE_BREAKS = re.compile(r'[\r\n]+')
_FILES_AT_ONCE = 100


class CommandIo:
    """The standard input and output of one run of a command."""

    def __init__(self, run_input: Json, datasets: Datasets, log: RunLog, warn: Warn, storage: CrawleeStorage) -> None:
        self._input = run_input
        self._datasets = datasets
        self._log = log
        self._warn = warn
        self._storage = storage
        self._stream, self._lines = JsonStream(), LineSplitter(LINE_BYTES_MAX)
        self._has_printed_rows = False

    async def write_items(self, path: Path) -> None:
        """Write the items, one a line. Unlike a pipe, a file can block neither side, whatever the command does."""
        source = self._datasets.find(self._input['inputDatasetId'])
        offset, limit = int(self._input.get('offset', 0)), int(self._input.get('limit', NO_LIMIT))
        with path.open('wb') as file:
            for rows in self._datasets.chunks(source, range(source.total_count)[offset : offset + limit]):
                file.writelines(f'{item}\n'.encode(errors='replace') for item in map(self._input_line, rows) if item)
                await asyncio.sleep(0)

    def feed_output(self, chunk: bytes) -> None:
        """Push the rows that this chunk of standard output completes, and log any other text."""
        self._handle_output(self._stream.feed(chunk))

    def count_stored_rows(self) -> int:
        """Return how many rows wait in Crawlee's default dataset."""
        return 0 if self._has_printed_rows else self._storage.count_rows()

    async def finish(self, *, has_failed: bool) -> None:
        """Handle the end of the output. If no row was printed, push the rows of Crawlee's default dataset.

        Those are not pushed earlier, because a script may store its rows and then print them, which gives duplicates.
        If the command `has_failed`, a truncated last row gives no warning.
        """
        self._handle_output(self._stream.feed(b'', is_last=True), has_failed=has_failed)
        self._log.write(self._lines.rest())
        self._stream, self._lines = JsonStream(), LineSplitter(LINE_BYTES_MAX)
        files = [] if self._has_printed_rows else self._storage.row_files()
        for first in range(0, len(files), _FILES_AT_ONCE):
            batch = files[first : first + _FILES_AT_ONCE]
            self._push(JsonStream().feed(b''.join(path.read_bytes() + b'\n' for path in batch), is_last=True))
            for path in batch:
                path.unlink()
            await asyncio.sleep(0)

    def _handle_output(self, output: ParsedOutput, *, has_failed: bool = False) -> None:
        self._has_printed_rows = self._has_printed_rows or bool(output.rows)
        lines = self._push(output)
        is_crawlee = self._storage.path.exists()  # Crawlee for JavaScript logs to standard output.
        has_other_text = any(0 < len(line) <= LINE_BYTES_MAX for line in lines)
        if has_other_text and not has_failed and not is_crawlee:
            self._warn(
                "The command printed text that is not a JSON object. Such text goes to its run's log, not to the "
                'results. Print each row as JSON in UTF-8, and send other text to standard error.'
            )

    def _push(self, output: ParsedOutput) -> list[bytes]:
        """Store the rows, and return the lines that went to the log."""
        if output.has_long_row:
            self._warn(
                f'The command gave a value of over {ROW_BYTES_MAX // MEBIBYTE} MiB, which is too long for a row. '
                "The start of each such value is in its run's log."
            )
        lines = self._lines.feed(''.join(output.text).encode(errors='surrogateescape'))
        self._log.write(lines)
        if output.rows:
            self._datasets.append(self._input['outputDatasetId'], output.rows)
        return lines

    def _input_line(self, row: str) -> str:
        """Return a row's URL or text, else the whole row, or nothing for an empty one."""
        fields = parse_object(row.encode(errors='backslashreplace'))
        if not fields:
            return ''
        item = next((fields[name] for name in ('url', 'text') if isinstance(fields.get(name), str)), row)
        item, breaks = _LINE_BREAKS.subn(' ', item)
        if breaks:
            self._warn('Some items have line breaks. The command gets each on one line, with spaces in their place.')
        return item
