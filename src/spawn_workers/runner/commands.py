"""Runs a shell command for one item."""

from __future__ import annotations

import base64
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from typing import Any

from .errors import Error, ItemError, command_error, timeout_error
from .lifeline import Lifeline
from .loading import Call
from .messages import NUMBER_FIELD
from .shell import has_arithmetic, item_script, may_read_item_as_option, shell

DRAIN_SECS = 0.25
"""Once a command has exited, its child processes get between this and twice as long to finish their output."""
AS_OPTION = 'it begins with "-", so the command would read it as an option: put -- in front of {}, or write --name={}'
_CODE_IN_SUBSCRIPT = re.compile(r'\[.*(?:\$[({]|`)', re.DOTALL)
_SPACE = re.compile(r'\s*')


class Command:
    """A command, whose output is the item's rows."""

    def __init__(self, command: str, timeout_secs: float) -> None:
        self._arguments, self._timeout_secs = [*shell(), '-c', item_script(command), 'sh'], timeout_secs
        self._may_read_option, self._has_arithmetic = may_read_item_as_option(command), has_arithmetic(command)

    def run(self, call: Call) -> list[Any]:
        id_, name, item, _ = call
        if self._may_read_option and name.startswith('-'):
            raise ItemError(Error('final', AS_OPTION))
        if self._has_arithmetic and _CODE_IN_SUBSCRIPT.search(name):
            raise ItemError(Error('final', "the shell's arithmetic could run a part of it as code"))
        exit_code, output, printed = self._execute(name, str(item.get(NUMBER_FIELD, id_ + 1)))
        if errors := printed.decode(errors='replace'):
            sys.stderr.write(f'{errors.rstrip()}\n')
        if exit_code:
            raise ItemError(command_error(exit_code, errors))
        try:
            text = output.decode()
        except UnicodeDecodeError:
            return [{'stdoutBase64': base64.b64encode(output).decode()}]
        rows = _objects_in(text)
        return [{'stdout': text}] if rows is None else rows

    def _execute(self, item: str, number: str) -> tuple[int, bytes, bytes]:
        arguments, pipe = [*self._arguments, item, number], subprocess.PIPE
        with (
            closing(Lifeline()) as lifeline,
            subprocess.Popen(  # noqa: S603
                arguments, stdout=pipe, stderr=pipe, start_new_session=True, pass_fds=[lifeline.descriptor]
            ) as process,
        ):
            lifeline.attach(process.pid)
            try:
                output, errors = self._read(process)
            except BaseException:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        return process.returncode, output, errors

    def _read(self, process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
        """Return a command's output once it has exited, even if a helper of its own holds that open."""
        deadline, has_exited = time.monotonic() + self._timeout_secs, False
        while has_exited or time.monotonic() < deadline:
            try:
                return process.communicate(timeout=DRAIN_SECS)
            except subprocess.TimeoutExpired as expired:  # noqa: PERF203
                if has_exited:
                    return expired.output or b'', expired.stderr or b''
                has_exited = process.poll() is not None
        raise ItemError(timeout_error(self._timeout_secs))


def _objects_in(output: str) -> list[Any] | None:
    """Return the JSON objects in an output, alone or in arrays. Return None if it has anything else, or is empty."""
    values, position, decoder, text = [], 0, json.JSONDecoder(), output.strip()
    try:
        while position < len(text):
            value, end = decoder.raw_decode(text, position)
            values += value if isinstance(value, list) else [value]
            space = _SPACE.match(text, end)
            position = space.end() if space else end
    except (ValueError, RecursionError):
        return None
    return values if text and all(isinstance(value, dict) for value in values) else None
