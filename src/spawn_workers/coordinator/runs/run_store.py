"""Reads what an ended run left in its key-value store."""

import asyncio
from dataclasses import dataclass, field

from ...api.client import Api
from ...api.runs import Json, Run, number, section
from .logs import Count

PROBE_KEY = 'MEMORY-PROBE'
STATISTICS_SUFFIX = 'CRAWLER_STATISTICS_0'
STORES_LISTED = 3


@dataclass(frozen=True)
class Stored:
    """The records that the job understands."""

    probe: Json = field(default_factory=dict)
    totals: Count | None = None


class RunStore:
    """Runs of one worker leave the same records, so only the first few stores are searched for them."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._keys: set[str] = set()
        self._stores_listed = 0
        self._listing = asyncio.Lock()

    async def read(self, run: Run) -> Stored:
        if not run.store_id:
            return Stored()
        async with self._listing:
            if self._stores_listed < STORES_LISTED:
                self._stores_listed += run.status == 'SUCCEEDED'
                items = section(await self._api.peek(f'key-value-stores/{run.store_id}/keys', tries=2)).get('items')
                keys = [str(section(item).get('key')) for item in items or []]
                self._keys |= {key for key in keys if key == PROBE_KEY or key.endswith(STATISTICS_SUFFIX)}
        records = {key: await self._api.peek_record(run.store_id, key) for key in sorted(self._keys)}
        probe, statistics = records.pop(PROBE_KEY, {}), next(filter(None, records.values()), {})
        finished, failed = (number(statistics.get(key)) for key in ('requestsFinished', 'requestsFailed'))
        if finished is None or failed is None:
            return Stored(probe)
        return Stored(probe, Count(int(finished + failed), int(finished + failed), int(failed), is_final=True))
