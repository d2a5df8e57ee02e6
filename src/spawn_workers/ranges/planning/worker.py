"""Looks up the worker, and pins its build."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...apify_api import input_schema
from ...apify_api.client import Api, ApiError, path_segment
from ...apify_api.input_schema import Schema
from ...apify_api.runs import Json, number, section
from ...environment import WorkerFacts
from ...errors import JobError
from ...runner.schema import MARK_FIELD
from ...settings import NONE, WORKER_FIELDS, Settings, is_path
from ...wording.setting_names import setting
from ..header import Worker
from .prices import read_prices

DEFAULT_MEMORY_MBYTES = 1024
EXAMPLE_PREFIX = '// An example, for the Actors that take a pageFunction.'
"""The form's prefilled `pageFunction` begins with this. That example would only be in the way of another Actor."""

_UNCHECKED = (
    'This run may not read the worker, so its input, its limits and its prices are not checked, and its build is not '
    'pinned. It is started all the same.'
)


@dataclass(frozen=True)
class WorkerDetails:
    """A worker, with the further details that are needed only to check it."""

    worker: Worker
    actor: Json
    schema: Schema | None
    task_input: Json | None
    warnings: list[str]


async def find_worker(api: Api, settings: Settings, user: Json, facts: WorkerFacts) -> WorkerDetails:
    task: Json = {}
    if settings.worker_task_id:
        try:
            task = await _find(api, 'actor-tasks', 'workerTaskId', settings.worker_task_id)
        except ApiError as error:
            raise JobError(
                f'{setting("workerTaskId")} "{settings.worker_task_id}" could not be read: {error}'
            ) from None
    name, warnings = task.get('actId') or settings.worker_actor_id or '', []
    try:
        actor = await _find(api, 'actors', 'workerActorId', name)
    except ApiError as error:
        if not error.is_forbidden:
            raise
        actor, warnings = {'id': path_segment(name), 'name': name}, [_UNCHECKED]
    path = f'actor-tasks/{task["id"]}' if task else f'actors/{actor["id"]}'

    options = settings.worker_options
    saved = {key: value for key, value in section(task, 'options').items() if value is not None}
    defaults = section(actor, 'defaultRunOptions') | saved
    build, definition = await _pin_build(api, actor, options.build or defaults.get('build') or 'latest')
    schema = section(definition, 'input') or None
    fields = input_schema.fields(schema)
    worker_name, found_field = api.redact(str((task or actor).get('name') or path)), None
    if not (settings.items_field or facts.reads_ranges or fields.keys() & {'offset', 'isWorker'}):
        is_foreign = bool(actor.get('isPublic') and actor.get('userId') != user.get('id'))
        is_private = not is_foreign if task else not actor.get('isPublic')
        # Callers of the original give a dataset, and their own workers seldom declare the `offset` that they read.
        if settings.input_urls_dataset_id and is_private and facts.reads_ranges is None:
            warnings += _missing_offset_warnings(worker_name, schema)
        else:
            found_field = _find_items_field(worker_name, schema, is_plain=settings.plain_items, is_foreign=is_foreign)
    items_field = found_field or settings.named_items_field
    parent, items = fields.get('parentRunId', {}), fields.get(items_field or '', {})
    own_memory = None if 'memoryMbytes' in saved else definition.get('defaultMemoryMbytes')
    mbytes_max = _integer(definition.get('maxMemoryMbytes'))
    memory_mbytes = options.memory_mbytes or _integer(own_memory) or _integer(defaults.get('memoryMbytes'))
    memory_mbytes = min(filter(None, (memory_mbytes or DEFAULT_MEMORY_MBYTES, mbytes_max)))
    own_timeout_secs = _integer(defaults.get('timeoutSecs')) or 0
    worker = Worker(
        name=worker_name,
        path=path,
        build=build,
        memory_mbytes=memory_mbytes,
        timeout_secs=own_timeout_secs if options.timeout_secs is None else options.timeout_secs,
        pricing=read_prices(actor, memory_mbytes, section(user, 'plan').get('tier')),
        takes_unknown_keys=(schema or {}).get('additionalProperties') is not False,
        takes_null_parent=parent.get('type') != 'string' or bool(parent.get('nullable')),
        takes_strings=input_schema.wants_strings(items),
        max_memory_mbytes=mbytes_max,
        sets_own_memory=isinstance(own_memory, str),
        min_items=_integer(items.get('minItems')) or 1,
        max_items=_integer(items.get('maxItems')),
        takes_unique_items=bool(items.get('uniqueItems')),
        task_cap_usd=number(defaults.get('maxTotalChargeUsd')) or None,
        task_max_items=_integer(defaults.get('maxItems')),
        job_fields=[name for name in WORKER_FIELDS if name in fields],
        batches_receipts=MARK_FIELD in fields,
        found_items_field=found_field,
        has_original_defaults=bool(settings.input_urls_dataset_id)
        and not (items_field or facts.rows_target or MARK_FIELD in fields),
    )
    return WorkerDetails(worker, actor, schema, await api.task_input(task['id']) if task else None, warnings)


