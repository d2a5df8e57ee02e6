"""The plan that a dry run shows."""

import json

from ... import clock
from ...apify_api import input_schema
from ...apify_api.bodies import to_json
from ...environment import JobEnvironment
from ...reports.masking import masked
from ...reports.missing import Missing
from ...reports.records import Summary
from ...reports.view import FIRST_ITEMS
from ...reports.without_runs import plan_records, write_plan
from ...settings import Settings
from ...wording.setting_names import setting
from ...wording.words import count_of
from ..core.capacity.sizing import even_range_count
from ..planning.plan import Plan


async def show_plan(env: JobEnvironment, settings: Settings, plan: Plan) -> Summary:
    """Log and record what the job would do."""
    worker, rules, listing, schema = plan.details.worker, plan.rules, plan.listing, plan.details.schema
    missing = Missing(listing.store.reader, env.api.redact)
    total, workers = listing.total, min(plan.workers_at_once, plan.total)
    ranges = None if rules.balanced or not plan.total else even_range_count(plan.total, rules)
    timeouts = [rules.worker_timeout_secs]
    if env.own_run.timeout_at and rules.stop_at and settings.worker_options.timeout_secs is None:
        timeouts.append(int(env.own_run.timeout_at - clock.now()))
    shown = dict(plan.first_input)
    if 'outputDatasetId' in shown and shown['outputDatasetId'] != plan.output_id:
        shown['outputDatasetId'] = '(a new dataset)'
    secrets = input_schema.secret_fields(schema) | settings.secret_worker_input.keys()
    limits = input_schema.limits(schema, (plan.details.task_input or {}) | settings.worker_input)
    limits = {name: value for name, value in limits.items() if name != 'limit' or not plan.input_mode.reads_datasets}
    first_items = [plan.input_mode.name(to_json(row)) or row for row in listing.sample[:FIRST_ITEMS]]
    details = {
        'worker': worker.name,
        'build': worker.build,
        'ranges': ranges,
        'workersAtOnce': workers,
        'eachRun': {
            'memoryMbytes': None if rules.sets_own_memory else rules.memory_mbytes,
            'timeoutSecs': min(filter(None, timeouts), default=None),
            'maxItems': settings.worker_options.max_items or worker.task_max_items,
            'maxTotalChargeUsd': settings.worker_options.max_total_charge_usd or worker.task_cap_usd,
            'mostItems': min(filter(None, (settings.batch_size, worker.max_items)), default=None),
        },
        'workerLimits': limits,
        'maxCostUsd': settings.max_cost_usd,
        'itemsCopied': total if plan.needs_copy else 0,
        'firstItems': masked(first_items, secrets),
        'workerInput': masked(shown, secrets),
    }
    warnings = [*plan.warnings, *missing.about_skipped()]
    if limits:
        named = ', '.join(f'"{name}": {value:,}' for name, value in limits.items())
        fix = f'{setting("workerInput")} can raise it.'
        warnings.append(f'Each run of {worker.name} may stop at a limit of its own ({named}). {fix}')
    split = count_of(ranges, 'range') if ranges else 'shuffled ranges'
    split = count_of(len(rules.partition_stops), 'host partition') if rules.partition_stops else split
    copy = f' Shuffling copies the dataset, which costs {count_of(total, "write")}.' if plan.needs_copy else ''
    destination = f'{worker.name} in {split}, {count_of(workers, "worker")} at once.{copy}'
    redacted = json.loads(env.api.redact(json.dumps(details)))
    summary, failures = plan_records(missing, total, destination, warnings, redacted)
    await write_plan(env.records, summary, failures)
    return summary
