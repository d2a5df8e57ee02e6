"""Looks up the worker, pins its build, and catches the mistakes that would waste runs."""

import json
import re
from dataclasses import dataclass
from typing import Any

from .. import clock
from ..api import input_schema
from ..api.client import Api, ApiError, ref
from ..api.input_schema import Schema
from ..api.runs import Json, moment, number, section
from ..core.rules import Pricing
from ..errors import JobError
from ..inputs import Settings

_GRANTS = {'inputDatasetId': ['READ'], 'outputDatasetId': ['READ', 'WRITE']}


@dataclass(frozen=True)
class Worker:
    """What is needed to start the worker's runs. It is saved with the job, so that a restart uses the same build."""

    name: str
    path: str
    """`actors/<id>` or `actor-tasks/<id>`"""
    build: str
    memory_mbytes: int
    timeout_secs: int
    pricing: Pricing
    takes_unknown_keys: bool
    takes_null_parent: bool
    takes_strings: bool


@dataclass(frozen=True)
class Candidate:
    """A worker, with what is needed only to check it."""

    worker: Worker
    actor: Json
    schema: Schema | None
    task_input: Json | None


async def find_worker(api: Api, settings: Settings) -> Candidate:
    task: Json = {}
    if settings.worker_task_id:
        task = await _find(api, 'actor-tasks', 'workerTaskId', settings.worker_task_id)
    actor = await _find(api, 'actors', 'workerActorId', task.get('actId') or settings.worker_actor_id or '')
    path = f'actor-tasks/{task["id"]}' if task else f'actors/{actor["id"]}'
    await api.get(f'{path}/runs', limit=1)  # Without the right to list runs, a lost start could not be found again.

    options = settings.worker_options
    defaults = section(actor, 'defaultRunOptions') | {
        k: v for k, v in section(task, 'options').items() if v is not None
    }
    build, definition = await _pin_build(api, actor, options.build or defaults.get('build') or 'latest')
    schema = section(definition, 'input') or None
    fields = input_schema.fields(schema)
    parent = fields.get('parentRunId', {})
    memory_mbytes = options.memory_mbytes or int(number(defaults.get('memoryMbytes')) or 1024)
    own_timeout_secs = int(number(defaults.get('timeoutSecs')) or 0)
    worker = Worker(
        name=str((task or actor).get('name') or path),
        path=path,
        build=build,
        memory_mbytes=memory_mbytes,
        timeout_secs=own_timeout_secs if options.timeout_secs is None else options.timeout_secs,
        pricing=_pricing(actor, memory_mbytes),
        takes_unknown_keys=(schema or {}).get('additionalProperties') is not False,
        takes_null_parent=parent.get('type') != 'string' or bool(parent.get('nullable')),
        takes_strings=input_schema.wants_strings(fields.get(settings.items_field or '', {})),
    )
    return Candidate(worker, actor, schema, await api.task_input(task['id']) if task else None)


def is_path(name: str) -> bool:
    return bool(re.match(r'\.|/|~/|[A-Za-z]:[\\/]', name)) or '\\' in name or name.count('/') > 1


async def _find(api: Api, kind: str, field: str, name: str) -> Json:
    if is_path(name):
        raise JobError(
            f'{field} "{name}" is a path or a link, which Apify cannot run. Give an id or user/name; '
            'deploy a folder with `apify push` first.'
        )
    found = await api.get(f'{kind}/{ref(name)}')
    if not found and not re.search('[/~]', name):
        found = await api.get(f'{kind}/~{ref(name)}')
    if not found:
        raise JobError(f'{field} "{name}" was not found. Give an id or user/name that this account can use.')
    return found


async def _pin_build(api: Api, actor: Json, wanted: str) -> tuple[str, Json]:
    """A tag can move during a job, a build's number cannot."""
    tagged = {tag: build for tag, build in section(actor, 'taggedBuilds').items() if isinstance(build, dict)}
    build = tagged.get(wanted) or next((each for each in tagged.values() if each.get('buildNumber') == wanted), {})
    build_id = build.get('buildId')
    if not build and re.fullmatch(r'[\d.]+', wanted):
        builds = (await api.peek(f'actors/{actor["id"]}/builds', tries=3) or {}).get('items') or []
        build_id = next((each.get('id') for each in builds if each.get('buildNumber') == wanted), None)
    elif not build and 'taggedBuilds' in actor:
        fix = f'Set workerOptions.build to one of: {", ".join(tagged)}.' if tagged else 'Build the worker first.'
        raise JobError(f'The worker has no build tagged "{wanted}". {fix}')
    details = (await api.get(f'actor-builds/{build_id}') if build_id else None) or {}
    return build.get('buildNumber') or details.get('buildNumber') or wanted, section(details, 'actorDefinition')


