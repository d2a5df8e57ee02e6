"""One real crawl of a loopback site: a single Crawlee process, and the example worker on the embedded platform."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.site import Site

PAGES = 2000
PAGE_SECS = 1
WORKER = Path(__file__).parents[1] / 'examples/python-worker'

SINGLE = """
import asyncio, pathlib
from crawlee.crawlers import ParselCrawler

async def handle(context):
    await context.push_data({'url': context.request.url, 'title': context.selector.css('title::text').get()})

asyncio.run(ParselCrawler(request_handler=handle).run(pathlib.Path('urls.txt').read_text().split()))
"""


def crawl(site: Site, command: list[str]) -> float:
    urls = site.urls(PAGES)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, 'urls.txt').write_text('\n'.join(f'{url}?delay={PAGE_SECS}' for url in urls))
        began = time.monotonic()
        subprocess.run(command, cwd=folder, check=True, capture_output=True, env=os.environ | {'no_proxy': '127.0.0.1'})
        secs = time.monotonic() - began
    assert all(site.hit_counts(urls))
    return secs


def main() -> None:
    job = [str(Path(sys.executable).with_name('spawn-workers')), 'run', '--worker', str(WORKER), '--urls', 'urls.txt']
    ways = {
        'One Crawlee process': [sys.executable, '-c', SINGLE],
        'spawn-workers, 4 workers, even': [*job, '--workers', '4', '--split-strategy', 'even'],
        'spawn-workers, 4 workers, balanced': [*job, '--workers', '4'],
    }
    print(f'{PAGES:,} pages of {PAGE_SECS} s each, on {os.cpu_count()} cores\n\n| Crawler | Time |\n|---|--:|')
    with Site() as site:
        for name, command in ways.items():
            print(f'| {name} | {crawl(site, command):.0f} s |', flush=True)


if __name__ == '__main__':
    main()
