"""`spawn-workers item`: prints the status, the runs and the rows of one item of a job."""

import json
import sys
from contextlib import closing
from pathlib import Path

from ..errors import DamagedCheckpointError, JobError
from ..job_folder import JobFolder
from ..reports.masking import mask_text
from ..store.queries import StoreReader
from ..store.schema import reporting_damage
from ..wording.text import short_path
from .item_report.history import History, RangeHistory
from .item_report.report import ItemReport, Status, item_reports
from .terminal import print_outcome

_COLOURS: dict[Status, str] = {'Done': 'green', 'Done without a row': 'green', 'Missing': 'red'}


async def show_item(path: Path, text: str) -> int:
    """Print the item's report, and return the exit status: 1 if the folder does not know the item."""
    try:
        reports = await _reports(_job_folder(path), text)
    except DamagedCheckpointError:
        raise JobError(f"The job's saved state in {path} is damaged, so no item can be looked up.") from None
    for report in reports:
        lines = [(label, mask_text(line)) for label, line in report.lines]
        colour = _COLOURS.get(report.status, 'yellow')
        print_outcome(f'{report.status}:', colour, mask_text(report.name), lines, sys.stdout)
    return 1 if reports[0].status in ('Not in the job', 'Unknown') else 0


def _job_folder(path: Path) -> JobFolder:
    if (folder := JobFolder(path.absolute())).has_begun:
        return folder
    if folder.state.is_dir():
        raise JobError(f'{path} has no items: its job has not read its list yet, or it is a dry run or a `call`.')
    jobs = JobFolder.all_in(path) or JobFolder.all_in(path.absolute().parent)
    hint = f'The latest is {short_path(jobs[-1].path)}' if jobs else "Jobs' folders are in storage/spawn-workers/."
    raise JobError(f"{path} is not a job's folder. {hint}")


async def _reports(folder: JobFolder, text: str) -> list[ItemReport]:
    if not folder.has_store:
        from ..upgrade.range_job import read_old_folder  # noqa: PLC0415 - it is slow to import

        old = await read_old_folder(folder)
        return item_reports(old.store.reader, folder, _history(old.store.reader, folder, old.head()), text)
    with reporting_damage(), closing(StoreReader(folder.path)) as store, store.snapshot():
        return item_reports(store, folder, _history(store, folder, store.executor()), text)


def _history(store: StoreReader, folder: JobFolder, executor: str | None) -> History:
    if not executor:
        return History(store, folder)
    head = json.loads(executor)
    is_made_actor = head['header']['worker']['batches_receipts']
    field = 'input' if is_made_actor else head['state']['capabilities']['match_field']
    return RangeHistory(store, folder, field)
