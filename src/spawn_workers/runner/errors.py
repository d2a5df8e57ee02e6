"""Describes why an attempt failed, as data. An exception or a command's standard error is read once, here."""

from __future__ import annotations

import re
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from .secrets import mask_secrets

THROTTLING_STATUSES = (429, 503)
GONE_STATUSES = (404, 410)
FINAL_STATUSES = (*GONE_STATUSES, 400, 405, 411, 413, 414, 415, 422, 431, 451, 501)
"""Statuses that a retry would get again. 401, 403 and 406 are not among them, since sites block with those."""
MESSAGE_CHARS_MAX = 600
WRAPPERS_MAX = 8
"""How deep an exception is searched for the one that it wraps."""

Kind = Literal[
    'exception',  # The function raised.
    'network',  # A connection failed, or an HTTP client or a browser raised.
    'timeout',
    'exit',  # The command exited with a code other than 0, for another reason.
    'crash',  # The worker's process died.
    'bad_row',  # A row cannot be stored, or says `#error`.
    'final',  # No retry may follow: the worker said so, cannot be given the item, or could double its rows.
    'no_rows',  # Under `requireRows`.
    'missing_fields',  # Under `requiredFields`.
    'host_down',  # The item was never tried, because its host was given up.
    # The others arise only on ranges.
    'gave_up',  # The worker said so, in a row or in its log.
    'broke_off',  # It said so in an error row, in a run that gave rows of the item too.
    'silent',  # The worker gave no row and no error.
    'unreached',  # The same, at the end of a run that may have stopped short.
    'unchecked',  # Its run succeeded, but nothing ties rows to it.
    'cut_off',  # The same, in a run that is known to have left something out.
    'redirected',  # The same, in a run whose rows name other addresses and are too few for all such items.
    'run_failed',
    'no_memory',  # Its run had too little.
    'isolated',  # It failed in a run of its own, or cannot be run again without doubling rows.
]

_HTTP_MODULES = {
    *('socket', 'ssl', 'http', 'urllib', 'urllib3', 'requests', 'httpx', 'httpcore', 'aiohttp', 'curl_cffi', 'impit'),
    *('playwright', 'selenium'),
}
_NETWORK_FAILURE = (
    r'(?:failed|unable) to connect|connection ?(?:refused|reset|error)|timed out|empty reply|unreachable'
    r'|(?:could not|unable to) resolve|name resolution|name or service not known|E(?:CONN[A-Z]+|NOTFOUND|TIMEDOUT)'
)
_EXPLANATION = (
    r'(?!(?i:\w*warning|info|debug|note|hint|usage|location|length))[\w./-]+(?: \[\w+\])?: \S|\S.*\bERROR\b|ERROR\b'
)
"""A line such as `curl: (3) bad range` or `TypeError: …`. What follows it is often a caret, a stack or a version."""
_PHRASES = '|'.join(f'{status.value} {status.phrase}' for status in HTTPStatus if status >= 400)
_ADDRESS = r'https?://[^\s\'"<>]+|(?<![\w.])/[^\s\'")]*'
_STATUS = (
    r'(?:status(?:[ _]?code)?|HTTP(?:/[\d.]+| ?Error)?|response <|\d ERROR(?= \d+:)|too many(?= \d+ error))'
    r'\W{0,3}([45]\d\d)\b'
    rf'|(?<![\w.:/-])(?=(?:{_PHRASES})|\d+,? (?:status|Client Error|Server Error|message=))([45]\d\d)\b'
    r'|(?:^|error\W|…)\W{0,4}([45]\d\d)\W*$'
)


class Error(NamedTuple):
    """Why an attempt failed. Decisions read its fields, and never its message."""

    kind: Kind
    message: str
    type: str = ''
    """The exception's class, or how a process ended."""
    http_status: int | None = None
    retry_after: float | None = None
    """The seconds that the host has asked to wait: 0 if it gave no length, and None if it did not throttle."""
    file: str = ''
    line: int = 0
    """Where in the user's code the error happened, if that is known."""
    traceback: str = ''
    """Sent only with a worker's first error of each signature."""

    @property
    def is_throttled(self) -> bool:
        return self.retry_after is not None

    @property
    def is_final(self) -> bool:
        """Whether no retry can help. Such an error is the item's own, and says nothing against its host."""
        return self.kind == 'final' or (self.http_status in FINAL_STATUSES and not self.is_throttled)

    @property
    def may_be_outage(self) -> bool:
        """Whether a host that is down or blocks us would cause this error, as opposed to a bug in the user's code."""
        return bool(self.http_status) or self.is_throttled or self.kind in ('network', 'timeout', 'missing_fields')

    @property
    def signature(self) -> tuple[str, str, str, int]:
        """The fields that errors from the same mistake have in common."""
        return self.kind, self.type, self.file, self.line

    @property
    def reason(self) -> str:
        """The error in one line, for people."""
        return f'{self.message} ({self.file}, line {self.line})' if self.file else self.message


class ItemError(BaseException):
    """Fails an item with an error that is described already. The user's `except Exception` lets it through."""

    def __init__(self, error: Error) -> None:
        super().__init__(error.message)
        self.error = error


def timeout_error(secs: float, detail: str = '') -> Error:
    return Error('timeout', f'it timed out after {secs:g} s{detail}')


def crash_error(exit_code: int) -> Error:
    how = f'exit code {exit_code}' if exit_code >= 0 else f'signal {-exit_code}, {signal.strsignal(-exit_code)}'
    return Error('crash', f'it ended its process ({how})', how)


