"""Counts the user's dataset again, since rows may still have been on their way when the job began."""

from .. import clock
from ..apify_api.client import Api
from .core.events import ListCounted
from .dispatcher import Dispatcher
from .header import ItemList
from .planning.listing import count_readable


async def settle_count(api: Api, items: ItemList, core: Dispatcher) -> None:
    """Return once the core has the final size of the list."""
    if not core.state.count_is_final:
        await clock.sleep_until(items.settles_at or 0)
        total = await count_readable(api, items.dataset_id)
        core.tell(ListCounted(total))
