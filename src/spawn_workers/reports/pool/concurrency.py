"""Says which concurrency the pool has settled on and why, or that it should be allowed to look for one."""

from ...wording.setting_names import setting
from ...wording.words import count_of
from ..records import Concurrency
from ..view import View
from ..worker_count import SPARE_CPU_SHARE, has_spare_capacity

SUGGESTED_FACTOR, SUGGESTED_MIN, CONCURRENCY_MAX = 5, 50, 10_000
_LEADS = {'': 'Reached at least', 'hostLimits': 'Ran fewer than', 'items': 'Ran fewer than'}


def concurrency_of(view: View) -> Concurrency | None:
    facts = view.facts
    if not facts.concurrency:
        return None
    if view.settings.max_concurrency:
        why = {
            '': 'the job was too short to find a limit',
            'noGain': 'a higher concurrency was no faster',
            'cpu': 'there was no free CPU for more',
            'memory': "more would not fit in the workers' memory",
            'errors': 'a higher concurrency caused errors',
            'hostLimits': "a rate limit or a host's limit allowed no more",
            'items': 'too few items were waiting',
            'maxConcurrency': f'{setting("maxConcurrency")} allows no more',
        }[facts.concurrency_held_by]
        lead = _LEADS.get(facts.concurrency_held_by, 'Settled on')
        message = f'{lead} {count_of(facts.concurrency, "item")} at a time in each worker: {why}.'
        return Concurrency(per_worker=facts.concurrency, held_by=facts.concurrency_held_by or None, message=message)
    if view.cpu_secs > SPARE_CPU_SHARE * sum(run.secs for run in view.runs) or not has_spare_capacity(view):
        return None
    suggested = min(max(SUGGESTED_FACTOR * facts.concurrency, SUGGESTED_MIN), CONCURRENCY_MAX)
    message = (
        f'The workers mostly waited. If the sites can take it, set {setting("maxConcurrency")} to {suggested}, and the '
        'job finds the best concurrency up to that.'
    )
    return Concurrency(per_worker=facts.concurrency, held_by='concurrency', message=message)