def error_of(exception: BaseException) -> Error:
    """Describe what a function raised, without importing any HTTP library."""
    members = exception.args[1] if type(exception).__name__ == 'BaseExceptionGroup' else ()  # Of a task group.
    for each in (exception, *members):
        if isinstance(each, ItemError):
            return each.error._replace(message=_one_line(each.error.message))
    name, text = type(exception).__name__, _text_of(exception)
    text = 'breakpoint() works only under `spawn-workers try`' if name == 'BdbQuit' else text
    status, retry_after = _status_and_pause_in(exception, WRAPPERS_MAX)
    kind: Kind = 'network' if _is_network_error(exception) else 'exception'
    return Error(kind, _one_line(f'{name}: {text}' if text else name), name, status, retry_after)


def command_error(exit_code: int, stderr: str) -> Error:
    """Describe a command that failed, from the end of its standard error."""
    lines = mask_secrets(stderr).replace('\r', '\n').strip().splitlines()[-200:]
    explaining = [line for line in lines if re.match(_EXPLANATION, line)][-1:]
    last_lines = explaining[0][:300] if explaining else ' '.join(lines[-2:])[-300:]
    # In Python's tracebacks, the line of each exception of a chain follows indented ones.
    raised = [line for above, line in zip(lines, lines[1:]) if above[:1] == ' ' and line.lstrip('| ')[:1].isalpha()]
    raised = [line for line in raised if re.match(r'(?: +\| )?[\w.]+: ', line)]
    candidates = explaining + lines[-2:]
    status = next(filter(None, (status_in(line) for line in reversed(candidates) if line[:1] != ' ')), None)
    status = status or next((each for each in map(status_in, raised) if each in THROTTLING_STATUSES), None)
    how = f'exit code {exit_code}'
    message = f'{how}: {last_lines}' if last_lines else how
    kind: Kind = 'network' if re.search(_NETWORK_FAILURE, ' '.join(candidates), re.IGNORECASE) else 'exit'
    return Error(kind, message, how, status, 0 if status in THROTTLING_STATUSES else None)


def status_in(text: str) -> int | None:
    """Return the HTTP status of a failed request, if a line of a log gives one. A number in an address is none."""
    found = re.search(_STATUS, re.sub(_ADDRESS, '~address~', text), re.IGNORECASE)
    return int(found[found.lastindex or 0]) if found else None


def _one_line(text: str) -> str:
    """Mask a message before it is cut, since a part of a secret could not be found afterwards."""
    return ' '.join(mask_secrets(text).split())[:MESSAGE_CHARS_MAX].encode(errors='backslashreplace').decode()


def _text_of(exception: BaseException) -> str:
    try:
        return str(exception)
    except Exception:  # noqa: BLE001 - the user's own __str__
        return ''


def _is_network_error(exception: BaseException | None) -> bool:
    for _ in range(WRAPPERS_MAX):
        modules = {each.__module__.partition('.')[0] for each in type(exception).__mro__}
        if isinstance(exception, (ConnectionError, TimeoutError)) or modules & _HTTP_MODULES:
            return True
        exception = exception and (exception.__cause__ or exception.__context__)
    return False


def _status_and_pause_in(exception: BaseException, depth: int) -> tuple[int | None, float | None]:
    """Return the HTTP status and the pause in an exception, or in those that it wraps."""
    if (own := _own_status_and_pause(exception)) != (None, None) or not depth:
        return own
    replies = {_status_and_pause_in(each, depth - 1) for each in set(_wrapped_by(exception))}
    if (handled := exception.__context__) and handled is not exception.__cause__:
        # An exception that was only being handled may be unrelated, so it makes an item final only if it is quoted.
        reply = _status_and_pause_in(handled, depth - 1)
        if reply[1] is not None or (_text_of(handled) or '\0') in _text_of(exception):
            replies.add(reply)
    if throttled := [reply for reply in replies if reply[1] is not None]:
        return max(throttled, key=lambda reply: reply[1] or 0)
    return replies.pop() if len(replies) == 1 else (None, None)


def _wrapped_by(exception: BaseException) -> Iterator[BaseException]:
    with suppress(Exception):  # An attribute may be a property that raises.
        inner = [exception.__cause__, getattr(exception, 'reason', None), *exception.args]
        inner += getattr(exception, 'exceptions', ())
        yield from (each for each in inner if isinstance(each, BaseException))


def _own_status_and_pause(exception: BaseException) -> tuple[int | None, float | None]:
    status, header = None, None
    with suppress(Exception):
        for reply in () if isinstance(exception, SystemExit) else (getattr(exception, 'response', None), exception):
            values = (getattr(reply, name, None) for name in ('status_code', 'status', 'code'))
            if status := next((int(each) for each in values if isinstance(each, int) and 400 <= each < 600), None):
                headers = getattr(reply, 'headers', None) or {}
                header = headers.get('Retry-After') or headers.get('retry-after')
                break
        if type(exception).__name__ == 'ResponseError':  # urllib3 keeps the status only in this text.
            status = status or status_in(_text_of(exception))
        if (retry_after := getattr(exception, 'retry_after', None)) is not None:
            return status, secs_in(retry_after)
    return status, secs_in(header) if status in THROTTLING_STATUSES else None


def secs_in(value: Any) -> float:
    """Read seconds or a date, as a value or as the text of a header. Anything else is 0."""
    from email.utils import parsedate_to_datetime  # noqa: PLC0415 - slow to import, and rarely needed

    with suppress(ValueError, TypeError):
        return max(0, min(value.total_seconds() if isinstance(value, timedelta) else float(value), 1e9))
    with suppress(ValueError, TypeError):
        moment = value if isinstance(value, datetime) else parsedate_to_datetime(value)
        is_utc = moment.tzinfo is None and not isinstance(value, datetime)
        return max(0, (moment.replace(tzinfo=timezone.utc) if is_utc else moment).timestamp() - time.time())
    return 0
