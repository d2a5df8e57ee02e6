"""The even split, fixed batches and balanced, side by side on the simulated platform."""

import itertools
import logging
from concurrent.futures import ProcessPoolExecutor
from statistics import median

from shapes import SHAPES, Size, measure

STRATEGIES = ('even', 'batches', 'balanced')
SIZES = (
    Size(workers=8, share_secs=3600, startup_secs=5),
    Size(workers=32, share_secs=1800, startup_secs=15),
    Size(workers=250, share_secs=1800, startup_secs=30, items_each=1000),
    Size(workers=8, share_secs=300, startup_secs=30),
)


def main() -> None:
    with ProcessPoolExecutor(initializer=logging.disable) as pool:
        for size in SIZES:
            cases = list(itertools.product(SHAPES, STRATEGIES))
            results = dict(
                zip(cases, pool.map(measure, itertools.repeat(size), *zip(*cases, strict=True)), strict=True)
            )
            print(f'{size.workers} workers, {size.share_secs / 60:g} min each, start-up {size.startup_secs:g} s\n')
            print('| Shape | Even | Batches | Balanced |\n|---|--:|--:|--:|')
            for shape in SHAPES:
                cells = (f'{results[shape, each][0]:.2f} / {results[shape, each][1]:.2f}' for each in STRATEGIES)
                print(f'| {shape} | {" | ".join(cells)} |')
            medians = ([median(results[shape, each][i] for shape in SHAPES) for i in (0, 1)] for each in STRATEGIES)
            print(f'| **median** | {" | ".join(f"{time:.2f} / {cost:.2f}" for time, cost in medians)} |\n', flush=True)


if __name__ == '__main__':
    main()
