"""The status of a job that has ended, and a message that begins with whether its result is complete."""

from collections.abc import Iterator

from ..errors import LAST_ERROR
from ..store.errors import SILENT_KINDS
from ..tolerance import Tolerance
from ..wording.setting_names import setting
from ..wording.words import count_of, duration
from . import left_out
from .failures import causes
from .records import Status
from .view import View

_COMPLETENESS = {True: 'Complete', False: 'Incomplete', None: 'Not fully checked'}
_FAILURES = ('failure', 'error', 'outage', 'failedRuns')
"""A job that stops for one of these has failed. One that stops for its user, its timeout or its money has not."""


def last_message(view: View) -> tuple[Status, str]:
    if not (view.waits_for_runs or view.stop):
        started = f'Started {count_of(len(view.runs), "worker")}, without waiting for them.'
        if view.settings.named_items_field:
            started += " Their rows go to their own runs' datasets, which OUTPUT names."
        return 'STARTED', started
    status, how = _ending(view)
    how, lead, error = how.partition(f' {LAST_ERROR}')
    sentences = [
        f'{_COMPLETENESS[view.is_complete] if view.has_result else "No rows"}: {_tally(view)}.',
        how,
        *_about_list(view),
        *_about_resumption(view),
        *view.remarks(),
    ]
    return status, ' '.join(sentences) + (lead + error if error else '')


def _tally(view: View) -> str:
    """Return the counts of the items by outcome. An item is said to have given rows only if a row names it."""
    done, total, failed = view.items_done, view.facts.total, view.items_failed
    if not view.has_list:
        return f'{done:,} of {count_of(total, "worker")} finished'
    if not total and view.facts.count('done_earlier'):
        return 'nothing was left to run'
    gave_rows = view.is_matched and not (view.facts.count('unchecked') or view.has_receipts)
    parts = [f'{done:,} of {count_of(total, "item")} {"gave rows" if gave_rows else "done"}']
    parts += [f'{view.items_empty:,} gave {"none" if gave_rows else "no row"}'] if view.items_empty else []
    parts += [f'{failed:,} failed'] if failed else []
    return ', '.join(parts)


def _about_list(view: View) -> Iterator[str]:
    """Yield sentences on the items that were skipped, and on what links have added and what they have not."""
    facts, links = view.facts, count_of(view.facts.count('limit'), 'link')
    if view.is_full:
        yield f'The limit of items left out {links}: resume with a higher {setting("maxTotalItems")}.'
    elif facts.count('limit'):
        yield f'{setting("maxDepth")} left out {links}.'
    if skipped := facts.count('done_earlier'):
        yield f'{count_of(skipped, "item")} had rows already.'
    if facts.skipped_namesakes:
        yield f'{facts.skipped_namesakes:,} of them share their URL with other lines, which the rows may belong to.'
    if view.has_unseen_links:
        yield f'{setting("skipDone")} did not look at finished pages again, so any new links on them were not followed.'
    if facts.rows_gone:
        yield f'The result file has lost {count_of(facts.rows_gone, "row")} from unknown items.'
    if facts.unread_lines:
        yield f'{count_of(facts.unread_lines, "line")} of the list could not be read.'
    if found := facts.total - facts.listed_items:
        yield f'Links added {count_of(found, "item")}.'
    if facts.skipped_links:
        yield f'Skipped {count_of(facts.skipped_links, "link")} without a usable URL.'
    yield from left_out.sentences(view.store)


def _about_resumption(view: View) -> Iterator[str]:
    if rows := view.display.resumed.rows:
        earlier = f'{count_of(rows, "row")} {"is" if rows == 1 else "are"} from earlier'
        yield f'The job was resumed: {earlier}, up to {duration(view.secs)} old.'


def _ending(view: View) -> tuple[Status, str]:
    """Return the job's status, and a sentence on how it ended."""
    stop, facts = view.stop, view.facts
    in_failed_runs = view.by_kind['run_failed'] + view.by_kind['no_memory']
    if stop and (stop.reason != 'user' or facts.count('waiting', 'running') or in_failed_runs):
        return 'FAILED' if stop.reason in _FAILURES else 'ABORTED', view.redact(stop.message)
    if error := _error_of_every_request(view):
        subject = 'each' if view.is_matched else 'the requests'
        return 'FAILED', f'No item gave a row, because {subject} failed. {LAST_ERROR}{error}'
    has_finished_any = view.items_done or view.items_empty or facts.count('done_earlier')
    if (in_failed_runs or view.by_kind['isolated']) and not has_finished_any:
        return 'FAILED', f'The worker failed on everything. {LAST_ERROR}{view.last_failure}'
    result = f'{count_of(view.output.rows, "row")} in {duration(view.working_secs)}.'
    if not view.items_failed:
        return 'SUCCEEDED', result
    return _by_tolerance(view, result, has_failed_ranges=in_failed_runs > 0)


def _by_tolerance(view: View, result: str, *, has_failed_ranges: bool) -> tuple[Status, str]:
    tolerance = view.settings.tolerance.or_default(is_strict=view.settings.require_rows or has_failed_ranges)
    failed, total = view.items_failed, view.facts.total + view.facts.count('done_earlier')
    if failed <= tolerance.most_failed(total):
        return 'PARTIAL', f'That is within {tolerance.name(total)}. {result}'
    if tolerance == Tolerance():
        why = f'With {setting("requireRows")}' if view.settings.require_rows else 'Once a whole range has failed'
        return 'FAILED', f'{why}, no item may fail, unless {setting("toleratedFailedItems")} allows it. {result}'
    return 'FAILED', f'That is more than {tolerance.name(total)}. {result}'


def _error_of_every_request(view: View) -> str | None:
    """Return the worker's own error, if the output stayed empty although runs succeeded."""
    if view.has_result:
        return None
    if 2 * sum(view.by_kind[kind] for kind in SILENT_KINDS) < view.items_without_rows:
        commonest = '; '.join(cause.sentence for cause in causes(view, 3)[:3])
        return f'{view.missing.counts[0].error.reason.rstrip(".")} ({commonest}).'
    kept = view.kept_runs
    if kept and all(run.failed_requests and run.failed_requests >= (run.pages or 0) for run in kept):
        return next((run.reason for run in kept if run.reason), kept[0].message) or 'see the log of any run.'
    return None
