"""Gives a run its items: as a range of a dataset, or inline in a field of its input."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..apify_api.bodies import parse_object, to_json
from ..apify_api.client import ApiError
from ..apify_api.runs import IDEMPOTENCY_FIELD, Json
from ..settings import Settings
from ..sources import RecordReader, Request, SkippedRow
from ..store.on_ranges.ids import Ids
from .core.work import Attempt, Range
from .header import ItemList, Worker
from .job_list import JobList

INPUT_BYTES_MAX = 8_000_000
"""Under the API's 9,437,184, with a margin for the defaults that the platform fills in."""


@dataclass(frozen=True)
class RunInput:
    """The input of one run."""

    body: bytes
    """The input as JSON, which is empty if there is no item to give."""
    size: int
    """How many of the range's items the input covers. 0 means that the first is too large by itself."""
    blank: Ids = field(default_factory=Ids)
    source: tuple[str, int] | None = None
    """The dataset and the offset at which the worker reads its items."""


class _InputMode:
    def __init__(self, settings: Settings, worker: Worker, items: ItemList) -> None:
        self._settings, self._worker, self._items = settings, worker, items
        column = items.text_field or 'url'
        self._reader = RecordReader(
            [{column: 'https://example.com'}], source='the list', url_column=column, plain=bool(items.text_field)
        )

    @property
    def has_plain_items(self) -> bool:
        return bool(self._items.text_field)

    def _read(self, row: Json, line: int = 0) -> Request | SkippedRow | None:
        return self._reader.read(row, line)

    def _name(self, row: Json) -> str | None:
        item = self._read(row)
        return item['text' if self._items.text_field else 'url'] if isinstance(item, dict) else None

    def _common_input(self, attempt: Attempt) -> Json:
        rate = {'maxRequestsPerMinute': attempt.requests_per_minute} if attempt.requests_per_minute else {}
        return self.given_input() | self.declared_fields() | rate

    def given_input(self) -> Json:
        """Return the part of each run's input that the user wrote."""
        return self._settings.worker_input | secret_input(self._settings, self._worker)

    def declared_fields(self) -> Json:
        """Return the settings that the worker has asked for in its input schema."""
        return self._declared(self._settings.worker_fields())

    def _declared(self, fields: Json) -> Json:
        return {name: value for name, value in fields.items() if value is not None and name in self._worker.job_fields}


class OffsetMode(_InputMode):
    """Passes a range as `offset` and `limit` of a dataset. The worker writes to the dataset that it is given."""

    reads_datasets = True
    rows_target = 'the dataset in its input field "outputDatasetId"'

    @property
    def takes_idempotency_key(self) -> bool:
        return self._worker.takes_unknown_keys

    def name(self, row: bytes) -> str | None:
        """Return an item's URL or text: '' if it has none, and None if the row is empty."""
        if not (item := parse_object(row)):
            return None
        url = item.get('url')
        return (self._name(item) if self._items.text_field else url if isinstance(url, str) else '') or ''

    def example(self, sample: list[Json], size: int, output_id: str) -> Json:  # noqa: ARG002
        """Return what the first worker gets on top of `workerInput`."""
        return self._fields(1, (self._items.dataset_id, 0), size, output_id)

    async def run_input(  # noqa: PLR0913
        self,
        job_list: JobList,
        range_: Range,
        attempt: Attempt,
        *,
        output_id: str,
        idempotency_key: str,
        skip: Callable[[SkippedRow], None],  # noqa: ARG002
    ) -> RunInput:
        source = attempt.source or await job_list.make_readable(range_.ids, lambda: bool(attempt.abort))
        is_blank = bytearray()
        if self._items.has_blanks:
            async for page in job_list.pages(range_.ids):
                is_blank += bytes(not parse_object(row) for row in page)
        blank = range_.ids.pick(bytes(is_blank), 1)
        rate = (self._settings.max_requests_per_minute_per_host or 0) * attempt.host_share
        given = self._declared({'itemField': self._items.text_field, 'maxOutageSecs': self._settings.max_outage_secs})
        given |= self._common_input(attempt) | self._declared({'maxRequestsPerMinutePerHost': rate or None})
        given |= self._fields(range_.id, source, range_.size, output_id)
        if self.takes_idempotency_key:
            given[IDEMPOTENCY_FIELD] = idempotency_key
        return RunInput(to_json(given) if len(blank) < range_.size else b'', range_.size, blank, source)

    def _fields(self, worker_id: int, source: tuple[str, int], size: int, output_id: str) -> Json:
        (dataset_id, offset), parent_run_id = source, self._settings.parent_run_id
        fields = {
            'offset': offset,
            'limit': size,
            'inputDatasetId': dataset_id,
            'outputDatasetId': output_id,
            'workerId': worker_id,
            'parentRunId': parent_run_id,
            'isWorker': True,
            'emptyDataset': self._items.is_empty,
        }
        if parent_run_id is None and not self._worker.takes_null_parent:
            del fields['parentRunId']
        return fields

    def identity(self, given: Json) -> list[Any]:
        """Return what tells one range's input from another's, and survives the platform's filling in of defaults."""
        return [given.get(key) for key in ('inputDatasetId', 'outputDatasetId', 'offset', 'limit', 'workerId')]

    def is_about_items(self, error: ApiError) -> bool:  # noqa: ARG002
        """Return whether a start was refused for its items."""
        return False


