"""The input schema of a made Actor. A job sends only the fields that it declares."""

from typing import Any

from ..runner.schema import MARK_FIELD

VERSION = 2
"""Of the receipts. In version 1, a failed item's result was its reason, as text."""


def input_schema(title: str) -> dict[str, Any]:
    def field(title: str, kind: str, description: str, **more: Any) -> dict[str, Any]:
        return {'title': title, 'type': kind, 'description': description, **more}

    def dataset(title: str, description: str, *permissions: str) -> dict[str, Any]:
        return field(title, 'string', description, resourceType='dataset', resourcePermissions=list(permissions))

    return {
        'title': title,
        'description': 'spawn-workers sets all of these. Start that Actor, and give it this one as its worker.',
        'type': 'object',
        'schemaVersion': 1,
        'properties': {
            'inputDatasetId': dataset('Input dataset', 'The list of items.', 'READ'),
            'outputDatasetId': dataset('Output dataset', 'Where the rows go.', 'READ', 'WRITE'),
            'offset': field('Offset', 'integer', 'The first item of the range, counted from 0.', minimum=0),
            'limit': field('Limit', 'integer', 'The number of items in the range.', minimum=1),
            'emptyDataset': field('Empty', 'boolean', 'The run has no items.'),
            'workerId': field('Worker ID', 'integer', 'Sets the time slots of this run under a rate.'),
            'itemField': field('Item field', 'string', "The field with an item's URL or text.", editor='textfield'),
            'concurrency': field('Concurrency', 'integer', 'Items at a time. Unset, 1, or 20 for async.', minimum=1),
            'itemTimeoutSecs': field('Item timeout', 'number', 'An item is given up after so long. Unset, 300 s.'),
            'maxRequestsPerMinute': field('Rate', 'number', 'The most items that this run begins in a minute.'),
            'maxRequestsPerMinutePerHost': field('Rate per host', 'number', 'The same for each host.'),
            'maxOutageSecs': field('Longest outage', 'number', 'A host that fails for so long is given up.'),
            'wantsReceipts': field('Receipts', 'boolean', 'Write a receipt for each item beside the rows.'),
            MARK_FIELD: field('Runner', 'integer', 'Version of the receipts.', editor='hidden', default=VERSION),
        },
        'required': ['inputDatasetId', 'outputDatasetId', 'offset', 'limit'],
    }
