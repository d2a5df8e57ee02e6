"""Notices what is going wrong in a job that has not failed."""

import logging

from ..wording.setting_names import setting
from ..wording.words import count_of
from .failures import causes
from .left_out import trap_warnings
from .masking import mask_text
from .memory import job_findings
from .view import View, Warnings

CAUSES_SHOWN = 3
FIELDS_SHOWN = 10

EARLY_NOTICES = {
    **dict.fromkeys(('skipped', 'requests', 'empty', 'held', 'repeats', 'life', 'memory', 'rejected', 'errors'), ''),
    'leak': "Memory leak: the worker's memory grows with its items. The report has the figures and the advice.",
    'growth': "A worker's memory keeps growing, as with a leak or a large cache. The job is looking for the cause.",
}
"""The warnings whose figures change while the job runs, each with what is logged meanwhile, if anything."""
IN_FINAL_OUTPUT = ('empty', 'leak', 'growth')
"""The topics that the terminal's final output covers anyway."""


class WarningLog:
    """Logs each warning once. One whose figures still change is logged at the end, after any early notice."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger, self._logged = logger, set[str]()

    def update(self, warnings: dict[str, str], *, is_final: bool) -> None:
        for topic, text in warnings.items():
            is_early = not is_final and topic in EARLY_NOTICES
            key, shown = (f'early {topic}', EARLY_NOTICES[topic]) if is_early else (topic, text)
            if shown and key not in self._logged:
                self._logged.add(key)
                self._logger.warning(shown, extra={'is_in_final_output': is_final and topic in IN_FINAL_OUTPUT})


def warnings(view: View) -> dict[str, str]:
    """Return the job's warnings, by topic."""
    found = [
        *view.facts.warnings.items(),
        *view.executor_warnings(),
        *_about_memory(view),
        *_about_items(view),
        *_about_fields(view),
    ]
    return {topic: mask_text(view.redact(text)) for topic, text in found}


def commonest_causes(view: View, *, is_failure: bool) -> str:
    """Return the causes of the items that have failed, or of those without a row, after a colon."""
    sentences = [cause.sentence for cause in causes(view) if cause.is_failure == is_failure]
    more = len(sentences) - CAUSES_SHOWN
    shown = sentences[:CAUSES_SHOWN] + ([f'and {count_of(more, "more cause")}'] if more > 0 else [])
    return f': {"; ".join(shown)}' if shown else ''


def _about_memory(view: View) -> Warnings:
    if view.finding.verdict == 'leak':
        findings = job_findings(view.runs, view.finding, view.sizing)
        text = ' '.join(['Memory leak:', *view.finding.causes[:1], findings['advice'] or findings['reason']])
        yield 'growth' if view.sizing.is_pool else 'leak', text
    elif view.items_until_replaced:
        fills = f'A run fills its memory in about {count_of(view.items_until_replaced, "item")}, so new runs take over'
        yield 'life', f'{fills}. Look for a leak, or raise {setting("workerOptions.memoryMbytes")}.'
    elif killed := sum(run.out_of_memory for run in view.runs):
        yield 'memory', f'{count_of(killed, "run")} ran out of memory. The report has the figures and the advice.'


def _about_items(view: View) -> Warnings:
    yield from (('skipped', text) for text in view.missing.about_skipped())
    yield from trap_warnings(view.store) if view.is_final else ()
    if view.items_empty:
        yield 'empty', f'{count_of(view.items_empty, "item")} gave no row{commonest_causes(view, is_failure=False)}.'


def _about_fields(view: View) -> Warnings:
    fields = view.fields
    if view.output.rejected_rows:
        rows = count_of(view.output.rejected_rows, 'row')
        location = view.display.rejected_rows_location or 'the dataset rejectedRowsDatasetId'
        yield 'rejected', f'{setting("requiredFields")} has set {rows} aside, in {location}.'
    emptied = [name for name, count in fields.counts.items() if count.has_gone_empty and name != 'error']
    if names := ', '.join(f'"{name}"' for name in emptied[:FIELDS_SHOWN]):
        names += f' and {len(emptied) - FIELDS_SHOWN} more' if len(emptied) > FIELDS_SHOWN else ''
        what = f'The field {names} was' if len(emptied) == 1 else f'The fields {names} were'
        gone = f'{what} nearly always filled, and then went empty, as when a site shows a captcha or has changed.'
        fix = f'Set {setting("requiredFields")} to have such rows set aside, and their items tried again.'
        yield 'fields', f'{gone} {fix}'
    if (share := fields.shares().get('error', 0)) > 0.5:
        fix = f'Set {setting("requiredFields")} to a field that only good rows have, to have their items tried again.'
        yield 'errors', f'{share:.0%} of the rows have an "error", but still count as results. {fix}'
