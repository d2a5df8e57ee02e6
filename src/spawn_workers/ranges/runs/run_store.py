"""Reads what a run has left in its key-value store."""

import asyncio
from dataclasses import dataclass, field, replace

from ...apify_api.client import Api
from ...apify_api.runs import Json, Run, number, section
from .logs import Count

PROBE_KEY = 'MEMORY-PROBE'
STATISTICS_SUFFIX = 'CRAWLER_STATISTICS_0'
STORES_LISTED = 3


@dataclass(frozen=True)
class StoredRecords:
    """The records that the job understands."""

    probe: Json = field(default_factory=dict)
    totals: Count | None = None


class RunStore:
    """Reads an ended run's records. All runs of a worker use the same keys, so only the first few stores are listed."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._keys: set[str] = set()
        self._stores_listed = 0
        self._listing = asyncio.Lock()

    async def read(self, run: Run) -> StoredRecords:
        if not run.store_id:
            return StoredRecords()
        async with self._listing:
            if self._stores_listed < STORES_LISTED:
                self._stores_listed += run.status == 'SUCCEEDED'
                items = section(await self._api.try_get(f'key-value-stores/{run.store_id}/keys', tries=2)).get('items')
                keys = [str(section(item).get('key')) for item in items or []]
                self._keys |= {key for key in keys if key == PROBE_KEY or key.endswith(STATISTICS_SUFFIX)}
        records = {key: await self._api.try_get_record(run.store_id, key) for key in sorted(self._keys)}
        probe, statistics = records.pop(PROBE_KEY, {}), next(filter(None, records.values()), {})
        return StoredRecords(probe, replace(count, is_final=True) if (count := _count_of(statistics)) else None)


async def read_saved_count(api: Api, run: Run) -> Count | None:
    """Return the count that a live run of Crawlee for JavaScript last saved, which it does once a minute."""
    return _count_of(await api.try_get_record(run.store_id, f'SDK_{STATISTICS_SUFFIX}')) if run.store_id else None


def _count_of(statistics: Json) -> Count | None:
    finished, failed = (number(statistics.get(key)) for key in ('requestsFinished', 'requestsFailed'))
    if finished is None or failed is None:
        return None
    return Count(int(finished + failed), int(finished + failed), int(failed))
