"""What the reader can do next: find the rows, go on with the job, or redo what is missing."""

from typing import NamedTuple

from ...setting_names import setting
from ..records import Summary


class Redo(NamedTuple):
    """Some missing items, and the input of a run that adds their rows to the same output."""

    size: int
    what: str
    dataset_id: str | None
    input_parts: list[str]
    """The input as JSON, cut at each masked secret. Empty for a job on the user's machine."""
    to_fill_in: list[str]
    """The fields that are masked or left out."""


class NextStep(NamedTuple):
    """What the page's section of that name shows."""

    is_on_apify: bool
    """The job itself is a run on Apify, not only its workers."""
    before_resuming: str
    resume_command: str | None
    redos: list[Redo]
    doubling: str
    """A warning that a redo would double some rows, or ''."""


def before_resuming(summary: Summary) -> str:
    return {
        'budget': f'First raise {setting("maxCostUsd")}, which counts what has been spent already.',
        'totalItems': f'The list is full. The other links are followed once {setting("maxTotalItems")} is higher.',
        'usage': "First raise the account's monthly usage limit.",
        'outage': 'First see that the site answers again.',
        'failedRuns': 'First look at why the runs failed.',
    }.get(summary.stopped_by or '', '')
