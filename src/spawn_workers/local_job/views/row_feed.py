"""Hands a job's rows to a reader in another thread, as they reach `results.jsonl`."""

import threading
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

BATCH_BYTES = 64_000


class RowFeed:
    """Passes rows on through their file, so that a slow reader neither holds up the job nor fills the memory."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._path: Path | None = None
        self._count, self._is_closed = 0, False

    def offer(self, path: Path, count: int) -> None:
        """Tell the reader that the first lines of a file are rows that will not change."""
        with self._changed:
            self._path, self._count = path, count
            self._changed.notify_all()

    def close(self, path: Path | None = None) -> None:
        """Tell the reader that no more rows come. `path` has them all, if the job got that far."""
        with self._changed:
            if not self._is_closed:
                self._path, self._is_closed = path, True
            self._changed.notify_all()

    def batches(self) -> Iterator[list[bytes]]:
        """Yield all the job's rows, as lines: also those from before it was resumed."""
        yielded = position = offered = 0
        while True:
            with self._changed:
                while self._count == offered and not self._is_closed:
                    self._changed.wait()
                path, offered, is_last = self._path, self._count, self._is_closed
            if path:
                with path.open('rb') as file:
                    file.seek(position)
                    # An empty line stands for a row that is fetched only when the job has ended.
                    lines = iter(file.readline, b'' if is_last else b'\n')
                    for batch in _in_batches(islice(lines, None if is_last else offered - yielded)):
                        yielded, position = yielded + len(batch), position + sum(map(len, batch))
                        yield batch
            if is_last:
                return


def _in_batches(lines: Iterator[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        if (size := size + len(line)) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
