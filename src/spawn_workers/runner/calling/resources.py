"""Runs the user's setup, and later its teardown."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple


class Resource(NamedTuple):
    """How to open and close what a setup has made. Both results may have to be awaited."""

    open: Callable[[], Any]
    close: Callable[[], Any]


def resource_of(setup: Callable[..., Any], params: dict[str, Any]) -> Resource:
    """Call a setup: a generator, or a function that returns a context manager or a value. Any may be async.

    The teardown is never given an exception, so the code after a `yield` runs without a `finally`.
    """
    made = setup(params=dict(params)) if _takes_params(setup) else setup()
    if inspect.isgenerator(made):
        return Resource(partial(_first, made), partial(next, made, None))
    if inspect.isasyncgen(made):
        return Resource(made.__anext__, partial(_exhaust, made))
    if hasattr(made, '__aenter__'):
        return Resource(made.__aenter__, partial(made.__aexit__, None, None, None))
    if hasattr(made, '__enter__'):
        return Resource(made.__enter__, partial(made.__exit__, None, None, None))
    return Resource(lambda: made, lambda: None)


def has_died(value: Any) -> bool:
    """Return whether a resource says that it is closed, as browsers, HTTP clients and database connections do."""
    for name, when_dead in (('is_connected', False), ('is_closed', True), ('closed', True)):
        with suppress(Exception):
            state = getattr(value, name)
            if not inspect.iscoroutinefunction(state) and (state() if callable(state) else state) is when_dead:
                return True
    return False


def _takes_params(setup: Callable[..., Any]) -> bool:
    return inspect.isfunction(inspect.unwrap(setup)) and 'params' in inspect.signature(setup).parameters


def _first(generator: Any) -> Any:
    for value in generator:
        return value
    raise RuntimeError('the setup ended without a yield')


async def _exhaust(generator: Any) -> None:
    async for _ in generator:
        break


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
