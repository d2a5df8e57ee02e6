"""Crawls `urls` with Crawlee, and keeps `leakBytes` for every page."""

import asyncio
import os

from apify import Actor
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler, ParselCrawlingContext


async def main() -> None:
    async with Actor:
        given = await Actor.get_input()
        kept = []

        async def handle(context: ParselCrawlingContext) -> None:
            kept.append(os.urandom(given['leakBytes']))
            await context.push_data({'url': context.request.url, 'title': context.selector.css('title::text').get()})

        # Crawlee would lower its concurrency to 1 on a busy machine.
        concurrency = ConcurrencySettings(min_concurrency=5)
        await ParselCrawler(request_handler=handle, concurrency_settings=concurrency).run(given['urls'])


asyncio.run(main())
