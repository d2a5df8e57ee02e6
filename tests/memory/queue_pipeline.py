"""A producer that outruns its consumer, through a queue of the size given as the argument (0 is unbounded)."""

import asyncio
import sys

from spawn_workers.worker import MemoryProbe


async def consume(queue: asyncio.Queue) -> None:
    while True:
        await queue.get()
        await asyncio.sleep(0)
        await asyncio.sleep(0)


async def main() -> None:
    queue = asyncio.Queue(maxsize=int(sys.argv[1]))
    async with MemoryProbe(every_pages=100, trace_allocations=True) as probe:
        consumer = asyncio.create_task(consume(queue))
        for page in range(2500):
            await queue.put(bytes([page % 251]) * 200_000)
            probe.count_page()
            await asyncio.sleep(0)
        consumer.cancel()
    print(probe.verdict)


asyncio.run(main())
