"""Runs a shell command for one item."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import closing, suppress
from typing import Any

from .errors import ItemError, command_error, timeout_error
from .lifeline import Lifeline

_VARIABLE = '${spawn_workers_item}'
_IN_QUOTES = {'': f'"{_VARIABLE}"', '"': _VARIABLE, "'": f'\'"{_VARIABLE}"\''}
_CLOSERS = {'$(': ')', '(': ')'}
_SPACE = re.compile(r'\s*')


def shell_script(command: str) -> str:
    """Return a script in which each `{}` is the text of the first argument. With no `{}`, that comes last.

    The item is never part of the script, so nothing in it can be taken for code.
    """
    parts = []
    opened = ['']  # The quotes and brackets that are open, innermost last.
    tokens = iter(re.findall(r'\{\}|\$\(|.', command, re.DOTALL))
    for token in tokens:
        inside = opened[-1]
        parts.append(_IN_QUOTES.get(inside, _IN_QUOTES['']) if token == '{}' else token)  # noqa: S105
        if inside == "'":
            if token == inside:
                opened.pop()
        elif token == '\\':  # noqa: S105
            parts.append(next(tokens, ''))
        elif token == _CLOSERS.get(inside, inside):
            opened.pop()
        elif token in ('$(', '`') or (inside != '"' and token in ('"', "'", '(')):
            opened.append(token)
    script = ''.join(parts)
    script = script if _VARIABLE in script else f'{script.rstrip()} {_IN_QUOTES[""]}'
    return f'spawn_workers_item=$1; shift; {script}'


class Command:
    """A command, whose output is the item's rows."""

    def __init__(self, command: str, timeout_secs: float) -> None:
        self._script, self._timeout_secs = shell_script(command), timeout_secs

    def run(self, item: str, _data: Any) -> list[Any]:
        exit_code, output, errors = self._execute(item)
        if errors:
            sys.stderr.write(f'{errors.rstrip()}\n')
        if exit_code:
            raise ItemError(command_error(exit_code, errors))
        rows = _objects_in(output)
        return [{'stdout': output}] if rows is None else rows

    def _execute(self, item: str) -> tuple[int, str, str]:
        arguments, pipe = ['/bin/sh', '-c', self._script, 'sh', item], subprocess.PIPE
        with (
            closing(Lifeline()) as lifeline,
            subprocess.Popen(  # noqa: S603
                arguments, stdout=pipe, stderr=pipe, start_new_session=True, pass_fds=[lifeline.descriptor]
            ) as process,
        ):
            lifeline.attach(process.pid)
            try:
                output, errors = process.communicate(timeout=self._timeout_secs)
            except BaseException as error:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                if isinstance(error, subprocess.TimeoutExpired):
                    raise ItemError(timeout_error(self._timeout_secs)) from None
                raise
        return process.returncode, output.decode(errors='replace'), errors.decode(errors='replace')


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
