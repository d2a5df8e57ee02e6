"""A million items and ten times that, on the simulated platform. Its own time and memory are counted in."""

import logging
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Profile, Worker


class Sizes(dict[tuple[str, str], bytes]):
    """A store that keeps only the size of each record, as the real one takes none of the coordinator's memory."""

    largest = 0

    def __setitem__(self, key: tuple[str, str], body: bytes) -> None:
        self.largest = max(self.largest, len(body))
        super().__setitem__(key, b'{}')


def row(items: int, mode: str) -> str:
    logging.disable()
    platform = Platform(Worker(Profile((0, 0.02)), startup_secs=lambda _: 5, row_every=1000), keeps_keys=False)
    platform.records = records = Sizes()
    job = trial(items, 250, platform, batchSize=1000, outputMode=mode).run()
    assert job.summary['status'] == 'SUCCEEDED'
    runs = len(platform.runs)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)
    return (
        f'| {items:,} | {runs:,} | {mode} | {time.process_time():.0f} s | {peak_mb:.0f} MB '
        f'| {platform.calls.total() / runs:.1f} | {records.largest / 1e6:.1f} MB |'
    )


def main() -> None:
    print('| Items | Runs | Output | CPU | Peak memory | Calls a run | Largest record |\n|--:|--:|---|--:|--:|--:|--:|')
    for mode in ('shared', 'exactlyOnce'):
        for items in (1_000_000, 10_000_000):
            with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:
                print(pool.submit(row, items, mode).result(), flush=True)


if __name__ == '__main__':
    main()
