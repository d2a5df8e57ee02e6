"""The environment variables of a run."""

import os
from datetime import datetime, timedelta

from .folders import ActorFolder
from .wire import USER_ID, USERNAME, Json, timestamp

PROXY_PASSWORD = 'APIFY_PROXY_PASSWORD'  # noqa: S105


def run_environment(actor: ActorFolder, run: Json, *, api_url: str, token: str) -> dict[str, str]:
    # What `apify run` sets for the coordinator would send a worker to the coordinator's input and storage.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == PROXY_PASSWORD or not name.startswith(('APIFY_', 'ACTOR_', 'CRAWLEE_'))
    }
    environment = {**inherited, **actor.variables, 'PYTHONUNBUFFERED': '1', 'PYTHONIOENCODING': 'utf-8'}
    unproxied = ','.join(filter(None, [environment.get('no_proxy'), environment.get('NO_PROXY'), '127.0.0.1']))
    return environment | {'NO_PROXY': unproxied, 'no_proxy': unproxied} | _apify_variables(actor, run, api_url, token)


def _apify_variables(actor: ActorFolder, run: Json, api_url: str, token: str) -> dict[str, str]:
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
        'ACTOR_BUILD_ID': run['buildId'],
        'ACTOR_BUILD_NUMBER': run['buildNumber'],
        'APIFY_API_BASE_URL': api_url,
        'APIFY_API_PUBLIC_BASE_URL': api_url,
        'APIFY_DEDICATED_CPUS': str(os.cpu_count() or 1),
        'APIFY_HEADLESS': '1',
        'APIFY_IS_AT_HOME': '1',
        'APIFY_META_ORIGIN': run['meta']['origin'],
        'APIFY_TOKEN': token,
        'APIFY_USER_ID': USER_ID,
    }
