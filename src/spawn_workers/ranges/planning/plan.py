"""Checks a job and prepares it, without starting a run."""

import hashlib
import logging
import math
import re
import secrets
from dataclasses import dataclass, fields

from ... import clock
from ...apify_api import datasets
from ...apify_api.account import AccountLimits
from ...apify_api.bodies import to_json
from ...apify_api.capacity import MEMORY_MBYTES_MAX
from ...apify_api.client import Api
from ...apify_api.runs import Json, section
from ...environment import JobEnvironment
from ...errors import JobError
from ...given_list import check_total_items
from ...runner.schema import ITEM_TIMEOUT_SECS
from ...settings import Settings
from ...store.on_ranges.range_store import RangeStore
from ...store.policy import Policy
from ...store.records import Facts
from ...wording.setting_names import setting
from ...wording.words import count_of
from ..checkpoint import Checkpoint
from ..core.capacity.scaling import WORKERS_AT_ONCE_MAX
from ..core.capacity.sizing import even_range_count
from ..core.rules import Rules
from ..core.state import SavedState, State
from ..header import Header, ItemList, Output, Worker
from ..input_mode import InputMode, input_mode_for
from ..job_list import shuffle_of
from .checks import check_input, check_worker
from .listing import Lister, Listing
from .worker import WorkerDetails, find_worker, settings_for

RANGES_MAX = 50_000
STOP_SHARE = 0.1
STOP_SECS_MIN = 8
STOP_SECS_MAX = 120
"""A job stops a share of its timeout ahead of it, within these bounds."""

