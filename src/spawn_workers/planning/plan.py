"""Checks a job and prepares it, without starting a run."""

import hashlib
import math
import re
import secrets
from dataclasses import dataclass

from .. import clock
from ..api import datasets
from ..api.account import Account
from ..api.client import to_json
from ..api.runs import Json, section
from ..checkpoint.checkpoint import Checkpoint, Output
from ..checkpoint.history import History
from ..core.rules import Rules
from ..core.scheduler import new_state
from ..core.sizing import even_range_count
from ..errors import JobError
from ..inputs import Settings
from ..sources import SkippedRow
from . import run_input
from .host import Host
from .listing import Listing, prepare_list
from .worker import Candidate, Worker, check_fit, check_input, find_worker, missing_grants

RANGES_MAX = 50_000


@dataclass(frozen=True)
class Plan:
    """A job that has passed every check."""

    candidate: Candidate
    listing: Listing
    rules: Rules
    output_id: str | None
    """None if the dataset is yet to be created."""
    first_input: Json
    warnings: list[str]

    @property
    def total(self) -> int:
        """An empty dataset gives each worker one range all the same."""
        return self.listing.total or self.rules.worker_count


async def make_plan(host: Host, settings: Settings, account: Account | None, history: History) -> Plan:
    api = host.api
    warnings = list(settings.warnings())
    candidate = await find_worker(api, settings)
    user_id = section(await api.peek('users/me', tries=4)).get('id')
    check_fit(candidate, settings, user_id)
    if grants := missing_grants(candidate, settings):
        if host.enforces_permissions:
            raise JobError(grants)
        warnings.append(grants)
    if account:
        account.check(host.own_memory_mbytes, candidate.worker.memory_mbytes)
    output_id = await _find_output(host, settings, user_id)

    listing = await prepare_list(host, settings, history.skip)
    rules = make_rules(host, settings, candidate.worker, empty_dataset=not listing.total)
    _check_list(listing, settings, rules, output_id)
    if not listing.total:
        warnings.append('The input dataset is empty, so the workers start with emptyDataset: true.')

    added = _added_fields(settings, candidate.worker, listing, rules, output_id)
    if clashes := sorted(added.keys() & settings.worker_input.keys()):
        warnings.append(f'These keys of workerInput are overwritten for each worker: {", ".join(clashes)}.')
    if len(to_json(settings.worker_input)) > run_input.INPUT_BYTES_MAX:
        raise JobError('workerInput is over 8 MB. Put its data in a storage, and pass the id.')
    await check_input(api, candidate, settings, settings.worker_input | added)
    return Plan(candidate, listing, rules, output_id, settings.worker_input | added, warnings)


def make_rules(host: Host, settings: Settings, worker: Worker, *, empty_dataset: bool) -> Rules:
    stop_at = None
    if host.timeout_at and not settings.fire_and_forget:
        left_secs = host.timeout_at - clock.now()
        stop_at = host.timeout_at - min(max(left_secs / 10, 8), 120, left_secs / 2)
    same = settings.model_dump(include=set(Rules.__dataclass_fields__))
    return Rules(
        **same,
        memory_mbytes=worker.memory_mbytes,
        balanced=settings.split_strategy == 'balanced' and not empty_dataset,
        exactly_once=settings.exactly_once,
        empty_dataset=empty_dataset,
        pricing=worker.pricing,
        worker_timeout_secs=worker.timeout_secs,
        stop_at=stop_at,
    )


def fingerprint(settings: Settings) -> str:
    """Of the settings that cannot change once a job has begun."""
    fixed = {'input_urls', 'input_file', 'input_urls_dataset_id', 'url_column', 'deduplicate', 'items_field'}
    fixed |= {'worker_actor_id', 'worker_task_id', 'output_dataset_id', 'output_mode'}
    values = settings.model_dump(include=fixed, by_alias=True, exclude_defaults=True)
    return hashlib.sha256(to_json(sorted(values.items()))).hexdigest()[:16]


