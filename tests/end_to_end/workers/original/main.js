// The pattern that pocesar/spawn-workers was made for: one Actor collects URLs, and is its own worker.
const Apify = require('apify');

async function work({ inputDatasetId, outputDatasetId, offset, limit, workerId }) {
    const source = await Apify.openDataset(inputDatasetId, { forceCloud: true });
    const output = await Apify.openDataset(outputDatasetId, { forceCloud: true });
    const { items } = await source.getData({ offset, limit });
    await new Apify.CheerioCrawler({
        requestList: await Apify.openRequestList('range', items),
        handlePageFunction: ({ request, $ }) => output.pushData({ url: request.url, title: $('title').text(), workerId }),
    }).run();
}

async function collect({ startUrl }) {
    const found = await Apify.openDataset('found-urls');
    await new Apify.CheerioCrawler({
        requestList: await Apify.openRequestList('start', [startUrl]),
        handlePageFunction: ({ $ }) => found.pushData($('a').get().map((a) => ({ url: new URL(a.attribs.href, startUrl).href }))),
    }).run();
    const { actorId, actorRunId, defaultDatasetId } = Apify.getEnv();
    const job = await Apify.call('pocesar/spawn-workers', {
        inputUrlsDatasetId: found.id,
        outputDatasetId: defaultDatasetId,
        workerActorId: actorId,
        parentRunId: actorRunId,
        workerCount: 2,
    });
    await Apify.setValue('OUTPUT', { workers: job.output.body.length });
}

Apify.main(async () => {
    const input = await Apify.getInput();
    await (input.isWorker ? work(input) : collect(input));
});
