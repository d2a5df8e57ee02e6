"""The dataset that shows a run's missing items in the Console."""

import itertools
from collections.abc import Iterator

from ..apify_api import datasets
from ..apify_api.bodies import to_json
from ..apify_api.client import Api
from ..apify_api.runs import Json

ALIAS = 'missing'
"""The dataset's alias in `.actor/actor.json`."""
ROWS_MAX = 100_000
"""Each row is paid for, and the summary's datasets have all the items anyway."""

_OUTDATED = 'The job resumed after it wrote the rows above. Only those below are still missing.'
_TRUNCATED = 'More items are missing. The datasets that SUMMARY names have them all.'


async def write_missing_table(api: Api, dataset_id: str, rows: Iterator[Json]) -> None:
    """Append the rows. A dataset keeps those from before a resurrection, so a notice marks where they end."""
    writer = datasets.Writer(api, dataset_id, await datasets.count(api, dataset_id))
    await writer.add([_notice_row(_OUTDATED)] if writer.length else [])
    await writer.add(map(to_json, itertools.islice(rows, ROWS_MAX)))
    await writer.add([_notice_row(_TRUNCATED)] if next(rows, None) else [])
    await writer.flush()


def _notice_row(text: str) -> bytes:
    return to_json({'status': 'note', 'error': text})
