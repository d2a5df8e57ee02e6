"""Catches the mistakes in a worker and its input that would waste runs."""

import json
from collections.abc import Iterator

from ... import clock
from ...apify_api import input_schema
from ...apify_api.bodies import to_json
from ...apify_api.client import Api, ApiError
from ...apify_api.runs import Json
from ...environment import JobEnvironment
from ...errors import JobError
from ...settings import Settings
from ...wording.setting_names import setting
from ...wording.words import duration
from ..input_mode import INPUT_BYTES_MAX, secret_input
from .worker import WorkerDetails

_GRANTS = {'inputDatasetId': ['READ'], 'outputDatasetId': ['READ', 'WRITE']}
_NAMED_STORAGES = {
    'datasetName': 'its rows would go to that dataset, where they are not gathered. Drop it',
    'keyValueStoreName': 'only the first run would crawl anything. Drop it',
    'requestQueueName': "its runs would share that queue, and take each other's URLs. Drop it",
}


def check_worker(env: JobEnvironment, details: WorkerDetails, settings: Settings) -> list[str]:
    """Refuse a worker that would not do what the settings expect of it, and return warnings about lesser faults."""
    worker = details.worker
    if _takes_params(details):
        _check_made_actor(details, settings)
    if field := settings.named_items_field:
        _check_any_actor(details, settings.whole_worker_input, field)
    elif not env.worker.is_local and (grants := _missing_grants(details)):
        raise JobError(grants)
    if env.own_run.has_limited_permissions and details.actor.get('actorPermissionLevel') == 'FULL_PERMISSIONS':
        raise JobError(
            f'spawn-workers has limited permissions, so it cannot start {worker.name}, which has full ones. '
            "Give spawn-workers full permissions in the Actor's settings."
        )
    _check_rates(env, details, settings)
    about = 'up to ' if worker.pricing.is_upper_bound else ''
    least_usd = max(worker.pricing.least_cap_usd, 2 * worker.pricing.start_usd)
    if settings.max_cost_usd and settings.max_cost_usd < least_usd:
        raise JobError(
            f'One run of {worker.name} needs a budget of {about}${least_usd:g}: raise {setting("maxCostUsd")}.'
        )
    cap_usd = settings.worker_options.max_total_charge_usd
    first_row_usd = worker.pricing.start_usd + worker.pricing.row_usd
    if cap_usd and cap_usd < first_row_usd - 1e-9:
        raise JobError(
            f'{worker.name} charges {about}${first_row_usd:g} for a start and one row: '
            f'raise {setting("workerOptions.maxTotalChargeUsd")}.'
        )
    if (settings.batch_size or worker.min_items) < worker.min_items:
        raise JobError(
            f'{worker.name} takes {worker.min_items:,} items or more in a run: raise {setting("batchSize")}.'
        )
    if len(to_json(settings.whole_worker_input)) > INPUT_BYTES_MAX:
        raise JobError(f'{setting("workerInput")} is over 8 MB. Put its data in a storage, and pass the id.')
    return [*_option_warnings(env, details, settings)]


def _check_rates(env: JobEnvironment, details: WorkerDetails, settings: Settings) -> None:
    """Refuse a rate or a rule that the worker would not keep, and name what it can use."""
    if settings.respect_robots_txt:
        raise JobError(
            f'{setting("respectRobotsTxt")} works only for a function or a one-item command on your own machine. '
            "Drop it, and have this worker obey robots.txt by itself, as Scrapy's and Crawlee's options do."
        )
    if settings.setup:
        raise JobError(
            f'{setting("setup")} works only for a function: drop it. A made Actor has the setup that '
            '`make-actor --setup` gave it.'
        )
    worker, takes_rate = details.worker, 'maxRequestsPerMinute' in input_schema.fields(details.schema)
    others = (
        f'Limit it with {setting("maxWorkersPerHost")} or {setting("workerCount")}. '
        'A function or a one-item command can keep any rate.'
    )
    if settings.max_requests_per_minute_per_host and (
        settings.named_items_field or 'maxRequestsPerMinutePerHost' not in worker.job_fields
    ):
        fix = f'It can keep {setting("maxRequestsPerMinute")}. {others}' if takes_rate else others
        raise JobError(
            f'This worker sends its own requests, so it cannot keep {setting("maxRequestsPerMinutePerHost")}. {fix}'
        )
    if settings.max_requests_per_minute and not takes_rate:
        if env.worker.rows_target:  # The worker is a command, which has no input fields.
            raise JobError(
                f'The command sends its own requests, so it cannot keep {setting("maxRequestsPerMinute")}. {others}'
            )
        raise JobError(
            f'{worker.name} has no input field "maxRequestsPerMinute", so it would ignore its share of the rate. '
            f'Add the field to its input schema, or drop {setting("maxRequestsPerMinute")}. {others}'
        )


def _takes_params(details: WorkerDetails) -> bool:
    """Return whether the worker is a made Actor whose function gets `workerInput`, unlike those of earlier releases."""
    return details.worker.batches_receipts and 'params' in input_schema.fields(details.schema)


