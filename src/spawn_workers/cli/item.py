"""`spawn-workers item`: prints what became of one item of a job."""

import sys
from pathlib import Path

from ..job_folder import JobFolder
from ..reports.masking import mask_text
from .item_story import from_store
from .item_story.verdicts import Verdict
from .terminal import print_verdict

_COLOURS: dict[Verdict, str] = {'Done': 'green', 'Done without a row': 'green', 'Missing': 'red'}


async def show_item(folder: Path, text: str) -> int:
    """Print the item's story, and return the exit status: 1 if the folder does not know the item."""
    if (job := JobFolder(Path.cwd() / folder)).has_store:
        stories = from_store.tell(job, text)
    else:
        from .item_story.stored_job import StoredJob  # noqa: PLC0415 - the checkpoint is slow to import
        from .item_story.story import tell  # noqa: PLC0415

        stories = tell(await StoredJob.open(folder), text)
    for story in stories:
        lines = [(label, mask_text(line)) for label, line in story.lines]
        colour = _COLOURS.get(story.verdict, 'yellow')
        print_verdict(f'{story.verdict}:', colour, mask_text(story.name), lines, sys.stdout)
    return 1 if stories[0].verdict in ('Not in the job', 'Unknown') else 0
