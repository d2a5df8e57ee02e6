"""Crawls `urls` with Scrapy, through the Apify SDK's scheduler and pipeline, and keeps `leakBytes` for every page."""

import os
from collections.abc import Iterator

from apify import Actor
from apify.scrapy import apply_apify_settings, run_scrapy_actor
from scrapy import Spider
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.http import Response
from scrapy.settings import Settings

kept = []


class Titles(Spider):
    """Gives the title of each start URL."""

    name = 'titles'
    leak_bytes = 0

    def parse(self, response: Response) -> Iterator[dict[str, str | None]]:
        kept.append(os.urandom(self.leak_bytes))
        yield {'url': response.url, 'title': response.css('title::text').get()}


async def main() -> None:
    async with Actor:
        given = await Actor.get_input()
        settings = apply_apify_settings(settings=Settings({'TELNETCONSOLE_ENABLED': False}))
        await AsyncCrawlerRunner(settings).crawl(Titles, start_urls=given['urls'], leak_bytes=given['leakBytes'])


run_scrapy_actor(main())
