"""`spawn-workers try`: runs a few items one after the other, in one process that has the terminal."""

import asyncio
import json
import math
import os
import sys
import time
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from ..apify_api.bodies import parse_object
from ..apify_api.redaction import redactor
from ..apify_api.runs import Json
from ..environment import UserFiles
from ..errors import JobError
from ..local_job.arguments import JobArguments
from ..local_job.lists import STANDARD_INPUT, find_list, first_items, list_reader, spool_standard_input, with_spool
from ..local_job.on_pool.opening import add_list, new_facts
from ..local_job.tokens import link_headers, secrets_of
from ..local_job.workers.local_worker import find_local_worker
from ..local_job.workers.runner_worker import RunnerWorker
from ..pool.loop import wait_for_pipes
from ..pool.pool import EXIT_SECS, check_without_context
from ..reports import left_out
from ..reports.masking import mask_text
from ..runner.errors import crash_error
from ..runner.process import Inbox, WorkerProcess
from ..runner.schema import ITEM_TIMEOUT_SECS, Options
from ..store.files import STORE
from ..store.policy import Policy
from ..store.records import Attempt, Item, Run
from ..store.store import Store
from ..wording.text import escape_controls
from ..wording.words import count_of
from .terminal import console

ITEMS = 5
LINKS_SHOWN = 20


async def run_trial(arguments: JobArguments) -> int:
    """Return 1 if an item has failed. A real store in a temporary folder treats rows and links as a job would."""
    settings, limit = arguments.settings(), arguments.limit or ITEMS
    settings = settings.model_copy(update={'max_depth': settings.max_depth or 0, 'max_retries': 0})
    with TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / STORE).parent.mkdir()
        worker = find_local_worker(settings, arguments, scratch)
        if not (worker and worker.runner):
            raise JobError('try takes a function, as in shop.py:scrape, or a command with --each.')
        if list_is_stdin := STANDARD_INPUT in arguments.lists:
            spool_standard_input(scratch / 'list')
        names = with_spool(arguments.lists, scratch / 'list')
        headers = link_headers(settings.other_token)
        read = list_reader(find_list(names, settings, arguments, headers), settings, headers)
        policy = Policy.of(settings, redactor(*secrets_of(settings)))
        with closing(Store.create_staged(scratch, new_facts(settings), policy)) as store:
            await add_list(store, UserFiles(local_list=first_items(read, limit)), settings, None)
            trial = _Trial(store, worker.runner, settings.whole_worker_input, list_is_stdin=list_is_stdin)
            with closing(trial):
                await trial.run(limit)
            return int(store.facts.count('failed') > 0)


def _keyboard() -> AbstractContextManager[BinaryIO | None]:
    """Open the terminal, for the debugger of a trial whose standard input was its list."""
    try:
        return Path('/dev/tty').open('rb')
    except OSError:
        return nullcontext()


class _Trial:
    def __init__(self, store: Store, worker: RunnerWorker, params: Json, *, list_is_stdin: bool) -> None:
        self._store, self._reader, self._params = store, store.reader(), params
        self._output, self._run = console(sys.stdout), Run(id=1, name='try', began_at=0, memory_mbytes=0)
        with _keyboard() as keyboard:
            variables = os.environ | {'PYTHONUNBUFFERED': '1'}
            self._process = WorkerProcess(
                worker.python, worker.task, env=variables, stdin=keyboard if list_is_stdin else None
            )
        timeout_secs = ITEM_TIMEOUT_SECS if 'each' in worker.task else math.inf  # A function may wait in the debugger.
        self._process.configure(Options(1, timeout_secs, store.facts.name_field, params, is_trial=True))

    async def run(self, limit: int) -> None:
        store, facts = self._store, self._store.facts
        while not (loaded := self._process.loaded):
            if (await self._receive()).exit_code is not None:
                raise JobError('The function could not be loaded or set up.')
        if not loaded.takes_context:
            check_without_context(facts, has_params=bool(self._params and not self._process.has_setup))
        while self._run.items < limit and (items := store.items.due(None, 1, 0)):
            if not await self._try(items[0]):
                break
        for warning in facts.warnings.values():
            self._print(f'Warning: {warning}', 'yellow')
        if left := facts.count('waiting'):
            self._print(f'\n{count_of(left, "item")} not tried. --limit sets how many are.')
        tally = f'{facts.count("done"):,} done, {facts.count("failed"):,} failed, {count_of(facts.rows, "row")}'
        self._print(f'\nTried {count_of(self._run.items, "item")}: {tally}. Nothing was stored.', 'bold')

    async def _try(self, item: Item) -> bool:
        """Run an item and show its outcome. Return whether to continue."""
        store, first_link, began_at = self._store, self._store.facts.next_id, time.monotonic()
        self._print(f'\n{self._reader.name_in(item.request)}', 'bold')
        store.lease([item], self._run.id)
        self._process.send([(item.id, 1, item.request)])
        while not (inbox := await self._receive()).outcomes and inbox.exit_code is None:
            pass
        _, rows, error = inbox.outcomes[0] if inbox.outcomes else (item.id, [], crash_error(inbox.exit_code or 0))
        skipped = store.facts.skipped_rows
        store.finish([Attempt(item, rows, error)], self._run, 0, lambda *_: True)
        store.commit(0)
        entry = self._reader.entry(item.id)
        for row in self._reader.rows_of(entry):
            self._print(f'  Row: {json.dumps(parse_object(row), ensure_ascii=False)}')
        self._show_links(first_link, skipped)
        if error and error.type == 'BdbQuit':
            return False
        if entry.error:
            self._print(f'{entry.error.traceback}  Failed: {entry.error.reason}', 'red')
        else:
            secs = time.monotonic() - began_at
            self._print(f'  Done in {secs:.2f} s{"" if entry.has_data else ", no row"}.', 'green')
        return inbox.exit_code is None

    def _show_links(self, first_id: int, first_skipped: int) -> None:
        """Show the links that are new to the trial."""
        lines = [f'  Bad link: {row.text} ({row.reason})' for row in self._reader.skipped_rows()[first_skipped:]]
        for entry in map(self._reader.entry, range(first_id, self._store.facts.next_id)):
            link = parse_object(entry.request)
            name = link.pop(self._store.facts.name_field)
            details = f' {json.dumps(link, ensure_ascii=False)}' if link else ''
            why = f' (left out: {left_out.reason_of(entry.state)})' if entry.state in ('trap', 'other_host') else ''
            lines.append(f'  {"Redirected to" if entry.state == "redirect" else "Link"}: {name}{details}{why}')
        more = [f'  and {count_of(len(lines) - LINKS_SHOWN, "more link")}'] if len(lines) > LINKS_SHOWN else []
        for line in lines[:LINKS_SHOWN] + more:
            self._print(line, 'cyan')

    async def _receive(self) -> Inbox:
        await asyncio.sleep(0)  # Ctrl-C takes effect here.
        wait_for_pipes([self._process], (), 0.1)
        return self._process.receive()

    def _print(self, text: str, style: str = '') -> None:
        self._output.print(escape_controls(mask_text(self._store.policy.redact(text))), style=style)

    def close(self) -> None:
        """Let the worker run its teardown. After Ctrl-C, it first drops its item."""
        process, deadline = self._process, time.monotonic() + EXIT_SECS
        try:
            if self._store.facts.count('running') or not process.loaded:
                process.interrupt()
            else:
                process.close()
            while process.output >= 0 and process.receive().exit_code is None and time.monotonic() < deadline:
                wait_for_pipes([process], (), 0.1)
        finally:
            process.reap()
