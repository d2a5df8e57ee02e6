"""The input schema of a made Actor: the Console's form, and the hidden fields that a job sets."""

from typing import Any

from ..runner.schema import MARK_FIELD
from ..store.policy import FOUND_ITEMS_MAX
from ..tolerance import DEFAULT_PERCENT

VERSION = 2
"""Of the receipts. In version 1, a failed item's result was its reason, as text."""


def _field(title: str, kind: str, description: str, **more: Any) -> dict[str, Any]:
    return {'title': title, 'type': kind, 'description': description, **more}


def _hidden(title: str, kind: str, description: str, **more: Any) -> dict[str, Any]:
    return _field(title, kind, f'{description} A spawn-workers job sets it.', editor='hidden', **more)


def _dataset(title: str, description: str, *permissions: str) -> dict[str, Any]:
    return _hidden(title, 'string', description, resourceType='dataset', resourcePermissions=list(permissions))


FIELDS = {
    'startUrls': _field(
        'Start URLs',
        'array',
        'The pages to scrape. You can also link or upload a text file with one URL on each line.',
        editor='requestListSources',
        prefill=[{'url': 'https://example.com'}],
    ),
    'startItems': _field(
        'Search terms or other text', 'array', 'For a scraper that takes text instead of URLs.', editor='stringList'
    ),
    'params': _field(
        'Parameters',
        'object',
        'Settings for the scraper, such as {"language": "en"}. Its code reads them in context.params.',
        editor='json',
    ),
    'secretParams': _field(
        'Secret parameters',
        'object',
        'More parameters, such as {"apiKey": "…"}. They are stored encrypted, and masked in the log.',
        editor='json',
        isSecret=True,
    ),
    'proxyConfiguration': _field(
        'Proxy',
        'object',
        "Each attempt at a page gets a new session. The scraper's code must use context.proxy_url.",
        editor='proxy',
        prefill={'useApifyProxy': False},
    ),
    'maxLinks': _field(
        'Most links to follow',
        'integer',
        'If the scraper follows links or further pages, it adds this many at most.',
        minimum=0,
        prefill=1000,
        default=FOUND_ITEMS_MAX,
    ),
    'concurrency': _field(
        'Pages at a time',
        'integer',
        'If empty, 1, or 20 for an async scraper.',
        minimum=1,
        sectionCaption='Speed, retries and links',
    ),
    'maxRequestsPerMinute': _field('Most pages in a minute', 'number', 'If empty, there is no limit.', minimum=0),
    'maxRequestsPerMinutePerHost': _field(
        'Most pages in a minute on one site', 'number', 'If empty, there is no limit.', minimum=0
    ),
    'maxRetries': _field('Retries', 'integer', 'How often a page that fails is tried again.', minimum=0, default=2),
    'itemTimeoutSecs': _field(
        'Timeout for a page', 'number', 'An attempt is given up after so long. If empty, 300.', minimum=0, unit='s'
    ),
    'maxOutageSecs': _field(
        'Longest outage', 'number', 'A site that fails for so long is given up. If empty, 1,800.', minimum=0, unit='s'
    ),
    'toleratedFailedPercent': _field(
        'Pages that may fail',
        'number',
        'The run fails if more do. Either way, the record FAILED-ITEMS names each with its reason.',
        minimum=0,
        maximum=100,
        default=DEFAULT_PERCENT,
        unit='%',
    ),
    'allowedHosts': _field(
        'More sites that links may lead to',
        'array',
        'Links are followed on the hosts of the start URLs and their subdomains. Name others here, or * for any.',
        editor='stringList',
    ),
    'inputDatasetId': _dataset('Input dataset', 'The list of items.', 'READ'),
    'outputDatasetId': _dataset('Output dataset', 'Where the rows go.', 'READ', 'WRITE'),
    'offset': _hidden('Offset', 'integer', 'The first item of the range, counted from 0.', minimum=0),
    'limit': _hidden('Limit', 'integer', 'The number of items in the range.', minimum=1),
    'emptyDataset': _hidden('Empty', 'boolean', 'The run has no items.'),
    'workerId': _hidden('Worker ID', 'integer', 'Sets the time slots of this run under a rate.'),
    'itemField': _hidden('Item field', 'string', "The field with an item's URL or text."),
    'wantsReceipts': _hidden('Receipts', 'boolean', 'Write a receipt for each item beside the rows.'),
    MARK_FIELD: _field('Runner', 'integer', 'Version of the receipts.', editor='hidden', default=VERSION),
}


def input_schema(title: str) -> dict[str, Any]:
    return {
        'title': title,
        'description': 'Enter the pages to scrape. To spread a long list over many runs, start spawn-workers instead.',
        'type': 'object',
        'schemaVersion': 1,
        'properties': FIELDS,
    }
