"""Tracks the calls of the user's function in a child process, and reports their results to the supervisor."""

from __future__ import annotations

import json
import os
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from .loading import Function, user_line
from .messages import ROW_SEPARATOR, log_error, name_in, timeout_reason
from .refusals import pause_asked
from .rows import GivenUp, encode_rows, rows_of

WATCH_SECS = 0.1
REASON_CHARS_MAX = 600


class _Call(NamedTuple):
    """An item in progress."""

    name: str
    began_at: float
    owner: Any
    """The thread or task that runs it."""


class CallTracker:
    """Tracks the items in progress, and reports each of them once: when it is finished, or when its time is up."""

    def __init__(self, function: Function, results: int, field: str, timeout_secs: float) -> None:
        self._function, self._field, self._timeout_secs = function, field, timeout_secs
        self._results, self._writing = results, threading.Lock()
        self._calls: dict[int, _Call] = {}
        self._printed_tracebacks: set[tuple[type, str]] = set()

    def begin(self, line: bytes, owner: Any) -> tuple[int, str, Callable[[], Any]]:
        """Record that an item begins. Return its place, its URL or text, and a callable that runs the user's code."""
        place, _, text = line.partition(b'\t')
        item = json.loads(text.decode(errors='replace'))
        name = name_in(item, self._field)
        self._calls[int(place)] = _Call(name, time.monotonic(), owner)
        return (
            int(place),
            name,
            lambda: self._function.call(name, item.get('userData')) if name else _raise_missing_field(self._field),
        )

    def finish(self, place: int, name: str, result: Any) -> bool:
        """Report what a call returned. Return False if its time was up already. It raises if a row is not JSON."""
        rows = encode_rows(rows_of(result), name)
        if is_in_time := self._calls.pop(place, None) is not None:
            self.write(b'%d\t%d\t%s' % (place, len(rows), ROW_SEPARATOR.join(rows)))
        return is_in_time

    def fail(self, place: int, error: BaseException) -> bool:
        """Report what a call raised. Return False if its time was up already."""
        if not (call := self._calls.pop(place, None)):
            return False
        where = user_line(traceback.walk_tb(error.__traceback__))
        reason = str(error) if isinstance(error, GivenUp) else _describe(error)
        if (asked_secs := pause_asked(error)) is not None:
            self.write(b'%d\t%s\t' % (place, json.dumps([asked_secs, _with_location(reason, where)]).encode()))
            return True
        self._give_up(place, call, _with_location(reason, where))
        if not isinstance(error, GivenUp) and (type(error), where) not in self._printed_tracebacks:
            self._printed_tracebacks.add((type(error), where))
            traceback.print_exception(type(error), error, error.__traceback__)
        return True

    def time_out(self, where: Callable[[Any], str]) -> list[Any]:
        """Report the items that have timed out, and return their owners. `where` gives an owner's source line."""
        self.write(b'')  # The heartbeat.
        cutoff = time.monotonic() - self._timeout_secs - self._function.grace_secs
        owners = []
        for place, call in self._calls.copy().items():
            if call.began_at < cutoff and self._calls.pop(place, None) is not None:
                self._give_up(place, call, _with_location(timeout_reason(self._timeout_secs), where(call.owner)))
                owners.append(call.owner)
        return owners

    def write(self, line: bytes) -> None:
        rest = memoryview(line + b'\n')
        with self._writing:
            try:
                while rest:
                    rest = rest[os.write(self._results, rest) :]
            except OSError:  # The supervisor is gone.
                os._exit(1)

    def _give_up(self, place: int, call: _Call, reason: str) -> None:
        log_error(call.name, reason)
        self.write(b'%d\t%s\t' % (place, json.dumps(reason).encode()))


def _with_location(reason: str, where: str) -> str:
    reason = ' '.join(reason.split())[:REASON_CHARS_MAX]
    return f'{reason} ({where})' if where else reason


def _raise_missing_field(field: str) -> None:
    raise GivenUp(f'the item has no field "{field}"')


def _describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:  # noqa: BLE001 - the user's own __str__
        text = ''
    return f'{type(error).__name__}: {text}' if text else type(error).__name__
