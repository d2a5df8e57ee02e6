"""`FAILURES`, and whether the fault is the function's own."""

from collections import Counter

from ...store.queries import CauseCount, Entry
from ..masking import mask_text
from ..records import Cause, Failures, ItemWithoutRows
from ..sentences import (
    CAUSE_HOSTS_MAX,
    CAUSES_MAX,
    EXAMPLES_MAX,
    MISSING_NAMED_MAX,
    NAME_CHARS_MAX,
    TEXT_BYTES_MAX,
    cause,
)
from .view import View

BUGS = ('ModuleNotFoundError', 'ImportError', 'NameError', 'SyntaxError', 'IndentationError', 'UnboundLocalError')
"""No page can cause these."""


def failures(view: View) -> Failures:
    facts, named, size = view.facts, [], 0
    run_names = {run.id: run.name for run in view.runs}
    for entry in view.store.entries_with_errors(MISSING_NAMED_MAX):
        assert entry.error
        item = ItemWithoutRows(
            number=entry.id,
            url=_name(view, entry),
            line=entry.line or None,
            reason=entry.error.reason,
            run_id=run_names.get(entry.run_id or 0),
            found_on=None if entry.parent_id is None else _name(view, view.store.entry(entry.parent_id)),
        )
        if (size := size + len(item.url) + len(item.found_on or '') + len(item.reason)) >= TEXT_BYTES_MAX:
            break
        named.append(item)
    return Failures(
        causes=causes(view, CAUSES_MAX),
        causes_left_out=len(view.causes[CAUSES_MAX:]),
        hosts=view.hosts.rows,
        hosts_left_out=view.hosts.left_out,
        items_without_rows=named,
        items_without_rows_left_out=facts.count('failed') - len(named),
        skipped_rows=view.skipped_rows,
        skipped_rows_left_out=facts.skipped_rows - len(view.skipped_rows),
    )


def causes(view: View, most: int) -> list[Cause]:
    """Return the commonest causes, with their hosts and examples."""
    hosts = {each.cause: Counter[str]() for each in view.causes[:most]}
    for reason, host, count in view.store.causes_by_host() if hosts else ():
        if host and reason in hosts and len(hosts[reason]) < CAUSE_HOSTS_MAX:
            hosts[reason][host] = count
    return [_cause(view, each, hosts[each.cause]) for each in view.causes[:most]]


def _cause(view: View, counted: CauseCount, hosts: Counter[str]) -> Cause:
    names = [_name(view, entry) for entry in view.store.entries_with_errors(EXAMPLES_MAX, counted.cause)]
    traceback = view.store.traceback_of(counted.error) if counted.error.file and not counted.error.http_status else ''
    found, retries = cause(counted.cause, counted.size, hosts, names, named=counted.size), counted.size - counted.failed
    sentence = f'{found.sentence} ({retries:,} to be tried again)' if retries else found.sentence
    return found.model_copy(
        update={'is_provisional': bool(retries), 'sentence': sentence, 'traceback': mask_text(traceback) or None}
    )


def broken_by(view: View) -> CauseCount | None:
    """Return the cause for which the function fails on everything, if that is no matter of the pages."""
    if view.has_result or not (own := [each for each in view.causes if not each.error.may_be_outage]):
        return None
    is_bug = all(each.error.type in BUGS for each in view.causes)
    return own[0] if is_bug or (view.stop and view.stop.reason == 'failure') else None


def _name(view: View, entry: Entry) -> str:
    return mask_text(view.redact(view.store.name_in(entry.request)))[:NAME_CHARS_MAX]
