"""A job's key-value store."""

from dataclasses import dataclass
from typing import Protocol

from .client import Api


class Records(Protocol):
    """Reads and writes a job's records, wherever they are stored."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, body: bytes, content_type: str) -> None: ...


@dataclass(frozen=True)
class StoreRecords:
    """A key-value store on Apify."""

    api: Api
    store_id: str

    async def get(self, key: str) -> bytes | None:
        return await self.api.record(self.store_id, key)

    async def put(self, key: str, body: bytes, content_type: str) -> None:
        await self.api.put_record(self.store_id, key, body, content_type)