class InlineMode(_InputMode):
    """Passes a range in one of the Actor's own input fields. The Actor writes to its default dataset."""

    reads_datasets = False
    rows_target = 'its default dataset'
    takes_idempotency_key = False
    """An Actor that was not written as a worker gets no key that its user did not give."""

    def __init__(self, settings: Settings, worker: Worker, items: ItemList, field: str) -> None:
        super().__init__(settings, worker, items)
        self._field = field

    def name(self, row: bytes) -> str | None:
        return self._name(parse_object(row))

    def example(self, sample: list[Json], size: int, output_id: str) -> Json:  # noqa: ARG002
        items = [self._input_value(item) for item in map(self._read, sample) if isinstance(item, dict)]
        return {self._field: items[: min(max(3, self._worker.min_items), self._worker.max_items or len(items))]}

    def _input_value(self, item: Request) -> Request | str:
        if self._items.text_field:
            return str(item['text'])
        return str(item['url']) if self._worker.takes_strings else item

    async def run_input(  # noqa: PLR0913
        self,
        job_list: JobList,
        range_: Range,
        attempt: Attempt,
        *,
        output_id: str,  # noqa: ARG002
        idempotency_key: str,  # noqa: ARG002
        skip: Callable[[SkippedRow], None],
    ) -> RunInput:
        """Return an input with the range's items, or with as many as fit."""
        given = {key: value for key, value in self._common_input(attempt).items() if key != self._field}
        bytes_left, size, blank = INPUT_BYTES_MAX - len(to_json(given)), 0, list[int]()
        bodies: list[bytes] = []
        async for page in job_list.pages(range_.ids):
            for row in page:
                item = self._read(parsed := parse_object(row))
                if not isinstance(item, dict):
                    blank.append(range_.ids[size])
                    if isinstance(item := self._read(parsed, job_list.number(blank[-1]) + 1), SkippedRow):
                        skip(item)
                elif (bytes_left := bytes_left - len(body := to_json(self._input_value(item))) - 1) >= 0:
                    bodies.append(body)
                else:
                    return RunInput(self._body(given, bodies), size, Ids.of(blank))
                size += 1
        bodies = list(dict.fromkeys(bodies)) if self._worker.takes_unique_items else bodies
        for id_ in attempt.padding if bodies else ():
            if len(bodies) < self._worker.min_items:
                async for [row] in job_list.pages(Ids.of([id_])):
                    item = self._read(parse_object(row))
                    if isinstance(item, dict) and (body := to_json(self._input_value(item))) not in bodies:
                        bodies.append(body)
        return RunInput(self._body(given, bodies), size, Ids.of(blank))

    def _body(self, given: Json, items: list[bytes]) -> bytes:
        rest = to_json(given)[1:]
        parts = [b'{', to_json(self._field), b':[', b','.join(items), b']', b',' * (len(rest) > 1), rest]
        return b''.join(parts) if items else b''

    def identity(self, given: Json) -> list[Any]:
        return [item.get('url') if isinstance(item, dict) else item for item in given.get(self._field) or []]

    def is_about_items(self, error: ApiError) -> bool:
        return error.status == 400 and self._field in str(error)


InputMode = OffsetMode | InlineMode


def secret_input(settings: Settings, worker: Worker) -> Json:
    """Return `secretWorkerInput` as a worker gets it. A made Actor has one encrypted field for all of it."""
    secrets = settings.secret_worker_input
    return {'secretParams': secrets} if secrets and 'secretParams' in worker.job_fields else secrets


def input_mode_for(settings: Settings, worker: Worker, items: ItemList) -> InputMode:
    if field := settings.named_items_field:
        return InlineMode(settings, worker, items, field)
    return OffsetMode(settings, worker, items)
