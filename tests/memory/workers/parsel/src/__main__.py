"""A Crawlee worker that keeps `leakKb` KiB for every page it crawls."""

import asyncio

from apify import Actor
from crawlee.crawlers import ParselCrawler, ParselCrawlingContext


async def main() -> None:
    async with Actor:
        given = await Actor.get_input()
        source = await Actor.open_dataset(id=given['inputDatasetId'])
        output = await Actor.open_dataset(id=given['outputDatasetId'])
        rows = (await source.get_data(offset=given['offset'], limit=given['limit'])).items
        crawler = ParselCrawler()
        kept = []

        @crawler.router.default_handler
        async def handle(context: ParselCrawlingContext) -> None:
            kept.append(b'x' * (given.get('leakKb', 0) * 1024))
            await output.push_data({'url': context.request.url, 'title': context.selector.css('title::text').get()})

        await crawler.run([row['url'] for row in rows])


asyncio.run(main())
