"""The plan that a dry run shows."""

from itertools import islice

from ...machine.usage import WORKER_MEMORY_MBYTES
from ...pool.limits import Limits
from ...store.queries import StoreReader
from ...wording.words import count_of
from ..missing import Missing
from ..records import Failures, Summary
from ..view import FIRST_ITEMS
from ..without_runs import plan_records


def dry_run_summary(store: StoreReader, worker_name: str, limits: Limits) -> tuple[Summary, Failures]:
    facts, missing = store.facts, Missing(store, str)
    workers = min(limits.worker_count, facts.total)
    plan = {
        'worker': worker_name,
        'workersAtOnce': workers,
        'eachRun': {'memoryMbytes': limits.memory_mbytes or WORKER_MEMORY_MBYTES},
        'firstItems': [store.name_in(entry.request) for entry in islice(store.entries('waiting'), FIRST_ITEMS)],
    }
    destination = f'{worker_name}, {count_of(workers, "worker")} at once.'
    return plan_records(missing, facts.total, destination, [*facts.warnings.values(), *missing.about_skipped()], plan)
