"""What a job needs from wherever it was started: Apify, `apify run` or the command line."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from ..api.client import Api
from ..sources import Request, SkippedRow


class Records(Protocol):
    """The job's key-value store."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, body: bytes, content_type: str) -> None: ...


@dataclass(frozen=True)
class StoreRecords:
    """A key-value store on Apify."""

    api: Api
    store_id: str

    async def get(self, key: str) -> bytes | None:
        return await self.api.record(self.store_id, key)

    async def put(self, key: str, body: bytes, content_type: str) -> None:
        await self.api.put_record(self.store_id, key, body, content_type)


@dataclass(frozen=True)
class Progress:
    """A glance at a running job."""

    items_done: int
    items_total: int
    message: str


def console_link(run_id: str) -> str:
    return f'https://console.apify.com/view/runs/{run_id}'


@dataclass
class Host:
    """The coordinator sees only this, so it has no branch for where it runs."""

    api: Api
    """The account of the workers and datasets."""
    records: Records
    show_progress: Callable[[Progress], Awaitable[None]]
    progress_secs: float = 3
    stop_requested: asyncio.Event = field(default_factory=asyncio.Event)
    default_output_id: str | None = None
    timeout_at: float | None = None
    own_memory_mbytes: int = 0
    """What the coordinator itself takes of the account's memory."""
    local_list: Callable[[], Iterator[Request | SkippedRow]] | None = None
    """A list on this machine, which stands in for the input's."""
    link_headers: Callable[[str], dict[str, str]] = lambda _: {}
    """The headers with which to download `inputFile`."""
    enforces_permissions: bool = True
    run_link: Callable[[str], str] = console_link


def api_link_headers(token: str | None, *api_urls: str) -> Callable[[str], dict[str, str]]:
    """A file uploaded in the Console is read with the user's token. No other link gets to see it."""
    prefixes = tuple(f'{url.rstrip("/").removesuffix("/v2")}/v2/' for url in api_urls)
    return lambda link: {'Authorization': f'Bearer {token}'} if token and link.startswith(prefixes) else {}


def on_signals(stop_requested: asyncio.Event) -> None:
    """Ctrl-C or SIGTERM asks the job to stop in good order. A second one ends the process."""
    loop = asyncio.get_running_loop()

    def ask(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop_requested.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, ask)
