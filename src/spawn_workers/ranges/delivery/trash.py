"""Deletes the datasets of attempts, once no stored checkpoint needs them."""

import asyncio

from ... import clock
from ...apify_api.client import Api
from ..checkpoint import Checkpoint, Saver

DELETES_AT_ONCE = 20
PAUSE_SECS_LEAST = 5
PAUSE_SECS_MOST = 60
PAUSE_SHARE = 0.05


class Trash:
    """Queues datasets for deletion. With `itemsField` there are none, since each is its run's default dataset."""

    def __init__(self, api: Api, checkpoint: Checkpoint, saver: Saver, *, owns_datasets: bool) -> None:
        self._api, self._checkpoint, self._saver, self._owns_datasets = api, checkpoint, saver, owns_datasets

    def add(self, dataset_id: str) -> None:
        if self._owns_datasets and dataset_id not in self._checkpoint.attempts.kept_dataset_ids:
            self._checkpoint.header.trash.append(dataset_id)

    async def empty(self) -> None:
        """Store the checkpoint, and delete what it no longer needs."""
        trash = self._checkpoint.header.trash
        count = len(trash)
        await self._saver.save()
        while batch := trash[: min(count, DELETES_AT_ONCE)]:
            await asyncio.gather(*map(self._api.delete_dataset, batch))
            del trash[: len(batch)]
            count -= len(batch)

    async def keep_empty(self) -> None:
        """Empty the trash now and then, which also keeps the checkpoint current between starts and pushes."""
        began_at = clock.now()
        while True:
            await asyncio.sleep(min(max(PAUSE_SECS_LEAST, PAUSE_SHARE * (clock.now() - began_at)), PAUSE_SECS_MOST))
            if self._checkpoint.header.trash or self._saver.has_news:
                await self.empty()
