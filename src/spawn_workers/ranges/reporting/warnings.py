"""The warnings that only a job on ranges can have."""

from ...reports.view import View, Warnings
from ...reports.warnings import commonest_causes
from ...store.on_ranges.attempts import AttemptRecord
from ...wording.setting_names import setting
from ...wording.words import count_of, duration
from ..job import Job

SHORT_SHARE = 0.5
SHORT_RUN_ITEMS_MIN = 20
ISOLATED_ITEMS_MIN = 5
RERUN_SHARE = 0.02


def range_warnings(view: View, job: Job, *, rows_target: str, held_rows: int) -> Warnings:
    yield from job.header.warnings.items()
    yield from _about_time(view, job)
    yield from _about_runs(view, job)
    yield from _about_output(view, job, held_rows)
    if view.is_final and view.waits_for_runs:
        yield from _about_rows(view, rows_target)


def _about_time(view: View, job: Job) -> Warnings:
    stop, stop_at, secs_left = job.state.stop, job.rules.stop_at, view.secs_left
    fix = f"Raise this run's timeout (in Run options, or `timeout` in a call), or {setting('workerCount')}."
    if stop and stop.reason == 'timeout':
        yield 'timeout', f'The job needs more time than its timeout allows. {fix}'
    elif not stop and stop_at and secs_left and view.now + secs_left > stop_at:
        has = duration(max(0, stop_at - view.now))
        yield 'timeout', f'The job needs about {duration(secs_left)} more, but has {has} until its timeout. {fix}'
    for worker_id, secs in list(job.core.policies.speed.still_runs().items())[:1]:
        why = 'the worker has never shown any' if job.rules.may_rerun else 'running it again would double its rows'
        stalled = f'Range {worker_id} has shown no progress for {duration(secs)}, and is left running because {why}.'
        yield 'still', f'{stalled} Abort it, or set {setting("workerOptions.timeoutSecs")}.'


def _about_runs(view: View, job: Job) -> Warnings:
    state, runs = job.state, view.runs
    if not job.rules.exactly_once and any(run.outcome not in (None, 'kept', 'probe') for run in runs):
        rows = 'The rows that it wrote stay there, and are doubled if its range is run again'
        fix = f'Set {setting("outputMode")} to exactlyOnce to avoid that.'
        yield 'doubles', f'A run ended early with shared output. {rows}. {fix}'
    if state.spending.hidden:
        yield 'cost', 'The API hides what some runs cost, so each counts as the whole limit that it was given.'
    if (items := state.limits.items_per_run) and job.rules.may_rerun:
        limit = f'Runs stop at a limit of pages, rows or cost after about {count_of(items, "item")}'
        yield 'limit', f'{limit}, so the rest goes to further runs. Raise that limit to need fewer.'
    if state.items_rerun > RERUN_SHARE * view.facts.total and job.rows_per_item() <= 1 and view.is_final:
        rerun = f'{count_of(state.items_rerun, "item")} had a row in a run that ended early, and had to run again'
        fix = f'If the worker never gives an item a second row, {setting("keepPartialRuns")} avoids that.'
        yield 'rerun', f'{rerun}. {fix}'
    isolated, ended = view.by_kind['isolated'], view.facts.total - view.items_open
    if isolated >= ISOLATED_ITEMS_MIN and not view.is_final:
        more = count_of(round(len(runs) * (view.facts.total - ended) / ended), 'more run')
        so_far = f'{count_of(isolated, "item")} made the worker fail so far{commonest_causes(view, is_failure=True)}'
        fix = f'{setting("maxFailedRuns")} can limit that.'
        yield 'isolation', f'{so_far}. At this rate the rest takes about {more}. {fix}'


def _about_output(view: View, job: Job, held: int) -> Warnings:
    output = job.header.output
    failing = [run for run in view.kept_runs if run.failed_requests]
    if failing and view.unmatched_failures and not view.is_matched:
        requests = count_of(sum(run.failed_requests or 0 for run in failing), 'request')
        yield 'requests', f'Workers that succeeded gave up on {requests}.{_quote(failing[0])} {_naming_fix(view)}'
    if held:
        location = view.display.held_rows_location or 'the datasets in heldRowsDatasetIds'
        rows = f'{count_of(held, "row")} of runs that ended early name no item, so they might duplicate later rows'
        yield 'held', f'{rows}. They are not in the output, but are kept in {location}.'
    if output.repeated_rows:
        field = view.match_field or 'the field that tells rows apart'
        verb = 'repeats' if output.repeated_rows == 1 else 'repeat'
        repeat = f'{count_of(output.repeated_rows, "row")} {verb} an earlier one'
        yield 'repeats', f'{repeat}. Set {setting("uniqueBy")} to {field} to keep only the first of each.'


def _about_rows(view: View, rows_target: str) -> Warnings:
    """Yield the warnings of a finished job whose rows could not be matched, or that has none."""
    settings, kept = view.settings, view.kept_runs
    unmatched = sum(size for kind, _, size in view.store.unchecked_causes() if kind == 'unchecked')
    if kept and not view.has_result:
        if not (view.has_receipts or any(run.failed_requests for run in kept)):
            fix = f'The worker must write its rows to {rows_target}.'
            yield 'rows', f'The output did not grow. {fix}{_quote(kept[0])}'
    elif kept and unmatched and view.has_list and not view.facts.count('done'):
        if shortfall := _shortfall(view, kept):
            yield 'rows', shortfall
        if settings.require_rows or settings.attach_item_as or settings.named_match_field:
            nameless = f'The rows of {count_of(unmatched, "item")} name no item, so they were not checked or joined.'
            fix = f'Have the worker put its item in each row, and set {setting("matchField")} to that field.'
            yield 'nameless', f'{nameless} {fix}'


def _shortfall(view: View, kept: list[AttemptRecord]) -> str | None:
    """Return a sentence if the job, or one of its runs, gave far fewer rows than it had items."""
    output, done = view.output, view.items_done
    rows, pages = output.rows + output.duplicate_rows, [run.pages for run in kept if run.pages is not None]
    if len(pages) == len(kept) and max(sum(pages), rows) < done:
        handled = f'The workers handled {count_of(sum(pages), "request")} for {count_of(done, "item")}.'
        return f'{handled} {_naming_fix(view)}'
    per_item = min(1, rows / max(1, done))
    worst = min(kept, key=lambda run: ((run.rows or 0) - run.limit * per_item, not run.message))
    if rows < SHORT_SHARE * done:
        return f'{count_of(done, "item")} gave only {count_of(rows, "row")}.{_quote(worst)}'
    if worst.rows is None or worst.limit < SHORT_RUN_ITEMS_MIN or output.duplicate_rows:
        return None
    if worst.rows >= SHORT_SHARE * worst.limit * per_item or view.facts.count('blank'):
        return None
    short = f'{count_of(worst.rows, "row")} for {count_of(worst.limit, "item")}'
    return f'{worst.name} gave only {short}, far fewer than the others.{_quote(worst)}'


def _naming_fix(view: View) -> str:
    if view.settings.exactly_once:
        return 'Rows that name their item, as in a field url, would show which items are missing.'
    return f'Set {setting("outputMode")} to exactlyOnce to have the missing items named.'


def _quote(run: AttemptRecord) -> str:
    return f' {run.name} said: "{run.message}"' if run.message else ''
