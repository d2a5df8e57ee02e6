"""The `spawn-workers` command. A function's first worker is started before the slow imports, to load meanwhile."""

import gc
import sys
from contextlib import ExitStack, closing, suppress
from itertools import pairwise
from pathlib import Path

from ..errors import JobError
from ..machine.programs import FUNCTION_REFERENCE, users_python
from ..pool.launch import Launch
from ..runner.schema import Task

GC_OBJECTS = 100_000
"""How many new objects start a garbage collection. Imports and pages of rows make many objects, and few cycles."""


def main() -> None:
    gc.set_threshold(GC_OBJECTS)
    with ExitStack() as stack:
        if head_start := _head_start(sys.argv[1:]):
            stack.enter_context(closing(head_start))
        from .commands import run_action  # noqa: PLC0415

        status = run_action(head_start)
    gc.freeze()  # The last collection would take longer than a small job's work.
    sys.exit(status)


def _head_start(words: list[str]) -> Launch | None:
    """Start a worker if the flags name exactly one function. The job adopts it, or ends it if it needs another."""
    names = [value for flag, value in pairwise(words) if flag == '--worker']
    setups = [value for flag, value in pairwise(words) if flag == '--setup']
    if words[:1] != ['run'] or len(names) != 1 or not {'-h', '--help', '--help-all', '--dry-run'}.isdisjoint(words):
        return None
    with suppress(JobError, OSError):  # The job meets the same error later, and reports it.
        if FUNCTION_REFERENCE.fullmatch(names[0]):
            task = Task(function=names[0], setup=setups[-1]) if setups else Task(function=names[0])
            launch = Launch(users_python(Path.cwd()), task, Path.cwd())
            launch.start_early()
            return launch
    return None
