"""Decides where the workers run, runs the job, and brings its results to this machine."""

import asyncio
import functools
import hashlib
import json
import logging
import os
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..api import datasets
from ..api.client import Api, http_transport
from ..api.runs import Json
from ..checkpoint.checkpoint import KEY as CHECKPOINT
from ..core.scaling import WORKERS_AT_ONCE_MAX
from ..errors import JobError
from ..inputs import Settings
from ..job import run_job
from ..local import EmbeddedPlatform
from ..planning.host import Host, Progress, api_link_headers
from ..planning.listing import Entry
from ..planning.worker import is_path
from ..sources import read_path
from . import storage
from .folder import JobFolder, Mirror, open_job_folder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Laptop:
    """How a way in shows a job, and where it keeps things."""

    storage: Path
    show_progress: Callable[[Progress], Awaitable[None]]
    progress_secs: float
    stop_requested: asyncio.Event = field(default_factory=asyncio.Event)
    mirror: Mirror | None = None


@dataclass(frozen=True)
class Result:
    """A job that has ended. The files are JSON Lines, and None where the job made no such rows."""

    summary: Json
    folder: JobFolder
    is_local: bool
    rows: Path | None
    failed_items: Path | None

    @property
    def can_resume(self) -> bool:
        status = self.summary['status']
        return status == 'ABORTED' or (status == 'FAILED' and bool(self.summary['runs']['running']))


@asynccontextmanager
async def run_here(laptop: Laptop, settings: Settings) -> AsyncIterator[Result]:
    """The job counts as finished once the block has put its results where they belong."""
    worker_folder = _worker_folder(settings)
    files, local_list = _local_list(laptop.storage, settings, is_local=bool(worker_folder))
    async with AsyncExitStack() as stack:
        digest = _digest(settings, worker_folder, files)
        folder = stack.enter_context(open_job_folder(laptop.storage, digest, laptop.mirror))
        url, token = os.environ.get('APIFY_API_BASE_URL', 'https://api.apify.com'), _token(settings)
        make_host = functools.partial(
            Host,
            records=folder,
            show_progress=laptop.show_progress,
            progress_secs=laptop.progress_secs,
            stop_requested=laptop.stop_requested,
            local_list=local_list,
            link_headers=api_link_headers(token, url),
        )
        if worker_folder:
            platform = await stack.enter_async_context(EmbeddedPlatform(folder.path / 'platform'))
            _bypass_proxies()
            api = Api(http_transport(platform.url, platform.token), lag_secs=0, secrets=(token,))
            host = make_host(api, enforces_permissions=False, run_link=lambda id_: platform.log_path(id_).as_uri())
            settings = settings.model_copy(update={'worker_actor_id': platform.add_actor(worker_folder)})
        elif token:
            _allow_connections(settings.worker_count)
            host = make_host(Api(http_transport(url, token), secrets=(token,)))
        else:
            raise JobError(
                f'The worker "{settings.worker_task_id or settings.worker_actor_id}" is not a folder here, so it '
                'would run on Apify, which needs a token: set APIFY_TOKEN, or use `apify login` with `apify run`.'
            )
        if files and settings.input_file:  # The digest has its content. Its name may change, as standard input's does.
            settings = settings.model_copy(update={'input_file': digest})
        if not settings.dry_run:
            logger.info(f'The report is kept current in {folder.file("REPORT")}')
        result = await _fetch(host.api, folder, (await run_job(host, settings)).as_json(), is_local=bool(worker_folder))
        yield result
        if not result.can_resume:
            folder.finish()


def _bypass_proxies() -> None:
    """The client would otherwise send its calls to the embedded platform through `HTTP_PROXY`."""
    hosts = os.environ.get('no_proxy') or os.environ.get('NO_PROXY')
    os.environ['no_proxy'] = os.environ['NO_PROXY'] = ','.join(filter(None, [hosts, '127.0.0.1']))


def _allow_connections(workers: int) -> None:
    """Each run is awaited on a connection of its own, and a shell may allow only 256 open files."""
    if sys.platform != 'win32':
        import resource  # noqa: PLC0415

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # It is more than the system allows.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * min(workers, WORKERS_AT_ONCE_MAX) + 256), hard))


def _token(settings: Settings) -> str | None:
    return settings.other_token or os.environ.get('APIFY_TOKEN', '').strip() or None


def _worker_folder(settings: Settings) -> Path | None:
    name = settings.worker_actor_id or ''
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - this one leaves Apify's `~name` alone
    if settings.worker_task_id or not (is_path(name) or path.is_dir()):
        return None
    if settings.fire_and_forget:
        raise JobError('A local worker ends when the job does, so fireAndForget cannot work: turn it off.')
    return path.resolve()


def _local_list(
    root: Path, settings: Settings, *, is_local: bool
) -> tuple[list[Path], Callable[[], Iterator[Entry]] | None]:
    """The files of a list that is on this machine, and how to read it."""
    if settings.input_file and not re.match('https?://', settings.input_file, re.IGNORECASE):
        path = Path(settings.input_file).expanduser()
        if not path.is_file():
            raise JobError(f'The list "{settings.input_file}" (inputFile, --urls) is not a file or an http(s) link.')
        return [path], lambda: read_path(path, url_column=settings.url_column)
    if not (name := settings.input_urls_dataset_id):
        return [], None
    if folder := storage.find_dataset(root, name):
        return storage.row_files(folder), lambda: storage.read_dataset(folder, settings)
    if is_local:
        raise JobError(f'inputUrlsDatasetId "{name}" was not found in {root / "datasets"}. Name a folder there.')
    return [], None


def _digest(settings: Settings, worker_folder: Path | None, files: list[Path]) -> str:
    """The same for the same job. The budget is left out, so that a job that ran out of it can go on with more."""
    left_out = {'max_cost_usd', 'token', 'input_file'} if files else {'max_cost_usd', 'token'}
    values = settings.model_dump(mode='json', exclude=left_out, exclude_defaults=True, by_alias=True)
    digest = hashlib.sha256(json.dumps([values, str(worker_folder)], sort_keys=True).encode())
    for path in files:
        with path.open('rb') as file:
            digest.update(hashlib.file_digest(file, 'sha256').digest())
    return digest.hexdigest()[:12]


async def _fetch(api: Api, folder: JobFolder, summary: Json, *, is_local: bool) -> Result:
    rows = failed_items = None
    if summary['status'] not in ('PLANNED', 'STARTED'):
        first = json.loads(await folder.get(CHECKPOINT) or b'')['output']['rows_before']
        rows = await _download(api, summary['outputDatasetId'], first, summary['rows'], folder.path / 'results.jsonl')
    (folder.path / 'failed-items.jsonl').unlink(missing_ok=True)
    if dataset_id := summary['failedItemsDatasetId']:
        count = summary['items']['total'] - summary['items']['done']
        failed_items = await _download(api, dataset_id, 0, count, folder.path / 'failed-items.jsonl')
    return Result(summary, folder, is_local, rows, failed_items)


async def _download(api: Api, dataset_id: str, first: int, count: int, path: Path) -> Path:
    with path.open('wb') as file:
        async for page in datasets.pages(api, dataset_id, first, first + count):
            file.writelines(row + b'\n' for row in page)
    return path
