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
from typing import TYPE_CHECKING, Any

from ..context import Context
from ..errors import Error, ItemError, error_of, timeout_error
from ..loading import Call, Function, is_runner_or_standard, user_files, user_line
from ..messages import (
    GROW,
    IMPORTED,
    LOADED,
    NEEDS_CONTEXT,
    RECALL,
    RETIRING,
    RETURNED,
    ROW_SEPARATOR,
    SETTING_UP,
    STOP_TRACING,
    TEARDOWN_FAILED,
    TRACE,
    name_in,
    request_part,
)
from ..schema import ASYNC_CONCURRENCY, SETUP_FAILED, Allocations, Loaded, Options
from ..secrets import mask_secrets
from .resources import Resource, has_died, resource_of
from .rows import encode_rows, rows_of

if TYPE_CHECKING:
    from .allocations import AllocationTracer

WATCH_SECS = 0.1
TRACED_LINES_MAX = 100
READ_BYTES = 1 << 16
TRACEBACK_CHARS_MAX = 4000

_DECODER = json.JSONDecoder()


class Pipes:
    """A worker's two pipes to its parent, and the items that it has been sent and has not begun."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming, self._outgoing, self._writing = incoming, outgoing, threading.Lock()
        self.waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        """The lines of the items that have not begun. None tells the threads that no more will come."""
        self.is_closed = False
        self.on_grow: Callable[[int], None] | None = None
        self._unread = bytearray()
        self._modules: dict[str, Any] = {}
        self._tracer: AllocationTracer | None = None

    def read(self) -> None:
        """Queue the lines that have arrived, or block until some do."""
        self._unread += (chunk := os.read(self.incoming, READ_BYTES))
        self.is_closed = not chunk
        if b'\n' in chunk:
            *lines, self._unread[:] = bytes(self._unread).split(b'\n')
            for line in lines:
                if line[:1].isalpha():
                    self._handle_command(line)
                else:
                    self.waiting.put(line)

    def _handle_command(self, line: bytes) -> None:
        if line == RECALL:
            self.return_waiting()
        elif line.startswith(GROW) and self.on_grow:
            self.on_grow(int(line[len(GROW) :]))
        elif line == TRACE:
            self._report_allocations()
        elif line == STOP_TRACING and self._tracer:
            self._tracer.stop()
            self._tracer = None

    def _report_allocations(self) -> None:
        from .allocations import AllocationTracer  # noqa: PLC0415 - only a worker that grows needs it

        tracer = self._tracer = self._tracer or AllocationTracer()
        overhead_bytes = tracer.overhead_bytes
        lines = [(*line, size) for line, size in tracer.grown_bytes().most_common(TRACED_LINES_MAX)]
        self.send(TRACE, Allocations(lines, overhead_bytes))

    def return_waiting(self) -> None:
        ids = []
        with suppress(queue.Empty):
            while line := self.waiting.get_nowait():
                ids.append(int(line.partition(b'\t')[0]))
            self.waiting.put(None)
        self.send(RETURNED, ids)

    def retire(self) -> None:
        """Ask to be replaced."""
        self.return_waiting()
        self.write(RETIRING)

    def report_imports(self) -> None:
        """Tell the parent which code runs here, so that it notices an edit. A function may import some of it late."""
        if len(sys.modules) != len(self._modules):
            known, self._modules = self._modules, sys.modules.copy()
            if files := user_files(self._modules[name] for name in self._modules.keys() - known.keys()):
                self.send(IMPORTED, files)

    def send(self, kind: bytes, value: object) -> None:
        self.write(b'%s\t%s' % (kind, json.dumps(value).encode()))

    def write(self, line: bytes) -> None:
        line += b'\n'
        with self._writing:
            try:
                while (count := os.write(self._outgoing, line)) < len(line):
                    line = line[count:]
            except OSError:  # The parent is gone.
                os._exit(1)


class Calls:
    """Tracks the items in progress, and reports each of them once: when it is finished, or when it times out."""

    def __init__(self, function: Function, pipes: Pipes, options: Options) -> None:
        self._function, self._pipes, self._options = function, pipes, options
        usual = min(ASYNC_CONCURRENCY if function.is_async else 1, options.max_concurrency or ASYNC_CONCURRENCY)
        self.concurrency = options.concurrency or usual
        self.is_serial = (options.max_concurrency or self.concurrency) == 1
        """The worker never has two items in progress."""
        self.has_setup = function.setup is not None
        self.has_failed_setup = self.is_interrupted = False
        self._in_progress: dict[int, tuple[str, float, Any]] = {}
        """Each item's URL or text, when it began, and the thread or task that runs it."""
        self._signatures: set[object] = set()
        self._pid = os.getpid()

    # Setting up

    def make_resource(self) -> Resource | None:
        if self._function.setup is None:
            return None
        self._pipes.write(SETTING_UP)
        return resource_of(self._function.setup, self._options.params)

    def report_ready(self, concurrency: int) -> None:
        """Tell the parent that `concurrency` items can run at a time."""
        self.concurrency = concurrency
        self._pipes.report_imports()
        self._pipes.send(LOADED, Loaded(concurrency, self._function.takes_context))

    def fail_setup(self, exception: BaseException) -> None:
        is_first, self.has_failed_setup = not self.has_failed_setup, True
        if is_first:
            _print(f'{SETUP_FAILED}\n{_traceback_of(exception)}')

    def fail_growth(self, exception: BaseException) -> None:
        _print(f'ERROR A further thread could not be started or set up.\n{_traceback_of(exception)}')

    def fail_teardown(self, exception: BaseException, reason: str = '') -> None:
        _print(f'ERROR The teardown failed.\n{_traceback_of(exception)}')
        self._pipes.send(TEARDOWN_FAILED, reason or _described(exception).reason)

    def interrupt(self) -> None:
        """Forget the items in progress. Whatever they return or raise now is ignored."""
        self.is_interrupted = True
        self._in_progress.clear()

    # Items

    def begin(self, line: bytes, owner: Any, resource: Any) -> Call:
        """Record that an item begins."""
        number, attempt, text = line.split(b'\t', 2)
        id_, (item, _) = int(number), _DECODER.raw_decode(text.decode(errors='replace').lstrip())
        name = name_in(item, self._options.field)
        self._in_progress[id_] = name, time.monotonic(), owner
        if not self._function.takes_context:
            return id_, name, item, None
        return id_, name, item, Context(item, name, int(attempt), self._options.params, resource)

    def call(self, call: Call) -> Any:
        _, name, item, context = call
        if not name:
            raise ItemError(Error('bad_row', f'the item has no field "{self._options.field}"'))
        if not context and len(item) > 1 and (part := request_part(item)):
            raise ItemError(Error('final', f'it has {part}, which the worker cannot see: {NEEDS_CONTEXT}'))
        return self._function.call(call)

    def finish(self, call: Call, result: Any) -> bool:
        """Report what a call returned. Return False if it had timed out, and raise if a row is not JSON."""
        id_, name, _, context = call
        rows = encode_rows(rows_of(result), name)
        if context:
            rows = context.with_links(rows)
        if os.getpid() != self._pid:
            _end_forked_helper(None)
        self._pipes.report_imports()
        if is_in_time := self._in_progress.pop(id_, None) is not None:
            self._pipes.write(b'%d\t%d\t%s' % (id_, len(rows), ROW_SEPARATOR.join(rows)))
        return is_in_time

    def fail(self, call: Call, exception: BaseException) -> bool:
        """Report what a call raised. Return False if it had timed out."""
        if os.getpid() != self._pid:
            _end_forked_helper(exception)
        id_, name, _, context = call
        if not self._in_progress.pop(id_, None):
            return False
        error, is_trial = _described(exception), self._options.is_trial
        if context and has_died(context.resource):
            self._pipes.retire()
        elif error.is_throttled:
            self._pipes.return_waiting()  # The waiting items may be of the same host.
        is_new = not error.is_throttled and error.signature not in self._signatures
        if (is_new or is_trial) and not isinstance(exception, ItemError):
            self._signatures.add(error.signature)
            error = error._replace(traceback=_traceback_of(exception)[0 if is_trial else -TRACEBACK_CHARS_MAX :])
        self._report(id_, name, error)
        return True

    def time_out(self, where: Callable[[Any], tuple[str, int]]) -> list[Any]:
        """Report the items that have timed out, and return their owners. `where` gives an owner's file and line."""
        self._pipes.write(b'')  # The heartbeat.
        timeout_secs, owners = self._options.timeout_secs, []
        cutoff = time.monotonic() - timeout_secs - self._function.grace_secs
        for id_, (name, began_at, owner) in self._in_progress.copy().items():
            if began_at < cutoff and self._in_progress.pop(id_, None) is not None:
                file, line = where(owner)
                self._report(id_, name, timeout_error(timeout_secs)._replace(file=file, line=line))
                owners.append(owner)
        return owners

    def _report(self, id_: int, name: str, error: Error) -> None:
        if not self._options.is_trial:
            _print(f'{"INFO" if error.is_throttled else "ERROR"} {name}: {error.reason}\n{error.traceback}')
        self._pipes.write(b'%d\t%s\t' % (id_, json.dumps(error).encode()))


def _print(text: str) -> None:
    with suppress(OSError, ValueError):  # The user's code may have closed it.
        sys.stderr.write(text)


def _described(exception: BaseException) -> Error:
    file, line = user_line(traceback.walk_tb(exception.__traceback__))
    return error_of(exception)._replace(file=file, line=line)


def _traceback_of(exception: BaseException) -> str:
    """Return the traceback from the user's function on."""
    frames = exception.__traceback__
    while frames and frames.tb_next and is_runner_or_standard(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    text = ''.join(traceback.format_exception(type(exception), exception, frames))
    return mask_secrets(text).encode(errors='backslashreplace').decode()


def _end_forked_helper(exception: BaseException | None) -> None:
    """End a process that the user's function has forked, and that has left the function. Only the worker may report."""
    code = exception.code if isinstance(exception, SystemExit) else exception
    if isinstance(code, BaseException):
        sys.stderr.write(_traceback_of(code))
    os._exit(code if isinstance(code, int) else int(code is not None))
