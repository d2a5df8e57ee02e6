"""Writes the records of a job that starts no run: a dry run, or one that was refused."""

import json
import logging
from typing import TYPE_CHECKING

from ..apify_api.bodies import JSON, to_json
from .publishing import HTML, best_effort
from .records import Failures, Summary

if TYPE_CHECKING:
    from ..apify_api.records import Records

logger = logging.getLogger(__name__)


async def write_plan(records: 'Records', summary: Summary, failures: Failures) -> None:
    for warning in summary.warnings:
        logger.warning(warning)
    logger.info(f'The plan: {json.dumps(summary.plan, indent=2, ensure_ascii=False)}')
    await write_without_runs(records, summary, failures)


async def write_without_runs(records: 'Records', summary: Summary, failures: Failures) -> None:
    from .page import plain_page  # noqa: PLC0415 - its templates are slow to load

    with best_effort('REPORT'):
        await records.put('FAILURES', to_json(failures.as_json()), JSON)
        await records.put('REPORT', plain_page(summary, failures).encode(errors='replace'), HTML)
    await records.put('SUMMARY', to_json(summary.as_json()), JSON)
