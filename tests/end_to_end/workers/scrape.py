"""A script as a worker. A word in an item says what happens to it. It fetches nothing."""

import json
import os
import sys
import time
from pathlib import Path

for line in sys.stdin:
    item = line.rstrip('\n')
    with Path('visits').open('a') as visits:
        visits.write(line)
    while 'slow' in item and Path('hold').exists():
        time.sleep(0.05)
    if Path('outage').exists():
        sys.exit('The site is down.')
    if 'crash' in item and not Path('mended').exists():
        print('\x1b]0;title\x07\x1b[2J\x9b31m crashed \x1bc\x08 on', item, file=sys.stderr)
        sys.exit(1)
    if 'dead' in item and not Path('mended').exists():
        print(f'Request to {item} failed: status 404', file=sys.stderr)
    elif 'odd' in item:
        value = {'digits': '7' * 5000, 'levels': '[' * 5000 + ']' * 5000, 'bytes': f'"{"x" * 9_400_000}"'}
        print(f'{{"url": "{item}", "value": {value[item.rpartition("-")[2]]}}}', flush=True)
    else:
        print(json.dumps({'url': item, 'title': item[-3:] + ' ' * int(os.environ.get('PADDING', '0'))}), flush=True)
