"""Runs a job from a script or a notebook."""

import asyncio
import difflib
import logging
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from .errors import JobError
from .local_job.arguments import STANDARD_OUTPUT, JobArguments
from .local_job.flags import KEYWORDS, as_keyword
from .local_job.lists import first_items, list_reader
from .local_job.on_apify.references import by_name
from .local_job.python_values import as_params, items_of
from .local_job.run import run_from_this_machine
from .local_job.views.notebook import view_for_caller
from .results.formats.json_rows import parse_row
from .results.result import Result
from .results.table import GivenTable
from .runner.schema import LOADING_VARIABLE
from .settings import Settings
from .waiting import DaemonThreads
from .wording.setting_names import name_settings_with

logger = logging.getLogger(__name__)

AnyPath = str | os.PathLike[str]
Worker = Callable[..., Any] | AnyPath
Urls = AnyPath | Iterable[Any]

_OWN_KEYWORDS = ('params', 'limit', 'verbose', 'fresh', 'on_apify', 'env', 'include')


def run(  # noqa: PLR0913
    *,
    worker: Worker | None = None,
    command: str | None = None,
    each: str | None = None,
    urls: Urls | None = None,
    out: AnyPath | None = None,
    storage: AnyPath = 'storage',
    **inputs: Any,
) -> Result:
    """Run a job, and return its result once it has ended, whether it succeeded or not.

    `KeyboardInterrupt` stops the job gracefully first. The same call then resumes it.

    Args:
        worker: A function that takes an item, or an Actor's folder, which run on this machine. An Actor's name runs
            on Apify.
        command: In place of `worker`, a command that reads items from standard input and prints JSON Lines.
        each: In place of `worker`, a command that is run once for each item, which takes the place of `{}`.
        urls: The items themselves, a table or column of pandas or Polars, or the path or link of a list.
        out: A `.jsonl`, `.json`, `.csv`, `.xlsx` or `.parquet` file for the rows.
        storage: Where jobs are kept.
        **inputs: Any input of the Actor in snake_case, such as `max_retries`, with the command line's defaults.
            `workers`, `params`, `limit`, `verbose`, `fresh`, `on_apify`, `env` and `include` are as their flags, and
            `setup` may be a function.

    Raises:
        JobError: The job was refused, or the disk is full.

    """
    job = _JobThread(*_arguments(worker, command, each, urls, out, storage, inputs))
    try:
        job.start()
        return job.ended.result()
    finally:
        job.stop()
        wait([job.ended])


async def run_async(  # noqa: PLR0913
    *,
    worker: Worker | None = None,
    command: str | None = None,
    each: str | None = None,
    urls: Urls | None = None,
    out: AnyPath | None = None,
    storage: AnyPath = 'storage',
    **inputs: Any,
) -> Result:
    """Do what `run` does, without blocking the event loop. Cancelling it stops the job gracefully first."""
    job = _JobThread(*_arguments(worker, command, each, urls, out, storage, inputs))
    job.start()
    ended = asyncio.wrap_future(job.ended)
    try:
        return await asyncio.shield(ended)
    finally:
        job.stop()
        await asyncio.wait([ended])


def stream(  # noqa: PLR0913
    *,
    worker: Worker | None = None,
    command: str | None = None,
    each: str | None = None,
    urls: Urls | None = None,
    out: AnyPath | None = None,
    storage: AnyPath = 'storage',
    **inputs: Any,
) -> Generator[dict[str, Any], None, None]:
    """Do what `run` does, and yield the rows as they come. Leaving the loop stops the job gracefully.

    The same call then resumes it, and yields the earlier rows first. Missing items are logged as a warning.

    Raises:
        JobError: The job was refused. Or, after its last row: it failed or was aborted.

    """
    job = _JobThread(*_arguments(worker, command, each, urls, out, storage, inputs))
    try:
        job.start()
        for lines in job.view.feed.batches():
            yield from map(parse_row, lines)
        summary = job.ended.result().summary
    finally:
        job.stop()
        if not sys.is_finalizing():  # The job's thread is gone by then, and its workers end with this process.
            wait([job.ended])
    if not summary.succeeded:
        raise JobError(job.view.for_terminal(summary.message))


