"""Names the items that failed or gave no row, and copies them to datasets that can be a job's input."""

from array import array
from collections import Counter
from collections.abc import Iterable

from ...api import datasets
from ...api.client import Api
from ...checkpoint.checkpoint import Checkpoint
from ...checkpoint.journal import AttemptRecord
from ...core.spans import Span, Spans
from ...items.handover import Handover
from ...items.job_list import JobList
from ...items.spool import Spool
from ...reports.snapshot import EmptyItem, FailedAttempt, Missing, NamedItem

FAILED_NAMED_MAX = 2000
EMPTY_NAMED_MAX = 10_000
EXAMPLES = 3
NAME_CHARS_MAX = 500
SORTED_ITEMS_MAX = 200_000


class MissingItems:
    """Keeps the names that it has read, so that it can be asked often."""

    def __init__(self, api: Api, checkpoint: Checkpoint, job_list: JobList, handover: Handover) -> None:
        self._api, self._state, self._history = api, checkpoint.state, checkpoint.history
        self._is_empty_list = checkpoint.header.items.is_empty
        self._job_list, self._handover = job_list, handover
        self._named: dict[int, NamedItem] = {}
        self._reasons: tuple[list[Span], Counter[str]] = ([], Counter())
        self.latest = Missing()

    async def refresh(self) -> None:
        failed, room = [], FAILED_NAMED_MAX
        for record, spans in self._failed_attempts():
            count = sum(stop - start for start, stop in spans)
            items = await self._name(spans, min(room, count if record.is_scattered else EXAMPLES))
            room -= len(items) if record.is_scattered else min(room, 1)
            failed.append(FailedAttempt(record, count, [item for _, item in items]))
        spans = list(self._state.empty)
        if spans != self._reasons[0]:
            self._reasons = spans, sum((self._history.count_reasons(*span) for span in spans), Counter())
        named = await self._name(spans, EMPTY_NAMED_MAX)
        empty = [EmptyItem(item, *self._history.leftover(position)[1:]) for position, item in named]
        self.latest = Missing(failed, sorted(empty), self._reasons[1])

    async def label(self, record: AttemptRecord) -> str:
        """Return what to call an attempt's items: a single one by its URL or text, and its line."""
        named = await self._name([(record.position, record.position + 1)], 1) if record.limit == 1 else []
        if not (named and (item := named[0][1]).name):
            return record.label
        return f'"{item.name}", line {item.line:,}' if item.line else f'"{item.name}", {record.label}'

    def _failed_attempts(self) -> list[tuple[AttemptRecord, list[Span]]]:
        """Return the last attempt of each range that failed for good, or that had only failed when the job stopped."""
        state, found, seen = self._state, [], Spans()
        stopped = {range_.id: range_ for range_ in state.owners() if state.stop and range_.failures}
        for record in reversed(self._history.attempts.values()):
            spans = []
            if record.outcome == 'failed':
                spans = list(state.failed.within(record.position, record.position + record.limit))
            elif record.reason and (range_ := stopped.pop(record.worker_id, None)):
                spans = [(range_.start, range_.stop)]
            if spans := [span for span in spans if not any(seen.within(*span))]:
                found.append((record, spans))
                for span in spans:
                    seen.add(*span)
        return sorted(found, key=lambda each: each[0].offset)

    async def _name(self, spans: Iterable[Span], most: int) -> list[tuple[int, NamedItem]]:
        named: list[tuple[int, NamedItem]] = []
        for start, stop in () if self._is_empty_list else spans:
            positions = range(start, min(stop, start + most - len(named)))
            position = next((each for each in positions if each not in self._named), positions.stop)
            async for page in self._job_list.pages(position, positions.stop):
                for row in page:
                    name = self._api.redact(self._handover.name(row) or '')[:NAME_CHARS_MAX]
                    number, line = self._job_list.origin(position)
                    self._named[position] = NamedItem(number, name, line)
                    position += 1
            named += [(position, self._named[position]) for position in positions]
        return named

    async def copy(self, spans: Spans) -> str | None:
        """Copy items, as they came in, to a new dataset. Unless they are very many, they are in the list's order."""
        if not spans or self._is_empty_list:
            return None
        writer = datasets.Writer(self._api, await self._api.create_dataset())
        spool = Spool() if spans.size <= SORTED_ITEMS_MAX else None
        for span in spans:
            async for page in self._job_list.pages(*span):
                await writer.add(page) if spool is None else spool.extend(page)
        if spool is not None:
            indexes = array('q', (self._job_list.index(position) for span in spans for position in range(*span)))
            await writer.add(spool[place] for place in sorted(range(len(spool)), key=indexes.__getitem__))
        await writer.flush()
        return writer.dataset_id
