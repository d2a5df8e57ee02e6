"""An Actor that does what its input says. It uses no SDK, so it starts at once."""

import json
import os
import subprocess
import sys
import time
import urllib.request

IDLE = [sys.executable, '-c', 'import time; time.sleep(600)']


def record(key, value=None):
    store = f'{os.environ["APIFY_API_BASE_URL"]}/v2/key-value-stores/{os.environ["ACTOR_DEFAULT_KEY_VALUE_STORE_ID"]}'
    request = urllib.request.Request(
        f'{store}/records/{key}',
        method='GET' if value is None else 'PUT',
        data=None if value is None else json.dumps(value).encode(),
        headers={'Authorization': f'Bearer {os.environ["APIFY_TOKEN"]}', 'Content-Type': 'application/json'},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def start_children():
    """A plain child, one in a session of its own as a browser is, and one such whose parent is gone."""
    daemonize = (
        'import subprocess as s, sys; '
        'print(s.Popen(sys.argv[1:], start_new_session=True, stdout=s.DEVNULL, stderr=s.DEVNULL).pid)'
    )
    pids = [subprocess.Popen(IDLE).pid, subprocess.Popen(IDLE, start_new_session=True).pid]
    if sys.platform == 'linux':
        pids.append(int(subprocess.check_output([sys.executable, '-c', daemonize, *IDLE])))
    return pids


orders = record('INPUT')
for line in orders.get('say', []):
    print(os.path.expandvars(line))
for _ in range(orders.get('flood', 0) // 1024):
    print('x' * 1023)
children = start_children() if orders.get('children') else []
record('READY', {'pids': [os.getpid(), *children], 'environment': dict(os.environ)})
if megabytes := orders.get('childHoldsMb'):
    subprocess.Popen([sys.executable, '-c', f'import time; held = b"x" * {megabytes} * 2**20; time.sleep(600)'])
if orders.get('stay'):
    time.sleep(600)
sys.exit(orders.get('exitCode', 0))
