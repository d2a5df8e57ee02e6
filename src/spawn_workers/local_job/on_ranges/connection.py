"""Reaches the API on which a job's workers run: Apify's, or the emulator's."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies

import impit
from apify_client.http_clients import HttpClientAsync, HttpResponse

from ...apify_api.client import LAG_SECS, Api
from ...environment import console_link
from ...errors import JobError
from ...job_folder import FILES, JobFolder
from ...reports.records import Summary
from ...settings import Settings
from ..tokens import HOW_TO_LOG_IN, api_token, api_url, secrets_of
from ..workers.local_worker import LocalWorker

if TYPE_CHECKING:
    from ...emulator import Emulator


@dataclass(frozen=True)
class Connection:
    """An API, and the worker's name on it."""

    api: Api
    worker_actor_id: str | None
    run_link: Callable[[str], str] = console_link
    stored_in: Callable[[], list[Path]] = list
    """Returns where the workers' own files and named datasets are."""
    drop_copies: Callable[[Summary, Settings], None] = lambda *_: None
    """Deletes the platform's copies of the list and of the delivered rows, once the job cannot be resumed."""


@asynccontextmanager
async def connect(
    settings: Settings, worker: LocalWorker | None, folder: JobFolder, secrets: tuple[str, ...] = ()
) -> AsyncIterator[Connection]:
    """Connect to Apify or, for a local worker, open the emulator for as long as the block lasts."""
    if worker:
        async with open_emulator(folder, secrets_of(settings)) as emulator:
            yield Connection(
                emulator_api(emulator, *secrets_of(settings)),
                _add_worker(emulator, worker),
                lambda run_id: emulator.log_path(run_id).relative_to(folder.path).as_posix(),
                emulator.stored_in,
                partial(_drop_copies, emulator),
            )
    elif token := await asyncio.to_thread(api_token, settings.other_token):
        api = Api(api_url(), token, lag_secs=LAG_SECS, secrets=(*secrets, *secrets_of(settings)))
        yield Connection(api, settings.worker_actor_id)
    else:
        raise JobError(
            f'The worker "{settings.worker_task_id or settings.worker_actor_id}" is not a folder here, so it '
            f'would run on Apify, which needs a token: {HOW_TO_LOG_IN}. A function is named as "file.py:name".'
        )


def _add_worker(emulator: 'Emulator', worker: LocalWorker) -> str:
    if worker.command is not None:
        return emulator.add_command(worker.command, worker.folder)
    return emulator.add_actor(worker.folder)


def _drop_copies(emulator: 'Emulator', summary: Summary, settings: Settings) -> None:
    copies = {summary.input_dataset_id, summary.output_dataset_id}
    if settings.named_items_field:  # Such a worker writes to its run's own dataset, which the job does not delete.
        copies |= emulator.datasets_of_successful_runs()
    emulator.drop_datasets(copies.difference(summary.kept_dataset_ids))


def open_emulator(folder: JobFolder, secrets: Sequence[str] = ()) -> 'Emulator':
    """Return the job's emulator. Its named storages are beside the jobs' folders, where the next job finds them."""
    from ...emulator import Emulator  # noqa: PLC0415 - a job on Apify need not wait for a web server's imports

    path = folder.path
    return Emulator(path / 'platform', shared_dir=path.parent / 'named', files_dir=path / FILES, input_secrets=secrets)


def emulator_api(emulator: 'Emulator', *secrets: str | None) -> Api:
    return Api(emulator.url, emulator.token, lag_secs=0, secrets=secrets, http=partial(_DirectClient, emulator.url))


class _DirectClient(HttpClientAsync):
    """Reaches a server on this machine whatever HTTP_PROXY says, by making the server its own proxy."""

    def __init__(self, url: str, **options: Any) -> None:
        super().__init__(**options)
        self._client = impit.AsyncClient(proxy=url if 'http' in getproxies() else None)

    async def send_request(self, **request: Any) -> HttpResponse:
        return await self._client.request(**request)
