"""Run a big scraping job on parallel workers, on this machine or on Apify.

`run`, `run_async` and `stream` start a job. `spawn_workers.worker` has helpers for workers, and loads none of the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import JobError

if TYPE_CHECKING:
    from .python_api import run, run_async, stream
    from .results.result import Result
    from .runner.context import Context

__version__ = '0.2.0'
__all__ = ['Context', 'JobError', 'Result', 'run', 'run_async', 'stream']


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module('.runner.context' if name == 'Context' else '.python_api', __name__), name)
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')


def __dir__() -> list[str]:
    return __all__
