"""The pages that a job has left out on purpose. Such pages are not failures, so they are reported separately."""

import itertools
from collections.abc import Iterator

from ..runner.host_names import host_of
from ..store.queries import Entry, StoreReader
from ..store.schema import LeftOut
from ..wording.setting_names import setting
from ..wording.words import count_of

KINDS: tuple[LeftOut, ...] = ('disallowed', 'trap', 'other_host', 'limit')
NAMED_MAX = 1000
"""How many pages of each kind `FAILURES` names."""


def reason_of(state: str) -> str:
    return {
        'disallowed': 'robots.txt disallows it',
        'trap': 'its path repeats itself, as in a crawler trap',
        'other_host': f'its host is neither in the list nor in {setting("allowedHosts")}',
        'limit': f'it is a link beyond {setting("maxDepth")} or {setting("maxTotalItems")}',
    }[state]


def entries(store: StoreReader, most_of_each: int = -1) -> Iterator[Entry]:
    return itertools.chain.from_iterable(store.left_out_entries(kind, most_of_each) for kind in KINDS)


def sentences(store: StoreReader) -> Iterator[str]:
    """Yield what the last message says of pages that no limit has left out."""
    facts = store.facts
    if count := facts.count('disallowed'):
        yield f'robots.txt disallows {count_of(count, "page")}, left out.'
    for first in store.left_out_entries('other_host', 1):
        links, host = count_of(facts.count('other_host'), 'link'), host_of(store.name_in(first.request))
        yield f'Left out {links} to other hosts, such as {host}: add them to {setting("allowedHosts")} to follow those.'
    if count := facts.repeated_pages:
        yield f'{count_of(count, "page")} redirected to one that the job already has, and gave no second row.'


def trap_warnings(store: StoreReader) -> Iterator[tuple[str, str]]:
    for first in store.left_out_entries('trap', 1):
        links, example = count_of(store.facts.count('trap'), 'link'), store.name_in(first.request)[:200]
        fix = 'If such a page is real, give its link a uniqueKey'
        yield 'trap', f'Left out {links} as a crawler trap, since the path repeats itself. {fix}: {example}'
