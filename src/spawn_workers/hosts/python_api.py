"""Runs a job from a script or a notebook."""

import asyncio
import difflib
import logging
import os
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from ..errors import JobError
from ..inputs import Settings
from ..planning.waiting import DaemonThreads
from .flags import KEYWORDS, with_keywords
from .frontend import Frontend
from .order import Order
from .result import Result
from .session import run_here

logger = logging.getLogger(__name__)

AnyPath = str | os.PathLike[str]
Urls = AnyPath | Iterable[str | Mapping[str, Any]]


def run(
    *,
    worker: AnyPath | None = None,
    command: str | None = None,
    urls: Urls | None = None,
    out: AnyPath | None = None,
    storage: AnyPath = 'storage',
    **inputs: Any,
) -> Result:
    """Run a job, and return its result once it has ended, whether it succeeded or not.

    `KeyboardInterrupt` stops the job in good order first. The same call then goes on with it.

    Args:
        worker: An Actor's folder, which runs on this machine, or an Actor's name, which runs on Apify.
        command: In place of `worker`, a command that reads items from standard input and prints JSON Lines.
        urls: The items themselves, or the path or link of a list.
        out: A `.jsonl`, `.json`, `.csv` or `.xlsx` file for the rows.
        storage: Where jobs are kept.
        **inputs: Any input of the Actor in snake_case, such as `worker_count`. They start from the recommended ones.

    Raises:
        JobError: The job was refused, or the disk is full.

    """
    job = _JobThread(_order(worker, command, urls, out, storage, inputs))
    try:
        job.start()
        return job.ended.result()
    finally:
        job.stop()
        wait([job.ended])


async def run_async(
    *,
    worker: AnyPath | None = None,
    command: str | None = None,
    urls: Urls | None = None,
    out: AnyPath | None = None,
    storage: AnyPath = 'storage',
    **inputs: Any,
) -> Result:
    """Do what `run` does, without blocking the event loop. Cancelling it stops the job in good order first."""
    job = _JobThread(_order(worker, command, urls, out, storage, inputs))
    job.start()
    ended = asyncio.wrap_future(job.ended)
    try:
        return await asyncio.shield(ended)
    finally:
        job.stop()
        await asyncio.wait([ended])


class _JobThread(threading.Thread):
    """A job on an event loop of its own, which leaves the caller's alone."""

    def __init__(self, order: Order) -> None:
        super().__init__(name='spawn-workers', daemon=True)
        self.ended: Future[Result] = Future()
        self.ended.set_running_or_notify_cancel()
        self._order, self._frontend = order, Frontend(spell=with_keywords)
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(DaemonThreads())

    def stop(self) -> None:
        with suppress(RuntimeError):  # The job has ended.
            self._loop.call_soon_threadsafe(self._frontend.stop_requested.set)

    def run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                result = runner.run(self._run_job())
        except JobError as error:
            self.ended.set_exception(JobError(self._frontend.for_terminal(with_keywords(str(error)))))
        except BaseException as error:  # noqa: BLE001 - the caller gets it
            self.ended.set_exception(error)
        else:
            self.ended.set_result(result)

    async def _run_job(self) -> Result:
        async with run_here(self._order, self._order.settings(), self._frontend) as ended:
            if notice := ended.replacement_notice():
                is_loss = not (ended.is_whole and ended.result.summary.rows)
                logger.log(logging.WARNING if is_loss else logging.INFO, f'{self._order.out} was replaced. {notice}')
            for label, remark in ended.written.remarks() if ended.written else ():
                logger.warning(f'{label} in {self._order.out}: {remark}')
            for place in ended.stored_in:
                logger.info(f'What the workers stored is in {place}')
            return ended.result


def _order(  # noqa: PLR0913, PLR0917
    worker: AnyPath | None,
    command: str | None,
    urls: Urls | None,
    out: AnyPath | None,
    storage: AnyPath,
    keywords: dict[str, Any],
) -> Order:
    inputs = {_alias(name): _plain(value) for name, value in keywords.items() if value is not None}
    if isinstance(options := inputs.get('workerOptions'), Mapping):
        inputs['workerOptions'] = {to_camel(name): value for name, value in options.items()}
    if isinstance(inputs.get('uniqueBy'), str):
        inputs['uniqueBy'] = [inputs['uniqueBy']]
    if worker is not None:  # A path is a folder even where it does not exist, and looks like an Actor's name.
        inputs['workerActorId'] = str(Path(worker).expanduser().absolute()) if isinstance(worker, Path) else worker
    if isinstance(urls, str | os.PathLike):
        inputs['inputFile'] = os.fspath(urls)
    elif urls is not None:
        inputs['inputUrls'] = list(urls) if isinstance(urls, Iterable) else urls
    lists = (inputs.pop('inputFile'),) if isinstance(inputs.get('inputFile'), str) else ()
    return Order(inputs, None, lists, command, Path(out).expanduser() if out else None, Path(storage).expanduser())


def _alias(keyword: str) -> str:
    if field := Settings.model_fields.get(keyword):
        return field.alias or keyword
    known = [*KEYWORDS.values(), 'command', 'out', 'storage']
    hint = ''.join(f' Did you mean {match}?' for match in difflib.get_close_matches(keyword, known, n=1))
    raise JobError(f'{keyword} is not a setting of a job.{hint}')


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else list(value) if isinstance(value, tuple) else value
