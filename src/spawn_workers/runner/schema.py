"""The task that the runner is started with, and the names and defaults that it shares with the job."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

ITEM_TIMEOUT_SECS = 300
ASYNC_CONCURRENCY = 20
SETUP_FAILED = 'The setup failed.'
MARK_FIELD = 'spawnWorkersRunner'
"""A job recognises a made Actor by this field in a worker's input schema. Its default is the receipts' version."""
RUN_ID_VARIABLE = 'SPAWN_WORKERS_RUN_ID'
"""On the user's machine, a run's processes can be found by this variable after their parent has died."""
LOADING_VARIABLE = 'SPAWN_WORKERS_LOADING'
"""This variable is set while the user's module is imported, which must not start a job of its own."""


class Task(TypedDict, total=False):
    """What the runner calls for each item: a function, by name or in `pickle`, or the command in `each`."""

    function: str
    """`file.py:name` or `package.module:name`."""
    setup: str
    """The setup, named in the same way."""
    pickle: str
    """A file with two pickles: a module search path, and a dict with the objects `function` and `setup`."""
    each: str
    """A shell command."""


class Options(NamedTuple):
    """What a worker is told once it has been started."""

    concurrency: int | None
    timeout_secs: float
    field: str
    """The field of an item that has its URL or text."""
    params: dict[str, Any]
    max_concurrency: int | None = None
    """Set if the parent may ask for more items at a time later."""
    is_trial: bool = False
    """Under `try`: every error comes with its whole traceback, and none is printed."""


class Loaded(NamedTuple):
    """What a worker says once it can take items."""

    concurrency: int
    takes_context: bool = False


class Allocations(NamedTuple):
    """A snapshot of a worker's heap."""

    lines: list[tuple[str, int, int]]
    """The files and lines that hold the most bytes since the trace began, with those bytes."""
    overhead_bytes: int
    """The memory that the trace itself takes."""


def command(python: str, module: str, task: Task) -> list[str]:
    """Return the command that starts one of the runner's modules."""
    return [python, str(Path(__file__).parent), module, json.dumps(task)]
