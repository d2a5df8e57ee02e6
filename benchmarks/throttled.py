"""The Actor's start, graceful abort and clean-up, with the share of a core that Apify gives its memory.

The real process talks over loopback to the simulated platform, and is paused whenever it has used up its share.
"""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / 'tests'))

from actor.served import OwnRun, Served
from jobs.outcomes import RECOMMENDED
from simulation.platform import Platform
from simulation.world import Worker

MBYTES_A_CORE = 4096
PERIOD_SECS = 0.1
"""Like Linux's scheduler, the throttle forgets a share that was not used within this time."""
ITEMS_A_WORKER = 40
WORK_SECS = 15
CASES = ((4, 512), (90, 512), (180, 1024), (250, 2048))
"""Workers, and the Actor's default memory for them. 90 and 180 are the most workers that get their size."""


def throttle(pid: int, share: float) -> None:
    """Hold a process to a share of a core until it ends."""
    with suppress(psutil.NoSuchProcess):
        process, credit_secs, used_secs, at = psutil.Process(pid), 0.0, 0.0, time.monotonic()
        while True:
            now, total_secs = time.monotonic(), sum(process.cpu_times()[:2])
            credit_secs = min(credit_secs + (now - at) * share - (total_secs - used_secs), PERIOD_SECS * share)
            used_secs, at = total_secs, now
            if credit_secs < 0:
                process.suspend()
                time.sleep(-credit_secs / share)
                process.resume()
            time.sleep(0.005)


async def start(apify: Served, run: OwnRun, mbytes: int) -> float:
    await apify.start(run)
    threading.Thread(target=throttle, args=(run.process.pid, mbytes / MBYTES_A_CORE), daemon=True).start()
    return time.monotonic()


async def secs_until(began: float, condition: Callable[[], object]) -> float:
    async with asyncio.timeout(600):
        while not condition():  # noqa: ASYNC110 - The simulated platform has no events.
            await asyncio.sleep(0.05)
    return time.monotonic() - began


async def measure(workers: int, mbytes: int, *, graceful: bool) -> list[float]:
    platform = Platform(Worker(startup_secs=lambda _: 1e6))

    def none_is_working() -> bool:
        return all(worker.status != 'RUNNING' for worker in platform.live)

    async with Served(platform).open() as apify:
        given = {'inputUrlsDatasetId': platform.dataset(urls=workers * ITEMS_A_WORKER).id, 'workerActorId': 'worker'}
        run = apify.add_run(RECOMMENDED | given | {'workerCount': workers})
        if not graceful:
            await apify.start(run)
            await secs_until(0, lambda: len(platform.live) == workers)
            await run.kill('ABORTED')
            [clean_up] = apify.fire(run)
            return [await secs_until(await start(apify, clean_up, mbytes), none_is_working)]

        began = await start(apify, run, mbytes)
        secs = [await secs_until(began, lambda: platform.live)]
        secs.append(await secs_until(began, lambda: len(platform.live) == workers))
        await asyncio.sleep(WORK_SECS)
        await run.emit('aborting')
        began = time.monotonic()
        secs.append(await secs_until(began, none_is_working))
        secs.append(await secs_until(began, lambda: run.process.returncode is not None))
        assert apify.record(run, 'SUMMARY')['status'] == 'ABORTED'
        return secs


async def main() -> None:
    print('| Workers | Memory | First start | Last start |', end=' ')
    print('Abort: workers stopped | Abort: run ended | Clean-up run: workers stopped |')
    print('|--:' * 7 + '|')
    for workers, mbytes in CASES:
        secs = await measure(workers, mbytes, graceful=True) + await measure(workers, mbytes, graceful=False)
        print(f'| {workers} | {mbytes:,} MB | {" | ".join(f"{each:.0f} s" for each in secs)} |', flush=True)


if __name__ == '__main__':
    asyncio.run(main())
