"""Runs the pool over the start items, and reports their outcomes."""

import json
import logging
import math
import os
import signal
import threading
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from typing import Any

from ... import clock
from ...errors import JobError, Stop
from ...pool.loop import run_pool
from ...pool.pool import Pool
from ...store.policy import Policy
from ...store.records import Facts
from ...tolerance import Tolerance
from ...wording.setting_names import setting
from ...wording.words import count_of
from ..api import batches, json_list
from ..machine import ActorMachine
from ..mask import Mask
from ..output import Output
from ..run_input import RunInput
from ..temporary_queue import Result
from .progress import ProgressLog
from .queue import StandaloneQueue
from .start_items import start_items
from .storage import Storage

STATUS_SECS = 10
STOP_SHARE, STOP_SECS_MAX = 0.1, 60
"""A run stops this share of its time ahead of its timeout, so that it can name what is missing."""
FAILED_ITEMS = 'FAILED-ITEMS'
LOGGED_ITEMS_MAX = 100
_MESSAGE_PREFIXES = {'SUCCEEDED': 'Complete:', 'PARTIAL': 'Partial:', 'FAILED': 'Failed:'}

logger = logging.getLogger(__name__)


def run_standalone(storage: Storage, given: RunInput, machine: ActorMachine) -> None:
    """Raise `JobError` if the run has stopped early, or if more items have failed than it tolerates."""
    limits = replace(given.limits(), max_retries=given.value('maxRetries'))
    policy = Policy(
        max_retries=limits.max_retries,
        max_outage_secs=limits.max_outage_secs,
        allowed_hosts=given.value('allowedHosts'),
        redact=given.mask.text,
    )
    with closing(StandaloneQueue(facts := Facts(began_at=clock.now()), policy, given.value('maxLinks'))) as queue:
        queue.fill(start_items(given.value('startUrls') or [], given.value('startItems') or []))
        if not facts.total:
            raise JobError(
                'The input has no startUrls. Give some, as in {"startUrls": [{"url": "https://example.com"}]}.'
            )
        progress = ProgressLog(storage, queue)
        logger.info(
            f'Resuming: {_counts(facts)}.' if facts.count('done') else f'Starting {count_of(facts.total, "item")}.'
        )
        pool = Pool(queue, limits, machine, clock.now())
        _run(pool, queue, machine, _output(storage, progress, given.mask))
        status, message = _status_and_message(facts, pool.stop, given.value('toleratedFailedPercent'), progress.rows)
        message = given.mask.text(message)
        _write_records(storage, queue, given.mask, {'status': status, 'message': message, 'rows': progress.rows})
    for warning in facts.warnings.values():
        logger.warning(warning)
    if status == 'FAILED':
        raise JobError(message)
    logger.info(message)
    storage.set_status(message, is_last=True)


def _output(storage: Storage, progress: ProgressLog, mask: Mask) -> Output:
    def push(results: list[Result], status: dict[str, Any]) -> None:
        if results:
            progress.push(results, [mask.rows(each.rows) for each in results])
        if status:
            logger.info(status['message'])
            storage.set_status(mask.text(status['message']), is_last=False)

    return Output(push, storage.push_secs)


def _run(pool: Pool, queue: StandaloneQueue, machine: ActorMachine, output: Output) -> None:
    stop_requested, status_at = threading.Event(), clock.now() + STATUS_SECS
    stop_at = _stop_at(clock.now())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop_requested.set())

    def report() -> None:
        nonlocal status_at
        output.add(queue.take_done())
        if queue.facts.saved_at >= stop_at and not pool.stop:
            pool.halt(Stop('timeout', "The run's time was up. Resurrect it to do the rest."), queue.facts.saved_at)
        if queue.facts.saved_at >= status_at:
            status_at = queue.facts.saved_at + STATUS_SECS
            output.add_status(message=f'{_counts(queue.facts)}. {pool.wait_message}'.strip())

    with closing(output):
        run_pool(pool, queue, machine, stop_requested, report)


def _stop_at(now: float) -> float:
    if not (text := os.environ.get('ACTOR_TIMEOUT_AT')):
        return math.inf
    timeout_at = datetime.fromisoformat(text).timestamp()
    return timeout_at - min((timeout_at - now) * STOP_SHARE, STOP_SECS_MAX)


def _counts(facts: Facts) -> str:
    failed = f', and {facts.count("failed"):,} failed' if facts.count('failed') else ''
    return f'{facts.count("done"):,} of {count_of(facts.total, "item")} done{failed}'


def _status_and_message(facts: Facts, stop: Stop | None, tolerated_percent: float, rows: int) -> tuple[str, str]:
    tolerance, failed = Tolerance(percent=tolerated_percent), facts.count('failed')
    is_beyond = failed > tolerance.most_failed(facts.total)
    left_out = {
        'limit': 'not followed, because of maxLinks',
        'other_host': f'to other sites not followed: see {setting("allowedHosts")}',
        'trap': 'left out as a crawler trap, since the path repeats itself: give a real page a uniqueKey',
    }
    sentences = [
        f'{_counts(facts)}. The dataset has {count_of(rows, "row")}.',
        stop.message if stop else f'That is beyond {tolerance.name(facts.total)}.' * is_beyond,
        f'The record {FAILED_ITEMS} names each missing item and its reason.' * bool(stop or failed),
        *(f'{count_of(facts.count(state), "link")} {why}.' for state, why in left_out.items() if facts.count(state)),
    ]
    status = 'FAILED' if stop or is_beyond else 'PARTIAL' if failed or facts.count('limit') else 'SUCCEEDED'
    return status, ' '.join(filter(None, [_MESSAGE_PREFIXES[status], *sentences]))


def _write_records(storage: Storage, queue: StandaloneQueue, mask: Mask, summary: dict[str, Any]) -> None:
    """Name the missing items, without their headers and payloads, which may be secret."""
    entries: list[bytes] = []
    for request, reason in queue.missing():
        if len(entries) < LOGGED_ITEMS_MAX:
            logger.error(f'Missing: {request["url"]}: {reason}')
        shown = {key: request[key] for key in ('method', 'userData') if key in request}
        entries.append(json.dumps({'url': mask.text(request['url']), **shown, '#error': reason}).encode())
    keys = []
    for number, part in enumerate(batches(entries), 1):
        keys.append(FAILED_ITEMS if number == 1 else f'{FAILED_ITEMS}-{number}')
        storage.set_record(keys[-1], json_list(part))
    facts = queue.facts
    items = {'total': facts.total, 'done': facts.count('done'), 'failed': facts.count('failed')}
    left_out = {'limit': facts.count('limit'), 'otherHost': facts.count('other_host'), 'trap': facts.count('trap')}
    summary |= {'items': items, 'linksLeftOut': left_out, 'failedItemsRecords': keys}
    storage.set_record('SUMMARY', json.dumps(summary, indent=2).encode())
