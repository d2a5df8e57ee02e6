"""Opens and closes the embedded platform."""

import secrets
import socket
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Self

from aiohttp import web

from .account import Account, machine_memory_mbytes
from .actor_api import ActorApi
from .database import open_database
from .folders import ActorFolder
from .run_api import RunApi
from .runs import Runs
from .server import create_app

_BACKLOG = 1024
_SHUTDOWN_SECS = 0.5


class EmbeddedPlatform:
    """The Apify API on 127.0.0.1, for as long as the `async with` block lasts.

    Leaving the block aborts the live runs and waits until their processes are gone. Opening the same `state_dir` again
    brings back all runs and storages.
    """

    url: str
    """Like `http://127.0.0.1:PORT`, without `/v2`. Set on entering the block."""

    def __init__(self, state_dir: Path, *, memory_mbytes: int | None = None) -> None:
        """Prepare a platform.

        Args:
            state_dir: Where runs, storages and logs are kept. Only one platform can have it open.
            memory_mbytes: What the memory limits of all live runs may add up to. By default, what the machine can give.

        """
        self.token = secrets.token_urlsafe(24)
        self._state_dir = state_dir.absolute()
        self._memory_mbytes = memory_mbytes or machine_memory_mbytes()
        self._actors: dict[str, ActorFolder] = {}

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            db = stack.enter_context(closing(open_database(self._state_dir)))
            listener = stack.enter_context(socket.create_server(('127.0.0.1', 0)))
            self.url = f'http://127.0.0.1:{listener.getsockname()[1]}'
            self._runs = Runs(db, self._state_dir / 'logs', self.url)
            stack.push_async_callback(self._runs.close)  # For a run that starts while the server is closing.

            # No access log: old clients put the token in the URL.
            runner = web.AppRunner(self._create_app(), access_log=None, shutdown_timeout=_SHUTDOWN_SECS)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, listener, backlog=_BACKLOG).start()
            stack.push_async_callback(self._runs.close)  # First, so that the requests that wait on runs get answers.
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self._stack.aclose()

    def add_actor(self, folder: Path) -> str:
        """Make a folder startable, and return its Actor id, which depends only on its path.

        Raises:
            JobError: The folder is not an Actor, or something that it needs is not installed.

        """
        actor = ActorFolder.read(folder)
        self._actors[actor.id] = actor
        return actor.id

    def log_path(self, run_id: str) -> Path:
        return self._runs.log_path(run_id)

    def _create_app(self) -> web.Application:
        runs = self._runs
        account, run_api = Account(runs, self._memory_mbytes), RunApi(runs)
        parts = (
            runs.datasets,
            runs.stores,
            runs.queues,
            account,
            run_api,
            ActorApi(self._actors, runs, run_api, account),
        )
        return create_app([route for part in parts for route in part.routes()], runs, self.token)
