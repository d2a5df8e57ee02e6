"""The even split and balanced, side by side on the simulated platform."""

import itertools
import logging
from concurrent.futures import ProcessPoolExecutor

from shapes import SHAPES, Size, measure

STRATEGIES = ('even', 'balanced', 'keeping')
"""The last is `balanced` with `keepPartialRuns`."""
SIZES = (
    Size(workers=8, share_secs=3600, startup_secs=5, items_each=4000),
    Size(workers=32, share_secs=1800, startup_secs=15),
    Size(workers=250, share_secs=1800, startup_secs=30),
    Size(workers=8, share_secs=300, startup_secs=30),
)


def main() -> None:
    cases = list(itertools.product(SIZES, SHAPES, STRATEGIES))
    with ProcessPoolExecutor(initializer=logging.disable) as pool:
        results = dict(zip(cases, pool.map(measure, *zip(*cases, strict=True)), strict=True))
    heads = (
        f'{size.workers} workers, {size.share_secs / 60:g} min, start-up {size.startup_secs:g} s' for size in SIZES
    )
    print(f'| Shape | {" | ".join(heads)} |\n|---|{"--:|" * len(SIZES)}')
    for shape in SHAPES:
        cells = (' / '.join(f'{results[size, shape, each][0]:.2f}' for each in STRATEGIES) for size in SIZES)
        print(f'| {shape} | {" | ".join(cells)} |')
    print(f'\nEach cell is {" / ".join(STRATEGIES)}.')
    for each in STRATEGIES[1:]:
        most = max(results[size, shape, each][1] / results[size, shape, 'even'][1] for size, shape, _ in cases)
        print(f'{each} uses at most {most:.2f} times the compute of even.')


if __name__ == '__main__':
    main()
