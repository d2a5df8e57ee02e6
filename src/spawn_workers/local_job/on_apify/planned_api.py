"""Lets a job be planned before its Actor has been built."""

from typing import Any

from ...apify_api.client import Api
from ...apify_api.runs import Json
from ..tokens import api_url
from .function_actor import FunctionActor

NEW_BUILD = '(a new build)'
RUN_OPTIONS = {'build': 'latest', 'timeoutSecs': 3600, 'memoryMbytes': 1024}
"""A new Actor's defaults. The timeout, which is that of `apify push`, ends the runs that a killed job has left."""


class PlannedApi(Api):
    """The user's account, with the function's Actor as it will be once it is built."""

    def __init__(self, actor: FunctionActor, build: str) -> None:
        super().__init__(api_url(), actor.token.get_secret_value())
        self._planned: dict[str, Json] = {
            f'actors/~{actor.name}': {
                'id': actor.name,
                'name': actor.name,
                'actorPermissionLevel': 'LIMITED_PERMISSIONS',
                'defaultRunOptions': RUN_OPTIONS,
                'taggedBuilds': {'latest': {'buildId': actor.tag, 'buildNumber': build}},
            },
            f'actor-builds/{actor.tag}': {'actorDefinition': actor.definition},
        }

    async def call(
        self, method: str, path: str, body: Json | None = None, *, tries: int | None = None, **params: Any
    ) -> Json:
        return self._planned.get(path) or await super().call(method, path, body, tries=tries, **params)

    async def validate_input(self, actor_id: str, build: str | None, run_input: Json) -> None:
        """Leave the check to the job, which has the schema. Apify has no build to check the input against."""
