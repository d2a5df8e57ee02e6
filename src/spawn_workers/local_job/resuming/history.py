"""What a job must know of its earlier processes: whether its list is the same, and how long it was paused."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from hashlib import blake2b

from ... import clock
from ...apify_api.bodies import item_to_json, parse_object
from ...environment import Resumed
from ...errors import DamagedCheckpointError, JobError
from ...given_list import Entry
from ...job_folder import History, JobFolder
from ...results.done_links import link_key, row_key
from ...results.index_file import IndexFile
from ...sources.records import LINK_KEY
from ...store.queries import StoreReader
from ...store.schema import reporting_damage
from ...wording.text import short_path
from ..lists import LocalList, Reader

logger = logging.getLogger(__name__)


def is_behind_link(local_list: LocalList | None, input_file: str | None, input_urls: Sequence[object] | None) -> bool:
    if local_list:
        return len(local_list.files) < len(local_list.parts)
    return bool(input_file or any(isinstance(each, dict) and LINK_KEY in each for each in input_urls or ()))


def with_digest(read: Reader, on_digest: Callable[[str], None]) -> Reader:
    """Return a reader that reports the list's digest at its end. Order is ignored, since a sitemap's may vary."""

    def read_and_digest() -> Iterator[Entry]:
        total = 0
        for entry in read():
            if isinstance(entry, dict):
                total += int.from_bytes(blake2b(item_to_json(entry), digest_size=8).digest())
            yield entry
        on_digest(f'{total:x}')

    return read_and_digest


def save_list_digest(folder: JobFolder, digest: str) -> None:
    history = _history(folder)
    history.list_digest = digest
    folder.write_state_file('history', history)


def has_other_list(folder: JobFolder, read: Reader) -> bool:
    """Return whether the list behind a link has changed since a stopped job read it."""
    if not (folder.has_begun and (known := _history(folder).list_digest)):
        return False
    digests: list[str] = []
    try:
        deque(with_digest(read, digests.append)(), maxlen=0)
    except JobError as error:
        logger.warning(f'The list cannot be read now, so the job resumes with the list as it was. {error}')
        return False
    if digests != [known]:
        logger.warning(f'The list has changed, so this is a new job. The stopped one is in {short_path(folder.path)}')
    return digests != [known]


def has_lost_skipped_items(folder: JobFolder, index: IndexFile) -> bool:
    """Return whether the result file lacks an item that a stopped job has skipped because the file had it."""
    if not folder.has_store:
        return False
    with reporting_damage(), closing(StoreReader(folder.path)) as store:
        if index.needs_field and store.facts.done_field:
            index.compare(store.facts.done_field)
        for entry in () if index.needs_field else store.entries('done_earlier'):
            name, item = store.name_in(entry.request), parse_object(entry.request)
            if name and not index.has_finished(name):
                keys = row_key(item), link_key(item, has_rows=True), link_key(item, has_rows=False)
                if not index.has_finished(name, *keys):
                    return True
    return False


def record_resumption(folder: JobFolder) -> Resumed:
    """Add the time since a stopped job's last save to its pauses, and return what it had done by then."""
    if not folder.has_begun:
        return Resumed()
    history, rows = _history(folder), int(folder.summary().get('rows') or 0)
    last_at = max(path.stat().st_mtime for path in (*folder.saved_files(), *folder.state.glob('history.json')))
    history.paused_secs += max(0, clock.wall() - last_at)
    folder.write_state_file('history', history)
    if folder.has_store:
        with suppress(DamagedCheckpointError), reporting_damage(), closing(StoreReader(folder.path)) as store:
            head = store.executor()
            rows = parse_object(head.encode())['header']['output'].get('rows', 0) if head else store.facts.rows
    return Resumed(rows, history.paused_secs)


def _history(folder: JobFolder) -> History:
    return folder.read_state_file('history', History) or History()
