"""Runs real scrapers for 500 pages in one worker, with and without planted leaks, and counts the right verdicts."""

import asyncio
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from whole_commands import job, serving

PAGES = 500
FUNCTIONS = Path(__file__).with_name('leaky_functions.py')
REVIEW = '<li><i>A reader</i> <q>Brews quickly, and keeps its taste for an hour or two, even in a cold room.</q></li>'
HEALTHY, LEAKS = ('nothing', 'cache'), ('bytes', 'records', 'trees')


class Scraper(NamedTuple):
    """A function of `leaky_functions.py`. It is run `rounds` times with each leak, and twice as often without."""

    name: str
    function: str
    setup: str | None
    concurrency: int
    rounds: int
    leaks: tuple[str, ...] = LEAKS


SCRAPERS = (
    Scraper('urllib and lxml, 8 threads', 'urllib_lxml', None, 8, 8),
    Scraper('httpx and lxml, 20 tasks', 'httpx_lxml', 'async_httpx_client', 20, 8),
    Scraper('aiohttp and lxml, 20 tasks', 'aiohttp_lxml', 'aiohttp_session', 20, 8),
    Scraper('httpx and BeautifulSoup, 4 threads', 'httpx_soup', 'httpx_client', 4, 2),
    Scraper('aiohttp and BeautifulSoup, 20 tasks', 'aiohttp_soup', 'aiohttp_session', 20, 2),
    Scraper('Playwright, a new page each time', 'playwright_page', 'chromium', 1, 1, ('bytes', 'tabs')),
)


async def answer(request: web.BaseRequest) -> web.Response:
    """Pages have 25 KB in the median, and one in a hundred has over 100 KB."""
    rng = random.Random(request.path)
    await asyncio.sleep(rng.uniform(0, 0.08))
    reviews = REVIEW * int(25_000 * rng.lognormvariate(0, 0.6) / len(REVIEW))
    return web.Response(text=f'<h1>{request.path}</h1><ul>{reviews}</ul>', content_type='text/html')


def findings(site: str, scraper: Scraper, keeps: str, seed: int) -> dict:
    flags = ['--worker', f'{FUNCTIONS}:{scraper.function}', '--workers', '1', '--concurrency', str(scraper.concurrency)]
    flags += ['--param', f'keeps={keeps}', *(['--setup', f'{FUNCTIONS}:{scraper.setup}'] if scraper.setup else [])]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, 'urls.txt').write_text('\n'.join(f'{site}/{keeps}/{seed}/{number}' for number in range(PAGES)))
        subprocess.run(job(*flags), cwd=folder, check=True, capture_output=True)
        summary = json.loads(next(Path(folder).glob('storage/*/*/SUMMARY.json')).read_text())
    assert summary['isComplete'], summary['message']
    return summary['memory']


def is_named(memory: dict, keeps: str) -> bool:
    """Return whether the first cause in the report is the planted one."""
    lines = [line.strip() for line in FUNCTIONS.read_text().splitlines()]
    causes = {'trees': 'Native memory', 'tabs': 'The child process chrom'}
    cause = causes.get(keeps) or f'{FUNCTIONS.name}, line {lines.index(f"case {keeps!r}:") + 2} '
    return any(each.startswith(cause) for each in memory['leakCauses'][:1])


def run(site: str, scraper: Scraper) -> Counter[str]:
    counts = Counter[str]()
    for keeps in (*scraper.leaks, *HEALTHY):
        for seed in range(scraper.rounds * (1 if keeps in scraper.leaks or scraper.rounds == 1 else 2)):
            memory = findings(site, scraper, keeps, seed)
            is_leak = memory['verdict'] == 'leak'
            if keeps in HEALTHY:
                counts.update(healthy=1, alarms=is_leak, stable=memory['verdict'] == 'stable')
            else:
                counts.update(leaks=1, found=is_leak, named=is_leak and is_named(memory, keeps))
            print(
                scraper.function,
                keeps,
                seed,
                memory['verdict'],
                memory['reason'],
                *memory['leakCauses'],
                file=sys.stderr,
            )
    return counts


def row(name: str, counts: Counter[str]) -> str:
    cells = (counts[each] for each in ('leaks', 'found', 'named', 'healthy', 'alarms', 'stable'))
    return f'| {name} | {" | ".join(map(str, cells))} |'


if __name__ == '__main__':
    print('| Scraper | Leaking jobs | `leak` | Cause named | Healthy jobs | `leak` | `stable` |\n|---|' + '--:|' * 6)
    total = Counter[str]()
    with serving(answer) as url:
        for each in SCRAPERS:
            if each.function in (sys.argv[1:] or [each.function]):
                total.update(own := run(url, each))
                print(row(each.name, own), flush=True)
    print(row('**All**', total))
