"""What a worker receives."""

from typing import Any

from ..api.client import to_json
from ..api.runs import Json
from ..inputs import Settings
from ..sources import RecordReader, Request, SkippedRow
from .worker import Worker

MARKER_KEY = 'spawnWorkersAttempt'
INPUT_BYTES_MAX = 8_000_000
"""Under the API's 9,437,184, with room for the defaults that the platform fills in."""

_READER = RecordReader([{'url': 'https://example.com'}], source='the list', url_column='url')


def contract_fields(  # noqa: PLR0913
    settings: Settings, worker: Worker, *, worker_id: int, span: tuple[int, int], source: str, output: str, empty: bool
) -> Json:
    fields = {
        'offset': span[0],
        'limit': span[1] - span[0],
        'inputDatasetId': source,
        'outputDatasetId': output,
        'workerId': worker_id,
        'parentRunId': settings.parent_run_id,
        'isWorker': True,
        'emptyDataset': empty,
    }
    if settings.parent_run_id is None and not worker.takes_null_parent:
        del fields['parentRunId']
    return fields


def as_item(row: Json, line: int, worker: Worker) -> Request | str | SkippedRow | None:
    """A row of the list in the form that `itemsField` takes. An empty row gives None."""
    entry = _READER.read(row, line)
    return entry['url'] if worker.takes_strings and isinstance(entry, dict) else entry


def with_items(run_input: Json, field: str, items: list[bytes]) -> bytes:
    """The input as JSON, with items that are JSON already."""
    rest = to_json({key: value for key, value in run_input.items() if key != field})[1:]
    return b''.join([b'{', to_json(field), b':[', b','.join(items), b']', b',' * (len(rest) > 1), rest])


def takes_marker(settings: Settings, worker: Worker) -> bool:
    """An Actor that was not written as a worker gets no key that its user did not give."""
    return worker.takes_unknown_keys and not settings.items_field


def identity(given: Json, settings: Settings) -> list[Any]:
    """What tells one range's input from another's, and survives the platform's filling in of defaults."""
    if settings.items_field:
        return [item.get('url') if isinstance(item, dict) else item for item in given.get(settings.items_field) or []]
    return [given.get(key) for key in ('inputDatasetId', 'outputDatasetId', 'offset', 'limit', 'workerId')]