_DERIVED_RULES = {'max_worker_memory_mbytes', 'item_timeout_secs'}
_FIXED_SETTINGS = {
    *('input_urls', 'input_file', 'input_urls_dataset_id', 'url_column', 'deduplicate', 'plain_items', 'encoding'),
    *('skip_done', 'items_field', 'worker_actor_id', 'worker_task_id', 'output_dataset_id', 'output_mode'),
    *('match_field', 'unique_by', 'attach_item_as', 'max_workers_per_host'),
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ValidatedInput:
    """A worker, an account and an output that suit the job's input."""

    details: WorkerDetails
    workers_at_once: int
    output_id: str | None
    """The output dataset, or None if it is yet to be created."""
    warnings: list[str]


@dataclass(frozen=True)
class Plan(ValidatedInput):
    """A job that has passed every check, with its list."""

    listing: Listing
    input_mode: InputMode
    rules: Rules
    first_input: Json

    @property
    def total(self) -> int:
        """How many items there are. With an empty dataset, each worker gets one placeholder."""
        return self.rules.worker_count if self.listing.items.is_empty else self.listing.total

    @property
    def needs_copy(self) -> bool:
        """Whether the user's dataset is copied in order to shuffle it."""
        return bool(self.rules.shuffle.size) and not self.listing.is_upload and self.input_mode.reads_datasets


async def validate_input(env: JobEnvironment, settings: Settings, account: AccountLimits | None) -> ValidatedInput:
    """Look up the worker and the output, and refuse a job that they or the account could not carry out."""
    api = env.api
    if settings.worker_options.token and env.own_run.dataset_id:
        raise JobError(
            f'Apify stores {setting("workerOptions")} in clear, so it may hold no token. '
            f'Put that in the field {setting("token")}, which is encrypted.'
        )
    user = section(await api.try_get('users/me', tries=4))
    details = await find_worker(api, settings, user, env.worker)
    worker = details.worker
    settings = settings_for(worker, settings)
    if conflicts := settings.conflicts():
        raise JobError(' '.join(conflicts))
    warnings = [*settings.warnings(), *details.warnings, *check_worker(env, details, settings)]
    workers = min(settings.worker_count, settings.max_requests_per_minute or WORKERS_AT_ONCE_MAX, WORKERS_AT_ONCE_MAX)
    if account:
        account.check(env.own_run.memory_mbytes, worker.memory_mbytes)
        capacity = account.capacity(env.own_run.memory_mbytes)
        workers = int(max(0, min(workers, capacity.runs, capacity.mbytes / worker.memory_mbytes)))
    if name := settings.output_dataset_id:
        output_id = await _find_output(api, name)
    elif (output_id := env.own_run.dataset_id) and settings.other_token:  # Another account cannot write to it.
        dataset = await api.try_get(f'datasets/{output_id}', tries=4)
        output_id = output_id if dataset and dataset.get('userId') == user.get('id') else None
    return ValidatedInput(details, workers, output_id, warnings)


async def count_items(env: JobEnvironment, settings: Settings, checked: ValidatedInput) -> Listing:
    """Count the list, after storing it in a dataset if it is not one."""
    is_shared_out = settings.split_strategy == 'balanced' or settings.max_workers_per_host
    shards = max(1, checked.workers_at_once) if is_shared_out else 1
    folder, policy = None if settings.dry_run else env.folder, Policy.of(settings, env.api.redact)
    store = RangeStore.create_staged(folder, Facts(began_at=clock.now()), policy)
    listing = await Lister(env, settings, store, checked.details.worker, shards=shards).prepare(checked.output_id)
    store.facts.name_field = listing.items.text_field or 'url'
    return listing


async def split_items(env: JobEnvironment, settings: Settings, checked: ValidatedInput, listing: Listing) -> Plan:
    """Work out how the list is cut into ranges, and check the input that such a range makes."""
    details, output_id, warnings = checked.details, checked.output_id, [*checked.warnings]
    worker = details.worker
    rules = make_rules(env, settings, worker, listing.items)
    input_mode = input_mode_for(settings, worker, listing.items)
    _check_list(listing, input_mode, rules)
    warnings += filter(None, [listing.host_warning])
    if listing.items.is_empty:
        warnings.append('The input dataset is empty, so the workers start with emptyDataset: true.')

    size = listing.total // even_range_count(listing.total, rules) if listing.total else 1
    shared_id = None if settings.exactly_once else output_id
    added = input_mode.declared_fields() | input_mode.example(
        listing.sample, size, shared_id or listing.items.dataset_id
    )
    if rate := settings.max_requests_per_minute:
        added['maxRequestsPerMinute'] = max(1, rate // settings.worker_count)
    if clashes := sorted(added.keys() & input_mode.given_input().keys()):
        warnings.append(
            f'These keys of {setting("workerInput")} are overwritten for each worker: {", ".join(clashes)}.'
        )
    if listing.total or listing.items.is_empty:
        await check_input(env.api, details, input_mode.given_input(), added)
    first_input = input_mode.given_input() | added
    return Plan(details, checked.workers_at_once, output_id, warnings, listing, input_mode, rules, first_input)


def make_rules(env: JobEnvironment, settings: Settings, worker: Worker, items: ItemList) -> Rules:
    """Return the rules for the core. The run options may have changed since the worker was looked up."""
    options, stop_at = settings.worker_options, None
    if (timeout_at := env.own_run.timeout_at) and not settings.fire_and_forget:
        left_secs = timeout_at - clock.now()
        stop_at = timeout_at - min(max(left_secs * STOP_SHARE, STOP_SECS_MIN), STOP_SECS_MAX, left_secs / 2)
    mbytes_max = worker.max_memory_mbytes or MEMORY_MBYTES_MAX
    item_timeout_secs = settings.item_timeout_secs or ITEM_TIMEOUT_SECS
    copied = settings.model_dump(include={field.name for field in fields(Rules)} - _DERIVED_RULES)
    return Rules(
        **copied,
        tolerance=settings.tolerance,
        memory_mbytes=min(options.memory_mbytes or worker.memory_mbytes, mbytes_max),
        max_worker_memory_mbytes=min(settings.max_worker_memory_mbytes or 0, mbytes_max),
        memory_ceiling_mbytes=mbytes_max,
        sets_own_memory=worker.sets_own_memory and not options.memory_mbytes,
        balanced=settings.split_strategy == 'balanced' and not items.is_empty,
        exactly_once=settings.exactly_once,
        empty_dataset=items.is_empty,
        waits_for_runs=not settings.fire_and_forget,
        shuffle=shuffle_of(items),
        partition_stops=items.partition_stops,
        partition_count=max(items.shards, len(items.partition_stops)) if items.partition_stops else 0,
        pricing=worker.pricing,
        min_items=worker.min_items,
        max_items=worker.max_items,
        worker_timeout_secs=worker.timeout_secs if options.timeout_secs is None else options.timeout_secs,
        detects_outages=worker.batches_receipts,
        item_timeout_secs=item_timeout_secs if 'itemTimeoutSecs' in worker.job_fields else 0,
        stop_at=stop_at,
    )


def fingerprint(settings: Settings) -> str:
    """Return a digest of the settings that cannot change once a job has begun."""
    values = settings.model_dump(include=_FIXED_SETTINGS, by_alias=True, exclude_defaults=True)
    return hashlib.sha256(to_json(sorted(values.items()))).hexdigest()[:16]


async def begin(env: JobEnvironment, settings: Settings, plan: Plan) -> Checkpoint:
    """Open the output, and make the job's first checkpoint."""
    api, items = env.api, plan.listing.items
    name = settings.output_dataset_id
    output_id = plan.output_id or await api.create_dataset(name.lstrip('~') if name else None)
    rows = await datasets.count(api, output_id) if plan.output_id else 0
    may_lag = plan.output_id and settings.exactly_once and (rows or name) and not settings.skip_done
    if plan.needs_copy:
        items.shuffled_dataset_id = await api.create_dataset()
    header = Header(
        job_id=secrets.token_hex(8),
        fingerprint=fingerprint(settings),
        worker=plan.details.worker,
        items=items,
        output=Output(
            dataset_id=output_id,
            rows_before=rows,
            length=rows,
            settles_at=clock.now() + api.settle_secs if may_lag else None,
        ),
        warnings={warning: warning for warning in plan.warnings},
    )
    logger.info(f'Giving {count_of(plan.listing.total, "item")} to {header.worker.name}.')
    store = plan.listing.store
    store.facts.began_at = clock.now()
    store.add_unread(plan.total - store.facts.list_size)
    return Checkpoint(header, State(SavedState(plan.total, items.settles_at is None), store)).publish()


async def _find_output(api: Api, name: str) -> str | None:
    """Return the id of a dataset, or None if one of this name can be created."""
    if dataset := await datasets.find(api, name):
        return str(dataset['id'])
    looks_like_id = re.fullmatch('(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9]{17}', name)
    if looks_like_id or not re.fullmatch('[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?', name.lstrip('~')):
        raise JobError(
            f'{setting("outputDatasetId")} "{name}" was not found. Give the id of a dataset in this account, '
            'or a name of up to 63 letters, digits and inner hyphens.'
        )
    return None


def _check_list(listing: Listing, input_mode: InputMode, rules: Rules) -> None:
    total, items = listing.total, listing.items
    may_be_empty = listing.store.facts.count('done_earlier') or (items.is_empty and input_mode.reads_datasets)
    if not (total or may_be_empty):
        raise JobError('The list has no URLs, so there is nothing to give to the workers.')
    if 0 < total < rules.min_items:
        raise JobError(f'The worker takes {rules.min_items:,} items or more in a run, and the list has {total:,}.')
    check_total_items(total, rules.max_total_items)
    ranges = even_range_count(total, rules) if total else 0
    if ranges > RANGES_MAX and rules.batch_size:
        least = math.ceil(total / RANGES_MAX)
        raise JobError(
            f'{setting("batchSize")} makes {ranges:,} runs, and {RANGES_MAX:,} is the most. '
            f'Raise it to {least:,} or more.'
        )
    if not rules.waits_for_runs and ranges > rules.worker_count:
        larger = f', or raise {setting("batchSize")}' if rules.batch_size else ''
        raise JobError(
            f'With {setting("fireAndForget")}, nobody is left to start the ranges that wait, and there are {ranges:,}. '
            f'Turn it off, or allow as many in {setting("workerCount")}{larger}.'
        )
