"""Serves a small shop on loopback and crawls it."""

import asyncio
import random
import shutil
import socket
import sys
from pathlib import Path

from aiohttp import web

from ...local_job.arguments import JobArguments
from ..run import run_command

PRODUCTS = 1500
BROKEN_PRODUCT = 61
DEAD_PRODUCTS = (17, 640, 1263)
PAGE_SECS = 0.04
FOLDER = Path('spawn-workers-demo')

_KINDS = ('kettle', 'lamp', 'rucksack', 'teapot', 'umbrella', 'notebook')
_MATERIALS = ('Copper', 'Linen', 'Oak', 'Slate', 'Walnut')


async def run_demo() -> int:
    app = web.Application()
    app.router.add_get(r'/products/{number:\d+}', _product)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    listener = socket.create_server(('127.0.0.1', 0))
    shop = f'http://127.0.0.1:{listener.getsockname()[1]}'
    given = {
        'inputUrls': [f'{shop}/products/{number}' for number in range(1, PRODUCTS + 1)],
        'workerActorId': f'{FOLDER / "shop.py"}:scrape',
        'concurrency': 5,
        'maxRetries': 0,
    }
    sys.stderr.write(
        f'Scraping {PRODUCTS:,} pages at {shop} with {FOLDER / "shop.py"}. {len(DEAD_PRODUCTS)} are dead links, '
        'and one crashes the scraper, which also leaks memory.\n'
    )
    FOLDER.mkdir(exist_ok=True)  # noqa: ASYNC240
    shutil.copy(Path(__file__).with_name('shop.py'), FOLDER)
    try:
        await web.SockSite(runner, listener).start()
        return await run_command(JobArguments(given, out=FOLDER / 'products.csv', storage=FOLDER), shows_commands=False)
    finally:
        await runner.cleanup()


async def _product(request: web.Request) -> web.Response:
    number = int(request.match_info['number'])
    if number in DEAD_PRODUCTS:
        raise web.HTTPNotFound
    rng = random.Random(number)
    price = 'on request' if number == BROKEN_PRODUCT else f'{rng.uniform(5, 90):.2f}'
    await asyncio.sleep(PAGE_SECS * rng.uniform(0.2, 1.8))
    page = f'<h1>{rng.choice(_MATERIALS)} {rng.choice(_KINDS)} no. {number}</h1><p class="price">{price}</p>'
    return web.Response(text=page, content_type='text/html')
