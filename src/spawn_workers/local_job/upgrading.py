"""Opens the folder of a function's job from version 0.1, for the importer."""

from collections.abc import Awaitable, Callable

from ..job_folder import JobFolder
from ..ranges.checkpoint import checkpoint as checkpoints
from ..store.store import Store
from ..upgrade import import_job
from ..upgrade.item_names import ItemNames
from .connection import embedded_platform, platform_api


async def fill_from_checkpoint(store: Store, folder: JobFolder, see_result: Callable[[], Awaitable[None]]) -> None:
    """`see_result` tells the store what the result file has, which the rows that were not delivered yet may repeat."""
    checkpoint = await checkpoints.load(folder)
    assert checkpoint
    store.facts.done_field = checkpoint.header.items.done_field
    await see_result()
    names = (entry for page in ItemNames(folder, 'list').pages() for entry in zip(page.names, page.lines, strict=True))
    async with embedded_platform(folder) as platform:
        await import_job(store, checkpoint, platform_api(platform), names)
