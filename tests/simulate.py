"""Run the simulation on many seeds: `python tests/simulate.py 10000`, or one with its log: `--seed 42`."""

import argparse
import logging
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor

from simulation.chaos import check_seed, draw


def failure_of(seed):
    logging.disable()
    try:
        check_seed(seed)
    except Exception:  # noqa: BLE001
        return f'seed {seed}: {traceback.format_exc().strip().splitlines()[-1][:300]}'
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('count', type=int, nargs='?', default=10_000)
    parser.add_argument('--first', type=int, default=0)
    parser.add_argument('--seed', type=int)
    args = parser.parse_args()
    if args.seed is not None:
        logging.basicConfig(level=logging.INFO, format='%(message)s')
        print(draw(args.seed)[0].given)
        job = check_seed(args.seed)
        print(job.summary['message'])
        return 0
    failed = 0
    with ProcessPoolExecutor() as pool:
        for failure in filter(None, pool.map(failure_of, range(args.first, args.first + args.count), chunksize=20)):
            failed += 1
            print(failure, flush=True)
    print(f'{args.count - failed} passed, {failed} failed')
    return bool(failed)


if __name__ == '__main__':
    sys.exit(main())
