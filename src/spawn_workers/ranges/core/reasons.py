"""Reads the reasons that workers give: their HTTP status, and what reasons of one kind have in common."""

import functools

from ...runner.errors import FINAL_STATUSES, GONE_STATUSES, Error, Kind, status_in
from ...wording.words import without_details

SILENT = 'the worker gave no row and no reason'
MAYBE_REDIRECTED = 'no row names it, but a few rows name no item, as after a redirect'
UNFINISHED = 'its run ended early, so it may have more rows'
UNREACHED = 'its run seems to have ended before it'
NO_RECEIPT = 'its run succeeded, but gave no receipt for it'
THROTTLED = 'refused again and again'
"""In receipts of version 1, a reason that begins like this is final."""
DATASET_DELETED = 'the dataset of its run was deleted before its rows were all copied'

# Why an item is unchecked, when its run succeeded.
UNSEEN = 'the rows were not looked at'
NAMELESS = 'the rows name no item'
REDIRECTED = 'rows name other addresses, as after a redirect'
PAGE_LIMIT = 'the worker met its page limit while it followed links'


@functools.lru_cache(maxsize=1000)
def cause_of(reason: str) -> str:
    """Return a reason without its details, such as URLs and ids, so that reasons of one kind are equal."""
    if reason.startswith(THROTTLED):
        how, _, error = reason.partition(': ')
        return f'{how}: {cause_of(error)}'
    if status := status_in(reason):
        return f'status {status}'
    return without_details(reason)


def is_final(reason: str) -> bool:
    """Return whether no retry can help: its status is final, or the worker has tried it often enough."""
    return reason.startswith(THROTTLED) or status_in(reason) in FINAL_STATUSES


def error_of(kind: Kind, reason: str) -> Error:
    return Error(kind, reason, http_status=status_in(reason))


def hides_no_rows(reason: str) -> bool:
    """Return whether an item that has rows may be whole despite this line of the log. A pager often ends on a 404."""
    return reason.startswith(THROTTLED) or status_in(reason) in GONE_STATUSES
