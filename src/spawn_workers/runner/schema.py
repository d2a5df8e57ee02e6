"""The runner's input, and the task that it is started with."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypedDict

ITEM_TIMEOUT_SECS = 300
ASYNC_CONCURRENCY = 20
MARK_FIELD = 'spawnWorkersRunner'
"""A job recognises the runner by this field in a worker's input schema. Its default is the receipts' version."""
RUN_ID_VARIABLE = 'SPAWN_WORKERS_RUN_ID'
"""On the user's machine, a run's processes can be found by this variable after their parent has died."""
LOADING_VARIABLE = 'SPAWN_WORKERS_LOADING'
"""This variable is set while the user's module is imported, which must not start a job of its own."""


class Task(TypedDict, total=False):
    """What the runner does with each item. It has `function`, `pickle` or `each`."""

    function: str
    """`file.py:name` or `package.module:name`."""
    pickle: str
    """A file that holds a module search path and a function, one pickle after the other."""
    each: str
    """A shell command."""


def command(python: str, module: str, task: Task) -> list[str]:
    """Return the command that starts one of the runner's modules."""
    return [python, str(Path(__file__).parent), module, json.dumps(task)]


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
            'itemField': field('Item field', 'string', "The field with an item's URL or text.", editor='textfield'),
            'concurrency': field('Concurrency', 'integer', 'Items at a time. Unset, 1, or 20 for async.', minimum=1),
            'itemTimeoutSecs': field('Item timeout', 'number', 'An item is given up after so long. Unset, 300 s.'),
            'maxRequestsPerMinute': field('Rate', 'number', 'The most items that this run begins in a minute.'),
            'maxRequestsPerMinutePerHost': field('Rate per host', 'number', 'The same for a host, in the whole job.'),
            'turnsInRound': field('Turns in a round', 'integer', "A host's rate is shared out in rounds of turns."),
            'turns': field('Turns', 'array', "This run's turns in each round.", editor='json'),
            'maxOutageSecs': field('Longest outage', 'number', 'A host that refuses for so long is given up.'),
            'refusedSince': field('Refused since', 'number', "Since when these items' hosts refuse, as Unix time."),
            'wantsReceipts': field('Receipts', 'boolean', 'Write a receipt for each item beside the rows.'),
            MARK_FIELD: field('Runner', 'integer', "The version of the runner's receipts.", editor='hidden', default=1),
        },
        'required': ['inputDatasetId', 'outputDatasetId', 'offset', 'limit'],
    }
