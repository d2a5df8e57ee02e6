"""What it costs the coordinator to deliver rows, with and without matching. The simulated platform stores no rows."""

import logging
import multiprocessing
import resource
import sys
import time
from array import array
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from simulation import world
from simulation.driver import trial
from simulation.platform import Platform
from simulation.wire import Request
from simulation.world import Dataset, Run, Worker

HOSTS = 200_000
CASES = (
    (1_000_000, 'No matching', {'matchField': 'none'}),
    (1_000_000, 'Matching', {}),
    (1_000_000, 'Matching and `uniqueBy`', {'uniqueBy': ['url']}),
    (1_000_000, 'No matching, 200,000 hosts with `maxWorkersPerHost`', {'matchField': 'none', 'maxWorkersPerHost': 2}),
    (10_000_000, 'Matching and `uniqueBy`', {'uniqueBy': ['url']}),
)


class _GeneratedRows(Dataset):
    """A run's rows, made when they are read."""

    first = 0

    def read(self, offset: int, limit: int, lag_secs: float = 0) -> list[bytes]:  # noqa: ARG002
        numbers = range(self.first, self.first + self.urls)[offset : offset + limit]
        return [b'{"url":"https://shop.test/%d","title":"Product %d","price":9.5}' % (n, n) for n in numbers]


class _PlatformWithoutRows(Platform):
    def add_run(self, given: dict[str, Any], options: dict[str, Any], **_: bool) -> Run:
        rows = self.datasets[given['outputDatasetId']] = _GeneratedRows(given['outputDatasetId'], urls=given['limit'])
        rows.first = given['offset']
        run = self.runs[rows.id] = Run(self, given, array('i'), rows, options)
        run.id, run.default_dataset = rows.id, self.dataset()
        self.live.append(run)
        run.begin()
        return run

    def _datasets(self, request: Request, name: str | None = None, items: str | None = None) -> object:
        if request.method == 'POST' and request.body:
            self.datasets[name].urls += request.body.count(b'"url"')
            return b'{}'
        return super()._datasets(request, name, items)


def row(items: int, name: str, given: dict[str, Any]) -> str:
    logging.disable()
    if 'maxWorkersPerHost' in given:
        world.HOSTS, world.host_of = HOSTS, lambda number: f'shop{number % HOSTS}.test'
    job = trial(items, 8, _PlatformWithoutRows(Worker(talks=False)), outputMode='exactlyOnce', **given).run()
    assert (job.summary['status'], job.summary['rows']) == ('SUCCEEDED', items), job.summary['message']
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)
    return f'| {items:,} | {name} | {time.process_time():.0f} s | {peak_mb:.0f} MB |'


def main() -> None:
    print('| Items and rows | Work | CPU | Peak memory |\n|--:|---|--:|--:|')
    for case in CASES:
        with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:
            print(pool.submit(row, *case).result(), flush=True)


if __name__ == '__main__':
    main()
