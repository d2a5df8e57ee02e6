"""The Actor under `apify run`: the list, the rows and the records are in `storage/`, where its users look."""

import asyncio
import json
import logging
import re
from pathlib import Path
from typing import Any

from apify import Actor

from ..api.client import JSON, to_json
from ..api.runs import Json
from ..errors import JobError
from ..inputs import Settings
from ..planning.host import Progress
from ..reports.summary import summary_without_runs
from . import storage
from .session import Laptop, Result, run_here

logger = logging.getLogger(__name__)


async def run_in_storage(given: Any, stop_requested: asyncio.Event) -> Json:
    root = Path(Actor.configuration.storage_dir)
    try:
        settings = Settings.parse(given)
        output = _output_name(root, settings)
        async with run_here(Laptop(root, _show, 5, stop_requested, _mirror), settings) as result:
            return await _store(root, output, result)
    except (JobError, OSError) as error:
        summary = summary_without_runs('FAILED', str(error), [])
        await Actor.set_value('SUMMARY', summary)
        return summary


def _output_name(root: Path, settings: Settings) -> str:
    """The local dataset for the rows. Its name has only what the SDK allows."""
    given = settings.output_dataset_id or 'default'
    folder = storage.find_dataset(root, given)
    if folder and folder == storage.find_dataset(root, settings.input_urls_dataset_id or ''):
        raise JobError(f'The rows would go to the input dataset, "{folder.name}": set outputDatasetId to another.')
    return re.sub('[^a-z0-9]+', '-', (folder.name if folder else given).lower()).strip('-')


async def _store(root: Path, output: str, result: Result) -> Json:
    """The ids of the embedded platform mean nothing once it has closed, so the summary names the local datasets."""
    summary, state = dict(result.summary), result.folder.path / 'state'
    failed = f'failed-items-{result.folder.path.name}'.replace('.', '-')
    if stale := storage.find_dataset(root, failed):
        await (await Actor.open_dataset(name=stale.name)).drop()
    for key, name, rows in (
        ('outputDatasetId', output, result.rows),
        ('failedItemsDatasetId', failed, result.failed_items),
    ):
        if rows:
            await Actor.open_dataset(name=None if name == 'default' else name)
            storage.append_rows(root / 'datasets' / name, rows, state / f'{key}.bookmark')
            logger.info(f'The {"rows" if rows is result.rows else "items not done"} are in {root / "datasets" / name}')
            summary[key] = name if result.is_local else summary[key]
    if result.can_resume:
        logger.info('Run the same input again to go on.')
    await result.folder.put('SUMMARY', to_json(summary), JSON)
    return summary


async def _show(progress: Progress) -> None:
    logger.info(progress.message)


async def _mirror(key: str, body: bytes, content_type: str) -> None:
    if content_type == JSON:
        await Actor.set_value(key, json.loads(body))
    else:
        await Actor.set_value(key, body.decode(), content_type=content_type)
