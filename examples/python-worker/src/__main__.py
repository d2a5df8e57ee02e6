"""A worker: crawls its range of the input dataset, and writes one row for each page to the output dataset."""

import asyncio
import math
from typing import Any

from apify import Actor, Request
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler, ParselCrawlingContext


def to_request(item: dict[str, Any], index: int) -> Request:
    return Request.from_url(
        item['url'],
        method=item.get('method') or 'GET',
        payload=item.get('payload'),
        headers=item.get('headers'),
        user_data=item.get('userData') or {},
        unique_key=str(index),  # Every item is crawled, even two that differ only in their payload.
    )


async def main() -> None:
    async with Actor:
        run_input = await Actor.get_input()
        source = await Actor.open_dataset(id=run_input['inputDatasetId'])
        output = await Actor.open_dataset(id=run_input['outputDatasetId'])
        page = await source.get_data(offset=run_input['offset'], limit=run_input['limit'])

        rate = run_input.get('maxRequestsPerMinute') or math.inf
        crawler = ParselCrawler(concurrency_settings=ConcurrencySettings(max_tasks_per_minute=rate))

        @crawler.router.default_handler
        async def handle(context: ParselCrawlingContext) -> None:
            rows = [{'url': context.request.url, 'title': context.selector.css('title::text').get()}]
            receipt = [{'#done': context.request.url}] if run_input.get('wantsReceipts') else []
            await output.push_data(rows + receipt)  # In one push, so that no other page's rows come in between.

        await crawler.run([to_request(item, index) for index, item in enumerate(page.items) if item.get('url')])


asyncio.run(main())
