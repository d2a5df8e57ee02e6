"""Notices what is going wrong in a job that has not failed."""

from ...reports.masking import mask_text
from ...reports.memory import job_findings
from ...reports.sentences import (
    Warnings,
    about_fields,
    about_memory_kills,
    about_short_lives,
    about_skipped,
    about_unseen_links,
)
from ...setting_names import setting
from ...store.attempts import AttemptRecord
from ...words import count_of, duration
from .failures import causes
from .snapshot import Snapshot, sizing_of

SHORT_SHARE = 0.5
SHORT_RUN_ITEMS_LEAST = 20
ISOLATED_ITEMS_LEAST = 5
CAUSES_SHOWN = 3
RERUN_SHARE = 0.02


def warnings(snapshot: Snapshot, *, is_final: bool) -> dict[str, str]:
    """Return the job's warnings, by topic."""
    found = [
        *snapshot.checkpoint.header.warnings.items(),
        *_about_time(snapshot),
        *_about_runs(snapshot, is_final=is_final),
    ]
    output, place = snapshot.checkpoint.output, snapshot.env.display.rejected_rows_place
    found += _about_items(snapshot)
    found += about_fields(
        output.fields, output.rejected_rows, place or 'the dataset rejectedRowsDatasetId', snapshot.env.api.redact
    )
    if is_final and snapshot.rules.waits_for_runs:
        found += _about_rows(snapshot)
    return {topic: mask_text(text) for topic, text in found}


def _about_time(snapshot: Snapshot) -> Warnings:
    stop, stop_at, secs_left = snapshot.state.stop, snapshot.rules.stop_at, snapshot.secs_left
    fix = f"Raise this run's timeout (in Run options, or `timeout` in a call), or {setting('workerCount')}."
    if stop and stop.reason == 'timeout':
        yield 'timeout', f'The job needs more time than its timeout allows. {fix}'
    elif not stop and stop_at and secs_left and snapshot.now + secs_left > stop_at:
        has = duration(max(0, stop_at - snapshot.now))
        yield 'timeout', f'The job needs about {duration(secs_left)} more, but has {has} until its timeout. {fix}'
    for worker_id, secs in list(snapshot.still_runs.items())[:1]:
        why = 'the worker has never shown any' if snapshot.rules.may_rerun else 'running it again would double its rows'
        still = f'Worker {worker_id} has shown no progress for {duration(secs)}, and is left running because {why}.'
        yield 'still', f'{still} Abort it, or set {setting("workerOptions.timeoutSecs")}.'


def _about_runs(snapshot: Snapshot, *, is_final: bool) -> Warnings:
    state, runs = snapshot.state, snapshot.runs
    if snapshot.finding.verdict == 'leak':
        findings = job_findings(runs, snapshot.finding, sizing_of(snapshot.rules, snapshot.env))
        yield 'leak', f'Memory leak: {findings["advice"] or findings["reason"]}'
    elif state.traits.gives_receipts and (items := state.limits.items_per_life):
        yield about_short_lives(items)
    elif killed := sum(run.out_of_memory for run in runs):
        yield about_memory_kills(killed)
    if not snapshot.rules.exactly_once and any(run.outcome not in (None, 'kept', 'probe') for run in runs):
        rows = 'The rows that it wrote stay there, and are doubled if its range is run again'
        fix = f'Set {setting("outputMode")} to exactlyOnce to avoid that.'
        yield 'doubles', f'A run ended early with shared output. {rows}. {fix}'
    if state.spending.hidden:
        yield 'cost', 'The API hides what some runs cost, so each counts as the whole limit that it was given.'
    if (items := state.limits.items_per_run) and snapshot.rules.may_rerun:
        limit = f'Runs stop at a limit of pages, rows or cost after about {count_of(items, "item")}'
        yield 'limit', f'{limit}, so the rest goes to further runs. Raise that limit to need fewer.'
    if state.items_rerun > RERUN_SHARE * snapshot.items_total and snapshot.checkpoint.rows_per_item() <= 1 and is_final:
        rerun = f'{count_of(state.items_rerun, "item")} had a row in a run that ended early, and had to run again'
        yield (
            'rerun',
            f'{rerun}. If the worker never gives an item a second row, {setting("keepPartialRuns")} saves that.',
        )
    isolated, judged = snapshot.by_kind['isolated'], snapshot.items_total - snapshot.items_open
    if isolated >= ISOLATED_ITEMS_LEAST and not is_final:
        more = count_of(round(len(runs) * (snapshot.items_total - judged) / judged), 'more run')
        so_far = (
            f'{count_of(isolated, "item")} made the worker fail so far{_commonest_causes(snapshot, is_failure=True)}'
        )
        yield (
            'isolation',
            f'{so_far}. At this rate the rest takes about {more}. {setting("maxFailedRuns")} can limit that.',
        )


