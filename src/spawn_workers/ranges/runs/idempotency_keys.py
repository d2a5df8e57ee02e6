"""An idempotency key ties a run to its attempt. The key is in the run's User-Agent, and in its input if allowed."""

from ...apify_api.bodies import parse_object
from ...apify_api.client import Api
from ...apify_api.runs import IDEMPOTENCY_FIELD, Json, Run

IDEMPOTENCY_PREFIX = 'spawn-workers/'
CLOCK_SKEW_SECS = 120
"""How far Apify's clock may be from this one, when runs are listed from a given time."""


def idempotency_key_of(job_id: str, attempt_key: int) -> str:
    return f'{IDEMPOTENCY_PREFIX}{job_id}-{attempt_key}'


async def read_idempotency_key(api: Api, run: Run) -> tuple[str, Json]:
    """Return a run's idempotency key or else its User-Agent, and its input if that had to be read."""
    if run.user_agent.startswith(IDEMPOTENCY_PREFIX) or not run.store_id:
        return run.user_agent, {}
    given = parse_object(await api.record(run.store_id, 'INPUT') or b'')
    return str(given.get(IDEMPOTENCY_FIELD) or run.user_agent), given
