"""Loads the user's function. Run by itself, this module only checks that the function loads."""

from __future__ import annotations

import functools
import inspect
import json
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
from typing import Any, NamedTuple, Optional

from .context import Context
from .schema import LOADING_VARIABLE, Task
from .secrets import mask_secrets

_STANDARD_LIBRARY = sysconfig.get_path('stdlib') + os.sep
_RUNNER = str(Path(__file__).parent) + os.sep


class Interrupted(SystemExit):
    """The worker has been told to exit now."""


def raise_interrupted(*_: object) -> None:
    """The handler of the `INTERRUPT` signal while there is nothing to clean up."""
    raise Interrupted


Call = tuple[int, str, dict[str, Any], Optional[Context]]
"""An item's id, its URL or text, all its fields, and its context if the function takes one."""


class Function(NamedTuple):
    """What is called for each item."""

    call: Callable[[Call], Any]
    is_async: bool = False
    grace_secs: float = 0
    """The extra time after the timeout, for a function that enforces the timeout itself."""
    takes_context: bool = False
    setup: Callable[..., Any] | None = None


def main(task: Task, report: str) -> None:
    Path(report).write_text(json.dumps(load(task).takes_context))
    os._exit(0)  # The module may have started threads.


def load(task: Task) -> Function:
    """Return the task's function, or end the process with the traceback of the user's code."""
    os.environ[LOADING_VARIABLE] = '1'
    try:
        objects = _unpickle(task['pickle']) if 'pickle' in task else {}
        function = _find(task['function']) if 'function' in task else objects['function']
        return _adapt(function, _find(task['setup']) if 'setup' in task else objects.get('setup'))
    except BaseException as error:  # A script may call sys.exit when it is imported.
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if not _is_runner_or_importer(each.filename)
        ]
        if isinstance(error, Interrupted):
            own = [each for each in frames if not is_library(each.filename)] or frames
            sys.stderr.write(
                ''.join(['The job did not wait for the import, which had got to:\n', *traceback.format_list(own)])
            )
            raise
        lines = ['Traceback (most recent call last):\n', *traceback.format_list(frames)] if frames else []
        sys.stderr.write(mask_secrets(''.join([*lines, *traceback.format_exception_only(type(error), error)])))
        os._exit(1)
    finally:
        del os.environ[LOADING_VARIABLE]


def is_library(file_name: str) -> bool:
    """Return whether a file is Python's, an installed package's or the runner's."""
    return _is_installed(file_name) or file_name.startswith((_STANDARD_LIBRARY, _RUNNER, '<frozen'))


def is_runner_or_standard(file_name: str) -> bool:
    """Return whether a file is the runner's or the standard library's, whose folder may hold the packages too."""
    return file_name.startswith((_STANDARD_LIBRARY, _RUNNER)) and not _is_installed(file_name.removeprefix(_RUNNER))


def _is_installed(file_name: str) -> bool:
    return any(f'{os.sep}{name}{os.sep}' in file_name for name in ('site-packages', 'dist-packages'))


def user_line(frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int]:
    """Return the file and number of the user's innermost line among frames that are given from the outside in.

    If the user's function is in an installed package, return the line in that function.
    """
    called = [(frame.f_code, line) for frame, line in frames if not is_runner_or_standard(frame.f_code.co_filename)]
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


@functools.cache  # The function and its setup may be in the same file.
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


def _adapt(function: Any, setup: Any) -> Function:
    """Wrap the user's function so that it can be called with an item.

    A parameter named `context` takes the context. Another second one takes the `userData`, unless its default is
    something other than None or a dict.
    """
    for role, value in (('worker', function), ('setup', setup or print)):
        if not callable(value):
            raise TypeError(f'the {role} is a {type(value).__name__}, not a function.')
    kinds = (function, type(function).__call__)
    is_async = any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in kinds)
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in may have none.
        return Function(lambda call: function(call[1]), setup=setup)
    named = [each for each in signature.parameters.values() if each.kind != each.VAR_POSITIONAL]
    takes_context = any(each.name == 'context' and each.kind != each.VAR_KEYWORD for each in named)
    positional = [each for each in named if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if takes_context:
        return Function(_with_context(function, signature, positional), is_async, takes_context=True, setup=setup)
    needs_data, takes_data = _wants_data(positional)
    _check_call(signature, 2 if needs_data else 1, {})

    def call(call: Call) -> Any:
        data = call[2].get('userData')
        return function(call[1], data or {}) if needs_data or (takes_data and data) else function(call[1])

    return Function(call, is_async, setup=setup)


def _with_context(
    function: Any, signature: inspect.Signature, positional: list[inspect.Parameter]
) -> Callable[[Call], Any]:
    """Return the call of a function that has a parameter `context`, at any position."""
    others = [each for each in positional if each.name != 'context']
    count = 2 if any(_wants_data(others)) else min(len(others), 1)
    index = next((at for at, each in enumerate(positional[: count + 1]) if each.name == 'context'), None)
    _check_call(signature, count + (index is not None), {'context': None} if index is None else {})

    def call(call: Call) -> Any:
        _, name, _, context = call
        assert context
        values: list[Any] = [name, context.user_data][:count]
        if index is None:
            return function(*values, context=context)
        values.insert(index, context)
        return function(*values)

    return call


def _wants_data(positional: list[inspect.Parameter]) -> tuple[bool, bool]:
    """Return whether the second parameter needs the `userData`, and whether it takes them."""
    defaults = [each.default for each in positional[1:2]]
    needs_data = any(each is inspect.Parameter.empty for each in defaults)
    return needs_data, needs_data or any(each is None or isinstance(each, dict) for each in defaults)


def _check_call(signature: inspect.Signature, count: int, keywords: dict[str, None]) -> None:
    try:
        signature.bind(*range(count), **keywords)
    except TypeError:
        raise TypeError(
            f'the function must take an item, and may take its userData and a context, but takes {signature}.'
        ) from None
