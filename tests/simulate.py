"""Run the simulation on many seeds: `python tests/simulate.py 10000`, or one with its log: `--seed 42`.

With `--pool`, the jobs run on the pool in place of ranges.
"""

import argparse
import logging
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from simulation import chaos, pool_jobs


def failure_of(check_seed, seed):
    logging.disable()
    try:
        check_seed(seed)
    except Exception:  # noqa: BLE001
        return f'seed {seed}: {" ".join(traceback.format_exc().strip().splitlines()[-3:])[-300:]}'
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('count', type=int, nargs='?', default=10_000)
    parser.add_argument('--first', type=int, default=0)
    parser.add_argument('--seed', type=int)
    parser.add_argument('--pool', action='store_true')
    args = parser.parse_args()
    if args.seed is not None:
        logging.basicConfig(level=logging.INFO, format='%(message)s')
        if args.pool:
            print(pool_jobs.draw(args.seed)[2], *pool_jobs.check_seed(args.seed).world.calls, sep='\n')
        else:
            print(chaos.draw(args.seed)[0].given)
            print(chaos.check_seed(args.seed).summary['message'])
        return 0
    failed, check = 0, partial(failure_of, pool_jobs.check_seed if args.pool else chaos.check_seed)
    with ProcessPoolExecutor() as pool:
        for failure in filter(None, pool.map(check, range(args.first, args.first + args.count), chunksize=20)):
            failed += 1
            print(failure, flush=True)
    print(f'{args.count - failed} passed, {failed} failed')
    return bool(failed)


if __name__ == '__main__':
    sys.exit(main())