def _check_made_actor(details: WorkerDetails, settings: Settings) -> None:
    name, passed_on = details.worker.name, {'params', 'secretParams', 'proxyConfiguration'}
    if settings.named_items_field:
        raise JobError(f'{name} is a made Actor, which takes ranges and gives receipts: drop {setting("itemsField")}.')
    if own := sorted(settings.worker_input.keys() & input_schema.fields(details.schema).keys() - passed_on):
        raise JobError(
            f'{setting("workerInput")} sets "{own[0]}", which is a field of {name} itself, so its function would not '
            f'get it. Rename it, or nest it as {{"params": {{"{own[0]}": …}}}}.'
        )


def _url_fields(details: WorkerDetails) -> str:
    if details.worker.batches_receipts:
        return ''
    return ', '.join(input_schema.url_list_fields(details.schema))


def _check_any_actor(details: WorkerDetails, worker_input: Json, field: str) -> None:
    name, fields = details.worker.name, input_schema.fields(details.schema)
    if details.schema and field not in fields:
        raise JobError(
            f'{setting("itemsField")} "{field}" is not in the input of {name}. '
            f'Its fields for lists of URLs: {_url_fields(details) or "none found"}.'
        )
    given = (details.task_input or {}) | worker_input
    for key, harm in _NAMED_STORAGES.items():
        if 'pageFunction' in fields and given.get(key):
            fix = f', and set {setting("outputDatasetId")}' if key == 'datasetName' else ''
            raise JobError(f'The input of {name} sets "{key}", so {harm}{fix}.')


def _missing_grants(details: WorkerDetails) -> str | None:
    """Return what a limited worker must add to its schema, without which it cannot reach the datasets."""
    if details.actor.get('actorPermissionLevel') != 'LIMITED_PERMISSIONS':
        return None
    fields, lines = input_schema.fields(details.schema), []
    for name, needed in _GRANTS.items():
        field = fields.get(name, {})
        if field.get('resourceType') != 'dataset' or not set(needed) <= set(field.get('resourcePermissions') or []):
            grant = {'type': 'string', 'resourceType': 'dataset', 'resourcePermissions': needed}
            lines.append(f'  "{name}": {json.dumps({"title": name, "description": "Set by spawn-workers.", **grant})}')
    if not lines:
        return None
    return (
        f'With limited permissions, {details.worker.name} cannot use the datasets on Apify. If it was not written as '
        f'a worker, set {setting("itemsField")}. Otherwise add this to "properties" in its input schema:\n'
        + ',\n'.join(lines)
    )


def _option_warnings(env: JobEnvironment, details: WorkerDetails, settings: Settings) -> Iterator[str]:
    options, mbytes_max = settings.worker_options, details.worker.max_memory_mbytes
    if details.worker.batches_receipts and settings.worker_input and not _takes_params(details):
        yield (
            f'{setting("workerInput")} does not reach the function of {details.worker.name}, which an earlier '
            'release made. Run `make-actor` again.'
        )
    for name in sorted(settings.worker_fields().keys() - {'wantsReceipts', *details.worker.job_fields}):
        needs = 'It needs a function, a one-item command, or an Actor whose input has that field.'
        yield f'{setting(name)} was ignored. {needs}'
    in_clear = secret_input(settings, details.worker).keys() - input_schema.secret_fields(details.schema)
    if in_clear and not env.worker.is_local:
        yield (
            f'{details.worker.name} does not mark {", ".join(sorted(in_clear))} as secret in its input schema, '
            'so Apify stores the value in clear in the input of its runs.'
        )
    if mbytes_max and (options.memory_mbytes or 0) > mbytes_max:
        yield f'{details.worker.name} takes {mbytes_max:,} MB at most, so its runs get that much.'
    if env.own_run.timeout_at and options.timeout_secs is not None and not settings.fire_and_forget:
        left_secs = env.own_run.timeout_at - clock.now()
        if not 0 < options.timeout_secs <= left_secs:
            yield (
                f'{setting("workerOptions.timeoutSecs")} lets a worker outlast this job, '
                f'which has {duration(left_secs)} left. '
                "Drop it, or raise this run's timeout."
            )


async def check_input(api: Api, details: WorkerDetails, worker_input: Json, added: Json) -> None:
    """Refuse a job whose runs the platform would refuse. `added` is what the job puts on top of `workerInput`."""
    run_input, name = worker_input | added, details.worker.name
    whole = (details.task_input or {}) | run_input
    trusted = added.keys() | (whole.keys() - worker_input.keys())
    if details.schema and (problems := input_schema.problems(details.schema, whole, trusted=trusted)):
        lists = _url_fields(details)
        hint = f', or set {setting("itemsField")} ({lists})' if lists and 'offset' in added else ''
        raise JobError(f'{name} would refuse its input: {"; ".join(problems)}. Correct {setting("workerInput")}{hint}.')
    if details.task_input is None:  # A task's saved secrets are encrypted, and would not pass.
        try:
            await api.validate_input(details.actor['id'], details.worker.build, run_input)
        except ApiError as error:
            if error.status == 400:
                raise JobError(f'{name} would refuse its input. {error}') from None
