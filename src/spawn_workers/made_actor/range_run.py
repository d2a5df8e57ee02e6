"""A run that a job drives. Each push has some items' rows, and then one row with their receipts."""

import json
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from .. import clock
from ..errors import JobError
from ..pool.loop import run_pool
from ..pool.pool import Pool
from ..pool.scheduling.time_slots import TimeSlots
from ..store.policy import Policy
from ..store.records import Facts
from .api import Api
from .machine import ActorMachine
from .output import LOCAL_PUSH_SECS, Output
from .range_queue import RangeQueue
from .range_reporter import RangeReporter
from .run_input import RunInput
from .temporary_queue import Result

PUSH_SECS = 1


def run_range(api: Api, given: RunInput, machine: ActorMachine, started_at: float) -> None:
    """Raise `JobError` if any item of the range is left without a result. Retries and links are the job's business."""
    fields = given.fields
    if fields.get('emptyDataset'):
        return
    if absent := [name for name in ('outputDatasetId', 'offset', 'limit') if name not in fields]:
        raise JobError(f'The input has inputDatasetId, but no {absent[0]}. Give startUrls instead, or start a job.')
    limits = replace(given.limits(), time_slots=TimeSlots(fields.get('workerId', 0), started_at))
    has_receipt = bytearray(fields['limit'])
    for index in _indexes_with_receipts(api, fields['outputDatasetId']) if fields.get('wantsReceipts') else ():
        has_receipt[index] = True
    facts = Facts(began_at=started_at, name_field=fields.get('itemField', 'url'))
    with (
        closing(RangeQueue(facts, Policy(max_outage_secs=limits.max_outage_secs, redact=given.mask.text))) as queue,
        closing(Output(partial(_push, api, given), LOCAL_PUSH_SECS if api.is_local else PUSH_SECS)) as output,
    ):
        queue.fill(api.pages(fields['inputDatasetId'], fields['offset'], fields['limit']), has_receipt)
        pool = Pool(queue, limits, machine, clock.now())
        run_pool(pool, queue, machine, threading.Event(), RangeReporter(queue, pool, output).report)
    if pool.stop:
        raise JobError(pool.stop.message)


def _indexes_with_receipts(api: Api, dataset_id: str) -> Iterator[int]:
    """Yield the items that have a receipt already, as they do when Apify has moved the run to another machine."""
    for row in api.rows(dataset_id):
        if row.startswith(b'{"#receipts"'):
            yield from (index for index, _ in json.loads(row)['#receipts'])


def _push(api: Api, given: RunInput, results: list[Result], status: dict[str, Any]) -> None:
    rows = given.mask.rows([row for result in results for row in result.rows])
    if given.fields.get('wantsReceipts'):
        receipts = b','.join(b'[%d,%s]' % (each.id, each.error or b'%d' % len(each.rows)) for each in results)
        more_fields = b',' + json.dumps(status).encode()[1:-1] if status else b''
        rows.append(b'{"#receipts":[%s]%s}' % (receipts, more_fields))
    if rows:
        api.push(given.fields['outputDatasetId'], rows)
