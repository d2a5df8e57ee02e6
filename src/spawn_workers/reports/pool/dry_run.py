"""The plan that a dry run shows."""

from itertools import islice

from ...machine.usage import WORKER_MEMORY_MBYTES
from ...pool.limits import Limits
from ...store.queries import StoreReader
from ...wording.words import count_of
from ..missing import Missing
from ..records import Failures, HostTable, ItemCounts, Summary
from ..view import FIRST_ITEMS


def dry_run_summary(store: StoreReader, worker_name: str, limits: Limits) -> tuple[Summary, Failures]:
    facts, missing = store.facts, Missing(store, str)
    workers = min(limits.worker_count, facts.total)
    plan = {
        'worker': worker_name,
        'workersAtOnce': workers,
        'eachRun': {'memoryMbytes': limits.memory_mbytes or WORKER_MEMORY_MBYTES},
        'firstItems': [store.name_in(entry.request) for entry in islice(store.entries('waiting'), FIRST_ITEMS)],
    }
    summary = Summary(
        status='PLANNED',
        message=f'Nothing was started: {count_of(facts.total, "item")} would go to {worker_name}, '
        f'{count_of(workers, "worker")} at once.',
        warnings=[*facts.warnings.values(), *missing.about_skipped()],
        items=ItemCounts(total=facts.total, waiting=facts.total),
        items_skipped=facts.count('done_earlier'),
        duplicates=facts.count('duplicate'),
        skipped_rows=facts.skipped_rows,
        plan=plan,
    )
    return summary, missing.record([], HostTable(), {}, 0)