def settings_for(worker: Worker, settings: Settings) -> Settings:
    """Return the settings with all that depends on the worker filled in."""
    changes: Json = {'items_field': settings.items_field or worker.found_items_field}
    given = settings.worker_input
    if 'pageFunction' not in worker.job_fields and str(given.get('pageFunction')).startswith(EXAMPLE_PREFIX):
        changes['worker_input'] = {key: value for key, value in given.items() if key != 'pageFunction'}
    settings = settings.model_copy(update=changes)
    settings = settings.with_receipts() if worker.batches_receipts else settings
    return settings if worker.has_original_defaults else settings.with_recommended()


def _find_items_field(name: str, schema: Schema | None, *, is_plain: bool, is_foreign: bool) -> str | None:
    """Return the only field for URLs, or None for an Actor of the user's own that has no field for such a list."""
    lists = input_schema.url_list_fields(schema)
    if len(lists) == 1 and not is_plain:
        return lists[0]
    lists = (is_plain and input_schema.text_list_fields(schema)) or lists
    if lists or is_foreign:
        raise JobError(
            f'Set {setting("itemsField")} to the field of {name} that takes the {"items" if is_plain else "URLs"}: '
            f'{", ".join(lists) or "none was found"}. If the Actor reads offset and limit, set it to "{NONE}".'
        )
    return None


def _missing_offset_warnings(name: str, schema: Schema | None) -> Iterator[str]:
    if lists := input_schema.url_list_fields(schema):
        yield (
            f'The input of {name} has no offset. Unless it was written as a worker, every run will crawl its default '
            f'site. Set {setting("itemsField")} to the field that takes its URLs: {", ".join(lists)}.'
        )


def _integer(value: object) -> int | None:
    return int(number(value) or 0) or None


async def _find(api: Api, kind: str, field: str, name: str) -> Json:
    if is_path(name):
        raise JobError(
            f'{setting(field)} "{name}" is a path or a link, which Apify cannot run. Give an id or user/name; '
            'deploy a folder with `apify push` first.'
        )
    found = await api.get(f'{kind}/{path_segment(name)}')
    if not found and not re.search('[/~]', name):
        found = await api.get(f'{kind}/~{path_segment(name)}')
    if not found:
        raise JobError(f'{setting(field)} "{name}" was not found. Give an id or user/name that this account can use.')
    return found


async def _pin_build(api: Api, actor: Json, wanted: str) -> tuple[str, Json]:
    """Return the number and the definition of a build. A tag can move during a job, and a number cannot."""
    tagged = {tag: build for tag, build in section(actor, 'taggedBuilds').items() if isinstance(build, dict)}
    build = tagged.get(wanted) or next((each for each in tagged.values() if each.get('buildNumber') == wanted), {})
    build_id = build.get('buildId')
    if not build and re.fullmatch(r'[\d.]+', wanted):
        builds = (await api.try_get(f'actors/{actor["id"]}/builds', tries=3) or {}).get('items') or []
        build_id = next((each.get('id') for each in builds if each.get('buildNumber') == wanted), None)
    elif not build and 'taggedBuilds' in actor:
        fix = (
            f'Set {setting("workerOptions.build")} to one of: {", ".join(tagged)}.'
            if tagged
            else 'Build the worker first.'
        )
        raise JobError(f'The worker has no build tagged "{wanted}". {fix}')
    details = (await api.try_get(f'actor-builds/{build_id}', tries=None) if build_id else None) or {}
    return build.get('buildNumber') or details.get('buildNumber') or wanted, section(details, 'actorDefinition')