class _JobThread(threading.Thread):
    """Runs a job on an event loop of its own, so that the caller's loop is left alone."""

    def __init__(self, arguments: JobArguments, table: Any) -> None:
        super().__init__(name='spawn-workers', daemon=True)
        self.ended: Future[Result] = Future()
        self.ended.set_running_or_notify_cancel()
        self._arguments, self._table = arguments, table
        self.view = view_for_caller(shows_commands=not (arguments.function or arguments.setup))
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(DaemonThreads())

    def stop(self) -> None:
        with suppress(RuntimeError):  # The job has ended.
            self._loop.call_soon_threadsafe(self.view.stop_requested.set)

    def run(self) -> None:
        name_settings_with(as_keyword)
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                result = runner.run(self._run_job())
        except JobError as error:
            self.view.show_bar(0, 1, 'The job was refused.')
            self.ended.set_exception(JobError(self.view.for_terminal(str(error))))
        except BaseException as error:  # noqa: BLE001 - the caller gets it
            self.ended.set_exception(error)
        else:
            self.ended.set_result(result)
        finally:
            self.view.feed.close()

    async def _run_job(self) -> Result:
        settings = self._arguments.settings()
        async with run_from_this_machine(self._arguments, settings, self.view) as ended:
            items = ended.result.summary.items
            self.view.show_bar(items.done + items.failed, items.total, ended.result.summary.message)
            if notice := ended.replacement_notice():
                level = logging.INFO if ended.has_no_known_loss and ended.result.summary.rows else logging.WARNING
                logger.log(level, f'{self._arguments.out} was replaced. {notice}')
            for label, remark in ended.written.remarks() if ended.written else ():
                logger.warning(f'{label} in {self._arguments.out}: {remark}')
            for path in ended.stored_in:
                logger.info(f'What the workers stored is in {path}')
            if self._table is None:
                return ended.result
            read = first_items(list_reader(None, settings, lambda _: {}), self._arguments.limit)
            assert read
            return replace(ended.result, given_table=GivenTable(self._table, read))


def _arguments(  # noqa: PLR0913, PLR0917
    worker: Worker | None,
    command: str | None,
    each: str | None,
    urls: Urls | None,
    out: AnyPath | None,
    storage: AnyPath,
    keywords: dict[str, Any],
) -> tuple[JobArguments, Any]:
    """Return the job's arguments, and the table that its list is from, if there is one."""
    if LOADING_VARIABLE in os.environ:
        raise JobError(
            "The worker's module starts a job when it is imported. Put that under `if __name__ == '__main__':`"
        )
    if out is not None and Path(out) == STANDARD_OUTPUT:
        raise JobError('out cannot be "-" here: use `spawn_workers.stream` for the rows as they come.')
    own = {name: keywords.pop(name, None) for name in _OWN_KEYWORDS}
    if own['on_apify']:
        worker, keywords['setup'] = by_name(worker, 'worker'), by_name(keywords.get('setup'), 'setup')
    setup = keywords.pop('setup') if callable(keywords.get('setup')) else None
    inputs = {_alias(name): _as_json(value) for name, value in keywords.items() if value is not None}
    if isinstance(inputs.get('workerInput'), Mapping):
        inputs['workerInput'] = as_params(inputs['workerInput'], 'worker_input')
    if isinstance(options := inputs.get('workerOptions'), Mapping):
        inputs['workerOptions'] = {to_camel(name): value for name, value in options.items()}
    inputs |= {
        alias: [inputs[alias]]
        for alias in ('uniqueBy', 'requiredFields', 'allowedHosts')
        if isinstance(inputs.get(alias), str)
    }
    function = worker if callable(worker) else None
    if isinstance(worker, Path):  # Made absolute, a path that does not exist is not taken for an Actor's name.
        inputs['workerActorId'] = str(worker.expanduser().absolute())
    elif worker is not None and not function:
        inputs['workerActorId'] = worker
    table = None
    if isinstance(urls, str | os.PathLike):
        inputs['inputFile'] = os.fspath(urls)
    elif urls is not None:
        inputs['inputUrls'], table = items_of(urls) if _is_iterable(urls) else (urls, None)
    lists = (inputs.pop('inputFile'),) if isinstance(inputs.get('inputFile'), str) else ()
    arguments = JobArguments(
        inputs,
        lists=lists,
        command=command,
        out=Path(out).expanduser() if out else None,
        storage=Path(storage).expanduser(),
        each=each,
        function=function,
        setup=setup,
        limit=own['limit'],
        is_verbose=bool(own['verbose']),
        is_fresh=bool(own['fresh']),
        is_on_apify=bool(own['on_apify']),
        env_names=_names(own['env'], 'env', "['API_KEY']"),
        includes=tuple(Path(name).expanduser() for name in _names(own['include'], 'include', "['brands.csv']")),
    )
    return arguments.with_params(as_params(own['params'] or {}, 'params')), table


def _names(given: Any, keyword: str, example: str) -> tuple[str, ...]:
    """Return one name or several as a tuple. A dict is refused, since its values would be ignored."""
    if given is None:
        return ()
    is_several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    names = tuple(map(_as_json, given if is_several else [given]))
    if not all(isinstance(name, str) for name in names):
        raise JobError(f'{keyword} must be a list of names, such as {example}.')
    return names


def _is_iterable(urls: object) -> bool:
    return isinstance(urls, Iterable) or hasattr(urls, 'collect')


def _alias(keyword: str) -> str:
    if field := Settings.model_fields.get('worker_count' if keyword == 'workers' else keyword):
        return field.alias or keyword
    known = [*KEYWORDS.values(), 'command', 'each', 'out', 'storage', 'workers', *_OWN_KEYWORDS]
    matches = difflib.get_close_matches(keyword, known, n=1)
    hint = ''.join(f' Did you mean {match}?' for match in matches)
    raise JobError(f'{keyword} is not a setting of a job.{hint}')


def _as_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return list(value) if isinstance(value, tuple) else value
