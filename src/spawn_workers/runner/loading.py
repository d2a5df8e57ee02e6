"""Loads the user's function. Run by itself, it only checks that this works."""

from __future__ import annotations

import functools
import inspect
import os
import pickle
import sys
import sysconfig
import traceback
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module, util
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from .schema import LOADING_VARIABLE, Task

_STANDARD_LIBRARY = sysconfig.get_path('stdlib') + os.sep
_RUNNER = str(Path(__file__).parent) + os.sep


class Interrupted(SystemExit):
    """The worker has been told to exit now."""


class Function(NamedTuple):
    """What is called for each item."""

    call: Callable[[str, Any], Any]
    """Takes the item's URL or text, and its `userData` or None."""
    is_async: bool = False
    grace_secs: float = 0
    """The extra time after the timeout, for a function that enforces the timeout itself."""


def main(task: Task) -> None:
    load(task)
    os._exit(0)  # The module may have started threads.


def load(task: Task) -> Function:
    """Return the task's function, or end the process with the traceback of the user's code."""
    os.environ[LOADING_VARIABLE] = '1'
    try:
        return _adapt(_unpickle(task['pickle']) if 'pickle' in task else _find(task['function']))
    except BaseException as error:  # A script may call sys.exit when it is imported.
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if not _is_runner_or_importer(each.filename)
        ]
        lines = ['Traceback (most recent call last):\n', *traceback.format_list(frames)] if frames else []
        sys.stderr.write(''.join([*lines, *traceback.format_exception_only(type(error), error)]))
        if isinstance(error, Interrupted):
            raise
        os._exit(1)
    finally:
        del os.environ[LOADING_VARIABLE]


def is_library(file_name: str) -> bool:
    """Return whether a file is Python's, an installed package's or the runner's."""
    is_installed = any(f'{os.sep}{name}{os.sep}' in file_name for name in ('site-packages', 'dist-packages'))
    return is_installed or file_name.startswith((_STANDARD_LIBRARY, _RUNNER, '<frozen'))


def user_line(frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int]:
    """Return the file and number of the user's innermost line among frames that are given from the outside in.

    If the user's function is in an installed package, return the line in that function.
    """
    called = [
        (frame.f_code, line)
        for frame, line in frames
        if not frame.f_code.co_filename.startswith((_STANDARD_LIBRARY, _RUNNER))
    ]
    if not (own := [each for each in called if not is_library(each[0].co_filename)] or called[:1]):
        return '', 0
    code, line = own[-1]
    has_file = not code.co_filename.startswith('<')  # A function that was pickled has none.
    return Path(code.co_filename).name if has_file else code.co_name, line


def user_files(modules: Iterable[object]) -> dict[str, int]:
    """Return a checksum of each of these modules that is the user's own, by its path."""
    checksums = {}
    for module in modules:
        with suppress(Exception):  # A module may have no file, or be any object.
            if (path := vars(module)['__file__']).endswith('.py') and not is_library(path):
                checksums[path] = zlib.crc32(Path(path).read_bytes())
    return checksums


def _is_runner_or_importer(file_name: str) -> bool:
    return file_name.startswith((_RUNNER, '<frozen', f'{_STANDARD_LIBRARY}importlib'))


def _unpickle(path: str) -> Any:
    with Path(path).open('rb') as file:
        sys.path[:] = pickle.load(file)  # noqa: S301 - the job wrote it
        return pickle.load(file)  # noqa: S301


def _find(reference: str) -> Any:
    source, _, name = reference.rpartition(':')
    sys.argv[:] = [source]
    sys.path.insert(0, str(Path.cwd()))
    module = _import_file(Path(source).expanduser().resolve()) if source.endswith('.py') else import_module(source)
    try:
        return functools.reduce(getattr, name.split('.'), module)
    except AttributeError:
        own = [key for key, value in vars(module).items() if getattr(value, '__module__', None) == module.__name__]
        raise LookupError(f'{source} has no "{name}". It defines: {", ".join(own) or "no function"}.') from None


def _import_file(path: Path) -> ModuleType:
    """Import a file as Python would: in its package if it has one, with its neighbours on the search path."""
    root = next(folder for folder in path.parents if not (folder / '__init__.py').exists())
    sys.path.insert(0, str(root))
    if root != path.parent:
        sys.path.append(str(path.parent))
        return import_module('.'.join(path.relative_to(root).with_suffix('').parts))
    spec = util.spec_from_file_location(path.stem, path)
    assert spec
    assert spec.loader
    module = sys.modules[path.stem] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _adapt(function: Any) -> Function:
    """Wrap the user's function so that it can be called with an item and its `userData`.

    A second parameter takes the `userData`, unless its default is something other than None or a dict.
    """
    if not callable(function):
        raise TypeError(f'the worker is a {type(function).__name__}, and no function.')
    kinds = (function, type(function).__call__)
    is_async = any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in kinds)
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in may have none.
        return Function(lambda name, _: function(name))
    second = [each for each in signature.parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD][1:2]
    needs_data = any(each.default is each.empty for each in second)
    takes_data = needs_data or any(each.default is None or isinstance(each.default, dict) for each in second)
    try:
        signature.bind(*range(2 if needs_data else 1))
    except TypeError:
        raise TypeError(f'the function must take an item, and may take its userData, but takes {signature}.') from None

    def call(name: str, data: Any) -> Any:
        return function(name, data or {}) if needs_data or (takes_data and data) else function(name)

    return Function(call, is_async)
