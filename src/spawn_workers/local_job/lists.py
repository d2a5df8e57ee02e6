"""Finds and reads a job's list on this machine: files, several links, or a dataset of `apify run`."""

import filecmp
import logging
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path

from ..apify_api.runs import Json
from ..errors import JobError
from ..given_list import Entry, read_input, read_settings
from ..job_folder import MISSING_ITEM_FILES, JobFolder, file_digest
from ..results.formats import json_rows
from ..settings import Settings
from ..sources import Item, SkippedRow, check_size, read_link, read_path
from ..sources.rows import ERROR_FIELD
from ..store.queries import StoreReader
from ..wording.setting_names import setting
from . import apify_storage as storage
from .arguments import JobArguments

logger = logging.getLogger(__name__)

STANDARD_INPUT = '-'

Reader = Callable[[], Iterator[Entry]]
"""Reads a list from its start, each time it is called."""


@dataclass(frozen=True)
class LocalList:
    """What the list is made of, and how to read it."""

    parts: Sequence[Path | str]
    """Files and links."""
    read: Reader

    @property
    def files(self) -> list[Path]:
        return [part for part in self.parts if isinstance(part, Path)]

    def digests(self) -> list[str]:
        """Return what tells this list from another: each file's content, and each link."""
        return [file_digest(part) if isinstance(part, Path) else part for part in self.parts]

    def summary_of_redone_job(self, root: Path) -> Json | None:
        """If the list is an earlier job's missing items, or a copy, return that job's summary: {} if unknown."""
        for path in self.files:
            if _is_in_job_folder(path):
                return JobFolder(path.parent).summary()
            for job in JobFolder.all_in(root):
                missing = (file for name in MISSING_ITEM_FILES if (file := job.path / name).exists())
                # If a job gave no rows, its missing items are its whole list, and running that is no redo.
                if any(filecmp.cmp(path, file, shallow=False) for file in missing) and job.summary().get('rows'):
                    return job.summary()
        return {} if any(path.name in MISSING_ITEM_FILES for path in self.files) else None


def _is_link(name: str) -> bool:
    return bool(re.match('https?://', name, re.IGNORECASE))


def find_list(
    names: Sequence[str],
    settings: Settings,
    arguments: JobArguments,
    link_headers: Callable[[str], dict[str, str]],
) -> LocalList | None:
    """Return the list, unless it is one that a job on Apify could read by itself."""
    if len(names) > 1 or (names and not _is_link(names[0])):
        parts = [name if _is_link(name) else _file(name, arguments.cwd) for name in names]
        return LocalList(parts, lambda: chain.from_iterable(_read(part, settings, link_headers) for part in parts))
    if (name := settings.input_urls_dataset_id) and (
        folder := storage.find_dataset(arguments.cwd / arguments.storage, name)
    ):
        return LocalList(storage.row_files(folder), lambda: storage.read_dataset(folder, settings))
    return None


def list_reader(
    local_list: LocalList | None, settings: Settings, link_headers: Callable[[str], dict[str, str]]
) -> Reader | None:
    """Return a function that reads the list on this machine, whatever its kind. A dataset of the API has none."""
    if local_list:
        return local_list.read
    notify = cache(logger.info)  # A list may be read twice.
    return partial(read_input, settings, link_headers, notify) if settings.input_file or settings.input_urls else None


def first_items(read: Reader | None, limit: int | None) -> Reader | None:
    """Return a reader that ends with a list's `limit`-th item."""
    if not limit:
        return read
    if not read:
        raise JobError(f'{setting("limit")} needs a list that is a file, a link or the items themselves.')

    def read_first() -> Iterator[Entry]:
        count = 0
        for entry in read():
            yield entry
            count += not isinstance(entry, SkippedRow)
            if count == limit:
                return

    return read_first


def spool_standard_input(path: Path) -> None:
    """Copy standard input to a file, since a list is read twice."""
    with open(0, 'rb', buffering=0, closefd=False) as source, path.open('wb') as file:
        while chunk := source.read(1 << 20):
            file.write(chunk)
            check_size(path)


def with_spool(names: tuple[str, ...], spool: Path | str | None) -> tuple[str, ...]:
    """Return the names of the lists, with the copy of standard input in place of `-`."""
    return tuple(str(spool) if name == STANDARD_INPUT else name for name in names)


def _file(name: str, cwd: Path) -> Path:
    path = cwd / Path(name).expanduser()
    if not path.is_file():
        raise JobError(f'The list "{name}" ({setting("inputFile")}) is not a file or an http(s) link.')
    check_size(path)
    return path


def _read(part: Path | str, settings: Settings, link_headers: Callable[[str], dict[str, str]]) -> Iterator[Entry]:
    options = read_settings(settings, logger.info)
    if isinstance(part, str):
        return read_link(part, headers=link_headers(part), **options)
    return _read_items(part) if _is_in_job_folder(part) else read_path(part, **options)


def _is_in_job_folder(path: Path) -> bool:
    return path.name in MISSING_ITEM_FILES and (path.parent / 'state').is_dir()


def _read_items(path: Path) -> Iterator[Entry]:
    """Read a job's missing items unchanged, so that a worker gets them as before, with their lines in its list."""
    first_lines = _lines_in_first_list(JobFolder(path.parent))
    for number, line in enumerate(json_rows.lines(path), 1):
        try:
            first_line = next((original for body, original in first_lines if body == line), 0)
            item = Item(json_rows.parse_row(line), path.name, first_line)
        except ValueError:
            raise JobError(f'Line {number} of {path} is not a JSON object. Fix or delete that line.') from None
        item.pop(ERROR_FIELD, None)
        yield item


def _lines_in_first_list(folder: JobFolder) -> Iterator[tuple[bytes, int]]:
    """Yield each missing item of a job as its file has it, with its line in the user's list."""
    if folder.has_store:
        with suppress(JobError, sqlite3.Error), closing(StoreReader(folder.path)) as store:
            yield from ((entry.with_reason(), entry.line) for entry in store.missing_entries() if entry.request)
