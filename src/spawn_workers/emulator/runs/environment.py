"""The environment variables of a run."""

import os
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from ...runner.schema import RUN_ID_VARIABLE
from ..actors.registry import Actor
from ..protocol import USER_ID, USERNAME, Json, timestamp
from .crawlee_storage import CrawleeStorage
from .direct_proxy import DirectProxy

PROXY_PASSWORD = 'APIFY_PROXY_PASSWORD'  # noqa: S105

# These would send a worker to the storage, input or account of whatever started the job, or describe another run.
_NOT_INHERITED = re.compile(
    r'(APIFY|ACTOR|CRAWLEE)_(?!PROXY_)(\w+_)?'
    r'(STORAGES?|STORE|DATASET|QUEUE|INPUT|PURGE|TOKEN|API|URL|PORT|ID|AT|MBYTES|BUILD|CHARGED?|PRICING|PAY|WORKFLOW)'
    r'(_\w+)?'
)


@dataclass(frozen=True)
class EnvironmentBuilder:
    """Builds each run's environment variables from the user's own."""

    api_url: str
    proxy: DirectProxy
    files_dir: Path

    def for_run(self, actor: Actor, run: Json, token: str) -> dict[str, str]:
        own = self._for_command(run) if actor.kind == 'command' else self._for_actor(actor, run, token)
        # Python holds its output back in blocks when it goes to a pipe, and a kill would lose them.
        return own | {'PYTHONUNBUFFERED': '1', 'PYTHONIOENCODING': 'utf-8', RUN_ID_VARIABLE: run['id']}

    def proxy_password(self, actor: Actor | None) -> str | None:
        """Return the user's password for Apify Proxy, if there is one."""
        return (actor.variables.get(PROXY_PASSWORD) if actor else None) or os.environ.get(PROXY_PASSWORD)

    def adjust_proxy_input(self, actor: Actor, run_input: Json) -> Json:
        """Turn Apify Proxy off in the input of a Scrapy Actor that would otherwise use `DirectProxy`.

        As Apify's SDK sets Scrapy up, it cannot send `http://` requests to that proxy.
        """
        if actor.is_scrapy and not self.proxy_password(actor):
            return self.proxy.switch_off(run_input)
        return run_input

    def crawlee_storage(self, run: Json) -> CrawleeStorage:
        return CrawleeStorage(self.files_dir / run['id'])

    def _for_command(self, run: Json) -> dict[str, str]:
        return {**os.environ, **self.crawlee_storage(run).variables()}

    def _for_actor(self, actor: Actor, run: Json, token: str) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)}
        environment = inherited | actor.variables
        if 'CRAWLEE_HEADLESS' not in environment:
            environment.setdefault('APIFY_HEADLESS', '1')
        if not self.proxy_password(actor):
            environment.pop(PROXY_PASSWORD, None)  # It may be set, but empty.
            environment |= self.proxy.variables()
        unproxied = ','.join(filter(None, [environment.get('no_proxy'), environment.get('NO_PROXY'), '127.0.0.1']))
        environment |= {'NO_PROXY': unproxied, 'no_proxy': unproxied}
        return environment | _apify_variables(actor, run, self.api_url, token)


def _apify_variables(actor: Actor, run: Json, api_url: str, token: str) -> dict[str, str]:
    # Current SDKs read these after ACTOR_, and old ones after APIFY_.
    settings = {
        'DEFAULT_DATASET_ID': run['defaultDatasetId'],
        'DEFAULT_KEY_VALUE_STORE_ID': run['defaultKeyValueStoreId'],
        'DEFAULT_REQUEST_QUEUE_ID': run['defaultRequestQueueId'],
        'INPUT_KEY': 'INPUT',
        'MEMORY_MBYTES': str(run['options']['memoryMbytes']),
        'STARTED_AT': run['startedAt'],
    }
    if timeout_secs := run['options']['timeoutSecs']:
        settings['TIMEOUT_AT'] = timestamp(datetime.fromisoformat(run['startedAt']) + timedelta(seconds=timeout_secs))
    events_url = f'{api_url.replace("http", "ws", 1)}/events/{run["id"]}?token={token}'
    return {
        **{f'{prefix}_{name}': value for prefix in ('ACTOR', 'APIFY') for name, value in settings.items()},
        'ACTOR_ID': actor.id,
        'APIFY_ACTOR_ID': actor.id,
        'ACTOR_RUN_ID': run['id'],
        'APIFY_ACTOR_RUN_ID': run['id'],
        'ACTOR_EVENTS_WEBSOCKET_URL': events_url,
        'APIFY_ACTOR_EVENTS_WS_URL': events_url,
        'ACTOR_FULL_NAME': f'{USERNAME}/{actor.name}',
        'ACTOR_PERMISSION_LEVEL': 'FULL_PERMISSIONS',
        'ACTOR_BUILD_ID': run['buildId'],
        'ACTOR_BUILD_NUMBER': run['buildNumber'],
        'APIFY_API_BASE_URL': api_url,
        'APIFY_API_PUBLIC_BASE_URL': api_url,
        'APIFY_DEDICATED_CPUS': str(os.cpu_count() or 1),
        'APIFY_IS_AT_HOME': '1',
        'APIFY_META_ORIGIN': run['meta']['origin'],
        'APIFY_TOKEN': token,
        'APIFY_USER_ID': USER_ID,
    }
