"""Fills in the page of a job that runs on the pool."""

from ...words import count_of
from ..pool.failures import broken_by
from ..pool.summary import count_retries, warnings
from ..pool.view import View
from ..records import Failures, Summary, WorkerError, command_to_go_on
from .document import JobPage, job_page
from .next_step import NextStep, Redo, before_resuming
from .result import result
from .runs import Look
from .verdict import Share


def page_of(view: View, summary: Summary, failures: Failures) -> str:
    display, facts, broken = view.display, view.facts, broken_by(view)
    missing = summary.items.failed + summary.items.waiting if view.is_final else 0
    page = JobPage(
        summary=summary,
        failures=failures,
        display=display,
        is_local=True,
        list_name=view.redact(display.list_name or f'a list of {count_of(facts.list_size, "item")}'),
        began_at=facts.began_at,
        now=view.now,
        slept_secs=view.slept_secs,
        runs=view.run_records,
        curves=view.curves,
        hosts=view.hosts,
        warnings=warnings(view),
        shares=[] if broken else _shares(view),
        next_step=NextStep(
            is_on_apify=False,
            before_resuming=before_resuming(summary),
            resume_command=display.resume_command and command_to_go_on(display.resume_command, summary),
            redos=[Redo(missing, 'are missing', None, [], [])] if missing else [],
            doubling='',
        ),
        result=result(view.rows.first_rows, view.field_shares, display.rows_place, view.redact),
        is_growing=view.is_growing,
        worker_error=broken and WorkerError(view.store.traceback_of(broken.error) or broken.error.reason, None),
    )
    return job_page(page)


def _shares(view: View) -> list[Share]:
    count, retries = view.facts.count, 0 if view.is_final else count_retries(view)
    others = [
        Share(count('failed'), Look('bad', '✕', 'failed')),
        Share(retries, Look('warn', '↻', 'to be tried again')),
        Share(count('waiting', 'running') - retries, Look('idle', '', 'not done' if view.is_final else 'to go')),
    ]
    done = Share(count('done'), Look('good' if view.is_final else 'live', '✓', 'done'))
    return [done, *(each for each in others if each.size)] if view.facts.total else []
