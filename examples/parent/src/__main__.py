"""A parent: collects the links of one page, has spawn-workers crawl them in parallel, and reads the result."""

import asyncio

from apify import Actor
from crawlee.crawlers import ParselCrawler, ParselCrawlingContext


async def main() -> None:
    async with Actor:
        run_input = await Actor.get_input()
        urls = await Actor.open_dataset(alias='urls')
        results = await Actor.open_dataset()

        crawler = ParselCrawler()

        @crawler.router.default_handler
        async def collect(context: ParselCrawlingContext) -> None:
            await urls.push_data([{'url': link.url} for link in await context.extract_links()])

        await crawler.run([run_input['startUrl']])

        job = await Actor.call(
            run_input['spawnWorkersActorId'],
            {
                'inputUrlsDatasetId': urls.id,
                'outputDatasetId': results.id,
                'workerActorId': run_input['workerActorId'],
                'workerTaskId': None,
                'workerCount': run_input['workerCount'],
                'parentRunId': Actor.configuration.actor_run_id,
            },
        )
        if job.status != 'SUCCEEDED':
            raise RuntimeError(f'spawn-workers ended as {job.status}: {job.status_message}')

        job_store = await Actor.open_key_value_store(id=job.default_key_value_store_id)
        summary = await job_store.get_value('SUMMARY')
        Actor.log.info(summary['message'])
        titles = [row['title'] async for row in results.iterate_items()]
        await Actor.set_value('OUTPUT', {'jobRunId': job.id, 'titles': titles})


asyncio.run(main())