async def begin(host: Host, settings: Settings, plan: Plan) -> Checkpoint:
    """Open the output, and make the job's first checkpoint."""
    api, listing = host.api, plan.listing
    output_id = plan.output_id or await api.create_dataset(_name_to_create(settings))
    rows = await datasets.count(api, output_id) if plan.output_id else 0
    may_lag = plan.output_id and settings.exactly_once and (rows or settings.output_dataset_id)
    state = new_state(plan.total)
    state.count_is_final = listing.settles_at is None
    return Checkpoint(
        job_id=secrets.token_hex(8),
        fingerprint=fingerprint(settings),
        began_at=clock.now(),
        worker=plan.candidate.worker,
        input_dataset_id=listing.dataset_id,
        input_settles_at=listing.settles_at,
        empty_dataset=not listing.total,
        duplicates=listing.duplicates,
        output=Output(output_id, rows, rows, settles_at=clock.now() + api.settle_secs if may_lag else None),
        state=state,
    )


async def _find_output(host: Host, settings: Settings, user_id: str | None) -> str | None:
    if name := settings.output_dataset_id:
        if dataset := await datasets.find(host.api, name):
            return str(dataset['id'])
        looks_like_id = re.fullmatch('(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9]{17}', name)
        if looks_like_id or not re.fullmatch('[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?', name.lstrip('~')):
            raise JobError(
                f'outputDatasetId "{name}" was not found. Give the id of a dataset in this account, or a name of up '
                'to 63 letters, digits and inner hyphens.'
            )
        return None
    if host.default_output_id and settings.other_token:  # Another account cannot write to this run's dataset.
        dataset = await host.api.peek(f'datasets/{host.default_output_id}', tries=4)
        return host.default_output_id if dataset and dataset.get('userId') == user_id else None
    return host.default_output_id


def _name_to_create(settings: Settings) -> str | None:
    return settings.output_dataset_id.lstrip('~') if settings.output_dataset_id else None


def _check_list(listing: Listing, settings: Settings, rules: Rules, output_id: str | None) -> None:
    if listing.dataset_id == output_id:
        raise JobError('outputDatasetId is the input dataset, whose rows would be taken for URLs. Choose another.')
    if not listing.total and (settings.items_field or not settings.input_urls_dataset_id):
        raise JobError('The list has no URLs, so there is nothing to give to the workers.')
    ranges = even_range_count(listing.total, rules) if listing.total else 0
    if ranges > RANGES_MAX:
        least = math.ceil(listing.total / RANGES_MAX)
        raise JobError(
            f'batchSize makes {ranges:,} runs, and {RANGES_MAX:,} is the most. Raise it to {least:,} or more.'
        )
    if settings.fire_and_forget and ranges > settings.worker_count:
        raise JobError(
            'With fireAndForget, nobody is left to start the ranges that batchSize makes wait. Drop one of them.'
        )


def _added_fields(settings: Settings, worker: Worker, listing: Listing, rules: Rules, output_id: str | None) -> Json:
    """What the first worker of an even split gets on top of `workerInput`. Its items are cut to a few."""
    added: Json = {}
    if rate := settings.max_requests_per_minute:
        added['maxRequestsPerMinute'] = max(1, rate // settings.worker_count)
    if settings.items_field:
        items = (run_input.as_item(row, 0, worker) for row in listing.sample)
        return added | {settings.items_field: [item for item in items if item and not isinstance(item, SkippedRow)][:3]}
    size = listing.total // even_range_count(listing.total, rules) if listing.total else 1
    return added | run_input.contract_fields(
        settings,
        worker,
        worker_id=1,
        span=(0, size),
        source=listing.dataset_id,
        output=output_id if output_id and not settings.exactly_once else listing.dataset_id,
        empty=not listing.total,
    )
