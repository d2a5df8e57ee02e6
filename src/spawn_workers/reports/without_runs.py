"""Writes the records of a job that starts no run: a dry run, or one that was refused."""

import json
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..apify_api.bodies import JSON, parse_object, to_json
from ..apify_api.runs import Json
from ..errors import AbortedError, JobError
from ..store.files import CHECKPOINT
from ..wording.words import count_of
from .missing import Missing
from .publishing import HTML, best_effort
from .records import Failures, HostTable, ItemCounts, Status, Summary

if TYPE_CHECKING:
    from ..apify_api.records import Records

logger = logging.getLogger(__name__)


def plan_records(
    missing: Missing, total: int, destination: str, warnings: list[str], plan: Json
) -> tuple[Summary, Failures]:
    """Return the records of a dry run. `destination` ends the sentence that says where the items would go."""
    facts = missing.store.facts
    summary = Summary(
        status='PLANNED',
        message=f'Nothing was started: {count_of(total, "item")} would go to {destination}',
        warnings=warnings,
        items=ItemCounts(total=total, waiting=total),
        items_skipped=facts.count('done_earlier'),
        duplicates=facts.count('duplicate'),
        skipped_rows=facts.skipped_rows,
        plan=plan,
    )
    return summary, missing.record([], HostTable(), {}, 0)


async def write_plan(records: 'Records', summary: Summary, failures: Failures) -> None:
    for warning in summary.warnings:
        logger.warning(warning)
    logger.info(f'The plan: {json.dumps(summary.plan, indent=2, ensure_ascii=False)}')
    await _write_records(records, summary, failures)


async def refuse(records: 'Records', error: JobError, redact: Callable[[str], str]) -> Summary:
    """Record that a job could not begin. If it has run before, what it reported then is kept."""
    status: Status = 'ABORTED' if isinstance(error, AbortedError) else 'FAILED'
    summary = Summary(status=status, message=redact(str(error)))
    with best_effort('SUMMARY'):
        if await records.get(CHECKPOINT):
            earlier = parse_object(await records.get('SUMMARY') or b'')
            summary = Summary.model_validate(earlier | {'status': status, 'message': summary.message})
            await records.put('SUMMARY', to_json(summary.as_json()), JSON)
        else:
            await _write_records(records, summary, Failures())
    return summary


async def _write_records(records: 'Records', summary: Summary, failures: Failures) -> None:
    from .page import plain_page  # noqa: PLC0415 - its templates are slow to load

    with best_effort('REPORT'):
        await records.put('FAILURES', to_json(failures.as_json()), JSON)
        await records.put('REPORT', plain_page(summary, failures).encode(errors='replace'), HTML)
    await records.put('SUMMARY', to_json(summary.as_json()), JSON)
