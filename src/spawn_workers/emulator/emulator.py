"""Starts and stops the emulator."""

import functools
import logging
import os
import re
import secrets
import socket
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import Self

from aiohttp import web

from ..machine.processes import machine_memory_mbytes
from .actors.commands import command_actor
from .actors.folders import ActorFolder
from .actors.registry import Actor, ActorRegistry
from .runs.direct_proxy import DirectProxy
from .runs.environment import EnvironmentBuilder
from .runs.manager import RunManager
from .runs.memory_limit import MemoryLimit
from .server.actor_routes import ActorRoutes
from .server.app import create_app
from .server.run_routes import RunRoutes
from .server.user_routes import UserRoutes
from .server.webhook_routes import WebhookRoutes
from .storages.database import Databases, transaction
from .storages.file_copies import FileCopies

logger = logging.getLogger(__name__)

_BACKLOG = 1024
_SHUTDOWN_SECS = 0.5
_PROGRAM_MEMORY_MBYTES = 512


class Emulator:
    """The Apify API on 127.0.0.1, for as long as the `async with` block lasts.

    Leaving the block aborts the live runs and waits until their processes are gone. Opening the same `state_dir` again
    restores all runs and storages. The emulator is no sandbox: a run has the user's files and network.
    """

    url: str
    """Like `http://127.0.0.1:PORT`, without `/v2`. Set on entering the block."""

    def __init__(  # noqa: PLR0913
        self,
        state_dir: Path,
        *,
        memory_mbytes: int | None = None,
        shared_dir: Path | None = None,
        files_dir: Path | None = None,
        input_secrets: Sequence[str] = (),
        on_warning: Callable[[str], None] = logger.warning,
    ) -> None:
        """Prepare an emulator.

        Args:
            state_dir: Where runs, storages and logs are kept. Only one emulator can have it open.
            memory_mbytes: The memory that all live runs may take. By default, what the machine can give.
            shared_dir: Where the named storages that runs create are kept. Several emulators can have it open at
                once. By default, `named` in `state_dir`.
            files_dir: Where the records that runs put in unnamed stores appear as files. By default, `files` in
                `state_dir`.
            input_secrets: Secrets in the runs' inputs, which must not reach the disk or a log.
            on_warning: Called once with each distinct warning for the user.

        """
        self.token = secrets.token_urlsafe(24)
        self._state_dir = state_dir.absolute()
        self._shared_dir = (shared_dir or state_dir / 'named').absolute()
        self._files_dir = (files_dir or state_dir / 'files').absolute()
        self._memory_mbytes = memory_mbytes or machine_memory_mbytes()
        self._input_secrets = input_secrets
        self._warn = functools.cache(on_warning)
        self._actors = ActorRegistry()
        self._copies = FileCopies(self._files_dir, self._shared_dir, self._warn)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            databases = self._databases = stack.enter_context(closing(Databases(self._state_dir, self._shared_dir)))
            listener = stack.enter_context(socket.create_server(('127.0.0.1', 0)))
            self.url = f'http://127.0.0.1:{listener.getsockname()[1]}'
            proxy = await stack.enter_async_context(DirectProxy(self._warn))
            environments = EnvironmentBuilder(self.url, proxy, self._files_dir)
            self._runs = RunManager(
                databases, self._state_dir, self._copies, environments, self._warn, self._input_secrets
            )
            stack.push_async_callback(self._runs.close)  # For a run that starts while the server is closing.

            # No access log: old clients put the token in the URL.
            runner = web.AppRunner(self._create_app(environments), access_log=None, shutdown_timeout=_SHUTDOWN_SECS)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, listener, backlog=_BACKLOG).start()
            stack.push_async_callback(self._runs.close)  # Called first, to answer requests that wait for a run.
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self._stack.aclose()

    @property
    def failure(self) -> str | None:
        """The error message if the disk has filled up, which stops all runs and writes. Otherwise None."""
        return self._runs.disk.failure

    def add_actor(self, folder: Path) -> str:
        """Register an Actor folder, and return its Actor id, which depends only on its path.

        Raises:
            JobError: The folder is not an Actor, or something that it needs is not installed.

        """
        return self._actors.add(ActorFolder.read(folder))

    def add_command(self, command: str, cwd: Path) -> str:
        """Register a shell command that reads items and prints rows, and return its Actor id.

        Raises:
            JobError: The shell cannot read the command, or its program is missing.

        """
        return self._actors.add(command_actor(command, cwd))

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
        return self._copies.paths()

    def drop_datasets(self, ids: Iterable[str | None]) -> None:
        """Delete these datasets from the job's own database, and shrink its file."""
        with suppress(sqlite3.Error):  # Shrinking needs free disk space, and the job is complete without it.
            with transaction(db := self._databases.own):
                db.executemany('DELETE FROM storages WHERE id = ?', zip(ids))
            db.execute('VACUUM')

    def datasets_of_successful_runs(self) -> set[str]:
        return {self._runs.get(run_id)['defaultDatasetId'] for run_id in self._runs.ids(statuses=['SUCCEEDED'])}

    def _create_app(self, environments: EnvironmentBuilder) -> web.Application:
        runs = self._runs
        memory_limit = MemoryLimit(runs, self._memory_mbytes, self._warn)
        run_routes = RunRoutes(runs, self._actors)
        parts = (
            runs.datasets,
            runs.stores,
            runs.queues,
            UserRoutes(runs, memory_limit, environments),
            run_routes,
            ActorRoutes(self._actors, runs, run_routes, memory_limit, environments),
            WebhookRoutes(runs, self._warn),
        )
        return create_app([route for part in parts for route in part.routes()], runs, self.token, run_routes.find)
