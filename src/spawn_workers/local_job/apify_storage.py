"""Datasets as `apify run` keeps them: `storage/datasets/<name>/000000001.json`, one file a row."""

import itertools
import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

from ..apify_api.runs import Json
from ..errors import JobError
from ..given_list import Entry, record_reader
from ..job_folder import replace_file
from ..results.formats.json_rows import parse_row
from ..settings import Settings
from ..sources import Item
from ..sources.limits import SAMPLE_ROWS
from ..wording.setting_names import setting

METADATA = '__metadata__.json'


def find_dataset(storage: Path, name: str) -> Path | None:
    """Return a dataset's folder, by its name or by the id in its metadata."""
    for folder in sorted(path for path in (storage / 'datasets').glob('*') if path.is_dir()):
        if folder.name == name.lstrip('~'):
            return folder
        if (folder / METADATA).exists() and _read(folder / METADATA).get('id') == name:
            return folder
    return None


def row_files(folder: Path) -> list[Path]:
    files = (path for path in folder.glob('[!.]*.json') if path.name != METADATA)
    return sorted(files, key=lambda path: (len(path.name), path.name))


def read_rows(folder: Path | None) -> Iterator[Json]:
    return map(_read, row_files(folder) if folder else [])


def read_dataset(folder: Path, settings: Settings) -> Iterator[Entry]:
    files = row_files(folder)
    reader = record_reader([row for row in map(_read, files[:SAMPLE_ROWS]) if row], settings)
    for line, row in enumerate(map(_read, files), 1):
        if entry := reader.read(row, line) if reader else Item(row, folder.name, line):
            yield entry


def append_rows(folder: Path, rows_file: Path, bookmark: Path) -> None:
    """Add the rows of a JSON Lines file, except those that the job added before it was resumed.

    The bookmark has the file number and the row at which the last append began. Matching files from there on are kept.
    """
    last = max((int(path.stem) for path in row_files(folder) if path.stem.isdigit()), default=0)
    number, offset = json.loads(bookmark.read_bytes()) if bookmark.exists() else (last + 1, 0)
    if number > last + 1:  # The dataset has been purged since.
        number, offset = last + 1, 0
    with rows_file.open('rb') as lines:
        rows = itertools.islice(lines, offset, None)
        for row in rows:
            if not (path := folder / f'{number:09}.json').exists() or path.read_bytes() != row:
                replace_file(bookmark, json.dumps([last + 1, offset]).encode())
                for new in itertools.chain([row], rows):
                    last += 1
                    replace_file(folder / f'{last:09}.json', new)
            number, offset = number + 1, offset + 1
    replace_file(folder / METADATA, json.dumps(_read(folder / METADATA) | {'item_count': last}, indent=2).encode())


def _read(path: Path) -> Json:
    try:
        return parse_row(path.read_bytes().removeprefix(BOM_UTF8))
    except ValueError as error:
        raise JobError(
            f'{path} must hold one JSON object, such as {{"url": …}}, but {error}. '
            f'For a whole list, use {setting("inputFile")}.'
        ) from None