def _about_items(snapshot: Snapshot) -> Warnings:
    state, output = snapshot.state, snapshot.checkpoint.output
    yield from about_skipped(snapshot.missing.skipped_rows, snapshot.facts.skipped_rows)
    if _may_have_skipped_links(snapshot):
        yield about_unseen_links()
    if snapshot.items_empty:
        yield (
            'empty',
            f'{count_of(snapshot.items_empty, "item")} gave no row{_commonest_causes(snapshot, is_failure=False)}.',
        )
    failing = [run for run in snapshot.runs if run.outcome == 'kept' and run.failed_requests]
    if failing and snapshot.unchecked_failed_requests and not snapshot.is_matched:
        requests = count_of(sum(run.failed_requests or 0 for run in failing), 'request')
        yield 'requests', f'Workers that succeeded gave up on {requests}.{_quote(failing[0])} {_naming_fix(snapshot)}'
    if held := snapshot.held_rows:
        place = snapshot.env.display.held_rows_place or 'the datasets in heldRowsDatasetIds'
        rows = f'{count_of(held, "row")} of runs that ended early name no item, so they cannot be told from later ones'
        yield 'held', f'{rows}. They are not in the output, but are kept in {place}.'
    if output.repeated_rows:
        field = state.traits.match_field or 'the field that tells rows apart'
        verb = 'repeats' if output.repeated_rows == 1 else 'repeat'
        repeat = f'{count_of(output.repeated_rows, "row")} {verb} an earlier one'
        yield 'repeats', f'{repeat}. Set {setting("uniqueBy")} to {field} to keep only the first of each.'


def _may_have_skipped_links(snapshot: Snapshot) -> bool:
    """Return whether a crawl has skipped pages by their rows alone, with no notes to say that their links were run."""
    facts, rules = snapshot.facts, snapshot.rules
    is_crawl = facts.is_crawl or rules.max_depth is not None or rules.max_total_items
    return bool(is_crawl and facts.done_field and facts.count('done_earlier'))


def _about_rows(snapshot: Snapshot) -> Warnings:
    """Look at a finished job whose rows could not be matched, or that has none."""
    settings, unmatched = snapshot.settings, sum(size for kind, _, size in snapshot.doubts if kind == 'unchecked')
    kept = [run for run in snapshot.runs if run.outcome == 'kept']
    if kept and not snapshot.has_result:
        if not (snapshot.state.traits.gives_receipts or any(run.failed_requests for run in kept)):
            fix = f'The worker must write its rows to {snapshot.rows_target}.'
            yield 'rows', f'The output did not grow. {fix}{_quote(kept[0])}'
    elif kept and unmatched and not (snapshot.rules.empty_dataset or snapshot.facts.count('done')):
        if shortfall := _shortfall(snapshot, kept):
            yield 'rows', shortfall
        if settings.require_rows or settings.attach_item_as or settings.named_match_field:
            nameless = f'The rows of {count_of(unmatched, "item")} name no item, so they were not checked or joined.'
            fix = f'Have the worker put its item in each row, and set {setting("matchField")} to that field.'
            yield 'nameless', f'{nameless} {fix}'


def _shortfall(snapshot: Snapshot, kept: list[AttemptRecord]) -> str | None:
    """Return a sentence if the job, or one of its runs, gave far fewer rows than it had items."""
    output, done = snapshot.checkpoint.output, snapshot.items_done
    rows, pages = output.rows + output.duplicate_rows, [run.pages for run in kept if run.pages is not None]
    if len(pages) == len(kept) and max(sum(pages), rows) < done:
        handled = f'The workers handled {count_of(sum(pages), "request")} for {count_of(done, "item")}.'
        return f'{handled} {_naming_fix(snapshot)}'
    per_item = min(1, rows / max(1, done))
    worst = min(kept, key=lambda run: ((run.rows or 0) - run.limit * per_item, not run.message))
    if rows < SHORT_SHARE * done:
        return f'Only {count_of(rows, "row")} came of {count_of(done, "item")}.{_quote(worst)}'
    if worst.rows is None or worst.limit < SHORT_RUN_ITEMS_LEAST or output.duplicate_rows:
        return None
    if worst.rows >= SHORT_SHARE * worst.limit * per_item or snapshot.facts.count('blank'):
        return None
    short = f'{count_of(worst.rows, "row")} for {count_of(worst.limit, "item")}'
    return f'Worker {worst.worker_id} gave only {short}, far fewer than the others.{_quote(worst)}'


def _naming_fix(snapshot: Snapshot) -> str:
    if snapshot.rules.exactly_once:
        return 'Rows that name their item, as in a field url, would show which items are missing.'
    return f'Set {setting("outputMode")} to exactlyOnce to have the missing items named.'


def _commonest_causes(snapshot: Snapshot, *, is_failure: bool) -> str:
    sentences = [cause.sentence for cause in causes(snapshot) if cause.is_failure == is_failure]
    more = len(sentences) - CAUSES_SHOWN
    shown = sentences[:CAUSES_SHOWN] + ([f'and {count_of(more, "more cause")}'] if more > 0 else [])
    return f': {"; ".join(shown)}' if shown else ''


def _quote(run: AttemptRecord) -> str:
    return f' Worker {run.worker_id} said: "{run.message}"' if run.message else ''
