"""What the reader can do next: find the rows, resume the job, or redo what is missing."""

from typing import NamedTuple

from ...wording.setting_names import setting
from ..records import Redo, Summary, command_to_resume
from ..view import View


class NextStep(NamedTuple):
    """The content of the section "Next step"."""

    is_on_apify: bool
    """The job itself is a run on Apify, not only its workers."""
    before_resuming: str
    resume_command: str | None
    redos: list[Redo]


def next_step(view: View, summary: Summary) -> NextStep:
    command = view.display.resume_command and command_to_resume(view.display.resume_command, summary)
    is_on_apify = not view.cores and view.display.rows_location is None
    return NextStep(is_on_apify, _before_resuming(summary), command, view.redos(summary))


def _before_resuming(summary: Summary) -> str:
    return {
        'budget': f'First raise {setting("maxCostUsd")}, which counts what has been spent already.',
        'totalItems': f'The crawl was cut short. Raise {setting("maxTotalItems")} to follow the remaining links.',
        'usage': "First raise the account's monthly usage limit.",
        'outage': 'First check that the site is responding again.',
        'failedRuns': 'First look at why the runs failed.',
    }.get(summary.stopped_by or '', '')
