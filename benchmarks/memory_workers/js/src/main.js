// Crawls `urls` with Cheerio or Playwright, and keeps a string of `leakBytes` for every page.
import { randomBytes } from 'node:crypto';

import { Actor } from 'apify';

await Actor.init();

const { crawler, urls, leakBytes, chromium } = await Actor.getInput();
const kept = [];

async function save(request, title) {
    if (leakBytes) kept.push(randomBytes(leakBytes).toString('latin1'));
    await Actor.pushData({ url: request.url, title });
}

// Concurrency is bounded, so that it depends less on how busy the machine is.
if (crawler === 'cheerio') {
    const { CheerioCrawler } = await import('@crawlee/cheerio');
    await new CheerioCrawler({
        minConcurrency: 5,
        requestHandler: ({ request, $ }) => save(request, $('title').text()),
    }).run(urls);
} else {
    const { PlaywrightCrawler } = await import('@crawlee/playwright');
    await new PlaywrightCrawler({
        minConcurrency: 3,
        maxConcurrency: 3,
        launchContext: { launchOptions: { executablePath: chromium } },
        requestHandler: async ({ request, page }) => save(request, await page.title()),
    }).run(urls);
}

await Actor.exit(`Kept ${kept.length} strings.`);
