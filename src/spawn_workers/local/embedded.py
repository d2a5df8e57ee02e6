"""Opens and closes the embedded platform."""

import functools
import logging
import os
import re
import secrets
import socket
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import Self

from aiohttp import web

from ..runner.schema import input_schema
from .actors.commands import command_actor
from .actors.folders import ActorFolder
from .actors.registry import Actor, Actors
from .runs.direct_proxy import DirectProxy
from .runs.environment import Environments
from .runs.manager import Runs
from .server.actor_routes import ActorApi
from .server.app import create_app
from .server.run_routes import RunApi
from .server.user_routes import Account, machine_memory_mbytes
from .server.webhook_routes import Webhooks
from .storages.database import Databases, transaction
from .storages.file_copies import Copies

logger = logging.getLogger(__name__)

_BACKLOG = 1024
_SHUTDOWN_SECS = 0.5
_PROGRAM_MEMORY_MBYTES = 512


class EmbeddedPlatform:
    """The Apify API on 127.0.0.1, for as long as the `async with` block lasts.

    Leaving the block aborts the live runs and waits until their processes are gone. Opening the same `state_dir` again
    brings back all runs and storages.
    """

    url: str
    """Like `http://127.0.0.1:PORT`, without `/v2`. Set on entering the block."""

    def __init__(
        self,
        state_dir: Path,
        *,
        memory_mbytes: int | None = None,
        shared_dir: Path | None = None,
        files_dir: Path | None = None,
        on_warning: Callable[[str], None] = logger.warning,
    ) -> None:
        """Prepare a platform.

        Args:
            state_dir: Where runs, storages and logs are kept. Only one platform can have it open.
            memory_mbytes: The memory that all live runs may take. By default, what the machine can give.
            shared_dir: Where the storages that runs name are kept. Several platforms can have it open at once. By
                default, `named` in `state_dir`.
            files_dir: Where the records that runs put in other stores appear as files. By default, `files` in
                `state_dir`.
            on_warning: Takes each warning for the user, once.

        """
        self.token = secrets.token_urlsafe(24)
        self._state_dir = state_dir.absolute()
        self._shared_dir = (shared_dir or state_dir / 'named').absolute()
        self._files_dir = (files_dir or state_dir / 'files').absolute()
        self._memory_mbytes = memory_mbytes or machine_memory_mbytes()
        self._warn = functools.cache(on_warning)
        self._actors = Actors()
        self._copies = Copies(self._files_dir, self._shared_dir, self._warn)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            databases = self._databases = stack.enter_context(closing(Databases(self._state_dir, self._shared_dir)))
            listener = stack.enter_context(socket.create_server(('127.0.0.1', 0)))
            self.url = f'http://127.0.0.1:{listener.getsockname()[1]}'
            proxy = await stack.enter_async_context(DirectProxy(self._warn))
            environments = Environments(self.url, proxy, self._files_dir)
            self._runs = Runs(databases, self._state_dir, self._copies, environments, self._warn)
            stack.push_async_callback(self._runs.close)  # For a run that starts while the server is closing.

            # No access log: old clients put the token in the URL.
            runner = web.AppRunner(self._create_app(environments), access_log=None, shutdown_timeout=_SHUTDOWN_SECS)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, listener, backlog=_BACKLOG).start()
            stack.push_async_callback(self._runs.close)  # First, so that the requests that wait on runs get answers.
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self._stack.aclose()

    @property
    def failure(self) -> str | None:
        """Why the platform has stopped all runs and takes no more writes, once the disk has been full."""
        return self._runs.disk.failure

    def add_actor(self, folder: Path) -> str:
        """Make a folder startable, and return its Actor id, which depends only on its path.

        Raises:
            JobError: The folder is not an Actor, or something that it needs is not installed.

        """
        return self._actors.add(ActorFolder.read(folder))

    def add_command(self, command: str, cwd: Path) -> str:
        """Make a worker of a shell command that reads items and prints rows, and return its Actor id.

        Raises:
            JobError: The shell cannot read the command, or its program is missing.

        """
        return self._actors.add(command_actor(command, cwd))

    def add_runner(self, name: str, identity: bytes, argv: list[str], cwd: Path) -> str:
        """Make a worker of a command that starts the runner, and return its Actor id, which `identity` decides."""
        schema = input_schema(name)
        return self._actors.add(
            Actor(kind='runner', identity=identity, name=name, command=argv, cwd=cwd, schema=schema)
        )

    def add_program(self, name: str, argv: list[str]) -> str:
        """Run `argv` as an Actor whenever `name` is called under any user's name, and return its Actor id."""
        name = re.split('[/~]', name)[-1]
        return self._actors.add(
            Actor(
                kind='program',
                identity=os.fsencode(f'*/{name}'),
                name=name,
                command=argv,
                cwd=self._state_dir,
                default_memory_mbytes=_PROGRAM_MEMORY_MBYTES,
            )
        )

    def log_path(self, run_id: str) -> Path:
        return self._runs.log_path(run_id)

    def stored_in(self) -> list[Path]:
        """Return the folders and files that hold plain copies of what the runs stored."""
        return self._copies.places()

    def drop_datasets(self, ids: Iterable[str | None]) -> None:
        """Delete these of the job's own datasets, and free the space of all rows that were deleted."""
        with suppress(sqlite3.Error):  # It needs room on the disk, and the job is whole without it.
            with transaction(db := self._databases.own):
                db.executemany('DELETE FROM storages WHERE id = ?', zip(ids))
            db.execute('VACUUM')

    def datasets_of_successful_runs(self) -> set[str]:
        return {self._runs.get(run_id)['defaultDatasetId'] for run_id in self._runs.ids(statuses=['SUCCEEDED'])}

    def _create_app(self, environments: Environments) -> web.Application:
        runs = self._runs
        account, run_api = Account(runs, self._memory_mbytes, environments, self._warn), RunApi(runs, self._actors)
        parts = (
            runs.datasets,
            runs.stores,
            runs.queues,
            account,
            run_api,
            ActorApi(self._actors, runs, run_api, account, environments),
            Webhooks(runs, self._warn),
        )
        return create_app([route for part in parts for route in part.routes()], runs, self.token, run_api.find)
