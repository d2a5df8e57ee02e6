"""A Playwright worker. With `leakTabs` it opens a tab for every page and never closes one."""

import asyncio
import shutil

from apify import Actor
from playwright.async_api import async_playwright

QUIET = [
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
    '--no-first-run',
    '--disable-quic',
]


async def main() -> None:
    async with Actor, async_playwright() as playwright:
        given = await Actor.get_input()
        source = await Actor.open_dataset(id=given['inputDatasetId'])
        output = await Actor.open_dataset(id=given['outputDatasetId'])
        rows = (await source.get_data(offset=given['offset'], limit=given['limit'])).items
        browser = await playwright.chromium.launch(executable_path=shutil.which('chromium'), args=QUIET)
        context = await browser.new_context()
        tab = await context.new_page()
        for row in rows:
            if given.get('leakTabs'):
                tab = await context.new_page()
            await tab.goto(row['url'])
            await output.push_data({'url': row['url'], 'title': await tab.title()})
        await browser.close()


asyncio.run(main())