def _pricing(actor: Json, memory_mbytes: int) -> Pricing:
    begun = [
        info
        for info in map(section, actor.get('pricingInfos') or [])
        if (moment(info.get('startedAt')) or 0) <= clock.now()
    ]
    info: Json = max(begun, key=lambda each: moment(each.get('startedAt')) or 0, default={})
    if info.get('pricingModel') not in ('PRICE_PER_DATASET_ITEM', 'PAY_PER_EVENT'):
        return Pricing()
    events = section(info, 'pricingPerEvent', 'actorChargeEvents')
    prices = {name: _event_usd(section(events, name)) for name in events}
    return Pricing(
        per_result=True,
        start_usd=prices.pop('apify-actor-start', 0) * max(1, memory_mbytes / 1024),
        row_usd=number(info.get('pricePerUnitUsd')) or max(prices.values(), default=0),
        least_cap_usd=number(info.get('minimalMaxTotalChargeUsd')) or 0,
    )


def _event_usd(event: Json) -> float:
    tiers = [section(tier).get('tieredEventPriceUsd') for tier in section(event, 'eventTieredPricingUsd').values()]
    return max(number(price) or 0 for price in [event.get('eventPriceUsd'), *tiers])


def check_fit(candidate: Candidate, settings: Settings, user_id: str | None) -> None:
    """Refuse a worker that would not do what the settings expect of it."""
    worker, schema = candidate.worker, candidate.schema
    fields = input_schema.fields(schema)
    lists = ', '.join(input_schema.url_list_fields(schema)) or 'none found'
    if settings.items_field:
        if schema and settings.items_field not in fields:
            raise JobError(
                f'itemsField "{settings.items_field}" is not in the input of {worker.name}. '
                f'Its fields for lists of URLs: {lists}.'
            )
    elif candidate.actor.get('isPublic') and candidate.actor.get('userId') != user_id and 'offset' not in fields:
        raise JobError(
            f'{worker.name} was not written as a worker (its input has no offset), so every run would do the same '
            f'work. Set itemsField to the field that takes its URLs: {lists}.'
        )
    if settings.max_requests_per_minute and 'maxRequestsPerMinute' not in fields:
        raise JobError(
            f'{worker.name} has no input field maxRequestsPerMinute, so it would ignore its share of the rate. '
            'Add the field to its input schema, or drop maxRequestsPerMinute.'
        )
    if settings.max_cost_usd and settings.max_cost_usd < max(
        worker.pricing.least_cap_usd, 2 * worker.pricing.start_usd
    ):
        least_usd = max(worker.pricing.least_cap_usd, 2 * worker.pricing.start_usd)
        raise JobError(f'One run of {worker.name} needs a budget of ${least_usd:g}: raise maxCostUsd.')


def missing_grants(candidate: Candidate, settings: Settings) -> str | None:
    """A limited worker reaches a dataset only if its own schema asks for it."""
    if settings.items_field or candidate.actor.get('actorPermissionLevel') != 'LIMITED_PERMISSIONS':
        return None
    fields, lines = input_schema.fields(candidate.schema), []
    for name, needed in _GRANTS.items():
        field = fields.get(name, {})
        if field.get('resourceType') != 'dataset' or not set(needed) <= set(field.get('resourcePermissions') or []):
            grant = {'type': 'string', 'resourceType': 'dataset', 'resourcePermissions': needed}
            lines.append(f'  "{name}": {json.dumps({"title": name, "description": "Set by spawn-workers.", **grant})}')
    if not lines:
        return None
    return (
        f'With limited permissions, {candidate.worker.name} cannot use the datasets on Apify. If it was not written as '
        'a worker, set itemsField. Otherwise add this to "properties" in its input schema:\n' + ',\n'.join(lines)
    )


async def check_input(api: Api, candidate: Candidate, settings: Settings, run_input: dict[str, Any]) -> None:
    whole = (candidate.task_input or {}) | run_input
    added = {key for key, value in whole.items() if settings.worker_input.get(key, ...) is not value}
    problems = input_schema.problems(candidate.schema, whole, trusted=added) if candidate.schema else []
    if problems:
        lists = ', '.join(input_schema.url_list_fields(candidate.schema))
        hint = f', or set itemsField ({lists})' if lists and not settings.items_field else ''
        raise JobError(
            f'{candidate.worker.name} would refuse its input: {"; ".join(problems)}. Correct workerInput{hint}.'
        )
    if candidate.task_input is None:  # A task's saved secrets are encrypted, and would not pass.
        try:
            await api.validate_input(candidate.actor['id'], candidate.worker.build, run_input)
        except ApiError as error:
            if error.status == 400:
                raise JobError(f'{candidate.worker.name} would refuse its input. {error}') from None
