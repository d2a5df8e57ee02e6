"""Reads the run's input and range, and runs the pool over it."""

import logging
import sys
import threading
from contextlib import closing
from typing import Any

from .. import clock
from ..errors import JobError, LoadError, Stop
from ..pool.grid import Grid
from ..pool.limits import Limits
from ..pool.loop import run_pool
from ..pool.pool import Pool
from ..runner.schema import Task
from ..store.policy import Policy
from ..store.records import Facts
from .api import Api
from .machine import ActorMachine
from .output import Output, places_with_receipts
from .range_queue import RangeQueue
from .reporter import Reporter


def main(task: Task) -> None:
    """Exit with 1 if any item of the range is left without a result."""
    logging.basicConfig(level=logging.INFO, format='%(levelname)s %(message)s')
    try:
        if stop := _run(task):
            sys.exit(f'ERROR {stop.message}')
    except LoadError as error:
        sys.exit(f'WARNING {error}')  # The job quotes the log's last error, which should be the worker's traceback.
    except JobError as error:
        sys.exit(f'ERROR {error}')


def _run(task: Task) -> Stop | None:
    started_at, api = clock.now(), Api()
    if (run_input := api.run_input()).get('emptyDataset'):
        return None
    limits, wants_receipts = _limits(run_input, started_at), bool(run_input.get('wantsReceipts'))
    output_id, has_receipt = run_input['outputDatasetId'], bytearray(run_input['limit'])
    for place in places_with_receipts(api, output_id) if wants_receipts else ():
        has_receipt[place] = True
    facts = Facts(began_at=started_at, name_field=run_input.get('itemField', 'url'))
    with (
        closing(RangeQueue(facts, Policy(max_outage_secs=limits.max_outage_secs))) as queue,
        closing(Output(api, output_id, wants_receipts=wants_receipts)) as output,
    ):
        queue.fill(api.pages(run_input['inputDatasetId'], run_input['offset'], run_input['limit']), has_receipt)
        machine = ActorMachine(task)
        pool = Pool(queue, limits, machine, clock.now())
        run_pool(pool, queue, machine, threading.Event(), Reporter(queue, pool, output).report)
    return pool.stop


def _limits(run_input: dict[str, Any], started_at: float) -> Limits:
    """There are no retries, which are the job's business."""
    return Limits(
        worker_count=1,
        concurrency=run_input.get('concurrency'),
        item_timeout_secs=run_input.get('itemTimeoutSecs') or Limits.item_timeout_secs,
        max_outage_secs=run_input.get('maxOutageSecs', Limits.max_outage_secs),
        max_requests_per_minute=run_input.get('maxRequestsPerMinute'),
        max_requests_per_minute_per_host=run_input.get('maxRequestsPerMinutePerHost'),
        grid=Grid(run_input.get('workerId', 0), started_at),
    )
