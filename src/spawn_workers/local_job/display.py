"""Tells a job's reports what its worker, its list and its files are called on this machine."""

from collections.abc import Callable
from dataclasses import replace

from ..environment import Display
from ..job_folder import HELD_ROWS
from ..store.files import REJECTED_ROWS, RESULTS
from ..wording.text import short_path
from .preparation import PreparedJob
from .resuming.next_steps import NextSteps
from .views.job_view import JobView

REPORT_SECS = 2


def display_of(job: PreparedJob, view: JobView, steps: NextSteps, run_link: Callable[[str], str]) -> Display:
    steps = replace(steps, is_absolute=True)
    return Display(
        show_progress=view.show_progress,
        progress_secs=view.progress_secs,
        report_secs=REPORT_SECS,
        worker_name=job.arguments.worker_name(),
        list_name=job.arguments.list_name(),
        run_link=run_link,
        rows_location=view.rows_location or (str(job.out.path) if job.out else RESULTS),
        held_rows_location=short_path(job.folder.path / HELD_ROWS),
        rejected_rows_location=short_path(job.folder.path / REJECTED_ROWS),
        resumed=job.resumed,
        resume_command=steps.resume if view.shows_commands else None,
        redo_command=steps.redo if view.shows_commands else None,
        item_command=steps.item,
    )
