"""`SUMMARY`: the job's current state, in figures and in a sentence."""

from collections import Counter

from .. import clock
from ..store.schema import LEFT_OUT_LINKS
from .last_message import last_message
from .memory import job_findings
from .progress import progress
from .records import ItemCounts, LeftOutCounts, RunCounts, Summary, Times
from .view import View
from .warnings import warnings
from .worker_count import worker_count_advice

_FAILED = ('FAILED', 'TIMED-OUT', 'VANISHED')


def summary(view: View) -> Summary:
    facts, output = view.facts, view.output
    done, tried = (view.items_done + view.items_empty, view.items_tried) if view.has_list else (0, 0)
    crawled_hosts = facts.hosts if facts.is_crawl else ()
    status, message = last_message(view) if view.is_final else ('RUNNING', progress(view).message)
    stop = view.stop if status in ('FAILED', 'ABORTED') else None
    return Summary(
        status=status,
        message=message,
        is_complete=view.is_complete if view.is_final else None,
        stopped_by=stop.reason if stop else 'totalItems' if view.is_final and view.is_full else None,
        items=_items(view, done) if view.has_list else ItemCounts(),
        items_finished=done if view.is_final else tried,
        match_field=view.match_field,
        items_without_rows=view.items_without_rows if view.is_matched else None,
        items_unchecked=view.items_unchecked,
        items_skipped=facts.count('done_earlier'),
        items_found=facts.total - facts.listed_items,
        links_not_followed=facts.count(*LEFT_OUT_LINKS),
        left_out=LeftOutCounts(
            robots_txt=facts.count('disallowed'),
            other_hosts=facts.count('other_host'),
            traps=facts.count('trap'),
            limits=facts.count('limit'),
        ),
        link_hosts=list(dict.fromkeys([*(view.settings.allowed_hosts or ()), *crawled_hosts])),
        rows=output.rows,
        rows_per_item=round(output.rows / done, 3) if done else None,
        duplicate_rows=output.duplicate_rows,
        rejected_rows=output.rejected_rows,
        fields=view.field_shares,
        duplicates=facts.count('duplicate'),
        skipped_rows=facts.skipped_rows,
        worker=view.worker,
        runs=_runs(view),
        time=Times(
            started_at=clock.iso(facts.began_at + view.slept_secs),
            finished_at=clock.iso(view.now + view.slept_secs) if view.is_final else None,
            secs=round(view.working_secs, 1),
        ),
        memory=job_findings(view.runs, view.finding, view.sizing),
        worker_error=view.worker_error and view.worker_error.text,
        worker_count_advice=worker_count_advice(view),
        warnings=list(warnings(view).values()),
        **view.executor_fields(),
    )


def _items(view: View, done: int) -> ItemCounts:
    total, failed = view.facts.total, view.items_failed
    running = 0 if view.is_final and view.waits_for_runs else view.items_running
    return ItemCounts(total=total, done=done, failed=failed, running=running, waiting=total - done - failed - running)


def _runs(view: View) -> RunCounts:
    statuses = Counter('FAILED' if run.status in _FAILED else run.status for run in view.runs)
    ended = {status.lower(): statuses[status] for status in ('SUCCEEDED', 'FAILED', 'ABORTED')}
    running, discarded = len(view.runs) - sum(ended.values()), sum(run.is_discarded for run in view.runs)
    return RunCounts(started=len(view.runs), running=running, discarded=discarded, **ended)
