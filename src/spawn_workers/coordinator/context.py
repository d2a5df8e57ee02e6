"""What the parts of a running job share."""

import asyncio
import logging
from dataclasses import dataclass, field

from .. import clock
from ..api.client import Api
from ..checkpoint.checkpoint import Checkpoint, Saver
from ..checkpoint.history import History
from ..core.scheduler import Scheduler
from ..core.state import State
from ..inputs import Settings
from ..planning.host import Host

logger = logging.getLogger(__name__)


@dataclass
class Job:
    """One job, in one life of the coordinator."""

    host: Host
    settings: Settings
    checkpoint: Checkpoint
    history: History
    scheduler: Scheduler
    saver: Saver
    began_at: float = field(default_factory=lambda: clock.now())  # noqa: PLW0108 - the simulation replaces it
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set after the scheduler has been told something, so that it is asked to decide."""

    @property
    def api(self) -> Api:
        return self.host.api

    @property
    def state(self) -> State:
        return self.checkpoint.state

    def warn(self, topic: str, message: str) -> None:
        """Log a warning the first time that its topic comes up. The summary has the latest wording."""
        if topic not in self.checkpoint.warnings:
            logger.warning(message)
        self.checkpoint.warnings[topic] = message

    def discard_dataset(self, dataset_id: str | None) -> None:
        """With `itemsField` the dataset is the run's own, and goes when the run does."""
        if dataset_id and not self.settings.items_field:
            self.checkpoint.trash.append(dataset_id)

    async def empty_trash(self) -> None:
        trash = self.checkpoint.trash
        count = len(trash)
        await self.saver.save()
        while batch := trash[: min(count, 20)]:
            await asyncio.gather(*map(self.api.delete_dataset, batch))
            del trash[: len(batch)]
            count -= len(batch)

    def rows_per_item(self) -> float | None:
        done = self.state.done.size
        copying = sum(delivery.rows_copied for delivery in self.state.deliveries)
        return (self.checkpoint.output.rows - copying) / done if done else None
