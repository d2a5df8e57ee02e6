"""A crawl of a million pages that are each linked ten times, on the simulated platform.

The simulated datasets are kept on disk, and the records not at all, since the real ones take none of the coordinator's
memory. The time of the simulated workers is counted in.
"""

import resource
import sys
import time
from typing import Self
from unittest import mock

from scale import Sizes
from simulation import world
from simulation.driver import trial
from simulation.platform import Platform

from spawn_workers.ranges.spool import Spool

PAGES = 1_000_000
LINKS = 10


class _RowsOnDisk(Spool):
    """The rows of a simulated dataset."""

    def __iadd__(self, rows: list[bytes]) -> Self:
        self.extend(rows)
        return self


class _Dataset(world.Dataset):
    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.rows = _RowsOnDisk()


def main() -> None:
    def links(number: int) -> list[int]:
        return [(LINKS * number + step) % PAGES for step in range(LINKS)]

    worker = world.Worker(world.Profile((0, 0.05)), lambda _: 5, receipts='runner', finds=links, talks=False)
    with mock.patch('simulation.platform.Dataset', _Dataset):
        platform = Platform(worker, keeps_keys=False)
        platform.records = Sizes()
        job = trial(1, 32, platform, splitStrategy='balanced', maxRetries=2).run()
    assert (job.summary['isComplete'], job.summary['rows'], job.work()) == (True, PAGES, PAGES)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)
    workers_rows = sum(run.rows for run in platform.workers())
    receipts = PAGES  # The simulated runner writes one for each page, and the real one only one for each push.
    print('| Runs | Simulated time | CPU | Peak memory | Rows of workers | Rows of the job | Records written |')
    print('|--:|--:|--:|--:|--:|--:|--:|')
    print(
        f'| {len(platform.runs)} | {job.summary["time"]["secs"] / 60:.0f} min | {time.process_time():.0f} s '
        f'| {peak_mb:.0f} MB | {workers_rows - receipts:,} | {platform.rows_pushed:,} '
        f'| {platform.calls["PUT", "key-value-stores", "records"]:,} |'
    )


if __name__ == '__main__':
    main()
