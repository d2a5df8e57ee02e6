"""The Actor under `apify run`: the list, the rows and the records are in `storage/`, where its users look."""

import asyncio
import json
import logging
import re
from pathlib import Path

from apify import Actor

from ..apify_api.bodies import JSON, to_json
from ..apify_api.runs import Json
from ..errors import JobError
from ..job_folder import FAILED_ITEMS, ITEMS_WITHOUT_ROWS, JobFolder
from ..reports.records import Summary
from ..settings import Settings
from ..waiting import DaemonThreads
from ..wording.setting_names import setting
from ..wording.text import short_path
from . import apify_storage as storage
from .arguments import JobArguments
from .ended_job import EndedJob
from .process import PACKAGE, raise_open_files_limit
from .run import run_from_this_machine
from .views.job_view import JobView

_RECORD_OR_LIST_LINK = re.compile(r'(?<= href=")(?=[\w-]+\.jsonl?")')
"""Matches where the page's link to a file of the job's folder begins. A copy of the page needs the full path there."""

logger = logging.getLogger(__name__)


class _ActorLog(JobView):
    """Shows a job in the Actor's log and its default key-value store."""

    def set_output(self, root: Path, name: str) -> None:
        """Name the local dataset that gets the rows. The report points to it, and `skipDone` reads it."""
        self.rows_location = str(root.absolute() / 'datasets' / name)
        self.done_rows = lambda: storage.read_rows(storage.find_dataset(root, name))

    async def show_record(self, key: str, body: bytes, content_type: str) -> None:
        folder = self.folder
        assert folder
        text = folder.locate_logs(body.decode(), Path.as_uri)
        if content_type == JSON:
            await Actor.set_value(key, json.loads(text))
        else:
            page = _RECORD_OR_LIST_LINK.sub(lambda _: f'{folder.path.as_uri()}/', text)
            await Actor.set_value(key, page, content_type=content_type)

    def filter(self, record: logging.LogRecord) -> bool:
        """Mask and escape a log line, as a filter of a logging handler."""
        record.msg, record.args = self.for_terminal(record.getMessage()), None
        return True


async def run_in_storage(stop_requested: asyncio.Event) -> tuple[str, bool]:
    """Run the job, and return its final message and whether it succeeded."""
    root, view = Path(Actor.configuration.storage_dir), _ActorLog(stop_requested, shows_commands=False)
    raise_open_files_limit()
    asyncio.get_running_loop().set_default_executor(DaemonThreads())
    for handler in logging.getLogger(PACKAGE).handlers:
        handler.addFilter(view)
    try:
        settings = Settings.parse(await Actor.get_input())
        output = _output_name(root, settings.output_dataset_id or 'default', settings.input_urls_dataset_id or '')
        view.set_output(root, output)
        async with run_from_this_machine(JobArguments(storage=root), settings, view) as ended:
            summary = await _copy_to_datasets(root, output, ended)
            await JobFolder(ended.result.folder).put('SUMMARY', to_json(summary), JSON)
            await view.show_record('SUMMARY', to_json(summary), JSON)
    except JobError as error:
        summary = Summary(status='FAILED', message=str(error)).as_json()
        await Actor.set_value('SUMMARY', summary)
    return view.for_terminal(summary['message']), Summary.model_validate(summary).succeeded


def _output_name(root: Path, given: str, input_name: str) -> str:
    """Return the name of the local dataset for the rows, with only the characters that the SDK allows."""
    folder = storage.find_dataset(root, given)
    if folder and folder == storage.find_dataset(root, input_name):
        raise JobError(
            f'The rows would go to the input dataset, "{folder.name}": set {setting("outputDatasetId")} to another.'
        )
    return re.sub('[^a-z0-9]+', '-', (folder.name if folder else given).lower()).strip('-')


async def _copy_to_datasets(root: Path, output: str, ended: EndedJob) -> Json:
    """Copy the results to local datasets. The summary names those, since the emulator's ids end with the job."""
    result = ended.result
    summary, folder = result.summary.as_json(), JobFolder(result.folder)
    copies = [('outputDatasetId', 'rows', output, result.rows_file)]
    for key, noun, file in (
        ('failedItemsDatasetId', 'items not done', folder.path / FAILED_ITEMS),
        ('itemsWithoutRowsDatasetId', 'items without rows', folder.path / ITEMS_WITHOUT_ROWS),
    ):
        name = f'{file.stem}-{folder.path.name}'.replace('.', '-')
        if storage.find_dataset(root, name):  # The job made it before it was resumed.
            await (await Actor.open_dataset(name=name)).drop()
        copies.append((key, noun, name, file))
    for key, noun, name, rows in copies:
        if rows and rows.exists():
            await Actor.open_dataset(name=None if name == 'default' else name)
            storage.append_rows(root / 'datasets' / name, rows, folder.state / f'{key}.bookmark')
            logger.info(f'The {noun} are in {root / "datasets" / name}')
            summary[key] = name if ended.is_local else summary[key]
    for path in ended.stored_in:
        logger.info(f'What the workers stored is in {short_path(path)}')
    if result.summary.can_resume:
        logger.info('Run the same input again to resume.')
    return summary
