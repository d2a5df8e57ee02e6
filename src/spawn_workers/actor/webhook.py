"""The webhook that starts a clean-up run when a job's own run is killed and cannot abort its workers."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from apify import Actor

from ..apify_api.client import Api, ApiError
from ..apify_api.runs import Json, section

CLEAN_UP_FIELD = 'abortWorkersOf'
"""The input of a clean-up run: the job's `runId` and `inputKey`."""

_EVENT_TYPES = ('ACTOR.RUN.ABORTED', 'ACTOR.RUN.TIMED_OUT', 'ACTOR.RUN.FAILED')
_CLEAN_UP_MBYTES_MAX = 1024
_CLEAN_UP_TIMEOUT_SECS = 900
_TRIES = 4
"""A job can do without its webhook, so it soon gives up."""


def asks_for_clean_up(given: Any) -> bool:
    """Return whether this is the input of a clean-up run.

    An input that also names a worker is a job: its user may have begun with a copy of a clean-up run's input.
    """
    fields = section(given)
    return bool(fields.get(CLEAN_UP_FIELD)) and not (fields.get('workerActorId') or fields.get('workerTaskId'))


@dataclass
class Webhook:
    """An ad-hoc webhook on this run, which starts a clean-up run of this Actor."""

    _api: Api
    _id: str | None = None

    async def create(self) -> str | None:
        """Create the webhook, or find the one from before a migration. Return a warning if Apify refuses."""
        try:
            run = await self._api.call('GET', f'actor-runs/{Actor.configuration.actor_run_id}', tries=_TRIES)
            definition = self._definition(section(run, 'stats').get('resurrectCount') or 0)
            self._id = (await self._api.call('POST', 'webhooks', definition, tries=_TRIES)).get('id')
        except ApiError as error:
            return (
                'A hard abort of this run would leave its workers running, so abort it gracefully. '
                f'The webhook that stops them could not be created: {error}'
            )
        return None

    async def delete(self) -> None:
        """Delete the webhook. If that fails, the worst outcome is a clean-up run with nothing to do."""
        if self._id:
            await self._api.delete_webhook(self._id)

    def _definition(self, resurrections: int) -> Json:
        config = Actor.configuration
        api_url = config.api_public_base_url.rstrip('/').removesuffix('/v2')
        target = {'runId': config.actor_run_id, 'inputKey': config.input_key}
        options = {
            'build': config.actor_build_number,  # The one that can read this job's checkpoint.
            # The workers may have filled the account, so only this run's memory is sure to be free.
            'memory': min(config.memory_mbytes or 0, _CLEAN_UP_MBYTES_MAX),
            'timeout': _CLEAN_UP_TIMEOUT_SECS,
        }
        query = urlencode({name: value for name, value in options.items() if value})
        return {
            'isAdHoc': True,
            'description': 'Aborts the workers of a spawn-workers job that was killed.',
            'eventTypes': _EVENT_TYPES,
            'condition': {'actorRunId': config.actor_run_id},
            # Apify adds a token to a request for its own API.
            'requestUrl': f'{api_url}/v2/acts/{config.actor_id}/runs?{query}',
            # Indented, because two braces in a row belong to the template's own syntax.
            'payloadTemplate': json.dumps({CLEAN_UP_FIELD: target}, indent=1),
            # A webhook fires once, so a resurrected run needs a new one. A migrated run gets the same one back.
            'idempotencyKey': f'spawn-workers-{config.actor_run_id}-{resurrections}',
        }
