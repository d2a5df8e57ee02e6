"""The record from which a job goes on after its process has died.

`CHECKPOINT` holds what is in flight, and so stays small. What has ended is a journal, whose newest entries ride in the
checkpoint until they fill a page, `CHECKPOINT-<n>`, which is written once.
"""

import asyncio
import json
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from ..api.client import JSON, to_json
from ..api.records import Records
from ..api.runs import Json
from ..core.state import State
from ..errors import JobError
from ..planning.worker import Worker
from .history import History

KEY = 'CHECKPOINT'
FORMAT_VERSION = 1
PAGE_ENTRIES_LEAST = 40
PAGE_ENTRIES_MOST = 400


@dataclass
class Output:
    """The output dataset, and how far it has been written."""

    dataset_id: str
    rows_before: int
    length: int
    settles_at: float | None = None
    """When `rows_before` can be trusted, if others may have written just before the job."""
    rows: int = 0
    pushing: dict[str, int] = field(default_factory=dict)
    """For each run, how many of its rows are in the push that may be under way."""


@dataclass
class Checkpoint:
    """A job, whole."""

    job_id: str
    fingerprint: str
    began_at: float
    worker: Worker
    input_dataset_id: str
    input_settles_at: float | None
    empty_dataset: bool
    duplicates: int
    output: Output
    state: State
    format_version: int = FORMAT_VERSION
    failed_items_dataset_id: str | None = None
    trash: list[str] = field(default_factory=list)
    """Datasets to delete, once a checkpoint that does not need them is stored."""
    warnings: dict[str, str] = field(default_factory=dict)
    journal_pages: int = 0
    journal_tail: list[Json] = field(default_factory=list)
    has_ended: bool = False


_ADAPTER, _STATE_ADAPTER = TypeAdapter(Checkpoint), TypeAdapter(State)


def _dump(checkpoint: Checkpoint) -> bytes:
    """Pydantic writes the state, which is the bulk, several times faster, but would refuse some of the rest's text."""
    rest = to_json(_ADAPTER.dump_python(checkpoint, exclude={'state'}))
    return b'%s,"state":%s}' % (rest[:-1], _STATE_ADAPTER.dump_json(checkpoint.state))


async def load(records: Records, history: History) -> Checkpoint | None:
    """The stored checkpoint, if there is one, with its journal replayed into `history`."""
    if not (body := await records.get(KEY)):
        return None
    try:
        stored = json.loads(body)
        if (version := stored['format_version']) > FORMAT_VERSION:
            raise JobError(f'{KEY} has format {version}, from a newer spawn-workers: go on with that version.')
        checkpoint = _ADAPTER.validate_python(stored)
    except (ValueError, KeyError, TypeError, ValidationError):
        raise JobError(f'The record {KEY} is damaged, so this job cannot go on. Start a new one.') from None
    for first in range(0, checkpoint.journal_pages, 10):
        numbers = range(first, min(first + 10, checkpoint.journal_pages))
        for page in await asyncio.gather(*(records.get(f'{KEY}-{number}') for number in numbers)):
            history.replay(json.loads(page or '[]'))
    history.replay(checkpoint.journal_tail)
    history.unsaved = checkpoint.journal_tail
    return checkpoint


class Saver:
    """Stores the checkpoint. Callers that come together share one write."""

    def __init__(self, records: Records, checkpoint: Checkpoint, history: History) -> None:
        self._records, self._checkpoint = records, checkpoint
        checkpoint.journal_tail = history.unsaved
        self._lock = asyncio.Lock()
        self._asked = self._stored = 0

    async def save(self) -> None:
        """Return once the job as it is now has been stored."""
        self._asked += 1
        ticket = self._asked
        async with self._lock:
            if self._stored >= ticket:
                return
            await asyncio.sleep(0)  # Let the callers of the same moment join.
            checkpoint, tail = self._checkpoint, self._checkpoint.journal_tail
            for _ in range((len(tail) - PAGE_ENTRIES_LEAST) // PAGE_ENTRIES_MOST + 1):
                page = tail[:PAGE_ENTRIES_MOST]
                await self._records.put(f'{KEY}-{checkpoint.journal_pages}', to_json(page), JSON)
                del tail[: len(page)]
                checkpoint.journal_pages += 1
            covered = self._asked
            await self._records.put(KEY, _dump(checkpoint), JSON)
            self._stored = covered
