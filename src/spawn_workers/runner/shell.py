"""Turns a user's command into a script: under `pipefail`, and with an item that stays text."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from typing import NamedTuple

ITEM, NUMBER = '{}', '{#}'
_VARIABLES = {ITEM: '${spawn_workers_item}', NUMBER: '${spawn_workers_number}'}
_IN_QUOTES = {'"': '{}', "'": '\'"{}"\''}
_CLOSERS = {'$(': ')', '(': ')'}
_TOKEN = re.compile(r'\$\{#\}|\{#?\}|\$\(|&&|\|\||.', re.DOTALL)
_SEPARATORS = ('&&', '||', ';', '\n')
_EARLY_READER = re.compile(r'\s*(?:\S*/)?(?:head|[ef]?grep|rg|sed|[gm]?awk|dd)\b')
_BACKGROUND = re.compile(r'(?<![<>|])&(?!>)')
_COMMAND_START = re.compile(r'(?:^|[;&|({`\n]|\b(?:if|elif|then|else|while|until|do))\s*\Z')
_PRELUDE = 'set -o pipefail; spawn_workers_cut_off() { set -- $?; [ $1 = 141 ] || return $1; }; '


class Token(NamedTuple):
    """A placeholder, an operator or one character of a command."""

    text: str
    at: int
    opened: tuple[str, ...]
    """The quotes and brackets around the token, innermost last."""

    @property
    def is_quoted(self) -> bool:
        return self.opened[-1] in _IN_QUOTES


def shell() -> list[str]:
    """Return the program that runs scripts: bash if there is one, since Debian's `sh` lacks `pipefail`."""
    return [bash, '--norc'] if (bash := shutil.which('bash') or shutil.which('/bin/bash')) else ['/bin/sh']


def tokens(command: str) -> Iterator[Token]:
    opened: tuple[str, ...] = ('',)
    matches = _TOKEN.finditer(command)
    for match in matches:
        text, inside = match[0], opened[-1]
        if text == '\\' and inside != "'":
            text += next(matches, [''])[0]
        yield Token(text, match.start(), opened)
        if text == _CLOSERS.get(inside, inside):
            opened = opened[:-1]
        elif inside != "'" and (text in ('$(', '`') or (inside != '"' and text in ('"', "'", '('))):
            opened += (text,)


def with_item(command: str) -> str:
    """Return a command with `{}` as its last word, unless it has a placeholder."""
    has_one = any(token.text in _VARIABLES for token in tokens(command))
    return command if has_one else f'{command.rstrip()} {ITEM}'


def item_script(command: str) -> str:
    """Return a script whose arguments are an item and its number. Neither is part of it, so neither can be code."""
    parts = (
        _IN_QUOTES.get(opened[-1], '"{}"').format(_VARIABLES[text]) if text in _VARIABLES else text
        for text, _, opened in tokens(with_item(command))
    )
    return f'spawn_workers_item=$1; spawn_workers_number=$2; shift 2; {script("".join(parts))}'


def script(command: str) -> str:
    """Return a script in which a pipe fails if any of its programs does, unless its reader has cut that one off.

    A writer that is cut off exits in its own way: curl with 23, Python with 1. So a `cat` goes in front of a reader
    that may stop early. If that happens, `cat` dies of SIGPIPE, and its 141 becomes the pipe's code and is forgiven.
    """
    if re.search(r'(?<!<)<<(?!<)', command):  # The text of a here-document must not be touched.
        return _PRELUDE + command
    parts, pipes = list[str](), set[tuple[str, ...]]()
    negations: dict[tuple[str, ...], int] = {}

    def end_pipe(opened: tuple[str, ...]) -> None:
        negation = negations.pop(opened, None)
        if opened in pipes:
            pipes.remove(opened)
            parts.append(' || spawn_workers_cut_off ' if negation is None else ' || spawn_workers_cut_off; } ')
            if negation is not None:
                parts[negation] = '! {'

    for token in tokens(command):
        text, at, opened = token
        if text in _SEPARATORS or text == _CLOSERS.get(opened[-1], opened[-1]) or _BACKGROUND.match(command, at):
            if not command[:at].rstrip().endswith('|'):  # A pipe may continue in the next line.
                end_pipe(opened)
        elif text == '|' and not token.is_quoted and _EARLY_READER.match(command, at + 1):
            pipes.add(opened)
            parts.append('| cat ')
        elif text == '!' and command[at + 1 : at + 2] == ' ' and _COMMAND_START.search(command, 0, at):
            negations[opened] = len(parts)
        parts.append(text)
    end_pipe(('',))
    return _PRELUDE + ''.join(parts)


def may_read_item_as_option(command: str) -> bool:
    """Return whether an item begins a word that a program gets, with no `--` before it."""
    words = ''
    for token in tokens(with_item(command)):
        if token.text == ITEM and re.search(r'[^<>\s]\s+["\']*$', words) and ' -- ' not in words:
            return True
        is_new_command = token.text in (*_SEPARATORS, '|') and not token.is_quoted
        words = '' if is_new_command or token.text == '$(' else words + _mask_quoted_space(token)
    return False


def has_arithmetic(command: str) -> bool:
    """Return whether a command has arithmetic, in which bash runs the code in a value such as `a[$(code)]`."""
    return bool(re.search(r'\(\(|\$\[|\b(?:let|declare|typeset)\s|\[\[|\$\{\w+(?:\[|:[^-=?+])', command))


def _mask_quoted_space(token: Token) -> str:
    """Return a token's text, with `_` for a space in quotes, which begins no word."""
    return '_' if token.is_quoted and token.text.isspace() else token.text
