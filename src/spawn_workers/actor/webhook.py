"""The webhook that has a job's workers aborted when the job's own run is killed."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from ..api.client import Api, ApiError, Request, http_transport, to_json
from ..api.runs import Json, section
from .environment import Environment

CLEAN_UP_FIELD = 'abortWorkersOf'
"""The input of a clean-up run: the job's `runId` and `inputKey`."""

_EVENT_TYPES = ('ACTOR.RUN.ABORTED', 'ACTOR.RUN.TIMED_OUT', 'ACTOR.RUN.FAILED')
_CLEAN_UP_MBYTES_MAX = 1024
_CLEAN_UP_TIMEOUT_SECS = 900
_TRIES = 4


def asks_for_clean_up(given: Any) -> bool:
    """Tell a webhook's input from a job's. A job that was typed over a clean-up run's input is still a job."""
    fields = section(given)
    return bool(fields.get(CLEAN_UP_FIELD)) and not (fields.get('workerActorId') or fields.get('workerTaskId'))


class WebhookApi(Api):
    """The calls for webhooks. A job can do without one, so they soon give up."""

    async def resurrections(self, run_id: str) -> int:
        run = await self._call(Request('GET', f'actor-runs/{run_id}'), json.loads, _TRIES)
        return int(section(run, 'data', 'stats').get('resurrectCount') or 0)

    async def create_webhook(self, webhook: Json) -> str:
        request = Request('POST', 'webhooks', body=to_json(webhook))
        return await self._call(request, lambda body: str(section(json.loads(body), 'data')['id']), _TRIES)

    async def delete_webhook(self, webhook_id: str) -> None:
        await self._try(Request('DELETE', f'webhooks/{webhook_id}'), bytes, _TRIES)


@dataclass
class Webhook:
    """An ad-hoc webhook on this run, which starts a clean-up run of this Actor."""

    environment: Environment
    _id: str | None = None

    def __post_init__(self) -> None:
        token = self.environment.token
        self._api = WebhookApi(http_transport(self.environment.api_url, token), secrets=(token,))

    async def create(self) -> str | None:
        """Create the webhook, or find the one from before a migration. Return a warning if Apify refuses."""
        try:
            resurrections = await self._api.resurrections(self.environment.run_id)
            self._id = await self._api.create_webhook(self._definition(resurrections))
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
        run = self.environment
        options = {
            'build': run.build,  # The one that can read this job's checkpoint.
            'memory': min(run.memory_mbytes, _CLEAN_UP_MBYTES_MAX),  # The workers may have all but what this run frees.
            'timeout': _CLEAN_UP_TIMEOUT_SECS,
        }
        query = urlencode({name: value for name, value in options.items() if value})
        return {
            'isAdHoc': True,
            'description': 'Aborts the workers of a spawn-workers job that was killed.',
            'eventTypes': _EVENT_TYPES,
            'condition': {'actorRunId': run.run_id},
            # Apify adds a token to a request for its own API.
            'requestUrl': f'{run.public_api_url.rstrip("/").removesuffix("/v2")}/v2/acts/{run.actor_id}/runs?{query}',
            # Indented, because two braces in a row belong to the template's own syntax.
            'payloadTemplate': json.dumps({CLEAN_UP_FIELD: {'runId': run.run_id, 'inputKey': run.input_key}}, indent=1),
            # A webhook fires once, so a resurrected run needs a new one. A migrated run gets the same one back.
            'idempotencyKey': f'spawn-workers-{run.run_id}-{resurrections}',
        }
