// A worker: crawls its range of the input dataset, and writes one row for each page to the output dataset.
import { setTimeout as sleep } from 'node:timers/promises';

import { CheerioCrawler } from '@crawlee/cheerio';
import { Actor } from 'apify';

await Actor.init();

const { inputDatasetId, outputDatasetId, offset, limit, maxRequestsPerMinute, wantsReceipts } = await Actor.getInput();
const source = await Actor.openDataset(inputDatasetId);
const output = await Actor.openDataset(outputDatasetId);
const { items } = await source.getData({ offset, limit });

// Crawlee's own maxRequestsPerMinute sends a minute's requests in one burst, so a series of short runs would exceed it.
let nextTurn = 0;
async function waitForTurn() {
    const wait = Math.max(nextTurn - Date.now(), 0);
    nextTurn = Date.now() + wait + 60_000 / maxRequestsPerMinute;
    await sleep(wait);
}
const pacing = { preNavigationHooks: [waitForTurn], maxConcurrency: Math.ceil(maxRequestsPerMinute / 10) };

const crawler = new CheerioCrawler({
    ...(maxRequestsPerMinute && pacing),
    async requestHandler({ request, $ }) {
        const rows = [{ url: request.url, title: $('title').first().text() }];
        const receipt = wantsReceipts ? [{ '#done': request.url }] : [];
        await output.pushData([...rows, ...receipt]); // In one push, so that no other page's rows come in between.
    },
});

await crawler.run(
    items
        .filter((item) => item.url)
        .map((item, index) => ({
            url: item.url,
            method: item.method || 'GET',
            payload: item.payload || undefined,
            headers: item.headers || {},
            userData: item.userData || {},
            uniqueKey: String(index), // Every item is crawled, even two that differ only in their payload.
        })),
);

await Actor.exit();
