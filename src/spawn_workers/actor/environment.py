"""The environment variables of a run on Apify."""

import os
from dataclasses import dataclass, field
from typing import Self

from ..api.client import Api, http_transport
from ..api.runs import moment

_API_URL = 'https://api.apify.com'


@dataclass(frozen=True)
class Environment:
    """What Apify tells a run about itself."""

    actor_id: str
    run_id: str
    build: str | None
    store_id: str
    dataset_id: str | None
    input_key: str
    memory_mbytes: int
    timeout_at: float | None
    has_limited_permissions: bool
    api_url: str
    public_api_url: str
    events_url: str | None = field(repr=False)
    token: str = field(repr=False)
    proxy_password: str | None = field(repr=False)

    @classmethod
    def read(cls) -> Self:
        return cls(
            actor_id=_variable('ACTOR_ID', 'APIFY_ACTOR_ID') or '',
            run_id=_variable('ACTOR_RUN_ID', 'APIFY_ACTOR_RUN_ID') or '',
            build=_variable('ACTOR_BUILD_NUMBER'),
            store_id=_variable('ACTOR_DEFAULT_KEY_VALUE_STORE_ID', 'APIFY_DEFAULT_KEY_VALUE_STORE_ID') or '',
            dataset_id=_variable('ACTOR_DEFAULT_DATASET_ID', 'APIFY_DEFAULT_DATASET_ID'),
            input_key=_variable('ACTOR_INPUT_KEY', 'APIFY_INPUT_KEY') or 'INPUT',
            memory_mbytes=int(_variable('ACTOR_MEMORY_MBYTES', 'APIFY_MEMORY_MBYTES') or 0),
            timeout_at=moment(_variable('ACTOR_TIMEOUT_AT', 'APIFY_TIMEOUT_AT')),
            has_limited_permissions=_variable('ACTOR_PERMISSION_LEVEL') == 'LIMITED_PERMISSIONS',
            api_url=_variable('APIFY_API_BASE_URL') or _API_URL,
            public_api_url=_variable('APIFY_API_PUBLIC_BASE_URL') or _API_URL,
            events_url=_variable('ACTOR_EVENTS_WEBSOCKET_URL', 'APIFY_ACTOR_EVENTS_WS_URL'),
            token=_variable('APIFY_TOKEN') or '',
            proxy_password=_variable('APIFY_PROXY_PASSWORD'),
        )

    def api(self, other_token: str | None = None) -> Api:
        """Open the API of this run's account, or of the one that `other_token` belongs to."""
        transport = http_transport(self.api_url, other_token or self.token)
        return Api(transport, secrets=(other_token, self.token, self.proxy_password))


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
