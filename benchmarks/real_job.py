"""Real crawls of a loopback site: the example workers on the emulator, and one tuned Crawlee process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.node import npm_install
from support.site import Site

PAGES = 1200
WORKERS = 4
CONCURRENCY = 10 * WORKERS
"""Crawlee begins each run at 10."""
EXAMPLES = Path(__file__).parents[1] / 'examples'
LISTS = {'even work': (0.8, 0.8), 'a slow first quarter': (2.5, 0.25)}
"""The seconds that a page takes on the first host, which has a quarter of the list, and on the second."""

PYTHON = f"""
import asyncio, pathlib
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler

async def handle(context):
    await context.push_data({{'url': context.request.url, 'title': context.selector.css('title::text').get()}})

tuned = ConcurrencySettings(min_concurrency={CONCURRENCY}, desired_concurrency={CONCURRENCY})
crawler = ParselCrawler(request_handler=handle, concurrency_settings=tuned)
asyncio.run(crawler.run(pathlib.Path('urls.txt').read_text().split()))
"""
JAVASCRIPT = f"""
const {{ CheerioCrawler }} = require('@crawlee/cheerio');
const requestHandler = ({{ request, $, pushData }}) => pushData({{ url: request.url, title: $('title').text() }});
const autoscaledPoolOptions = {{ desiredConcurrency: {CONCURRENCY} }};
const urls = require('fs').readFileSync('urls.txt', 'utf8').split('\\n');
new CheerioCrawler({{ requestHandler, minConcurrency: {CONCURRENCY}, autoscaledPoolOptions }}).run(urls);
"""


def crawl(command: list[str], delays: tuple[float, float]) -> float:
    with Site() as first, Site() as second, tempfile.TemporaryDirectory() as folder:
        hosts = [(first, first.urls(PAGES // 4)), (second, second.urls(PAGES - PAGES // 4))]
        lines = [f'{url}?delay={delay}' for (_, urls), delay in zip(hosts, delays, strict=True) for url in urls]
        Path(folder, 'urls.txt').write_text('\n'.join(lines))
        variables = {'no_proxy': '127.0.0.1', 'NODE_PATH': str(EXAMPLES / 'js-worker/node_modules')}
        began = time.monotonic()
        subprocess.run(command, cwd=folder, check=True, capture_output=True, env=os.environ | variables)
        secs = time.monotonic() - began
        assert all(all(site.hit_counts(urls)) for site, urls in hosts)
    return secs


def main() -> None:
    crawlers = {
        'Python': (EXAMPLES / 'python-worker', [sys.executable, '-c', PYTHON]),
        'JavaScript': (npm_install(EXAMPLES / 'js-worker'), ['node', '-e', JAVASCRIPT]),
    }
    print(f'{PAGES:,} pages and {WORKERS} workers, on {os.cpu_count()} cores\n')
    print('| Crawler | List | Recommended | `even` | One process |\n|---|---|--:|--:|--:|')
    for language, (worker, alone) in crawlers.items():
        job = [str(Path(sys.executable).with_name('spawn-workers')), 'run', '--worker', str(worker)]
        job += ['--urls', 'urls.txt', '--workers', str(WORKERS)]
        for name, delays in LISTS.items():
            times = (crawl(command, delays) for command in (job, [*job, '--split-strategy', 'even'], alone))
            print(f'| {language} | {name} | {" | ".join(f"{secs:.1f} s" for secs in times)} |', flush=True)


if __name__ == '__main__':
    main()
