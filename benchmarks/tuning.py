"""Times `maxConcurrency` beside the best fixed concurrency and Crawlee's autoscaling."""

import asyncio
import random
import sys
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from whole_commands import job, measure, serving

AT_ONCE_MAX = 200


class Site(NamedTuple):
    """A site whose `halves` each have a number of server slots and a response time. Other requests queue."""

    name: str
    pages: int
    halves: tuple[tuple[int, float], ...]
    loops: int
    """How much Python code the scraper runs for each page."""
    fixed: tuple[int, ...]
    """The concurrencies to compare with, for each of two workers."""


SITES = (
    Site('Serves 50 at once, in 0.6 s', 5000, ((50, 0.6),), 0, (25, 50)),
    Site('Serves 30 at once in 0.25 s, and from halfway 60 in 1 s', 4800, ((30, 0.25), (60, 1)), 0, (30, 60)),
    Site('Answers in 0.1 s, and the work fills the CPU', 5000, ((1000, 0.1),), 600_000, (8, 24)),
)
FILES = {
    'function.py': """
import aiohttp, functools, parsel, shared
session = functools.cache(lambda: aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
async def scrape(url):
    async with session().get(url, raise_for_status=True) as reply:
        return shared.read(parsel.Selector(await reply.text()))
""",
    'crawler.py': f"""
import asyncio, json, shared
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient
async def main(out):
    async def handle(context):
        print(json.dumps(shared.read(context.selector)), file=out)
    scaling = ConcurrencySettings(max_concurrency={AT_ONCE_MAX})
    crawler = ParselCrawler(request_handler=handle, concurrency_settings=scaling, storage_client=MemoryStorageClient())
    await crawler.run(open('urls.txt').read().split())
with open('out.jsonl', 'w') as file:
    asyncio.run(main(file))
""",
}
SHARED = """
def read(page):
    for _ in range({}):
        pass
    return {{'name': page.css('h1::text').get()}}
"""


def run(site: Site) -> str:
    halves = [(asyncio.Semaphore(slots), secs) for slots, secs in site.halves]

    async def answer(request: web.BaseRequest) -> web.Response:
        slots, secs = halves[int(request.path[1:]) * len(halves) // site.pages]
        async with slots:
            await asyncio.sleep(secs * random.Random(request.path).uniform(0.5, 1.5))
        return web.Response(text=f'<h1>{request.path}</h1>', content_type='text/html')

    def has_each_page_once(path: Path) -> bool:
        return len(rows := path.read_text().splitlines()) == len(set(rows)) == site.pages

    with serving(answer) as url:
        urls = '\n'.join(f'{url}/{number}' for number in range(site.pages))
        files = FILES | {'urls.txt': urls, 'shared.py': SHARED.format(site.loops)}

        def secs_of(*flags: object) -> float:
            return measure(job('--worker', 'function.py:scrape', *map(str, flags)), files, has_each_page_once).secs

        best, level = min((secs_of('--concurrency', each), each) for each in site.fixed)
        own = secs_of('--concurrency', 1, '--max-concurrency', AT_ONCE_MAX // 2)
        crawlee = measure([sys.executable, 'crawler.py'], files, has_each_page_once).secs
    cells = (
        f'{own:.0f} s',
        f'{best:.0f} s, with {level}',
        f'{crawlee:.0f} s',
        f'{own / best:.2f}',
        f'{own / crawlee:.2f}',
    )
    return f'| {site.name} | {" | ".join(cells)} |'


if __name__ == '__main__':
    print("| Site | Tuned | Best fixed | Crawlee | Of the fixed time | Of Crawlee's |\n|---|--:|--:|--:|--:|--:|")
    for number, each in enumerate(SITES, 1):
        if str(number) in (sys.argv[1:] or [str(number)]):
            print(run(each), flush=True)
