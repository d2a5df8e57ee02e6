"""Times whole jobs, beside a Scrapy spider and a plain asyncio script that fetch and parse the same pages."""

import asyncio
import json
import sys
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from whole_commands import compare, job, serving

AT_ONCE = 40
REVIEWS = '<li class="review"><i>A reader</i> <q>Brews quickly, and keeps its taste for an hour.</q></li>' * 120


class Race(NamedTuple):
    """A shop whose aisles are chains of listing pages."""

    name: str
    aisles: int
    listings: int
    products: int
    """How many products each listing has."""
    is_crawl: bool
    latency_secs: float = 0.02


RACES = (
    Race('A list of 20,000 pages', 1, 1, 20_000, is_crawl=False),
    Race('The same list, answered in 5 ms', 1, 1, 20_000, is_crawl=False, latency_secs=0.005),
    Race('A shop of 10,500 pages, from its home page', 10, 50, 20, is_crawl=True),
    Race('A chain of 200 listings', 1, 200, 1, is_crawl=True),
    Race('Three URLs', 1, 1, 3, is_crawl=False),
)
FILES = {
    'shared.py': """
import parsel
START = open('urls.txt').read().split()
def read(html):
    page = parsel.Selector(html)
    return page.css('h1.product::text').get(), page.css('nav a::attr(href)').getall()
""",
    'function.py': """
import aiohttp, functools, shared
session = functools.cache(aiohttp.ClientSession)
async def scrape(url):
    async with session().get(url, raise_for_status=True) as reply:
        name, links = shared.read(await reply.text())
    return {'name': name} if name else {'#follow': links}
""",
    'spider.py': f"""
import scrapy, shared
class Spider(scrapy.Spider):
    name, start_urls = 'teas', shared.START
    custom_settings = {{
        'CONCURRENT_REQUESTS': {AT_ONCE}, 'CONCURRENT_REQUESTS_PER_DOMAIN': {AT_ONCE}, 'DOWNLOAD_DELAY': 0,
        'COOKIES_ENABLED': False, 'TELNETCONSOLE_ENABLED': False, 'LOG_LEVEL': 'ERROR',
    }}
    def parse(self, response):
        name, links = shared.read(response.text)
        return {{'name': name}} if name else response.follow_all(links)
""",
    'script.py': f"""
import aiohttp, asyncio, json, shared, urllib.parse
async def main(out):
    known, slots = set(), asyncio.Semaphore({AT_ONCE})
    async def fetch(url):
        async with slots, session.get(url) as reply:
            name, links = shared.read(await reply.text())
        if name:
            print(json.dumps({{'name': name}}), file=out)
        add(urllib.parse.urljoin(url, link) for link in links)
    def add(urls):
        for url in urls:
            if url not in known:
                known.add(url)
                group.create_task(fetch(url))
    async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as group:
        add(shared.START)
with open('out.jsonl', 'w') as file:
    asyncio.run(main(file))
""",
}
COMMANDS = [
    job('--worker', 'function.py:scrape', '--workers', '2', '--concurrency', str(AT_ONCE // 2)),
    [sys.executable, '-m', 'scrapy', 'runspider', 'spider.py', '-O', 'out.jsonl'],
    [sys.executable, 'script.py'],
]


def html_of(race: Race, path: str) -> str:
    match path.split('/')[1:]:
        case ['tea', name]:
            return f'<h1 class="product">{name}</h1><ul>{REVIEWS}</ul>'
        case ['aisle', aisle, listing]:
            links = [f'/tea/{aisle}-{listing}-{number}' for number in range(race.products)]
            links += ['/', f'/aisle/{aisle}/{(int(listing) + 1) % race.listings}']
        case _:
            links = [f'/aisle/{aisle}/0' for aisle in range(race.aisles)]
    return f'<nav>{"".join(f"<a href={link!r}>Next</a>" for link in links)}</nav><ul>{REVIEWS}</ul>'


def run(race: Race) -> str:
    def has_each_product_once(path: Path) -> bool:
        names = [json.loads(line)['name'] for line in path.read_text().splitlines()]
        return len(names) == len(set(names)) == race.aisles * race.listings * race.products

    async def answer(request: web.BaseRequest) -> web.Response:
        await asyncio.sleep(race.latency_secs)
        return web.Response(text=html_of(race, request.path), content_type='text/html')

    with serving(answer) as site:
        urls = [f'{site}/'] if race.is_crawl else [f'{site}/tea/{number}' for number in range(race.products)]
        own, scrapy, script = (
            each.secs for each in compare(COMMANDS, FILES | {'urls.txt': '\n'.join(urls)}, has_each_product_once)
        )
    return f'| {race.name} | {own:.1f} s | {scrapy:.1f} s | {script:.1f} s | {own / scrapy:.2f} | {own / script:.2f} |'


if __name__ == '__main__':
    print("| Job | spawn-workers | Scrapy | asyncio | Of Scrapy's time | Of the script's |\n|---|--:|--:|--:|--:|--:|")
    for each in RACES:
        print(run(each), flush=True)
