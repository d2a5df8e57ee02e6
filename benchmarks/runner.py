"""The whole command on work that does nothing, and on real pages, each beside what a user would write instead."""

import asyncio
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Process
from pathlib import Path
from statistics import median

from aiohttp import web

ROUNDS = 3
PAGES = 20_000
PAGE = '<html><title>Tea</title>' + '<p class="offer"><a href="/p/1">Tea</a> <b>9.50</b></p>' * 150
PROGRAM = str(Path(sys.executable).with_name('spawn-workers'))
FILES = {
    'nothing.py': """
import json, multiprocessing, sys
def scrape(url):
    return {'url': url}
if sys.argv[1:] == ['pool']:
    with multiprocessing.Pool(2) as pool, open('out.jsonl', 'w') as out:
        for row in pool.imap_unordered(scrape, open('urls.txt').read().split()):
            out.write(json.dumps(row) + '\\n')
elif sys.argv[1:] == ['lines']:
    for line in sys.stdin:
        print(json.dumps(scrape(line.strip())))
""",
    'pages.py': """
import asyncio, functools, json, sys, aiohttp, parsel
session = functools.cache(aiohttp.ClientSession)
async def scrape(url):
    async with session().get(url) as reply:
        page = parsel.Selector(await reply.text())
    return {'url': url, 'sum': sum(float(offer.xpath('b/text()').get()) for offer in page.css('.offer'))}
async def main():
    urls = iter(open('urls.txt').read().split()[int(sys.argv[1])::int(sys.argv[2])])
    async def work():
        for url in urls:
            out.write(json.dumps(await scrape(url)) + '\\n')
    with open('out.jsonl', 'a', buffering=1) as out:
        await asyncio.gather(*(work() for _ in range(40)))
    await session().close()
if __name__ == '__main__':
    asyncio.run(main())
""",
}


def job(*worker: str) -> list[str]:
    return [PROGRAM, 'run', *worker, '--urls', 'urls.txt', '--out', 'out.jsonl']


def measure(command: list[str], urls: list[str], cache: str) -> tuple[float, float]:
    """Return a command's CPU time over all its processes, and its time on the clock."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (FILES | {'urls.txt': '\n'.join(urls)}).items():
            Path(folder, name).write_text(text)
        # An installed package has its bytecode, and no virtual environment but this one is to be used.
        own = {'PYTHONDONTWRITEBYTECODE': '', 'PYTHONPYCACHEPREFIX': cache, 'VIRTUAL_ENV': sys.prefix}
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        subprocess.run(command, cwd=folder, check=True, capture_output=True, env=os.environ | own)
        after, secs = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - began
        assert len(Path(folder, 'out.jsonl').read_bytes().splitlines()) - len(urls) in (0, 1)  # A job log has a header.
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, secs


def compare(commands: list[list[str]], urls: list[str], cache: str) -> list[tuple[float, float]]:
    """Return each command's medians. They take turns, so that a busy spell meets them all."""
    rounds = [[measure(command, urls, cache) for command in commands] for _ in range(ROUNDS)]
    return [(median(cpu for cpu, _ in runs), median(secs for _, secs in runs)) for runs in zip(*rounds, strict=True)]


@contextmanager
def shop() -> Iterator[str]:
    """Serve one page at every path, with as little work as can be."""

    async def serve() -> None:
        async def page(_: web.BaseRequest) -> web.Response:
            return web.Response(text=PAGE)

        await (runner := web.ServerRunner(web.Server(page, access_log=None))).setup()
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()

    with socket.create_server(('127.0.0.1', 0)) as listener:
        (server := Process(target=lambda: asyncio.run(serve()), daemon=True)).start()
        yield f'http://127.0.0.1:{listener.getsockname()[1]}'
        server.kill()


def main() -> None:
    urls = [f'https://shop.test/p/{number}' for number in range(300_000)]
    function, lines = job('--worker', 'nothing.py:scrape'), job('--command', f'{sys.executable} nothing.py lines')
    parallel = ['parallel', '--will-cite', '-j2', '--joblog', 'out.jsonl', '-a', 'urls.txt', '/bin/true {}']
    with tempfile.TemporaryDirectory() as cache:
        measure(function, urls[:3], cache)
        for name, (_, secs) in zip(
            ('A function', '--command'), compare([function, lines], urls[:3], cache), strict=True
        ):
            print(f'{name}, 3 items: {secs:.2f} s on the clock', flush=True)
        print('\n| Work that does nothing | CPU an item | Peer | Ratio |\n|---|--:|--:|--:|')
        *own, (peer, _) = compare([function, lines, [sys.executable, 'nothing.py', 'pool']], urls, cache)
        for name, (cpu, _) in zip(('A function', '`--command`'), own, strict=True):
            print(f'| {name} | {cpu / 0.3:.0f} µs | {peer / 0.3:.0f} µs | {cpu / peer:.2f} |', flush=True)
        (cpu, _), (peer, _) = compare([job('--each', '/bin/true {}'), parallel], urls[:4000], cache)
        print(f'| `--each` | {cpu / 4:.1f} ms | {peer / 4:.1f} ms | {cpu / peer:.2f} |', flush=True)
        real_pages(cache)


def real_pages(cache: str) -> None:
    """Two scripts that take half of the list each show what a second core can give on this machine."""
    script = f'{sys.executable} pages.py'
    commands = [
        job('--worker', 'pages.py:scrape'),
        f'{script} 0 1'.split(),
        ['sh', '-c', f'{script} 0 2 & {script} 1 2; wait'],
    ]
    with shop() as site:
        (_, secs), (_, one), (_, two) = compare(commands, [f'{site}/p/{number}' for number in range(PAGES)], cache)
    print(
        f'\n{PAGES:,} pages: one script {one:.1f} s, two workers {secs / one:.2f} of that, two scripts {two / one:.2f}'
    )


if __name__ == '__main__':
    main()
