"""The plan that a dry run shows."""

import json
import re
from typing import Any

from .. import clock
from ..api import input_schema
from ..api.account import Account
from ..api.runs import Json
from ..core.sizing import even_range_count
from ..core.words import count_of
from ..inputs import Settings
from ..planning.host import Host
from ..planning.plan import Plan
from .summary import summary_without_runs

_SECRET_NAME = re.compile('token|secret|passw|api.?key|authori[sz]ation|cookie|credential', re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r'(?<=://)[^/@\s]+(?=@)')


def dry_run_summary(host: Host, settings: Settings, plan: Plan, account: Account | None, skipped_rows: int) -> Json:
    worker, rules, total = plan.candidate.worker, plan.rules, plan.listing.total
    workers = min(settings.worker_count, plan.total)
    if account:
        room = account.room(host.own_memory_mbytes)
        workers = int(max(0, min(workers, room.runs, room.mbytes / worker.memory_mbytes)))
    ranges = None if rules.balanced else even_range_count(plan.total, rules)
    timeouts = [worker.timeout_secs]
    if host.timeout_at and rules.stop_at and settings.worker_options.timeout_secs is None:
        timeouts.append(int(host.timeout_at - clock.now()))
    shown = dict(plan.first_input)
    if 'outputDatasetId' in shown and shown['outputDatasetId'] != plan.output_id:
        shown['outputDatasetId'] = '(a new dataset)'
    secrets = {name for name, field in input_schema.fields(plan.candidate.schema).items() if field.get('isSecret')}
    details = {
        'worker': worker.name,
        'build': worker.build,
        'ranges': ranges,
        'workersAtOnce': workers,
        'eachRun': {
            'memoryMbytes': worker.memory_mbytes,
            'timeoutSecs': min(filter(None, timeouts), default=None),
            'maxItems': settings.worker_options.max_items,
            'maxTotalChargeUsd': settings.worker_options.max_total_charge_usd,
            'mostItems': settings.batch_size,
        },
        'maxCostUsd': settings.max_cost_usd,
        'workerInput': json.loads(host.api.redact(json.dumps(_hide(shown, secrets)))),
    }
    split = count_of(ranges, 'range') if ranges else 'ranges sized as the job goes'
    return summary_without_runs(
        'PLANNED',
        f'Nothing was started: {count_of(total, "item")} would go to {worker.name} in {split}, '
        f'{count_of(workers, "worker")} at once.',
        plan.warnings,
        items={'total': total, 'done': 0, 'failed': 0, 'running': 0, 'waiting': total},
        duplicates=plan.listing.duplicates,
        skippedRows=skipped_rows,
        plan=details,
    )


def _hide(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, dict):
        return {
            key: '***' if key in secrets or _SECRET_NAME.search(key) else _hide(each, secrets)
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [_hide(each, secrets) for each in value]
    return _PASSWORD_IN_URL.sub('***', value) if isinstance(value, str) else value
