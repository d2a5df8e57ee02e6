"""Takes a worker's items from its parent, tracks the calls of the user's function, and reports their outcomes."""

from __future__ import annotations

import json
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .errors import Error, ItemError, error_of, timeout_error
from .loading import Function, user_files, user_line
from .messages import IMPORTED, RECALL, RETURNED, ROW_SEPARATOR, name_in
from .rows import encode_rows, rows_of

WATCH_SECS = 0.1
READ_BYTES = 1 << 16
TRACEBACK_CHARS_MAX = 4000

_DECODER = json.JSONDecoder()


class Pipes:
    """A worker's two pipes to its parent, and the items that it has been sent and has not begun."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming, self._outgoing, self._writing = incoming, outgoing, threading.Lock()
        self.waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        """None tells the threads that no more come."""
        self.is_closed = False
        self._unread = bytearray()
        self._modules: dict[str, Any] = {}

    def read(self) -> None:
        """Queue the lines that have arrived. It blocks if there are none."""
        self._unread += (chunk := os.read(self.incoming, READ_BYTES))
        self.is_closed = not chunk
        if b'\n' in chunk:
            *lines, self._unread[:] = bytes(self._unread).split(b'\n')
            for line in lines:
                self.give_back() if line == RECALL else self.waiting.put(line)

    def give_back(self) -> None:
        ids = []
        with suppress(queue.Empty):
            while line := self.waiting.get_nowait():
                ids.append(int(line.partition(b'\t')[0]))
            self.waiting.put(None)
        self.write(b'%s\t%s' % (RETURNED, json.dumps(ids).encode()))

    def report_imports(self) -> None:
        """Tell the parent which code runs here, so that it notices an edit. A function may import some of it late."""
        if len(sys.modules) != len(self._modules):
            known, self._modules = self._modules, sys.modules.copy()
            if files := user_files(self._modules[name] for name in self._modules.keys() - known.keys()):
                self.write(b'%s\t%s' % (IMPORTED, json.dumps(files).encode()))

    def write(self, line: bytes) -> None:
        line += b'\n'
        with self._writing:
            try:
                while (count := os.write(self._outgoing, line)) < len(line):
                    line = line[count:]
            except OSError:  # The parent is gone.
                os._exit(1)


class Calls:
    """Tracks the items in progress, and reports each of them once: when it is finished, or when its time is up."""

    def __init__(self, function: Function, pipes: Pipes, field: str, timeout_secs: float) -> None:
        self._function, self._pipes, self._field, self._timeout_secs = function, pipes, field, timeout_secs
        self.in_progress: dict[int, tuple[str, float, Any]] = {}
        """Each item's URL or text, when it began, and the thread or task that runs it."""
        self._signatures: set[object] = set()
        self._pid = os.getpid()

    def begin(self, line: bytes, owner: Any) -> tuple[int, str, Any]:
        """Record that an item begins. Return its id, its URL or text, and its `userData`."""
        number, _, text = line.partition(b'\t')
        id_, (item, _) = int(number), _DECODER.raw_decode(text.decode(errors='replace').lstrip())
        name = name_in(item, self._field)
        self.in_progress[id_] = name, time.monotonic(), owner
        return id_, name, item.get('userData')

    def call(self, name: str, data: Any) -> Any:
        if not name:
            raise ItemError(Error('bad_row', f'the item has no field "{self._field}"'))
        return self._function.call(name, data)

    def finish(self, id_: int, name: str, result: Any) -> bool:
        """Report what a call returned. Return False if its time was up already. It raises if a row is not JSON."""
        rows = encode_rows(rows_of(result), name)
        if os.getpid() != self._pid:
            _end_forked_helper(None)
        self._pipes.report_imports()
        if is_in_time := self.in_progress.pop(id_, None) is not None:
            self._pipes.write(b'%d\t%d\t%s' % (id_, len(rows), ROW_SEPARATOR.join(rows)))
        return is_in_time

    def fail(self, id_: int, exception: BaseException) -> bool:
        """Report what a call raised. Return False if its time was up already."""
        if os.getpid() != self._pid:
            _end_forked_helper(exception)
        if not (call := self.in_progress.pop(id_, None)):
            return False
        file, line = user_line(traceback.walk_tb(exception.__traceback__))
        error = error_of(exception)._replace(file=file, line=line)
        if error.is_throttled:
            self._pipes.give_back()  # They may be of the same host.
        elif not isinstance(exception, ItemError) and error.signature not in self._signatures:
            self._signatures.add(error.signature)
            error = error._replace(traceback=_traceback_of(exception))
        self._report(id_, call[0], error)
        return True

    def time_out(self, where: Callable[[Any], tuple[str, int]]) -> list[Any]:
        """Report the items that have timed out, and return their owners. `where` gives an owner's file and line."""
        self._pipes.write(b'')  # The heartbeat.
        cutoff = time.monotonic() - self._timeout_secs - self._function.grace_secs
        owners = []
        for id_, (name, began_at, owner) in self.in_progress.copy().items():
            if began_at < cutoff and self.in_progress.pop(id_, None) is not None:
                file, line = where(owner)
                self._report(id_, name, timeout_error(self._timeout_secs)._replace(file=file, line=line))
                owners.append(owner)
        return owners

    def _report(self, id_: int, name: str, error: Error) -> None:
        with suppress(OSError, ValueError):  # The user's code may have closed it.
            sys.stderr.write(f'{"INFO" if error.is_throttled else "ERROR"} {name}: {error.reason}\n{error.traceback}')
        self._pipes.write(b'%d\t%s\t' % (id_, json.dumps(error).encode()))


def _traceback_of(exception: BaseException) -> str:
    """Return the traceback from the user's function on."""
    frames, own = exception.__traceback__, os.path.dirname(__file__) + os.sep  # noqa: PTH120
    while frames and frames.tb_frame.f_code.co_filename.startswith(own):
        frames = frames.tb_next
    text = ''.join(traceback.format_exception(type(exception), exception, frames))
    return text[-TRACEBACK_CHARS_MAX:].encode(errors='backslashreplace').decode()


def _end_forked_helper(exception: BaseException | None) -> None:
    """End a process that the user's function has forked, and that has left that function. It has no item."""
    code = exception.code if isinstance(exception, SystemExit) else exception
    if isinstance(code, BaseException):
        sys.stderr.write(_traceback_of(code))
    os._exit(code if isinstance(code, int) else int(code is not None))
