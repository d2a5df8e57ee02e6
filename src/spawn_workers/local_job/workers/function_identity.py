"""Tells one function object from another: by the values that it carries, and by its code."""

import functools
import hashlib
import inspect
import os
import re
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from uuid import UUID

from ...runner.calling.values import plainer
from ...runner.loading import is_library


def plain_values(value: Any, seen: dict[int, object]) -> Iterator[object]:
    """Yield the numbers and texts that a function carries with it: in its closure, its globals or its object."""
    if isinstance(value, str | int | float | date | Decimal | PurePath):
        yield value
    elif isinstance(value, bytes | Enum | timedelta | time | range | re.Pattern | Fraction | UUID):
        yield value.pattern if isinstance(value, re.Pattern) else repr(value)
    elif isinstance(value, set | frozenset):
        yield sorted(ascii([*plain_values(each, {})]) for each in value)
    elif id(value) not in seen:
        seen[id(value)] = value  # It must stay alive, or another object could get its id.
        for part in _parts(value):
            yield from plain_values(part, seen)


def _parts(value: Any) -> Iterable[Any]:  # noqa: PLR0911
    match value := value.__wrapped__ if hasattr(type(value), 'cache_info') else value:
        case Mapping() if value is not os.environ:
            return [*value, *value.values()]
        case list() | tuple() | deque():
            return value
        case functools.partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case FunctionType() if _is_pickled_by_value(value):
            used = inspect.getclosurevars(value).nonlocals.values()
            names = sorted(_names_in(value.__code__) & value.__globals__.keys())
            return *used, *map(value.__globals__.get, names), value.__defaults__, value.__kwdefaults__
        case type() if _is_pickled_by_value(value):
            return [
                getattr(each, '__func__', each)
                for name, each in vars(value).items()
                if name[:2] != '__' or callable(each)
            ]
        case type() | FunctionType() | ModuleType():
            return ()
    if _is_pickled_by_value(kind := type(value)) or isinstance(value, SimpleNamespace | Namespace):
        return [
            *getattr(value, '__dict__', {}).values(),
            *(getattr(value, name, None) for name in getattr(kind, '__slots__', ())),
            kind,
        ]
    return [] if value is None or isinstance(value, Iterator) else [plainer(value, _own_state)]


def _is_pickled_by_value(code: FunctionType | type) -> bool:
    """Return whether a function or a class is pickled with what it uses, and not by its name."""
    return code.__module__ == '__main__' or '<locals>' in code.__qualname__


def _own_state(value: object) -> object:
    """Return the attributes of an object of the user's own class. A library's, such as a logger's, come and go."""
    file = getattr(sys.modules.get(type(value).__module__), '__file__', None)
    return getattr(value, '__dict__', None) if file and not is_library(file) else None


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def code_digest(code: CodeType | None) -> str:
    if not code:
        return ''
    constants = [
        code_digest(each) if isinstance(each, CodeType) else each
        for each in code.co_consts
        if not isinstance(each, frozenset)
    ]
    return hashlib.sha256(repr((code.co_code, code.co_names, constants)).encode(errors='replace')).hexdigest()
