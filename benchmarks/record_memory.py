"""Record the memory curves of real crawlers on the emulator, healthy and with a leak.

It needs `chromium`, `pip install 'apify[scrapy]'`, and `npm install` in `benchmarks/memory_workers/js`.
"""

import argparse
import asyncio
import json
import random
import shutil
import socket
import tempfile
import time
from pathlib import Path
from typing import Any

from aiohttp import web
from apify_client import ApifyClientAsync

from spawn_workers.emulator import Emulator

WORKERS = Path(__file__).parent / 'memory_workers'
RECORDINGS = Path(__file__).parents[1] / 'tests/memory/crawler_curves.jsonl'
FOLDERS = {'cheerio': 'js', 'playwright': 'js', 'parsel': 'parsel', 'scrapy': 'scrapy'}
MEMORY_MBYTES = 4096
PAGE_SECS = 0.05
SAMPLE_SECS_MIN, SAMPLE_AGE_SHARE = 0.5, 0.01


async def page(request: web.Request) -> web.Response:
    """Serve a page of 10 to 70 KB that lists products."""
    rng = random.Random(request.path)
    products = ''.join(
        f'<li><a href="/{rng.getrandbits(32)}">Product {index}</a><p>{rng.randbytes(100).hex(" ", 4)}</p></li>'
        for index in range(rng.randint(35, 250))
    )
    await asyncio.sleep(PAGE_SECS)
    return web.Response(text=f'<title>{request.path}</title><ul>{products}</ul>', content_type='text/html')


async def crawl(folder: Path, run_input: dict[str, Any]) -> list[list[float]]:
    """Run a worker, and return samples of its age, its rows and its memory in MiB."""
    with tempfile.TemporaryDirectory() as state:
        async with Emulator(Path(state), memory_mbytes=MEMORY_MBYTES) as platform:
            client = ApifyClientAsync(platform.token, api_url=platform.url)
            run = await client.actor(platform.add_actor(folder)).start(run_input=run_input, memory_mbytes=MEMORY_MBYTES)
            started, samples = time.monotonic(), []
            while (run := await client.run(run.id).get()).status in ('READY', 'RUNNING'):
                rows, secs = (await client.dataset(run.default_dataset_id).get()).item_count, time.monotonic() - started
                samples.append([round(secs, 1), rows, round((run.stats.mem_current_bytes or 0) / 2**20)])
                await asyncio.sleep(max(SAMPLE_SECS_MIN, secs * SAMPLE_AGE_SHARE))
            if run.status != 'SUCCEEDED' or samples[-1][1] < len(run_input['urls']) / 2:
                raise SystemExit(platform.log_path(run.id).read_text())
    return samples


async def record(crawler: str, pages: int, leak_mb_per_1k: int) -> None:
    app = web.Application()
    app.router.add_get('/{number}', page)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    listener = socket.create_server(('127.0.0.1', 0))
    await web.SockSite(runner, listener).start()
    run_input = {
        'crawler': crawler,
        'urls': [f'http://127.0.0.1:{listener.getsockname()[1]}/{number}' for number in range(pages)],
        'leakBytes': leak_mb_per_1k * 2**20 // 1000,
        'chromium': shutil.which('chromium'),
    }
    try:
        samples = await crawl(WORKERS / FOLDERS[crawler], run_input)
    finally:
        await runner.cleanup()
    recording = {'crawler': crawler, 'leakMbPer1k': leak_mb_per_1k, 'samples': samples}
    with RECORDINGS.open('a') as file:
        print(json.dumps(recording, separators=(',', ':')), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('crawler', choices=FOLDERS)
    parser.add_argument('--pages', type=int, default=3000)
    parser.add_argument('--leak', type=int, default=0, help='MB per 1,000 pages')
    args = parser.parse_args()
    asyncio.run(record(args.crawler, args.pages, args.leak))


if __name__ == '__main__':
    main()
