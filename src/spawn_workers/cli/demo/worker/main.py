"""The demo's worker: a Crawlee crawler with two faults, for the coordinator to find."""

import asyncio
import os

from apify import Actor
from crawlee.crawlers import ParselCrawler, ParselCrawlingContext

from spawn_workers.worker import MemoryProbe, Worker

THUMBNAIL_BYTES = 11_000_000


async def main() -> None:
    thumbnails = {}
    async with Actor, MemoryProbe() as probe:
        worker = await Worker.open()
        crawler = ParselCrawler(request_manager=await worker.requests.to_tandem())

        @crawler.router.default_handler
        async def handle(context: ParselCrawlingContext) -> None:
            url, page = context.request.url, context.selector
            thumbnails[url] = b'#' * THUMBNAIL_BYTES  # The leak: a cache that is never emptied.
            try:
                price = float(page.css('.price::text').get(''))
            except ValueError as error:
                context.log.critical(f'{url}: {error}')
                os._exit(1)  # The crash, as sudden as one in a native library.
            await worker.output.push_data({'url': url, 'name': page.css('h1::text').get(), 'price': price})
            probe.count_page()

        await crawler.run()


asyncio.run(main())
