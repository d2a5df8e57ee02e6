"""Says which concurrency the pool has settled on and why, or that it should be allowed to look for one."""

from ...wording.setting_names import setting
from ...wording.words import count_of
from ..records import Concurrency
from ..view import View
from ..worker_count import SPARE_CPU_SHARE, has_spare_capacity

SUGGESTED_TIMES, SUGGESTED_LEAST, CONCURRENCY_MAX = 5, 50, 10_000
_LEADS = {'': 'Reached at least', 'hostLimits': 'Ran fewer than', 'items': 'Ran fewer than'}


def concurrency_of(view: View) -> Concurrency | None:
    facts = view.facts
    if not facts.concurrency:
        return None
    if view.settings.max_concurrency:
        why = {
            '': 'the job was too short to find a limit',
            'noGain': 'more finished no more items a second',
            'cpu': 'more found no free CPU',
            'memory': "more would not fit in the workers' memory",
            'errors': 'more brought errors',
            'hostLimits': "a rate or a host's limit left slots empty",
            'items': 'too few items were waiting to fill more',
            'maxConcurrency': f'{setting("maxConcurrency")} allows no more',
        }[facts.concurrency_held_by]
        lead = _LEADS.get(facts.concurrency_held_by, 'Settled on')
        message = f'{lead} {count_of(facts.concurrency, "item")} at a time in each worker: {why}.'
        return Concurrency(per_worker=facts.concurrency, held_by=facts.concurrency_held_by or None, message=message)
    cpu_secs = sum((run.cpu_percent or 0) / 100 * run.secs for run in view.runs)
    if cpu_secs > SPARE_CPU_SHARE * sum(run.secs for run in view.runs) or not has_spare_capacity(view):
        return None
    most = min(max(SUGGESTED_TIMES * facts.concurrency, SUGGESTED_LEAST), CONCURRENCY_MAX)
    message = (
        f'The workers mostly waited. If the sites can take it, set {setting("maxConcurrency")} to {most}, and the job '
        'finds the best concurrency up to that.'
    )
    return Concurrency(per_worker=facts.concurrency, held_by='concurrency', message=message)
