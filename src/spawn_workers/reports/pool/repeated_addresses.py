"""Detects a crawl with two sets of rows for one address, as after a redirect that the function did not report."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ...wording.setting_names import setting
from ...wording.words import count_of

ROWS_MAX = 100_000
"""Only this many of the first rows are checked."""
_INPUT = re.compile(rb'"input":"([^"]*)"')
_ADDRESS = re.compile(rb'"((?i:(?:final|loaded|canonical|page|response)?_?url|address))":"(https?://[^"]+)"')


def repeat_warnings(results: Path) -> Iterator[tuple[str, str]]:
    pages: dict[int, int] = {}
    count, example = 0, (b'', b'')
    with results.open('rb') as file:
        for row in itertools.islice(file, ROWS_MAX):
            if (address := _ADDRESS.search(row)) and (page := _INPUT.search(row)):
                first_page = pages.setdefault(hash(address.groups()), hash(page[1]))
                if first_page != hash(page[1]):
                    count, example = count + 1, (address[1], address[2])
    if count:
        field, url = (each.decode(errors='replace') for each in example)
        repeat = f'{count_of(count, "row")} had the same "{field}" as a row of another page, as after a redirect'
        fix = f'Call context.redirected_to with the final address, or set {setting("uniqueBy")} to {field}'
        yield 'addresses', f'{repeat}. {fix}. One is {url[:200]}'
