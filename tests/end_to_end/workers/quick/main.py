"""An Actor that starts at once, since it uses no SDK. It gives one row an item, and fetches nothing."""

import json
import os
import time
import urllib.request
from pathlib import Path


def api(path, value=None, method=None):
    request = urllib.request.Request(
        f'{os.environ["APIFY_API_BASE_URL"]}/v2/{path}',
        method=method,
        data=None if value is None else json.dumps(value).encode(),
        headers={'Authorization': f'Bearer {os.environ["APIFY_TOKEN"]}', 'Content-Type': 'application/json'},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


own_store = os.environ['ACTOR_DEFAULT_KEY_VALUE_STORE_ID']
given = api(f'key-value-stores/{own_store}/records/INPUT')
for item in api(f'datasets/{given["inputDatasetId"]}/items?offset={given["offset"]}&limit={given["limit"]}'):
    url, more = item['url'], {}
    with Path('visits').open('a') as visits:
        visits.write(f'{url}\n')
    while 'slow' in url and Path('hold').exists():
        time.sleep(0.05)
    if 'store' in url:
        named = api('key-value-stores?name=seen', method='POST')['data']['id']
        more = {'seen': [key['key'] for key in api(f'key-value-stores/{named}/keys')['data']['items']]}
        for store in (own_store, named):
            api(f'key-value-stores/{store}/records/{url.rpartition("/")[2]}', item, 'PUT')
    if 'dead' not in url:
        api(f'datasets/{given["outputDatasetId"]}/items', {'url': url} | more)
