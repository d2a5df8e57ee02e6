"""Reads the names of items that an earlier release kept in a job's folder."""

import gzip
import itertools
import json
import zlib
from pathlib import Path
from typing import Literal

from ..apify_api.bodies import parse_object
from ..errors import JobError


def read_names(folder: Path, source: Literal['list', 'dataset', 'links']) -> list[tuple[str, int]]:
    """Return the name and the line of each entry of a source, from the gzipped JSON in `state/items/`.

    `list` is the user's list with the entries that the job skipped, `dataset` is the job's dataset of items if this
    machine had not read the list, and `links` are in the order of their ids.
    """
    names: list[tuple[str, int]] = []
    paths = (folder / 'state' / 'items' / f'{source}-{number}.json.gz' for number in itertools.count())
    for path in itertools.takewhile(Path.exists, paths):
        try:
            page = json.loads(gzip.decompress(path.read_bytes()))
            names += zip(page['names'], page['lines'], strict=True)
        except (ValueError, KeyError, TypeError, EOFError, zlib.error, gzip.BadGzipFile):
            raise JobError(f'{path} is damaged, so the items cannot be looked up.') from None
    return names


def names_in_failures(folder: Path) -> dict[int, str]:
    """Return the names in `FAILURES` by their numbers. The first two releases kept no others."""
    path = folder / 'FAILURES.json'
    record = parse_object(path.read_bytes()) if path.exists() else {}
    names = {each['number']: each['url'] for each in record.get('itemsWithoutRows', []) if 'number' in each}
    for each in record.get('ranges', []):
        names.update(enumerate(each.get('urls', []), each['offset']))
    return names
