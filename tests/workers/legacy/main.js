// A worker on version 1 of the JavaScript SDK, of the kind that pocesar/spawn-workers was made for.
const Apify = require('apify');

Apify.main(async () => {
    const { inputDatasetId, outputDatasetId, offset, limit } = await Apify.getInput();
    const source = await Apify.openDataset(inputDatasetId);
    const output = await Apify.openDataset(outputDatasetId);
    const { items } = await source.getData({ offset, limit });
    const requestList = await Apify.openRequestList('range', items.filter((item) => item.url));

    const crawler = new Apify.CheerioCrawler({
        requestList,
        handlePageFunction: ({ request, $ }) => output.pushData({ url: request.url, title: $('title').text() }),
    });
    await crawler.run();
});
